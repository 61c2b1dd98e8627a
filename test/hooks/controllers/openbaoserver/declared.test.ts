import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { operatorSession } from '../../../../agent/openbao/operator.ts';
import { Session } from '../../../../agent/openbao/session.ts';
import { certify } from '../../../../platform/http/certificate.ts';
import { packagePath } from '../../../../platform/package.ts';
import { declaration } from '../../../e2e/openbao.ts';
import { suite } from '../../../suite.ts';
import { Bench, startPool } from './bench.ts';

const test = suite("an OpenBaoServer's declaration");
const ca = await certify({ subject: 'CN=a cluster' });
const BASE = declaration('bao', {
  kubernetes_host: 'https://127.0.0.1:1',
  kubernetes_ca_cert: ca.cert,
  disable_local_ca_jwt: true,
});
let pool;
let bench;
let admin;

const read = async (path) => (await admin.ask('GET', path)).json?.data;
function declare(more, reason = 'InSync') {
  const lists = Object.entries(more).map(([name, list]) => [name, [...(BASE[name] ?? []), ...list]]);
  bench.edit({ declared: { ...BASE, ...Object.fromEntries(lists) } });
  return bench.reaches(reason, 'Synced');
}

test.before(async () => {
  pool = await startPool();
  bench = new Bench(pool.node, 'bao');
  await declare({});
  admin = new Session(bench.member(), await bench.adminToken());
});
test.after(async () => {
  await bench.stop();
  await pool.stop();
});

test("an AppRole's Secret appears only once the server takes its ids", () => {
  assert.ok(bench.done.indexOf('create role-id') > bench.done.indexOf('openBaoDeclare'));
});

test('every kind of role is made, changed and deleted, and a mount stays', async () => {
  const mounts = {
    secretMounts: [{ path: 'pki', type: 'pki', maxTTL: '48h' }],
    authMounts: ['jwt', 'cert'].map((type) => ({ path: type, type })),
  };
  const jwt = { role_type: 'jwt', user_claim: 'sub', bound_subject: 'me' };
  await declare({
    ...mounts,
    policies: [{ name: 'app', policy: '\uFEFFpath "a" {\r\n  capabilities = ["read"]\r\n}\r\n' }],
    kubernetesRoles: [{ name: 'app', serviceAccounts: ['web'], policies: ['app'], audience: 'bao', tokenTTL: '5m' }],
    appRoles: [{ name: 'app', policies: ['app'], tokenMaxTTL: '2h' }],
    jwtRoles: [{ name: 'app', parameters: jwt }],
    certRoles: [{ name: 'app', parameters: { certificate: ca.cert } }],
    pkiRoles: [{ name: 'app', parameters: { allowed_domains: ['shop.example'] } }],
  });
  const paths = [
    'sys/policies/acl',
    'auth/kubernetes/role',
    'auth/approle/role',
    'auth/jwt/role',
    'auth/cert/certs',
    'pki/roles',
  ];
  const present = () => Promise.all(paths.map(async (path) => Boolean(await read(`${path}/app`))));
  assert.equal(await present(), Array(6).fill(true));
  const fields = async () => {
    const role = await read('auth/kubernetes/role/app');
    return [role.bound_service_account_namespaces, role.token_policies, role.token_ttl, role.audience ?? ''];
  };
  assert.equal(await fields(), [['shop'], ['app'], 300, 'bao']);
  assert.is((await read('sys/mounts/pki/tune')).max_lease_ttl, 48 * 3600);

  await admin.write('sys/policies/acl/by-hand', { policy: 'path "a" { capabilities = ["read"] }' });
  await declare({
    secretMounts: [{ path: 'pki', type: 'pki', maxTTL: '1000h' }],
    kubernetesRoles: [{ name: 'app', serviceAccounts: ['web'], namespaces: ['other'], policies: [] }],
  });
  assert.equal(await fields(), [['other'], [], 3600, '']);
  assert.is((await read('sys/mounts/pki/tune')).max_lease_ttl, 1000 * 3600);
  await declare({});
  assert.equal(await present(), Array(6).fill(false));
  assert.ok(await read('sys/policies/acl/by-hand'));
  assert.ok((await read('sys/mounts'))['pki/']);
});

test('a parameter that is removed is reset, and a role whose new parameters are refused stays', async () => {
  const authMounts = [{ path: 'jwt', type: 'jwt' }];
  const jwt = { role_type: 'jwt', user_claim: 'sub', bound_subject: 'me' };
  const declareRole = (parameters, reason) => declare({ authMounts, jwtRoles: [{ name: 'ci', parameters }] }, reason);
  const policies = async () => (await read('auth/jwt/role/ci')).token_policies;
  await declareRole({ ...jwt, token_policies: ['admin'] });
  await declareRole({ ...jwt, token_ttl: 'soon' }, 'ApplyFailed');
  assert.equal(await policies(), ['admin']);
  await declareRole(jwt);
  assert.equal(await policies(), []);
  await declare({});
});

test('a ledger of format 1 has its policies and roles deleted', async () => {
  const ledger = JSON.parse(readFileSync(packagePath('test/fixtures/openbao-1/ledger.json'), 'utf8'));
  await bench.idle();
  for (const path of ledger.paths) await admin.write(path, { policy: 'path "a" { capabilities = ["read"] }' });
  await admin.write('hsm-secrets/declared', ledger);
  await declare({});
  assert.equal(await Promise.all(ledger.paths.map(read)), [undefined, undefined]);
});

test('a mistake is named, and holds back neither Ready nor the rest', async () => {
  const policies = [
    { name: 'broken', policy: 'path "a" {' },
    { name: 'default', policy: 'path "auth/token/lookup-self" { capabilities = ["read"] }' },
    { name: 'sound', policy: 'path "a" { capabilities = ["read"] }' },
  ];
  const { message, ready } = await declare({ policies }, 'ApplyFailed');
  assert.match(message, /sys\/policies\/acl\/broken .*parse/);
  assert.equal([ready, Boolean(await read('sys/policies/acl/sound'))], [true, true]);
  const roles = { appRoles: [{ name: 'lost', mount: 'nowhere', policies: [] }] };
  assert.match((await declare(roles, 'ApplyFailed')).message, 'declare its mount');
  await declare({});
});

test('a KV mount is upgraded in place, and never replaced by another type', async () => {
  await declare({ secretMounts: [{ path: 'old', type: 'kv' }] });
  await admin.write('old/db', { key: 'value' });
  await declare({ secretMounts: [{ path: 'old', type: 'transit' }] }, 'Conflict');
  assert.equal(await read('old/db'), { key: 'value' });
  await declare({ secretMounts: [{ path: 'old', type: 'kv-v2' }] });
  assert.is((await read('sys/mounts'))['old/'].options.version, '2');
});

test("deleting an AppRole's Secret rotates its login, and a Secret of someone else's is only read", async () => {
  const old = bench.loginOf('reader');
  const byHand = (await admin.ask('POST', 'auth/approle/role/reader/secret-id', {})).json.data.secret_id;
  bench.secrets.delete(bench.keyOf('reader'));
  await declare({});
  const fresh = bench.loginOf('reader');
  const answers = [fresh, { ...fresh, secret_id: byHand }, { ...fresh, secret_id: old.secret_id }].map(bench.logIn);
  assert.equal(
    (await Promise.all(answers)).map(({ status }) => status),
    [200, 200, 400],
  );

  await bench.idle();
  const theirs = { metadata: { ...bench.name, name: 'bao-own' }, data: { 'role-id': btoa('my-role\r\n') } };
  bench.secrets.set(bench.keyOf('own'), theirs);
  const appRoles = [{ name: 'own', policies: [], secretName: 'bao-own' }];
  await declare({ appRoles }, 'InvalidSecret');
  theirs.data['secret-id'] = btoa('my-secret\n');
  await declare({ appRoles });
  assert.is((await bench.logIn({ role_id: 'my-role', secret_id: 'my-secret' })).status, 200);
  assert.is(bench.secret('own'), theirs);
});

test("the operator's own token reads no secret and unmounts nothing", async () => {
  const { init, operator } = await bench.bundle();
  const session = await operatorSession(bench.member(), init.rootToken, operator);
  assert.is((await session.ask('GET', 'secret/data/db')).status, 403);
  assert.is((await session.ask('DELETE', 'sys/mounts/secret')).status, 403);
});

test('without its role the operator is locked out and says so, and the server still serves', async () => {
  await bench.idle();
  await admin.delete('auth/hsm-secrets/role/operator');
  assert.is((await declare({}, 'LockedOut')).ready, true);
});

test.run();
