import { join } from 'node:path';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import {
  DAEMON_SETS,
  DEPLOYMENTS,
  HSM_DEVICES,
  HSM_POOLS,
  HSM_SECRETS,
  pathOf,
  SECRETS,
  SERVICES,
} from '../../api/kube/resource.ts';
import { DEV_PIN, softHsmIn } from '../../dev/softhsm.ts';
import { newToken, plug } from '../../dev/tokens.ts';
import { realToken } from '../agent/store/real-token.ts';
import { execute, succeed } from '../command.ts';
import { eventually } from '../suite.ts';
import { at, encoded, hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('taking over from upstream', { tokens: 0 });
const APP = 'hsm-secrets-operator';
const VALUES = { password: MARKER, username: 'shop' };
/** Each HSMSecret, and how its Secret differs from the usual. */
const USERS = {
  'shop/db': {},
  'staging/db': {},
  'shop/existing': { unowned: true },
  'shop/typed': { type: 'kubernetes.io/basic-auth' },
};
const watches = new Map();
let releases;
let advice;

const create = (resource, object) =>
  stack.kube.request('POST', pathOf(resource, { namespace: object.metadata.namespace }), z.any(), object);
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
];

function workload(resource, name, container, labels, ownerReferences) {
  const template = { metadata: { labels }, spec: { containers: [{ name: container, image: 'localhost/upstream' }] } };
  return create(
    resource,
    manifest(
      resource,
      `hsm-secrets/${name}`,
      { spec: { selector: { matchLabels: labels }, template } },
      { labels, ownerReferences },
    ),
  );
}

/** The objects and the token as upstream leaves them. None of its programs runs here. */
test.before(async () => {
  await stack.kubectl('-n hsm-secrets delete hsmdevice dev --cascade=foreground');
  // This operator is not installed yet.
  releases = [stack.kill('engine'), stack.kill('hooks')];

  const serial = await newToken(stack.dir);
  const metadata = JSON.stringify({ labels: { 'sync.version': '3', 'sync.timestamp': '2026-01-01T00:00:00Z' } });
  const objectsOf = (path) =>
    Object.entries({ ...VALUES, _metadata: metadata }).map(([key, value]) => [`${path}/${key}`, value, APP]);
  realToken(softHsmIn(join(stack.dir, 'tokens', serial)), DEV_PIN).plant(
    ['db', 'existing', 'typed'].flatMap(objectsOf),
  );
  plug(stack.dir, serial);

  const device = await create(HSM_DEVICES, hsmDevice('hsm-secrets/pico'));
  const labels = (component) => ({
    'app.kubernetes.io/name': APP,
    'app.kubernetes.io/component': component,
    'hsm.j5t.io/device': 'pico',
  });
  const manager = {
    'app.kubernetes.io/name': APP,
    'control-plane': 'controller-manager',
    'app.kubernetes.io/instance': APP,
  };
  await create(
    HSM_POOLS,
    manifest(
      HSM_POOLS,
      'hsm-secrets/pico-pool',
      { spec: { gracePeriod: '5m0s' } },
      { labels: labels('pool'), ownerReferences: ownedBy(device) },
    ),
  );
  await workload(DAEMON_SETS, 'pico-discovery', 'discovery', labels('discovery'), ownedBy(device));
  await workload(DEPLOYMENTS, 'hsm-agent-pico-s1', 'agent', {
    'app.kubernetes.io/name': 'hsm-agent',
    'app.kubernetes.io/part-of': APP,
  });
  await workload(DEPLOYMENTS, `${APP}-controller-manager`, 'manager', manager);
  await create(
    SERVICES,
    manifest(SERVICES, `hsm-secrets/${APP}-metrics`, { spec: { selector: manager, ports: [{ port: 8443 }] } }),
  );
  for (const namespace of ['shop', 'staging']) await stack.kubectl(`create namespace ${namespace}`);
  await stack.kubectl('-n shop create serviceaccount kubectl-hsm');

  for (const [key, { unowned, type }] of Object.entries(USERS)) {
    const spec = {
      parentRef: { name: `${APP}-controller-manager` },
      secretType: 'Opaque',
      autoSync: true,
      syncInterval: 30,
    };
    const parent = await create(
      HSM_SECRETS,
      manifest(HSM_SECRETS, key, { spec }, { finalizers: ['hsmsecret.hsm.j5t.io/finalizer'] }),
    );
    const own = {
      labels: { 'managed-by': APP, 'hsm-path': at(key).name, 'sync.version': '3' },
      ownerReferences: unowned ? [] : ownedBy(parent),
    };
    const secret = await create(SECRETS, manifest(SECRETS, key, { type, data: encoded(VALUES) }, own));
    const status = {
      syncStatus: 'InSync',
      hsmChecksum: 'sha256:0',
      secretRef: { ...at(key), uid: secret.metadata.uid },
    };
    await stack.kube.request('MERGE', `${pathOf(HSM_SECRETS, at(key))}/status`, z.any(), { status });
    watches.set(key, await stack.record(key));
  }
  await eventually(
    async () => (await stack.kubectl('-n hsm-secrets get pods -o name')).trim().split('\n').length === 3,
  );
});

test('a dry run prints the plan and what must be granted, and writes nothing', async () => {
  const everything = () =>
    stack.kubectl('get hsm,deployments,daemonsets,services -A -o jsonpath={..generation}{..finalizers}{..labels}');
  const before = await everything();
  advice = await stack.hsm.json('migrate --dry-run');
  assert.equal(advice.access, [
    { namespaces: ['shop'], paths: ['db', 'existing', 'typed'] },
    { namespaces: ['staging'], paths: ['db'] },
  ]);
  assert.match(advice.commands[1], 'create rolebinding shop-kubectl-hsm --clusterrole=hsm-secrets-writer');
  assert.match((await stack.hsm('migrate --dry-run')).output, /stop Deployment.*label Secret shop\/db.*helm install/s);
  assert.is(await everything(), before);
  assert.equal(
    [...watches.values()].map(({ length }) => length),
    [1, 1, 1, 1],
  );
});

test("migrate removes upstream's workloads and finalizers, and can be run again", async () => {
  assert.equal((await stack.hsm.json('migrate')).steps, advice.steps);
  assert.is(await stack.kubectl('get deployments,daemonsets -A -o name'), '');
  assert.is(await stack.kubectl('get hsmsecrets -A -o jsonpath={..finalizers}'), '');
  assert.equal((await stack.hsm.json('migrate')).steps, []);
});

test('once the operator runs and the printed commands have, every HSMSecret is Ready', async () => {
  for (const release of releases) release();
  await stack.reaches('hsm-secrets/pico', 'Serving', HSM_DEVICES);
  await stack.reaches('shop/db', 'PathNotGranted');
  for (const command of advice.commands) await succeed('sh', ['-c', command], { env: stack.env });
  for (const key of watches.keys()) assert.is((await stack.reaches(key, 'InSync')).version, 3);
  assert.equal((await stack.hsm.json('migrate')).steps, []);
});

test('run again, it grants nothing that was refused, and its earlier command drops no later grant', async () => {
  const access = async () => (await stack.get(HSM_DEVICES, 'hsm-secrets/pico')).spec.access;
  const granted = [...(await access()), { namespaces: ['ci'], paths: ['builds/*'], write: true }];
  await stack.patch(HSM_DEVICES, 'hsm-secrets/pico', { spec: { access: granted } });
  await stack.apply(hsmSecret('staging/grab', { hsmPath: 'typed' }));
  await stack.reaches('staging/grab', 'PathNotGranted');
  const { commands, notes } = await stack.hsm.json('migrate');
  assert.equal(commands, []);
  assert.match(notes.join(), 'staging asks for typed');
  assert.is((await execute('sh', ['-c', advice.commands[0]], { env: stack.env })).code, 1);
  assert.equal(await access(), granted);
});

test('on the way, no Secret was deleted or had its data or type changed, or lost its owner', () => {
  for (const [key, states] of watches) {
    for (const secret of states)
      assert.equal(
        [secret?.metadata.uid, secret.type, secret.data],
        [states[0].metadata.uid, states[0].type, encoded(VALUES)],
        key,
      );
    if (!USERS[key].unowned)
      assert.ok(
        states.every(({ metadata }) => metadata.ownerReferences.length === 1),
        key,
      );
  }
});

test('changes then arrive, and an HSMSecret can be deleted', async () => {
  await stack.hsm('update db --from-literal password=new');
  for (const key of ['shop/db', 'staging/db']) await stack.holds(key, { password: 'new', username: 'shop' });
  await stack.kubectl('-n staging delete hsmsecret db --timeout=20s');
});

run();
