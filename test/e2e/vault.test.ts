import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import {
  CONFIG_MAPS,
  DEPLOYMENTS,
  NAMESPACES,
  REMOTE_OPENBAOS,
  SECRETS,
  VAULT_SECRETS,
  VAULTS,
} from '../../api/kube/resource.ts';
import { LOCKOUT } from '../../hooks/providers/access/lockout.ts';
import { certify } from '../../platform/http/certificate.ts';
import { eventually } from '../suite.ts';
import { RealVault, SERVER_NAME } from '../vault.ts';
import { at, encoded, manifest, MARKER } from './cluster.ts';
import { startServer } from './openbao.ts';
import { onStack } from './stack.ts';

const vault = new RealVault();
const { test, stack, run } = onStack('Vault, RemoteOpenBao and VaultSecret', async () => void (await vault.start()));
stack.patienceMs = 60_000;
test.after(() => vault.stop());

const create = (resource, key, body, metadata) => stack.kube.create(resource, manifest(resource, key, body, metadata));
const approle = (from, keys = ['role_id', 'secret_id']) => ({
  method: 'approle',
  approle: { roleIdRef: { ...from, key: keys[0] }, secretIdRef: { ...from, key: keys[1] } },
});
const tls = { enabled: true, caBundleRef: { kind: 'ConfigMap', name: 'ca' }, serverName: SERVER_NAME };
const remote = (key, spec) =>
  manifest(REMOTE_OPENBAOS, key, {
    spec: { url: vault.url, tls, auth: approle({ name: 'login' }), probeInterval: 5, ...spec },
  });
const bound = (key, kind = 'RemoteOpenBao') =>
  manifest(VAULTS, key, { spec: { backendRef: { kind, name: at(key).name } } });
const vaultSecret = (key, spec) =>
  manifest(VAULT_SECRETS, key, { spec: { vaultRef: { name: 'main' }, syncInterval: 5, ...spec } });
const probed = (key, reason) => stack.reaches(key, reason, REMOTE_OPENBAOS);
const mirrors = (key, reason) => stack.reaches(key, reason, VAULTS);
const reaches = (key, reason) => stack.reaches(key, reason, VAULT_SECRETS);
const reasonsOf = ({ conditions }) => conditions.map(({ reason }) => reason);
let forced = 0;
const force = (key) =>
  stack.patch(VAULT_SECRETS, key, { metadata: { annotations: { 'hsm.j5t.io/force-sync': `${++forced}` } } });

test('the samples deliver a secret, and each waits by name for what is not there yet', async () => {
  await vault.put('shop/db', { user: 'shop', password: MARKER });
  await vault.allow('shop', 'secret/data/shop/*', 'secret/metadata/shop/*');
  const [backend, name, secret] = await Promise.all(
    ['remoteopenbao', 'vault', 'vaultsecret'].map(async (file) =>
      JSON.parse(await stack.kubectl(`create --dry-run=client -o json -f config/samples/${file}.yaml`)),
    ),
  );
  await stack.apply({ ...secret, spec: { ...secret.spec, syncInterval: 5 } });
  await reaches('default/db', 'VaultNotFound');
  await stack.apply(name);
  assert.equal(reasonsOf(await mirrors('default/main', 'BackendUnbound')), ['BackendNotFound', 'BackendUnbound']);
  await reaches('default/db', 'BackendUnbound');
  await stack.apply({ ...backend, spec: { ...backend.spec, url: vault.url, tls, probeInterval: 5 } });
  await probed('default/main', 'InvalidRef');
  await create(CONFIG_MAPS, 'default/ca', { data: { 'ca.crt': `# ${MARKER}\r\n${vault.ca.cert}` } });
  assert.equal(reasonsOf(await probed('default/main', 'InvalidConfig')).slice(0, 4), [
    'Reachable',
    'Unsealed',
    'InvalidConfig',
    'Unchecked',
  ]);
  await mirrors('default/main', 'BackendNotReady');

  const login = await vault.appRole('shop');
  await create(SECRETS, 'default/login', { stringData: login });
  await stack.store('default/vault-login', login);
  await probed('default/main', 'Ready');
  const { address, sealed, version, caBundle } = await mirrors('default/main', 'BackendReady');
  assert.equal([address, sealed, version, caBundle], [vault.url, false, vault.version, vault.ca.cert]);
  assert.is((await reaches('default/db', 'InSync')).version, 1);
  await stack.holds('default/db', { url: `postgres://shop:${MARKER}@db/shop` });
});

test('a change is polled for, and restarts a workload that opts in', async () => {
  const labels = { app: 'shop' };
  const pod = { containers: [{ name: 'app', image: 'localhost/app', envFrom: [{ secretRef: { name: 'db' } }] }] };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  await create(DEPLOYMENTS, 'default/shop', { spec }, { annotations: { 'hsm.j5t.io/auto-reload': 'true' } });
  const workload = () => stack.get(DEPLOYMENTS, 'default/shop');
  await eventually(async () => 'hsm.j5t.io/reload-baseline' in (await workload()).metadata.annotations);
  await vault.put('shop/db', { user: 'shop', password: 'second' });
  await stack.holds('default/db', { url: 'postgres://shop:second@db/shop' });
  await eventually(async () => 'hsm.j5t.io/restart' in (await workload()).spec.template.metadata.annotations);
});

test('sources are merged, and an optional one forgives absence but not a denial', async () => {
  await vault.put('shop/many/a', { key: 'a' });
  await vault.put('shop/many/deep/b', { key: 'b' });
  const sources = [
    { folder: 'secret/shop/many', recursive: true, prefixWithPath: true },
    { path: 'secret/shop/db', version: 1, keys: ['user'], rename: { user: 'first' } },
    { path: 'secret/shop/none', optional: true },
  ];
  await stack.apply(vaultSecret('default/many', { sources, target: { kind: 'ConfigMap' } }));
  await reaches('default/many', 'InSync');
  assert.equal((await stack.get(CONFIG_MAPS, 'default/many')).data, { a_key: 'a', deep_b_key: 'b', first: 'shop' });
  await stack.apply(vaultSecret('default/many', { sources: [{ path: 'secret/other', optional: true }] }));
  await reaches('default/many', 'PermissionDenied');
  assert.ok(await stack.get(CONFIG_MAPS, 'default/many'));
});

test('a key called __proto__ is delivered, changed and removed as any other', async () => {
  await stack.apply(vaultSecret('default/odd', { path: 'secret/shop/odd' }));
  for (const values of [{ ['__proto__']: 'first', b: 'b' }, { ['__proto__']: 'second', b: 'b' }, { b: 'b' }]) {
    await vault.put('shop/odd', values);
    const held = () => stack.kubectl('get secret odd -o jsonpath={.data}');
    await eventually.passes(async () => assert.is(await held(), JSON.stringify(encoded(values))));
    await reaches('default/odd', 'InSync');
  }
});

test('a token, a certificate and a ServiceAccount each log in', async () => {
  const client = await certify({ subject: 'CN=shop', issuer: vault.ca });
  await vault.must('POST', 'sys/auth/tls', { type: 'cert' });
  await vault.must('POST', 'auth/tls/certs/shop', { certificate: vault.ca.cert, token_policies: ['shop'] });
  await stack.kubectl('create serviceaccount reviewer');
  await stack.kubectl(
    'create clusterrolebinding reviewer --clusterrole=system:auth-delegator --serviceaccount=default:reviewer',
  );
  await vault.must('POST', 'sys/auth/kubernetes', { type: 'kubernetes' });
  await vault.must('POST', 'auth/kubernetes/config', {
    kubernetes_host: JSON.parse(readFileSync(stack.env.KUBECONFIG, 'utf8')).clusters[0].cluster.server,
    kubernetes_ca_cert: readFileSync(join(stack.dir, 'pki/ca.crt'), 'utf8'),
    token_reviewer_jwt: await stack.tokenOf('default/reviewer'),
    disable_local_ca_jwt: true,
  });
  const role = {
    bound_service_account_names: 'default',
    bound_service_account_namespaces: 'default',
    audience: 'vault',
  };
  await vault.must('POST', 'auth/kubernetes/role/shop', { ...role, token_policies: ['shop'] });
  await create(SECRETS, 'default/ways', {
    stringData: { token: `${await vault.token('shop')}\n`, cert: client.cert, key: client.key },
  });
  const ways = {
    token: { auth: { method: 'token', tokenRef: { name: 'ways', key: 'token' } } },
    cert: {
      auth: { method: 'cert', cert: { certRef: { name: 'ways', key: 'cert' }, keyRef: { name: 'ways', key: 'key' } } },
      mounts: { auth: 'tls' },
    },
    account: {
      auth: { method: 'kubernetes', kubernetes: { role: 'shop', serviceAccountName: 'default', audiences: ['vault'] } },
    },
  };
  await stack.apply(...Object.entries(ways).map(([name, spec]) => remote(`default/${name}`, spec)));
  await probed('default/account', 'RemoteDisabled');
  await stack.patch(CONFIG_MAPS, 'hsm-secrets/hsm-secrets-fences', { data: { serviceAccounts: '*/default' } });
  for (const name of Object.keys(ways)) await probed(`default/${name}`, 'Ready');
});

test("a namespace gets neither another's Vault nor its login", async () => {
  await create(NAMESPACES, '/tenant');
  await create(CONFIG_MAPS, 'tenant/ca', { data: { 'ca.crt': vault.ca.cert } });
  await stack.apply(vaultSecret('tenant/db', { path: 'secret/shop/db' }));
  await reaches('tenant/db', 'VaultNotFound');
  await stack.apply(bound('tenant/main'));
  const { auth } = (await stack.get(REMOTE_OPENBAOS, 'default/account')).spec;
  await vault.allow('tenant', 'secret/data/tenant/*');
  await create(SECRETS, 'tenant/login', { stringData: await vault.appRole('tenant') });
  for (const [reason, spec] of [
    ['PathNotGranted', { auth: approle({ hsmPath: 'default/vault-login' }) }],
    ['AuthenticationFailed', { auth }],
    ['PermissionDenied', {}],
  ]) {
    await stack.apply(remote('tenant/main', spec));
    await reaches('tenant/db', reason);
  }
  assert.not.ok(await stack.get(SECRETS, 'tenant/db'));
  await stack.delete(REMOTE_OPENBAOS, 'tenant/main');
  assert.is((await mirrors('tenant/main', 'BackendUnbound')).address, undefined);
});

test('unchanged probes and polls write nothing', () => stack.assertSilent());

test('each trouble keeps the Secret, gives its own reason, and heals', async () => {
  const key = 'default/kept';
  await vault.put('shop/kept', { key: MARKER });
  await stack.apply(
    vaultSecret(key, {
      path: 'secret/shop/kept',
      syncInterval: 3600,
      auth: { method: 'token', tokenRef: { name: 'ways', key: 'token' } },
    }),
  );
  await reaches(key, 'InSync');
  const states = await stack.record(key);
  const useToken = async (more) =>
    stack.patch(SECRETS, 'default/ways', { data: encoded({ token: await vault.token('shop', more) }) });
  const backend = (spec) => stack.patch(REMOTE_OPENBAOS, 'default/main', { spec });
  const allow = (path) => vault.allow('shop', `secret/data/${path}`, 'secret/metadata/shop/*');
  const troubles = [
    ['Sealed', () => vault.must('PUT', 'sys/seal'), () => vault.unseal(), 'Sealed'],
    ['ServerTimeout', () => vault.process.kill('SIGSTOP'), () => vault.process.kill('SIGCONT'), 'HealthFailed'],
    // The server listens on 127.0.0.1 alone.
    [
      'ServerUnreachable',
      () => backend({ url: vault.url.replace('.1:', '.2:') }),
      () => backend({ url: vault.url }),
      'HealthFailed',
    ],
    [
      'ServerUntrusted',
      () => backend({ tls: { serverName: 'other.example' } }),
      () => backend({ tls }),
      'HealthFailed',
    ],
    ['Suspended', () => backend({ suspend: true }), () => backend({ suspend: null }), 'Suspended'],
    ['TokenExpired', () => useToken({ explicit_max_ttl: 1 }), () => useToken()],
    ['PermissionDenied', () => allow('shop/db'), () => allow('shop/*')],
    [
      'PathDeleted',
      () => vault.must('DELETE', 'secret/data/shop/kept'),
      () => vault.must('POST', 'secret/undelete/shop/kept', { versions: [1] }).then(() => force(key)),
    ],
  ];
  for (const [reason, start, end, probe] of troubles) {
    await start();
    if (reason === 'TokenExpired')
      await eventually(
        async () => (await force(key), (await stack.get(VAULT_SECRETS, key)).status.lastError !== undefined),
      );
    else await force(key);
    await reaches(key, reason);
    if (probe) await Promise.all([probed('default/main', probe), mirrors('default/main', 'BackendNotReady')]);
    await end();
    await reaches(key, 'InSync');
  }
  assert.equal(
    states.map((state) => state?.data),
    states.map(() => encoded({ key: MARKER })),
  );
});

test('a wrong secret id does not lock its AppRole, however often the hooks restart', async () => {
  await vault.allow('fragile', 'secret/data/shop/*');
  const right = await vault.appRole('fragile');
  await create(SECRETS, 'default/fragile', { data: encoded({ ...right, secret_id: 'wrong' }) });
  await stack.apply(vaultSecret('default/fragile', { path: 'secret/shop/db', auth: approle({ name: 'fragile' }) }));
  await reaches('default/fragile', 'AuthenticationFailed');
  const isHeldBack = async () => {
    const pid = stack.processes.pidOf('hooks');
    stack.kill('hooks')();
    await eventually(() => ![undefined, pid].includes(stack.processes.pidOf('hooks')));
    await force('default/fragile');
    await eventually(async () => (await stack.get(VAULT_SECRETS, 'default/fragile')).status.forceSync === `${forced}`);
    return (await reaches('default/fragile', 'AuthenticationFailed')).ready.message.includes('one more would lock it');
  };
  for (let restarts = 1; !(await isHeldBack()); restarts++) assert.ok(restarts < LOCKOUT.appRole.threshold);
  await vault.must('POST', 'auth/approle/login', right);
  await stack.delete(VAULT_SECRETS, 'default/fragile');
});

test('a server that is restored to an older version does not turn the Secret back, and a deletion can be followed', async () => {
  const key = 'default/forward';
  await vault.put('shop/forward', { key: 'one' });
  const snapshot = await vault.snapshot();
  await vault.put('shop/forward', { key: 'two' });
  await stack.apply(vaultSecret(key, { path: 'secret/shop/forward', target: { onSourceDeleted: 'Delete' } }));
  await stack.holds(key, { key: 'two' });
  await vault.restore(snapshot);
  await reaches(key, 'SourceBehind');
  await stack.holds(key, { key: 'two' });
  await eventually.passes(() => vault.must('DELETE', 'secret/metadata/shop/forward'));
  await force(key);
  await stack.gone(SECRETS, key);
  await vault.put('shop/forward', { key: 'anew' });
  await stack.holds(key, { key: 'anew' });
});

test('a value written to an OpenBaoServer reaches a Secret, with no address granted', async () => {
  await stack.patch(CONFIG_MAPS, 'hsm-secrets/hsm-secrets-fences', { data: { addresses: '' } });
  await probed('default/main', 'RemoteDisabled');
  const auth = approle({ name: 'own-reader' }, ['role-id', 'secret-id']);
  await stack.apply(
    bound('default/own', 'OpenBaoServer'),
    vaultSecret('default/from-own', { vaultRef: { name: 'own' }, auth, path: 'secret/app' }),
  );
  const bao = await startServer(stack, 'default/own');
  await bao.write('app', { key: MARKER });
  await stack.holds('default/from-own', { key: MARKER });
  const { address, caBundle } = await mirrors('default/own', 'BackendReady');
  assert.equal([address, caBundle], [bao.status.address, bao.status.caBundle]);
});

run();
