import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fences } from '../../../../hooks/providers/access/fences.ts';
import { guardOf } from '../../../../hooks/providers/access/guard.ts';
import { LOCKOUT } from '../../../../hooks/providers/access/lockout.ts';
import { textsOf } from '../../../../hooks/providers/access/server-access.ts';
import { Server } from '../../../../hooks/providers/access/server.ts';
import { VaultClient } from '../../../../hooks/providers/vault/client.ts';
import { Kv } from '../../../../hooks/providers/vault/kv.ts';
import { probe } from '../../../../hooks/providers/vault/probe.ts';
import { eventually, fails, suite } from '../../../suite.ts';
import { RealVault, SERVER_NAME } from '../../../vault.ts';

const test = suite('the Vault client, on a real server');
const fences = new Fences('', { addresses: '127.0.0.1', allowHttp: 'true' });
const vault = new RealVault();
const stoppable = [];
let reader;

function connect(credential, { namespace, ...endpoint } = {}) {
  const server = new Server(
    { url: vault.url, ca: vault.ca.cert, serverName: SERVER_NAME, ...endpoint },
    guardOf(() => fences),
  );
  const client = new VaultClient(server, credential, namespace);
  stoppable.push(client, server);
  return { server, client, kv: new Kv(client) };
}

function asRole(login, more) {
  const counts = { logins: 0 };
  return { counts, ...connect({ mount: 'approle', body: async () => (counts.logins++, login) }, more) };
}

test.before(async () => {
  await vault.start();
  await vault.mount('team/old', 1);
  await vault.must('POST', 'sys/mounts/pki', { type: 'pki' });
  await vault.allow(
    'reader',
    'secret/data/app/*',
    'secret/metadata/app/*',
    'team/old/*',
    'gone/data/*',
    'changing/*',
    'pki/cert/*',
  );
  reader = asRole(await vault.appRole('reader'));
  await vault.put('app/db', { user: 'one' });
  await vault.put('app/db', { user: 'two' });
});
test.after(async () => {
  for (const each of stoppable) each.stop();
  await vault.stop();
});

const read = async (path, version, { kv } = reader) => textsOf((await kv.read(path, version)).data);

async function accessorsWith(policy) {
  const { keys } = (await vault.must('GET', 'auth/token/accessors?list=true')).data;
  // A token may expire between the two calls.
  const lookUp = (accessor) => vault.must('POST', 'auth/token/lookup-accessor', { accessor }).catch(() => undefined);
  return (await Promise.all(keys.map(lookUp))).flatMap((token) =>
    token?.data.policies.includes(policy) ? token.data.accessor : [],
  );
}

test('both KV versions are found and read with a least-privilege policy', async () => {
  await vault.must('POST', 'team/old/db', { user: 'old' });
  assert.equal(
    [await read('secret/app/db'), await read('secret/app/db', 1), await read('team/old/db')],
    [{ user: 'two' }, { user: 'one' }, { user: 'old' }],
  );
  await fails(read('team/old/db', 1), 'MountType');
  await fails(read('secret/app/db', 9), 'VersionNotKept');
  await fails(read('secret/other'), 'PermissionDenied', 'read "secret/other"');
  await fails(read('pki/cert/ca'), 'MountType');
  await fails(read('secret/app/../other'), 'InvalidInput');
  assert.is(reader.counts.logins, 1);
});

// KV version 2 rounds a number itself, when it is written.
test('a value that is not a string arrives as JSON, and no number is rounded', async () => {
  await vault.must('POST', 'team/old/json/any', '{"id":12345678901234567890,"on":true,"list":[1.50,"é"],"none":null}');
  assert.equal(await read('team/old/json/any'), {
    id: '12345678901234567890',
    on: 'true',
    list: '[1.50,"é"]',
    none: 'null',
  });
});

test('never written, deleted, destroyed and no mount are told apart', async () => {
  await fails(read('secret/app/never'), 'PathNotFound');
  await vault.put('app/short', { key: 'x' });
  await vault.must('DELETE', 'secret/data/app/short');
  await fails(read('secret/app/short'), 'PathDeleted');
  await vault.must('POST', 'secret/destroy/app/short', { versions: [1] });
  await fails(read('secret/app/short'), 'PathDeleted');
  await fails(read('gone/db'), 'MountMissing');
  await fails(
    read('secret/data/app/db', undefined, connect({ token: vault.root })),
    'PathNotFound',
    'leave "data/" out',
  );
});

test('a version that is to be deleted later is delivered', async () => {
  await vault.must('POST', 'secret/metadata/app/timed', { delete_version_after: '1h' });
  await vault.put('app/timed', { key: 'x' });
  assert.equal(await read('secret/app/timed'), { key: 'x' });
});

test('a mount that is upgraded, replaced or removed never makes a secret look absent', async () => {
  const settles = (wanted) =>
    eventually(async () => {
      const result = await read('changing/db').then(
        ({ key }) => key,
        ({ reason }) => reason,
      );
      if (['PathNotFound', 'PathDeleted'].includes(result)) return result;
      return result === wanted && result;
    });
  await vault.mount('changing', 1);
  await vault.must('POST', 'changing/db', { key: 'one' });
  assert.is(await settles('one'), 'one');
  await vault.must('POST', 'sys/mounts/changing/tune', { options: { version: '2' } });
  assert.is(await settles('one'), 'one');
  await vault.must('DELETE', 'sys/mounts/changing');
  await vault.mount('changing', 1);
  await vault.must('POST', 'changing/db', { key: 'two' });
  assert.is(await settles('two'), 'two');
  await vault.must('DELETE', 'sys/mounts/changing');
  assert.is(await settles('MountMissing'), 'MountMissing');
});

test('a folder gives its secrets in order, with odd names, and without the deleted', async () => {
  for (const path of ['b', 'a #1%', 'deleted', 'deep/c']) await vault.put(`app/folder/${path}`, { key: path });
  await vault.must('DELETE', 'secret/data/app/folder/deleted');
  const keys = async (folder, recursive) =>
    (await reader.kv.folder(folder, recursive)).map(({ data }) => atob(data.key ?? data.user));
  assert.equal(await keys('secret/app/folder', false), ['a #1%', 'b']);
  assert.equal(await keys('secret/app/folder', true), ['a #1%', 'b', 'deep/c']);
  assert.equal(await keys('team/old', false), ['old']);
  await fails(keys('secret/app/empty', true), 'PathNotFound');
  await fails(keys('secret', true), 'PermissionDenied');
});

test.alongside('a login is renewed, and replaced at its maximum lifetime, without a failed read', async () => {
  const short = asRole(await vault.appRole('short', { token_policies: ['reader'], token_ttl: 6, token_max_ttl: 12 }));
  const began = Date.now();
  while (short.counts.logins < 2) await read('secret/app/db', undefined, short).then(() => delay(100));
  assert.ok(Date.now() - began > 6000, 'the first token outlived its first lease');
});

test.alongside('an expired token is told from a denied path, even without the default policy', async () => {
  const brief = connect({ token: await vault.token('reader', { explicit_max_ttl: 5 }) });
  await read('secret/app/db', undefined, brief);
  await eventually(() => fails(read('secret/app/db', undefined, brief), 'TokenExpired'));
  const bare = asRole(await vault.appRole('bare', { token_policies: ['reader'], token_no_default_policy: true }));
  await fails(read('secret/other', undefined, bare), 'PermissionDenied');
  await fails(read('secret/app/db', undefined, asRole({ role_id: 'no', secret_id: 'no' })), 'AuthenticationFailed');
});

test('a token that cannot look itself up is reused, and replaced only once it is revoked', async () => {
  await vault.allow('plain', 'secret/data/app/*');
  const bare = asRole(await vault.appRole('plain', { token_no_default_policy: true }));
  for (let times = 0; times < 3; times++) {
    assert.is((await probe(bare.server, bare.client, {})).failure, undefined);
    await fails(read('secret/other', undefined, bare), 'PermissionDenied');
  }
  assert.is(bare.counts.logins, 1);
  for (const accessor of await accessorsWith('plain'))
    await vault.must('POST', 'auth/token/revoke-accessor', { accessor });
  assert.equal([await read('secret/app/db', undefined, bare), bare.counts.logins], [{ user: 'two' }, 2]);
  const given = connect({ token: await vault.token('reader', { no_default_policy: true }) });
  assert.equal(await read('secret/app/db', undefined, given), { user: 'two' });
});

test("a login's token is revoked when it is done with, and a token that was given is not", async () => {
  await vault.allow('brief', 'secret/data/app/*');
  const both = [connect({ token: await vault.token('brief') }), asRole(await vault.appRole('brief'))];
  const [given] = await accessorsWith('brief');
  for (const each of both) await read('secret/app/db', undefined, each);
  assert.is((await accessorsWith('brief')).length, 2);
  for (const { client, server } of both) for (const each of [client, server]) each.stop();
  await eventually.passes(async () => assert.equal(await accessorsWith('brief'), [given]));
});

test('wrong secret ids do not lock an AppRole for a client that has the right one', async () => {
  const login = await vault.appRole('shared', { token_policies: ['reader'] });
  const lockable = { account: login.role_id, policy: LOCKOUT.appRole };
  for (const secret_id of 'aabbccddeeff') {
    const client = new VaultClient(reader.server, {
      mount: 'approle',
      body: async () => ({ ...login, secret_id }),
      lockable,
    });
    stoppable.push(client);
    await fails(client.verify(), 'AuthenticationFailed');
  }
  assert.ok((await vault.must('POST', 'auth/approle/login', login)).auth.client_token);
});

test('a folder of 60 is read under a quota of 20 a second, and a spent quota stops no other path', async () => {
  await Promise.all(['busy', 'spent'].map((mount) => vault.mount(mount, 1)));
  await Promise.all(Array.from({ length: 60 }, (_, each) => vault.must('POST', `busy/all/${each}`, { key: 'x' })));
  await vault.must('POST', 'spent/db', { key: 'x' });
  await vault.must('POST', 'sys/quotas/rate-limit/busy', { path: 'busy/', rate: 20 });
  await vault.must('POST', 'sys/quotas/rate-limit/spent', { path: 'spent/', rate: 1, interval: '1h' });
  const root = connect({ token: vault.root });
  await read('spent/db', undefined, root);
  const [folder] = await Promise.all([
    root.kv.folder('busy/all', false),
    fails(read('spent/db', undefined, root), 'RateLimited'),
  ]);
  assert.is(folder.length, 60);
  assert.equal(await read('secret/app/db', undefined, root), { user: 'two' });
});

// One server gives none of these statuses, so a stub does.
test('a member that is behind, cut off or removed is named as that, and the URL is not blamed', async () => {
  const stub = createServer((request, response) => response.writeHead(Number(request.url.split('/')[1])).end('{}'));
  await once(stub.listen(0, '127.0.0.1'), 'listening');
  stoppable.push({ stop: () => stub.close() });
  for (const [status, cause] of [
    [412, 'has not caught up'],
    [474, 'cannot reach the active'],
    [530, 'has been removed'],
  ]) {
    const member = connect({ token: 'any' }, { url: `http://127.0.0.1:${stub.address().port}/${status}` });
    await fails(read('secret/app/db', undefined, member), 'ServerFailed', cause);
    assert.match((await probe(member.server, member.client, {})).failure.message, cause);
  }
});

test('the probes stop at the first failure, with its reason', async () => {
  const failure = async (checks, { server, client } = reader) => {
    const { stage, reason } = (await probe(server, client, checks)).failure ?? {};
    return stage && `${stage} ${reason}`;
  };
  assert.is(await failure({ mounts: { kv: 'secret', pki: 'pki' }, capabilities: ['secret/data/app/db'] }), undefined);
  assert.is(await failure({ mounts: { auth: 'approle' } }, connect({ token: vault.root })), undefined);
  assert.is(await failure({ mounts: { kv: 'none' } }), 'Authorized MountMissing');
  assert.is(await failure({ mounts: { pki: 'secret' } }), 'Authorized MountType');
  assert.is(
    await failure({ capabilities: ['secret/data/app/db', 'secret/data/other'] }),
    'Authorized CapabilityDenied',
  );
  assert.is(await failure({}, connect({ token: 'unknown' })), 'Authenticated AuthenticationFailed');
  assert.is(
    await failure({}, connect({ token: vault.root }, { serverName: 'other.example' })),
    'Reachable HealthFailed',
  );
  assert.is(
    await failure({}, connect({ token: vault.root }, { url: vault.url.replace('.1:', '.2:') })),
    'Reachable RemoteDisabled',
  );
});

test("a server's own namespace is used, where it has them", async () => {
  const made = await vault.must('POST', 'sys/namespaces/team-a', {}).catch(() => undefined);
  const within = connect({ token: vault.root }, { namespace: 'team-a' });
  if (!made) return assert.equal(await read('secret/app/db', undefined, within), { user: 'two' });
  await vault.must('POST', 'team-a/sys/mounts/secret', { type: 'kv' });
  await vault.must('POST', 'team-a/secret/app/db', { user: 'theirs' });
  assert.equal(await read('secret/app/db', undefined, within), { user: 'theirs' });
  await vault.must('POST', 'team-a/sys/namespaces/child', {});
  await vault.must('POST', 'team-a/child/sys/mounts/secret', { type: 'kv' });
  await vault.must('POST', 'team-a/child/secret/db', { user: 'child' });
  assert.equal(await read('child/secret/db', undefined, within), { user: 'child' });
  assert.equal(await read('team-a/child/secret/db', undefined, connect({ token: vault.root })), { user: 'child' });
});

test.run();
