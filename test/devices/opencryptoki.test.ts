import * as assert from 'uvu/assert';
import { dataOf, openStore, read, write } from '../agent/store/bench.ts';
import { storeContract } from '../agent/store/contract.ts';
import { withReusedWorkers } from '../agent/store/real-token.ts';
import { Cluster, tended } from '../agent/pin/cluster.ts';
import { fails } from '../suite.ts';
import { isolatedSuite } from './isolated.ts';
import { OPENCRYPTOKI_SO_PIN, startOpencryptoki, withoutOpencryptoki } from './opencryptoki.ts';

const isolated = (name) => isolatedSuite(name, import.meta.url);
const start = async () => withReusedWorkers(await startOpencryptoki());

storeContract('opencryptoki', start, isolated).run(withoutOpencryptoki());

const test = isolated('opencryptoki');
let real;
test.before(async () => (real = await startOpencryptoki()));

/** One life of an agent, with a worker of its own. */
async function agent(cluster, work) {
  const module = real.module();
  try {
    const token = await cluster.start(module);
    await tended(token);
    const [{ tries }] = await module.exclusively(() => module.call('slots'));
    return await work(token, tries);
  } finally {
    await module.close();
  }
}
const states = (cluster) => agent(cluster, (token, tries) => [token.state().pin, tries]);

test('stays unlocked through 20 restarts with a wrong PIN, and heals when it is corrected', async () => {
  const cluster = new Cluster('wrong');
  for (let restart = 0; restart < 20; restart++) assert.equal(await states(cluster), ['Refused', 'low']);
  cluster.pin = `${real.pin}\n`;
  assert.equal(await states(cluster), ['Accepted', 'clean']);
});

test('keeps its last try for a person, and its secrets through a lockout and the SO-PIN', async () => {
  const cluster = new Cluster(real.pin);
  const { data } = await agent(cluster, (token) => write(token.opened.tokenReplica.store, 'app', { key: 'kept' }));
  for (cluster.pin of ['wrong-1', 'wrong-2', 'wrong-3']) await states(cluster);
  assert.equal(await states(cluster), ['FinalTry', 'final']);
  await agent(cluster, (token) => fails(token.retryPin(true, true), 'PinRefused'));
  cluster.pin = real.pin;
  assert.equal(await states(cluster), ['Locked', 'locked']);
  await agent(cluster, async (token) => {
    await token.unblock(OPENCRYPTOKI_SO_PIN, true);
    assert.equal(await read(token.opened.tokenReplica.store, 'app'), data);
  });
});

test('has its PIN rotated, and back', async () => {
  const cluster = new Cluster(real.pin);
  await states(cluster);
  for (const pin of ['new-pin', real.pin]) {
    cluster.rotateTo(pin);
    assert.equal(await states(cluster), ['Accepted', 'clean']);
    assert.equal(await states(new Cluster(pin)), ['Accepted', 'clean']);
  }
});

test("gives no path another's secret when a second process makes it use a handle again", async () => {
  const modules = [real.module(), real.module()];
  const [store, other] = await Promise.all(modules.map((module) => openStore(module, { pin: real.pin, history: 0 })));
  await write(store, 'reused', { key: 'first' });
  await other.rescan();
  await write(other, 'reused', { key: 'second' });
  for (const path of ['a', 'b']) await write(other, path, { path });
  await store.session.exclusively(() => store.session.find('data'));
  assert.equal(await read(store, 'reused'), dataOf({ key: 'second' }));
  await store.rescan();
  for (const path of ['a', 'b']) assert.equal(await read(store, path), dataOf({ path }));
  await Promise.all(modules.map((module) => module.close()));
});

test('fills up to a clear refusal, where it can still delete', async () => {
  const module = real.module();
  const store = await openStore(module, { pin: real.pin });
  let count = 0;
  await fails(
    async () => {
      for (; ; count++) await write(store, `filler/${count}`, { count: `${count}` });
    },
    'NoRoom',
    /is full: the write needs 1 objects, and 0 of 2048 are free/,
  );
  await write(store, 'filler/0', {});
  await module.close();
  const again = await openStore(real.module(), { pin: real.pin });
  assert.ok(count > 2000);
  assert.equal(await read(again, 'filler/0'), {});
  for (let at = 1; at < count; at++) assert.equal(await read(again, `filler/${at}`), dataOf({ count: `${at}` }));
});

test.run(withoutOpencryptoki());
