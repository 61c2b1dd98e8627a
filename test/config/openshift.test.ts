// No OpenShift runs here. This is a model of its admission, after the default constraints of
// openshift/cluster-kube-apiserver-operator and the matching in openshift/apiserver-library-go.
import * as assert from 'uvu/assert';
import { OpenBaoServer } from '../../api/kinds/openbao-server.ts';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { agentsOf } from '../../hooks/controllers/clusterencryption/children.ts';
import { childrenOf as deviceChildren } from '../../hooks/controllers/hsmdevice/children.ts';
import { childrenOf as serverChildren } from '../../hooks/controllers/openbaoserver/children.ts';
import { rendered } from '../../scripts/generate/manifests.ts';
import { device, meta } from '../hooks/objects.ts';
import { suite } from '../suite.ts';
import { MANIFESTS } from './written.ts';

const test = suite("OpenShift's security context constraints");
const [FIRST_USER, FIRST_GROUP, RANGE] = [1_000_680_000, 1_000_990_000, 10_000];
const annotations = {
  'openshift.io/sa.scc.uid-range': `${FIRST_USER}/${RANGE}`,
  'openshift.io/sa.scc.supplemental-groups': `${FIRST_GROUP}/${RANGE},5000-5010`,
};
const VOLUMES = new Set(
  'configMap csi downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret'.split(' '),
);

const podOf = ({ spec }) => (spec?.jobTemplate?.spec ?? spec)?.template?.spec;
const containersOf = (pod) => [...(pod.initContainers ?? []), ...pod.containers];
const contextsOf = (pod) => containersOf(pod).map((each) => ({ ...pod.securityContext, ...each.securityContext }));

/** What restricted-v2 and nonroot-v2 both ask. Admission fills in a field that is left out. */
const isConfined = (pod) =>
  !(pod.hostNetwork || pod.hostPID || pod.hostIPC) &&
  (pod.volumes ?? []).every((volume) => Object.keys(volume).some((source) => VOLUMES.has(source))) &&
  containersOf(pod).every(({ ports = [] }) => ports.every(({ hostPort }) => !hostPort)) &&
  contextsOf(pod).every(
    ({ privileged, allowPrivilegeEscalation, capabilities, seccompProfile, seLinuxOptions }) =>
      !(privileged || allowPrivilegeEscalation || seLinuxOptions) &&
      (capabilities?.add ?? []).every((name) => name === 'NET_BIND_SERVICE') &&
      (seccompProfile?.type ?? 'RuntimeDefault') === 'RuntimeDefault',
  );
const hasAllottedIds = ({ runAsUser = FIRST_USER, fsGroup = FIRST_GROUP }) =>
  runAsUser >= FIRST_USER && runAsUser < FIRST_USER + RANGE && fsGroup === FIRST_GROUP;

/** The most restrictive first, which is the order in which they are tried. */
const CONSTRAINTS = {
  'restricted-v2': (pod) => isConfined(pod) && contextsOf(pod).every(hasAllottedIds),
  'nonroot-v2': (pod) =>
    isConfined(pod) && contextsOf(pod).every((each) => each.runAsUser !== 0 && each.runAsNonRoot !== false),
  privileged: () => true,
};

/** The constraints that `objects` let an account use in its namespace. Everyone has restricted-v2. */
function grantedTo(account, namespace, objects) {
  const isHere = ({ metadata }) => (metadata.namespace ?? namespace) === namespace;
  const granted = objects
    .filter(isHere)
    .filter(({ subjects = [] }) => subjects.some((each) => each.name === account && each.namespace === namespace))
    .flatMap(
      ({ roleRef }) =>
        objects.filter(isHere).find(({ kind, metadata }) => kind === roleRef.kind && metadata.name === roleRef.name)
          ?.rules ?? [],
    )
    .filter(
      ({ apiGroups = [], resources, verbs }) =>
        apiGroups.includes('security.openshift.io') &&
        resources.includes('securitycontextconstraints') &&
        verbs.includes('use'),
    );
  return ['restricted-v2', ...granted.flatMap(({ resourceNames }) => resourceNames)];
}

/** By workload, the constraint that admits its Pods. */
const admitted = (workloads, others = []) =>
  Object.fromEntries(
    workloads.filter(podOf).map((workload) => {
      const pod = podOf(workload);
      const granted = grantedTo(pod.serviceAccountName, workload.metadata.namespace, [...workloads, ...others]);
      return [
        workload.metadata.name,
        Object.keys(CONSTRAINTS).find((name) => granted.includes(name) && CONSTRAINTS[name](pod)),
      ];
    }),
  );

const installed = rendered('default');
const install = { image: 'hsm-secrets', operator: { namespace: 'hsm-secrets', name: 'hsm-secrets' } };
const server = OpenBaoServer.parse({ metadata: meta('shop/bao') });

test("they admit the operator's Pods, with either engine", () => {
  for (const objects of [installed, rendered('shared')])
    assert.equal(admitted(objects), { 'hsm-secrets': 'nonroot-v2' });
});

test('they admit the agents, in any device namespace, and the encryption agents', () => {
  const pico = device('rack/pico', {});
  assert.equal(admitted(deviceChildren(pico, settingsOf(pico.spec), install)), { 'pico-discovery': 'privileged' });
  assert.equal(admitted([agentsOf({ spec: {} }, install)], installed), {
    'hsm-secrets-encryption-agent': 'privileged',
  });
});

test("they admit an OpenBaoServer's members with no grant, under the namespace's ids and not the image's", () => {
  const inNamespace = (more) =>
    admitted(serverChildren(server, { certificate: 'AA', namespace: { metadata: meta('/shop', more) } }));
  assert.equal(inNamespace({ annotations }), { 'bao-openbao': 'restricted-v2' });
  assert.equal(inNamespace({}), { 'bao-openbao': undefined });
});

test('they admit each workload of the samples', () => {
  const samples = MANIFESTS.filter(({ file }) => file.startsWith('config/')).map(({ manifest }) => manifest);
  assert.equal(admitted(samples, installed), { 'hsm-backup': 'nonroot-v2' });
});

test('elsewhere, each unprivileged Pod names a user that is not root by its number, as the kubelet needs', () => {
  const workloads = [...installed, ...serverChildren(server, 'AA'), ...MANIFESTS.map(({ manifest }) => manifest)];
  const contexts = workloads
    .filter((each) => each?.metadata?.namespace && podOf(each)?.containers)
    .flatMap((each) => contextsOf(podOf(each)));
  assert.ok(contexts.length >= 4);
  assert.equal(
    contexts.filter(({ runAsNonRoot, runAsUser }) => !(runAsNonRoot && runAsUser > 0)),
    [],
  );
});

test.run();
