// Direct mode's pool, called in this process on a real SoftHSM token. direct.test.ts covers the commands around it.
import { execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { directPool } from '../../cli/backend/direct.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { packagePath } from '../../platform/package.ts';
import { fails, scratch, suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite("direct mode's pool");
const environment = { ...process.env };
let token, pool;

/** Closes the pool and opens another, as the next run of a command would. */
async function reopen({ pin = DEV_PIN, library = token.source.library, ...globals } = {}) {
  await pool?.close();
  const pinFile = join(token.cwd, 'pin');
  writeFileSync(pinFile, pin);
  return (pool = await directPool(library, { pinFile, ...globals }));
}
const store = (path, value, more) =>
  pool.write({ path, change: { kind: 'replace', data: { key: btoa(value) } }, ...more });
const valueAt = async (path, version) => atob((await pool.read(path, version)).data.key);
const remove = (path) => pool.write({ path, change: { kind: 'delete' } });

test.beforeEach(async () => {
  token = await directToken();
  Object.assign(process.env, token.source.env, { XDG_STATE_HOME: token.dir });
  await reopen();
});
test.afterEach(async () => {
  await pool.close();
  pool = undefined;
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
});

test('a write is there for the next run, with the version before it', async () => {
  assert.equal(await store('shop/db', 'one'), { path: 'shop/db', keys: 1, version: 1, changed: true });
  assert.is((await store('shop/db', 'one')).changed, false);
  await store('shop/db', 'two');
  await reopen();
  assert.equal([await valueAt('shop/db'), await valueAt('shop/db', 1)], ['two', 'one']);
  assert.equal(
    (await pool.history('shop/db')).map(({ version }) => version),
    [2, 1],
  );
  const { count, quorate } = await pool.list();
  assert.equal([count, quorate], [1, true]);
});

test('a stale version or a bad path is refused, and the value stays', async () => {
  await store('shop/db', 'one');
  await fails(store('shop/db', 'two', { ifVersion: 0 }), 'VersionMismatch');
  await fails(store('', 'two'), 'InvalidInput', 'path');
  assert.is(await valueAt('shop/db'), 'one');
});

test('a deleted path is absent, and its versions go on counting', async () => {
  await store('shop/db', 'one');
  await remove('shop/db');
  await fails(pool.read('shop/db'), 'PathNotFound');
  assert.is((await store('shop/db', 'two')).version, 3);
});

test('a full token makes room from its tombstones, and with none left says that it is full', async () => {
  const [library, orders] = [join(token.cwd, 'unruly.so'), scratch()];
  execFileSync('cc', ['-shared', '-fPIC', '-o', library, packagePath('test/fixtures/unruly-module.c'), '-ldl']);
  await store('shop/old', 'one');
  await remove('shop/old');
  Object.assign(process.env, { REAL_MODULE: token.source.library, MISBEHAVE: orders });
  await reopen({ library });
  // The ECDH that opens the token destroys a session object, which this module would take for room.
  await pool.list();

  const storeWhenFull = (path) => (writeFileSync(join(orders, 'full'), ''), store(path, 'one'));
  // The store itself gives up the deleted value first.
  await storeWhenFull('shop/a');
  assert.is((await pool.history('shop/old')).length, 1);
  await storeWhenFull('shop/b');
  await fails(pool.history('shop/old'), 'PathNotFound');
  await fails(storeWhenFull('shop/c'), 'NoRoom', 'is full');
  assert.equal([await valueAt('shop/a'), await valueAt('shop/b')], ['one', 'one']);
});

test('reading writes nothing to the token', async () => {
  await pool.list();
  await fails(pool.read('shop/db'), 'PathNotFound');
  const [{ serialNumber, pin, health }, ...others] = (await pool.tokens()).tokens;
  assert.equal([serialNumber, pin, health, others], [token.serial, 'Accepted', 'Healthy', []]);
  assert.equal(token.objects(), []);
});

test('a refused PIN is remembered for the next run, and the right one still opens', async () => {
  await reopen({ pin: 'wrong-pin' });
  await fails(pool.list(), 'PinRefused', 'refused the PIN');
  assert.is(readdirSync(join(token.dir, 'hsm-secrets')).length, 1);
  await reopen({ pin: 'wrong-pin' });
  await fails(pool.list(), 'PinRefused', 'pin retry');
  await reopen();
  assert.is((await pool.list()).count, 0);
});

test('a changed PIN opens the same secrets', async () => {
  await store('shop/db', 'one');
  assert.is((await pool.changePin(DEV_PIN, 'another-pin')).success_count, 1);
  await reopen({ pin: 'another-pin' });
  assert.is(await valueAt('shop/db'), 'one');
});

test('a token is chosen by serial number, label or place, and never guessed', async () => {
  for (const name of [token.serial, 'test', '#1']) assert.is((await (await reopen({ token: name })).list()).count, 0);
  await reopen({ token: 'other' });
  await fails(pool.list(), 'NoToken', token.serial);
});

test('what needs a cluster or the SO-PIN says so', async () => {
  await fails(pool.rescan(false), 'InvalidInput', 'leave out --module');
  await fails(pool.changeMembers('forget', token.serial), 'InvalidInput', 'leave out --module');
  await fails(pool.unblockPin(token.serial, undefined), 'InvalidInput', '--so-pin-file');
});

test.run();
