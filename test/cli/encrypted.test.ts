import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { openStore, upstreamObjects, write } from '../agent/store/bench.ts';
import { realToken } from '../agent/store/real-token.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('encrypted records in direct mode');
const NO_PIN = { env: { HSM_PIN: '' } };

async function withStore({ source }, work) {
  const module = realToken(source, DEV_PIN).module();
  try {
    return await work(await openStore(module, { pin: DEV_PIN }));
  } finally {
    await module.close();
  }
}

const inClear = (token) => withStore(token, ({ inventory }) => [inventory.clearChunks, inventory.upstream.size]);

test('init makes a PIN that cannot be guessed, in a private file, and takes one that is there', async () => {
  const pins = [];
  for (const given of [undefined, undefined, 'a-pin-of-my-own']) {
    const { hsm, cwd } = await directToken({ blank: true });
    const file = join(cwd, 'pin.txt');
    if (given) writeFileSync(file, `${given}\r\n`, { mode: 0o600 });
    assert.match((await hsm('init --so-pin-file so-pin.txt', NO_PIN)).output, 'pin.txt');
    await hsm('--pin-file pin.txt list', NO_PIN);
    assert.is(statSync(file).mode & 0o777, 0o600);
    pins.push(readFileSync(file, 'utf8').trim());
  }
  assert.match(pins.join(), /^(\w{15}),(?!\1)\w{15},a-pin-of-my-own$/);
});

test('a read leaves format 1 as it is, and a write converts every record', async () => {
  const token = await directToken();
  await withStore(token, (store) => write(store, 'old', { key: 'value' }));
  const before = token.objects();
  assert.is((await token.hsm.json('pool')).tokens[0].recordFormat, 1);
  assert.equal([(await token.hsm.json('get old')).data, token.objects()], [{ key: 'value' }, before]);
  await token.hsm('create new --from-literal key=other');
  assert.equal([(await token.hsm.json('get old')).data, await inClear(token)], [{ key: 'value' }, [0, 0]]);
});

test("migrate --objects encrypts upstream's objects, and keeps their values and versions", async () => {
  const token = await directToken();
  realToken(token.source, DEV_PIN).plant([
    ...upstreamObjects('shop/db', { user: 'shop', password: 'first' }, 7),
    ['theirs/key', 'value', 'another program'],
  ]);
  const before = await token.hsm.json('get shop/db');
  assert.match((await token.hsm('migrate --objects')).output, '1 ');
  const after = await token.hsm.json('get shop/db');
  assert.equal([after.data, after.version, await inClear(token)], [before.data, 7, [0, 1]]);
  assert.equal((await token.hsm.json('get theirs')).data, { key: 'value' });
});

test.run();
