import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { controllersOf } from '../../hooks/runtime/register.ts';
import { packagePath, version } from '../../platform/package.ts';
import { manifestsIn, rendered } from '../../scripts/generate/manifests.ts';
import { execute, succeed } from '../command.ts';
import { scratch, suite } from '../suite.ts';
import { helmPath } from '../tools.ts';

const helm = helmPath();
const CHART = packagePath('config/chart');
const argsOf = (values, namespace) => [
  'template',
  'hsm',
  CHART,
  `--namespace=${namespace}`,
  '--kube-version=1.34.0',
  ...values.map((value) => `--set=${value}`),
];
const template = async (values, namespace = 'hsm-secrets') =>
  manifestsIn((await succeed(helm, argsOf(values, namespace))).output);
const named = (manifests, kind, name) => manifests.filter((each) => each.kind === kind && each.metadata.name === name);

/** By kind and name, without the empty settings that the chart spells out. */
function comparable(manifests) {
  const isEmpty = (key, value) =>
    ['imagePullSecrets', 'tolerations', 'labels', 'annotations', 'affinity', 'priorityClassName'].includes(key) &&
    Object.keys(value).length === 0;
  const entries = manifests
    .filter(({ kind }) => kind !== 'Namespace')
    .map((each) => [`${each.kind} ${each.metadata.name}`, each]);
  return JSON.parse(
    JSON.stringify(Object.fromEntries(entries), (key, value) => (isEmpty(key, value) ? undefined : value)),
  );
}

const chart = suite('the chart');

chart('it passes helm lint', async () =>
  assert.match((await succeed(helm, ['lint', '--strict', CHART])).output, '0 chart(s) failed'),
);

chart('a part that is left out takes its CRDs and rights with it', async () => {
  const text = JSON.stringify(await template(['without={kms,encryption}']));
  assert.match(text, '"--without=kms,encryption"');
  assert.equal([...new Set(text.match(/(?<="hsm.j5t.io\/part":")\w+/g))], ['vault']);
  assert.not.match(text, /"kmssecrets\/status"|"clusterencryptions\/status"/);
});

for (const [values, folders] of [
  [[], ['default']],
  [
    ['engine.mode=shared', 'monitoring.enabled=true'],
    ['shared', 'monitoring'],
  ],
]) {
  chart(`it agrees with kustomize on ${folders.join(' and ')}`, async () => {
    assert.equal(comparable(await template(values)), comparable(folders.flatMap(rendered)));
  });
}

chart('it installs into any namespace, and gives rights in each device namespace', async () => {
  const manifests = await template(
    ['deviceNamespaces={rack-a,rack-b}', 'networkPolicy.enabled=false', 'image.tag=next'],
    'keys',
  );
  assert.not.match(JSON.stringify(manifests), /"namespace":"hsm-secrets"|NetworkPolicy/);
  assert.equal(
    named(manifests, 'RoleBinding', 'hsm-secrets-devices').map(({ metadata, subjects }) => [
      metadata.namespace,
      subjects[0].namespace,
    ]),
    [
      ['keys', 'keys'],
      ['rack-a', 'keys'],
      ['rack-b', 'keys'],
    ],
  );
  assert.equal(
    named(manifests, 'ClusterRoleBinding', 'hsm-secrets-token-review')[0].subjects.map(({ name }) => name),
    ['keys', 'rack-a', 'rack-b'].map((namespace) => `system:serviceaccounts:${namespace}`),
  );
  const [{ args, image }] = named(manifests, 'Deployment', 'hsm-secrets')[0].spec.template.spec.initContainers;
  assert.equal([args[1], image], ['--device-namespaces=rack-a,rack-b', 'hsm-secrets:next']);
});

chart('its schema refuses a misspelt or impossible value', async () => {
  for (const value of ['replica=3', 'engine.mode=none', 'replicas=0'])
    assert.match((await execute(helm, argsOf([value], 'keys'))).errors, 'schema');
});

const podOf = (manifests) => named(manifests, 'Deployment', 'hsm-secrets')[0].spec.template;

/** Renders the chart as a dependency of another, which has these values for it. */
async function asDependency(values) {
  const parent = scratch();
  cpSync(CHART, join(parent, 'charts/hsm-secrets'), { recursive: true });
  const dependencies = [{ name: 'hsm-secrets', version: '*', condition: 'hsm-secrets.enabled' }];
  writeFileSync(
    join(parent, 'Chart.yaml'),
    JSON.stringify({ apiVersion: 'v2', name: 'all', version: '1.0.0', dependencies }),
  );
  writeFileSync(join(parent, 'values.yaml'), `hsm-secrets: ${values}`);
  const { output, errors } = await execute(helm, ['template', 'all', parent, '--kube-version=1.34.0']);
  return { manifests: manifestsIn(output), errors };
}

chart('as a dependency, it is turned on and off by `enabled`', async () => {
  assert.is(podOf((await asDependency('{ enabled: true }')).manifests).spec.serviceAccountName, 'hsm-secrets');
  assert.equal(await asDependency('{ enabled: false }'), { manifests: [], errors: '' });
});

chart('whatever may be empty may be null', async () => {
  const top = 'imagePullSecrets resources nodeSelector tolerations affinity podAnnotations podLabels deviceNamespaces';
  const paths = [...top.split(' '), 'image.tag', 'engine.resources', 'monitoring.labels'];
  const inParent = `{ ${top.replaceAll(' ', ': null, ')}: null, image: { tag: null }, monitoring: { enabled: true, labels: null } }`;
  for (const manifests of [
    await template([...paths.map((path) => `${path}=null`), 'monitoring.enabled=true']),
    (await asDependency(inParent)).manifests,
  ]) {
    const { metadata, spec } = podOf(manifests);
    const [{ image, args }] = spec.initContainers;
    assert.equal([image, args[1]], [`hsm-secrets:${version()}`, '--device-namespaces=']);
    assert.equal(metadata, podOf(rendered('default')).metadata);
    assert.is(named(manifests, 'RoleBinding', 'hsm-secrets-devices').length, 1);
    assert.equal(named(manifests, 'PodMonitor', 'hsm-secrets')[0].metadata.labels, {
      release: 'kube-prometheus-stack',
    });
  }
});

chart('a numeric tag keeps its digits, or is refused where YAML may have changed them', async () => {
  for (const manifests of [
    await template(['image.tag=20261231']),
    (await asDependency('{ image: { tag: 20261231 } }')).manifests,
  ])
    assert.is(podOf(manifests).spec.initContainers[0].image, 'hsm-secrets:20261231');
  for (const tag of ['1.10', '1234e56'])
    assert.match((await asDependency(`{ image: { tag: ${tag} } }`)).errors, 'put it in quotes');
});

chart("the Pods take an affinity, a priority class, annotations and labels, but keep the selector's", async () => {
  const { metadata, spec } = podOf(
    await template([
      'affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight=1',
      'priorityClassName=system-cluster-critical',
      'podAnnotations.team=till',
      'podLabels.team=till',
      'podLabels.control-plane=other',
    ]),
  );
  const ours = podOf(rendered('default')).metadata;
  assert.equal(metadata, {
    labels: { ...ours.labels, team: 'till' },
    annotations: { ...ours.annotations, team: 'till' },
  });
  assert.equal(spec.affinity, { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1 }] } });
  assert.is(spec.priorityClassName, 'system-cluster-critical');
});

chart.run(helm ? undefined : 'helm is not on PATH, and there is no micromamba to install it');

const test = suite('the manifests');

test("the image's tag is the package's version", () => {
  for (const file of ['install.yaml', 'samples/backup-cronjob.yaml'])
    assert.match(readFileSync(packagePath('config', file), 'utf8'), `image: hsm-secrets:${version()}\n`);
});

test('the operator may register exactly the controllers that are shipped', () => {
  const [{ rules }] = named(rendered('default'), 'ClusterRole', 'hsm-secrets');
  const names = controllersOf({ namespace: 'keys', url: 'http://hooks', token: 'token' }).map(
    ({ metadata }) => metadata.name,
  );
  assert.equal(rules.find(({ apiGroups }) => apiGroups[0] === 'metacontroller.k8s.io').resourceNames, names);
});

test("a new token changes a controller's spec, without showing in it", () => {
  const [one, other] = ['first-token', 'second-token'].map((token) =>
    JSON.stringify(controllersOf({ namespace: 'keys', url: 'http://hooks', token })),
  );
  assert.is.not(one, other);
  assert.not.match(one, 'first-token');
});

test("nothing in them is changed by Flux's substitution of variables", () => {
  for (const folder of ['default', 'shared', 'monitoring'])
    assert.not.match(JSON.stringify(rendered(folder)), /\$[{$]/);
});

test('no role has a wildcard, or the right to escalate', () => {
  const rules = rendered('default').flatMap((each) => each.rules ?? []);
  assert.ok(rules.length > 20);
  assert.not.match(JSON.stringify(rules), /"(\*|escalate|bind|impersonate)"/);
});

test.run();
