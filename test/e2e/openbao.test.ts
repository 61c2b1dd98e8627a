import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { openBundle } from '../../agent/openbao/bundle.ts';
import {
  DISRUPTION_BUDGETS,
  HSM_DEVICES,
  OPENBAO_SERVERS,
  PODS,
  SECRETS,
  SERVICES,
  STATEFUL_SETS,
} from '../../api/kube/resource.ts';
import { CLAIMS } from '../../dev/claims.ts';
import { packagePath } from '../../platform/package.ts';
import { plugin } from '../command.ts';
import { eventually } from '../suite.ts';
import { encoded, manifest, MARKER } from './cluster.ts';
import { openBaoServer, shows, START_MS, startServer } from './openbao.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('an OpenBaoServer');
const [KEY, POD, SHARES] = ['shop/bao', 'shop.bao-openbao-0', 'shop/bao-openbao-shares'];
const recoveryKey = await generateIdentity();
let bao;

const edit = (spec) => stack.patch(OPENBAO_SERVERS, KEY, { spec });
const reaches = (reason, key = KEY) => shows(stack, key, 'Ready', reason);
const sealed = async () => (await bao.ask('GET', 'sys/seal-status')).sealed;
const keepsItsValue = () => eventually.passes(async () => assert.equal(await bao.read('db'), { password: MARKER }));

/** Resolves once a new process of the server listens. */
async function killServer() {
  const pid = stack.processes.pidOf(POD);
  stack.kill(POD)();
  await eventually(() => ![undefined, pid].includes(stack.processes.pidOf(POD)));
  await eventually(() => bao.ask('GET', 'sys/seal-status'));
}

test('a new one, in a restricted namespace, becomes Ready with its mount, policies and roles', async () => {
  await stack.kubectl('create namespace shop');
  await stack.kubectl('label namespace shop pod-security.kubernetes.io/enforce=restricted');
  const access = [{ namespaces: ['shop'], paths: ['shop/openbao/bao'], write: true }];
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { access } });
  const recoveryRecipients = [await identityToRecipient(recoveryKey)];
  bao = await startServer(stack, KEY, { init: { shares: 3, threshold: 2 }, recoveryRecipients });
  const { phase, ready, initialized, address, version } = bao.status;
  assert.equal([phase, ready, initialized, address], ['Ready', true, true, 'https://bao-openbao.shop.svc:8200']);
  assert.match(version, /^\d+\.\d+/);

  await bao.write('db', { password: MARKER });
  const login = { role: 'reader', jwt: await stack.tokenOf('shop/default') };
  const { auth, errors } = await bao.ask('POST', 'auth/kubernetes/login', login, '');
  assert.is(errors, undefined);
  for (const token of [auth.client_token, await bao.tokenOf('reader')]) {
    assert.equal(await bao.read('db', token), { password: MARKER });
    assert.is((await bao.ask('POST', 'secret/data/db', { data: {} }, token)).status, 403);
  }
});

test('after a kill it is unsealed again', async () => {
  await killServer();
  const since = Date.now();
  await eventually(async () => (await sealed()) === false);
  console.log(`Unsealed ${Date.now() - since} ms after it listened`);
  await keepsItsValue();
});

test('a server that hangs is reported, and holds up no other object', async () => {
  const pid = stack.processes.pidOf(POD);
  process.kill(pid, 'SIGSTOP');
  try {
    await eventually.passes(async () => assert.match((await reaches('ServerUnreachable')).message, 'timed out'));
    await stack.deliver('shop/other', { key: MARKER });
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  await bao.ready();
});

test('a certificate that is deleted is issued again, by the same CA', async () => {
  const { certificate, caBundle } = bao.status;
  const { uid } = (await stack.get(PODS, 'shop/bao-openbao-0')).metadata;
  await stack.delete(SECRETS, 'shop/bao-openbao-tls');
  await eventually(async () => (await stack.get(PODS, 'shop/bao-openbao-0')).metadata.uid !== uid);
  await keepsItsValue();
  await bao.ready();
  assert.is.not(bao.status.certificate, certificate);
  assert.is(bao.status.caBundle, caBundle);
});

test('one whose hooks are killed as it is initialised becomes Ready, and grows to three members', async () => {
  const states = await stack.record('shop/trio-openbao-shares');
  await stack.apply(openBaoServer('shop/trio'));
  await eventually(() => states.some((secret) => secret?.data.initializing), START_MS);
  stack.kill('hooks')();
  await reaches('Ready', 'shop/trio');
  await stack.patch(OPENBAO_SERVERS, 'shop/trio', { spec: { replicas: 3 } });
  await eventually.passes(
    async () => assert.is((await reaches('Ready', 'shop/trio')).message, '3 of 3 members are unsealed'),
    START_MS,
  );
  await eventually(
    async () => (await stack.get(DISRUPTION_BUDGETS, 'shop/trio-openbao')).status.disruptionsAllowed === 1,
  );
  await stack.delete(OPENBAO_SERVERS, 'shop/trio');
  await eventually(async () => (await stack.list(PODS, 'shop')).length === 1, START_MS);
});

test('one that is killed itself as it is initialised becomes Ready, with no volume deleted', async () => {
  await stack.apply(openBaoServer('shop/cut'));
  await eventually(() => stack.log('shop.cut-openbao-0').includes('creating Raft'), START_MS);
  stack.kill('shop.cut-openbao-0')();
  const volume = async () => (await stack.get(CLAIMS, 'shop/data-cut-openbao-0')).metadata.uid;
  const before = await volume();
  await reaches('Ready', 'shop/cut');
  assert.is(await volume(), before);
  const { annotations } = (await stack.get(PODS, 'shop/cut-openbao-0')).metadata;
  console.log(`Initialised at attempt ${annotations['hsm.j5t.io/attempt'] ?? 1}`);
  await stack.delete(OPENBAO_SERVERS, 'shop/cut');
  await stack.gone(PODS, 'shop/cut-openbao-0');
});

test('with the token unplugged it stays sealed and says why, and plugging it in heals it', async () => {
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await shows(stack, KEY, 'Recoverable', 'NoToken');
  await reaches('Ready');
  await killServer();
  const status = await reaches('NoToken');
  assert.match(status.message, /bao-openbao-0 stays sealed: .*plug/);
  assert.equal([status.phase, status.sealed, status.ready, await sealed()], ['Sealed', true, false, true]);
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await bao.ready();
  await keepsItsValue();
});

test('a deliberate seal is left alone while it is suspended, and nothing is written meanwhile', async () => {
  await edit({ suspend: true });
  await shows(stack, KEY, 'Synced', 'Suspended');
  assert.is((await bao.ask('PUT', 'sys/seal')).status, 204);
  await reaches('Suspended');
  await stack.assertSilent();
  assert.is(await sealed(), true);
  await edit({ suspend: false });
  await bao.ready();
});

test('an edit of the declaration is applied, and Kubernetes auth says what right it lacks', async () => {
  const { declared } = bao.spec;
  const authMounts = [
    ...declared.authMounts,
    { path: 'own', type: 'kubernetes', config: { kubernetes_ca_cert: bao.status.caBundle } },
  ];
  await edit({ declared: { authMounts, kubernetesRoles: [] } });
  const { message } = await shows(stack, KEY, 'Synced', 'ReviewNotGranted');
  assert.is((await bao.ask('GET', 'auth/kubernetes/role/reader')).status, 404);
  await stack.kubectl(/`kubectl (.*)`/.exec(message)[1]);
  await bao.ready();
});

test("someone else's StatefulSet, Service or Secret is left as it is", async () => {
  const template = { metadata: { labels: { app: 'x' } }, spec: { containers: [{ name: 'x', image: 'x' }] } };
  const theirs = [
    [STATEFUL_SETS, 'a-openbao', { spec: { replicas: 0, selector: { matchLabels: { app: 'x' } }, template } }],
    [SERVICES, 'b-openbao', { spec: { ports: [{ port: 80 }] } }],
    ...['c-openbao-config', 'd-openbao-tls', 'e-openbao-shares'].map((name) => [
      SECRETS,
      name,
      { data: encoded({ key: 'theirs' }) },
    ]),
  ];
  await stack.apply(...theirs.map(([resource, name, body]) => manifest(resource, `default/${name}`, body)));
  const state = () =>
    Promise.all(
      theirs.map(async ([resource, name]) => {
        const { metadata, spec, data } = await stack.get(resource, `default/${name}`);
        return [metadata.ownerReferences, metadata.labels, spec, data];
      }),
    );
  const before = await state();
  await stack.apply(...theirs.map(([, name]) => openBaoServer(`default/${name[0]}`)));
  for (const [{ kind }, name] of theirs)
    assert.match((await reaches('Conflict', `default/${name[0]}`)).message, `${kind} default/${name} belongs to`);
  assert.equal(await state(), before);
  assert.equal(await stack.list(PODS, 'default'), []);

  const takeover = manifest(
    SERVICES,
    'default/b-openbao',
    {},
    { labels: { 'hsm.j5t.io/openbao-server': 'b', 'controller-uid': 'b' } },
  );
  const { errors } = await stack.tryKubectl(
    'apply --server-side --field-manager=metacontroller -f -',
    JSON.stringify(takeover),
  );
  assert.match(errors, 'belongs to someone else');
  await stack.kubectl('delete openbaoservers --all');
});

test('the API server takes the samples, and refuses what could not work', async () => {
  await stack.kubectl(`apply --dry-run=server -f ${packagePath('config/samples/openbaoserver.yaml')}`);
  for (const [server, message] of [
    [openBaoServer('shop/a.b'), 'has no dot'],
    [openBaoServer('shop/x', { init: { shares: 3, threshold: 1 } }), 'the threshold is'],
    [openBaoServer('shop/x', { declared: { policies: [{ name: 'hsm-secrets', policy: 'x' }] } }), "operator's own"],
    [openBaoServer('shop/x', { declared: { secretMounts: [{ path: '../sys', type: 'kv' }] } }), 'should match'],
    [openBaoServer(KEY, { storage: { size: '2Gi' } }), 'cannot change spec.storage'],
  ])
    assert.match((await stack.tryKubectl('apply --dry-run=server -f -', JSON.stringify(server))).errors, message);
});

test('deleting it keeps its volume and shares, and creating it again picks them up', async () => {
  await shows(stack, KEY, 'Recoverable', 'SharesOpen');
  const kept = async () => [
    (await stack.get(SECRETS, SHARES)).data,
    (await stack.get(CLAIMS, 'shop/data-bao-openbao-0')).metadata.uid,
  ];
  const before = await kept();
  await stack.delete(OPENBAO_SERVERS, KEY);
  await stack.gone(PODS, 'shop/bao-openbao-0');
  await stack.apply(openBaoServer(KEY, bao.spec));
  await bao.ready();
  await keepsItsValue();
  assert.equal(await kept(), before);
});

test('a restart of the operator changes nothing, and idle is silent', async () => {
  await shows(stack, KEY, 'Recoverable', 'SharesOpen');
  const pid = stack.processes.pidOf(POD);
  const starts = () => stack.log('hooks').split('the hooks are running').length;
  const [before, { status }] = [starts(), await stack.get(OPENBAO_SERVERS, KEY)];
  stack.kill('hooks')();
  await eventually(() => starts() > before);
  await stack.assertSilent();
  assert.equal((await stack.get(OPENBAO_SERVERS, KEY)).status, status);
  await bao.ready();
  assert.is(stack.processes.pidOf(POD), pid);
});

test('the token alone, or a recovery key and the Secret, gives shares that unseal; and they are nowhere in clear', async () => {
  const [secretFile, keyFile] = ['shares.yaml', 'recovery.txt'].map((name) => join(stack.dir, name));
  writeFileSync(secretFile, await stack.kubectl('-n shop get secret bao-openbao-shares -o yaml'));
  writeFileSync(keyFile, recoveryKey);
  const offline = plugin([], { env: {} });
  const { shares } = await offline.json(`openbao shares ${KEY} -f ${secretFile} --identity ${keyFile}`);

  await edit({ suspend: true });
  await shows(stack, KEY, 'Synced', 'Suspended');
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await shows(stack, KEY, 'Recoverable', 'NoToken');
  const { output } = await stack.direct(stack.serials[0])(`openbao shares ${KEY}`);
  assert.equal(output.trim().split('\n'), shares);
  await killServer();
  assert.is(await sealed(), true);
  for (const key of shares.slice(1)) await bao.ask('PUT', 'sys/unseal', { key });
  await keepsItsValue();

  const { data } = await stack.get(SECRETS, SHARES);
  const { init, operator, ca } = await openBundle(data['shares.age'], { namespace: 'shop', name: 'bao' }, [
    recoveryKey,
  ]);
  assert.is((await bao.ask('GET', 'auth/token/lookup-self', undefined, init.rootToken)).status, 403);
  const hex = shares.map((share) => Buffer.from(share, 'base64').toString('hex'));
  const hidden = [...shares, ...shares.map(atob), ...hex, init.rootToken, operator.secretId, ca.key.split('\n')[2]];
  const files = ['etcd', 'log'].flatMap((folder) =>
    readdirSync(join(stack.dir, folder), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => readFileSync(join(entry.parentPath, entry.name))),
  );
  const isIn = (text) => files.some((file) => file.includes(text, 0, 'latin1'));
  assert.ok(isIn(atob(data['shares.age']).slice(0, 100)), 'the search does not see what etcd holds');
  assert.equal(hidden.filter(isIn), []);
});

run();
