import { rmSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { bytesOf, dataOf, openStore, read, write } from '../agent/store/bench.ts';
import { softHsmToken } from '../agent/store/real-token.ts';
import { suite } from '../suite.ts';

const test = suite('SoftHSM with 10,000 secrets');
const pathOf = (at) => `team-${at % 50}/secret-${at}`;
const valuesOf = (at) => ({ user: `user ${at}`, password: bytesOf(at, 32) });

/** What `work` asks of the module. `values` makes one C_GetAttributeValue for each object that it is given. */
async function ordersOf({ session: { module } }, work) {
  const orders = [];
  const call = module.call.bind(module);
  module.call = (operation, ...args) => {
    orders.push([operation, args.find(Array.isArray)?.length]);
    return call(operation, ...args);
  };
  await work();
  delete module.call;
  return orders;
}

test('gives them all back after a restart, and a read asks as much of the token as with 100', async () => {
  const token = await softHsmToken();
  let store = await openStore(token.module(), token);
  let written = 0;
  for (const count of [100, 10_000]) {
    for (; written < count; written++) await write(store, pathOf(written), valuesOf(written));
    await store.session.module.close();
    store = await openStore(token.module(), token);
    assert.is(store.usage().secrets, count);
    for (let at = 0; at < count; at++) assert.equal(await read(store, pathOf(at)), dataOf(valuesOf(at)));
    assert.equal(await ordersOf(store, () => read(store, pathOf(count - 1))), [['values', 1]]);
  }
  await store.session.module.close();
  // Removing 20,000 files can take longer than a finished suite is given to end.
  rmSync(token.folder, { recursive: true });
});

test.run();
