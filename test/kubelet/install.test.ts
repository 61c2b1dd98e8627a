import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { COMPOSITE_CONTROLLERS, HSM_DEVICES, LEASES, PODS, SECRETS } from '../../api/kube/resource.ts';
import { kubeconfigPath } from '../../dev/layout.ts';
import { packagePath } from '../../platform/package.ts';
import { succeed } from '../command.ts';
import { encoded, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { eventually, suite } from '../suite.ts';
import { applyDevice, cluster, dir, onNode, overlay } from './cluster.ts';
import { helmPath } from '../tools.ts';

const test = suite('on a real kubelet, with the real Metacontroller');
const UNLESS_KEPT = '--selector=hsm.j5t.io/keep!=true';
const soon = (check) => eventually(check, cluster.patienceMs);
soon.passes = (check) => eventually.passes(check, cluster.patienceMs);
const helm = (args) => succeed(helmPath(), args.split(' '), { env: { ...cluster.env, HOME: dir } });
const operators = async (namespace = 'hsm-secrets') =>
  (await cluster.list(PODS, namespace)).filter(({ metadata }) => metadata.labels['control-plane']);
const appSees = (value) =>
  soon.passes(async () => assert.is(await cluster.kubectl('exec app -- cat /secret/password'), value));
let states;

async function change(value) {
  await soon(() => cluster.hsm(`update default/app --from-literal password=${value}`));
  await cluster.holds('default/app', { password: value });
  await cluster.reaches('default/app', 'InSync');
}

onNode(test);

test("one kubectl apply installs it, and a token's secret reaches an application's volume", async () => {
  await cluster.kubectl(`apply -k ${overlay('default')}`);
  await cluster.kubectl('-n hsm-secrets rollout status deployment/hsm-secrets --timeout=110s');
  await applyDevice('hsm-secrets');
  await cluster.hsm(`create default/app --from-literal password=${MARKER}`);
  const container = {
    name: 'app',
    image: 'localhost/tools:test',
    volumeMounts: [{ name: 'secret', mountPath: '/secret' }],
  };
  const spec = {
    terminationGracePeriodSeconds: 0,
    containers: [container],
    volumes: [{ name: 'secret', secret: { secretName: 'app' } }],
  };
  await cluster.apply(hsmSecret('default/app'), manifest(PODS, 'default/app', { spec }));
  await appSees(MARKER);
  states = await cluster.record('default/app');
});

test("the operator's Pods meet the restricted profile, and an agent's does not", async () => {
  await cluster.kubectl('create namespace restricted');
  await cluster.kubectl('label namespace restricted pod-security.kubernetes.io/enforce=restricted');
  await soon(() => cluster.kubectl('-n restricted get serviceaccount default'));
  for (const { metadata, spec } of await cluster.list(PODS, 'hsm-secrets')) {
    const pod = manifest(PODS, 'restricted/copy', { spec: { ...spec, serviceAccountName: 'default' } });
    const { errors } = await cluster.tryKubectl('create --dry-run=server -f -', JSON.stringify(pod));
    assert.match(errors, metadata.labels['control-plane'] ? /^$/ : /violates PodSecurity/);
  }
});

test('kubectl hsm works for a person with the shipped role alone, with a large value', async () => {
  await cluster.kubectl('create serviceaccount person');
  const config = JSON.parse(readFileSync(kubeconfigPath(dir), 'utf8'));
  config.users[0].user = { token: await cluster.tokenOf('default/person') };
  writeFileSync(join(dir, 'person'), JSON.stringify(config));
  await cluster.hsm.refused('list --kubeconfig person', 4, 'hsm-secrets-reader');
  await cluster.kubectl('create rolebinding person --clusterrole=hsm-secrets-reader --serviceaccount=default:person');
  await cluster.hsm('list --kubeconfig person');
  await cluster.kubectl(
    '-n hsm-secrets create rolebinding person --clusterrole=hsm-secrets-cli --serviceaccount=default:person',
  );
  const input = 'large'.repeat(180_000);
  await cluster.hsm('create large --from-file key=- --kubeconfig person', { input });
  assert.ok((await cluster.hsm('get large --key key --raw --kubeconfig person')).output === input);
});

const upstream = process.env.UPSTREAM_PLUGIN_BIN;
if (!upstream) console.log("Skipped upstream's own plugin: UPSTREAM_PLUGIN_BIN does not name it");
(upstream ? test : String)("upstream's own plugin works against the REST API", async () => {
  const config = JSON.parse(readFileSync(kubeconfigPath(dir), 'utf8'));
  config.contexts[0].context.namespace = 'hsm-secrets';
  mkdirSync(join(dir, 'home/.kube'), { recursive: true });
  writeFileSync(join(dir, 'home/.kube/config'), JSON.stringify(config));
  const env = { HOME: join(dir, 'home'), KUBECONFIG: join(dir, 'home/.kube/config') };
  const theirs = async (args) => (await succeed(upstream, args.split(' '), { env })).output;
  const json = async (args) => JSON.parse(/^\{.*^\}/ms.exec(await theirs(`${args} -o json`))[0]);

  // Its update decodes a kept value twice if that looks like base64, so these do not.
  await theirs('create theirs --from-literal user=shop-1');
  await theirs('update theirs --from-literal password=hunter-2');
  assert.equal((await cluster.hsm.json('get theirs')).data, { password: 'hunter-2', user: 'shop-1' });
  assert.equal((await json('get theirs')).data, { password: 'hunter-2', user: 'shop-1' });
  assert.ok((await json('list')).secrets.includes('theirs'));
  assert.is((await json('health')).health.status, 'healthy');
  assert.equal(
    Object.values((await json('devices')).deviceInfos).map(({ model }) => model),
    ['SoftHSM v2'],
  );
  await theirs('mirror sync');
  await theirs('delete theirs --force');
  await cluster.hsm.refused('get theirs', 3, 'no secret');
});

test('doctor finds nothing wrong', async () => {
  await cluster.reaches('default/app', 'InSync');
  assert.match((await cluster.hsm('doctor')).output, /ok {4}hooks: Pod hsm-secrets.*ok {4}HSMSecrets/s);
});

test("an agent for USB starts with the image's OpenSC and pcscd, and reports no device", async () => {
  await cluster.apply(
    manifest(HSM_DEVICES, 'hsm-secrets/usb', {
      spec: { deviceType: 'PicoHSM', pkcs11: { pinSecret: { name: 'hsm-pin', key: 'pin' } } },
    }),
  );
  await cluster.reaches('hsm-secrets/usb', 'NoToken', HSM_DEVICES);
  await cluster.kubectl('-n hsm-secrets rollout status daemonset/usb-discovery --timeout=60s');
  assert.equal(
    (await cluster.pool('usb')).reportingPods.map(({ devicesFound, error }) => [devicesFound, error]),
    [[0, undefined]],
  );
  const inAgent = (command) => cluster.kubectl(`-n hsm-secrets exec daemonset/usb-discovery -- ${command}`);
  assert.match(
    await inAgent('timeout --preserve-status 2 pcscd --foreground --debug'),
    /Found \d+ .*drivers|daemon ready/,
  );
  assert.match(await inAgent('grep 0x10FD /etc/libccid_Info.plist'), '0x10FD');
  await cluster.kubectl('-n hsm-secrets delete hsmdevice usb');
  await cluster.reaches('default/app', 'InSync');
});

test('the leader is deleted without harm: no Secret is rewritten, and changes go on arriving', async () => {
  const leader = async () =>
    (await cluster.get(LEASES, 'hsm-secrets/hsm-secrets-engine')).spec.holderIdentity.split('_')[0];
  const first = await leader();
  await cluster.kubectl(`-n hsm-secrets delete pod ${first}`);
  await soon(async () => (await leader()) !== first);
  await change('after-failover');
  await appSees('after-failover');
  assert.is(states.length, 2);
  assert.equal(
    (await cluster.events('default/app')).filter(({ reason }) => reason === 'SyncError'),
    [],
  );
});

test('the sample CronJob writes a backup, which the pool notes', async () => {
  const path = join(dir, 'backups');
  mkdirSync(path);
  await succeed('chmod', ['777', path]);
  const spec = { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path } };
  await cluster.apply({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'backups' }, spec });
  await cluster.kubectl(`apply -k ${overlay('default', 'backup-cronjob.yaml')}`);
  await cluster.kubectl('-n hsm-secrets create job backup --from=cronjob/hsm-backup');
  await cluster.kubectl('-n hsm-secrets wait job/backup --for=condition=Complete --timeout=100s');
  assert.equal((await cluster.hsm.json(`restore backups/${readdirSync(path)[0]} --dry-run`)).same, [
    'default/app',
    'large',
  ]);
  await soon(async () => (await cluster.pool('soft')).lastBackupTime !== undefined);
  await cluster.kubectl('-n hsm-secrets delete cronjob/hsm-backup');
});

test('an upgrade to another image rewrites no Secret', async () => {
  await cluster.kubectl('-n hsm-secrets set image deployment/hsm-secrets hooks=localhost/vendor:test');
  await cluster.kubectl('-n hsm-secrets rollout status deployment/hsm-secrets --timeout=110s');
  await cluster.patch(HSM_DEVICES, 'hsm-secrets/soft', { spec: { agent: { image: null }, history: 2 } });
  await soon(async () =>
    (await cluster.list(PODS, 'hsm-secrets')).some(({ spec }) =>
      spec.containers[0].args?.join().includes('"history":2'),
    ),
  );
  await change('after-upgrade');
  assert.is(states.length, 3);
  await cluster.patch(HSM_DEVICES, 'hsm-secrets/soft', { spec: { agent: { image: 'localhost/vendor:test' } } });
});

test('deleting everything is refused where it would delete Secrets, and the documented uninstall ends', async () => {
  const { errors } = await cluster.tryKubectl(`delete -k ${overlay('default')} --dry-run=server`);
  for (const kept of ['"hsmsecrets.hsm.j5t.io" is forbidden', 'namespaces "hsm-secrets" is forbidden'])
    assert.match(errors, kept);
  await cluster.kubectl(`delete -k ${overlay('default')} ${UNLESS_KEPT}`);
  await soon(async () => (await operators()).length === 0 && (await cluster.list(COMPOSITE_CONTROLLERS)).length === 0);
  await cluster.kubectl('-n hsm-secrets delete hsmdevice soft --cascade=foreground');
  assert.is(states.length, 3);
});

test('the chart installs into a namespace of its own, where kubectl hsm finds it, and uninstalling keeps the Secret', async () => {
  const values =
    '--set image.repository=localhost/hsm-secrets,image.tag=test,engine.image=localhost/tools:test,replicas=1';
  await helm(
    `install hsm ${packagePath('config/chart')} --namespace keys --create-namespace --take-ownership --force-conflicts --wait ${values}`,
  );
  await applyDevice('keys');
  await change('from-the-chart');
  await appSees('from-the-chart');
  await helm('uninstall hsm --namespace keys --wait');
  await cluster.kubectl('-n keys delete hsmdevice soft --cascade=foreground');
  await soon(
    async () => (await operators('keys')).length === 0 && (await cluster.list(COMPOSITE_CONTROLLERS)).length === 0,
  );
  await cluster.holds('default/app', { password: 'from-the-chart' });
});

test('the shared overlay works over TLS under dynamic apply, and warns until the engine uses server-side apply', async () => {
  const engine = (name, ...args) => {
    const container = { name: 'engine', image: 'localhost/tools:test', command: ['/usr/bin/metacontroller', ...args] };
    return manifest(PODS, `kube-system/${name}`, {
      spec: { serviceAccountName: 'metacontroller', containers: [container] },
    });
  };
  await cluster.kubectl('-n kube-system create serviceaccount metacontroller');
  await cluster.kubectl(
    'create clusterrolebinding metacontroller --clusterrole=cluster-admin --serviceaccount=kube-system:metacontroller',
  );
  await cluster.apply(engine('dynamic'));
  await cluster.kubectl(`apply -k ${overlay('shared')}`);
  await applyDevice('hsm-secrets');
  assert.match((await cluster.list(COMPOSITE_CONTROLLERS))[0].spec.hooks.sync.webhook.url, /^https:/);
  await change('shared');
  await appSees('shared');
  assert.not.match(JSON.stringify((await cluster.get(SECRETS, 'default/app')).metadata), 'last-applied');

  await cluster.patch(SECRETS, 'default/app', { data: encoded({ password: 'edited', foreign: '' }) });
  await cluster.holds('default/app', { password: 'shared' });
  await cluster.patch(HSM_DEVICES, 'hsm-secrets/soft', { spec: { namespacePaths: false } });
  await cluster.reaches('default/app', 'PathNotGranted');
  await cluster.holds('default/app', { password: 'shared' });
  await cluster.patch(HSM_DEVICES, 'hsm-secrets/soft', { spec: { namespacePaths: null } });

  await cluster.kubectl('-n kube-system delete pod dynamic');
  await cluster.apply(engine('server-side', '--apply-strategy=server-side-apply'));
  await change('server-side');
});

test('through all that, the Secret was never deleted or emptied, and the application never restarted', async () => {
  assert.ok(states.every((secret) => secret?.data.password && secret.metadata.uid === states[0].metadata.uid));
  assert.is((await cluster.get(PODS, 'default/app')).status.containerStatuses[0].restartCount, 0);
});

test.run();
