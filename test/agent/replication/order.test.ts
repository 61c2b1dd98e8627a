import * as assert from 'uvu/assert';
import { handlersOf } from '../../../agent/server/handlers.ts';
import { Fault } from '../../../api/fault.ts';
import { WriteQueue } from '../../../hooks/providers/hsm/write-queue.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, DELETE, encoded, replace, tokensOf } from './sim/cluster.ts';

const test = suite('the order of writes, from the hooks to a simulated pool');
const SHOP = { namespace: 'shop' };

/** The hooks' queue, with the agent on node `at` as its primary. `onCall` stands between the two. */
function hooksOn(pool, at, onCall = (_name, deliver) => deliver()) {
  const call = (name, input) => onCall(name, () => handlersOf(pool.agent(at))[name](input), input);
  const queue = new WriteQueue((work) => work({ call }));
  return (change, writer = SHOP, path = 'db') => queue.write({ path, change }, writer);
}

/** A pool with "first" stored, and a write that has failed but still sits on its way to node 0. */
async function withHeldWrite(change) {
  const pool = await Cluster.of(tokensOf(3));
  await pool.run(hooksOn(pool, 0)(replace({ n: 'first' })));
  let release;
  const stalled = hooksOn(pool, 0, (name, deliver) => {
    if (name !== 'write') return deliver();
    release = deliver;
    throw new Fault('WriteUnconfirmed', 'the agent did not answer');
  });
  await fails(pool.run(stalled(change)), 'WriteUnconfirmed');
  return { pool, release };
}

const LATER = {
  'through another primary': (pool) => pool.run(hooksOn(pool, 1)(replace({ n: 'newest' }))).then(() => 'newest'),
  'through the same primary': (pool) => pool.run(hooksOn(pool, 0)(replace({ n: 'newest' }))).then(() => 'newest'),
  'that changes nothing': (pool) => pool.run(hooksOn(pool, 0)(replace({ n: 'first' }))).then(() => 'first'),
  'that changes nothing, through another primary': (pool) =>
    pool.run(hooksOn(pool, 1)(replace({ n: 'first' }))).then(() => 'first'),
  'that has no ticket': (pool) => pool.write('db', replace({ n: 'newest' })).then(() => 'newest'),
  'from a backup': async (pool) => {
    const saved = { path: 'db', version: 1, data: encoded({ n: 'restored' }), metadata: {}, earlier: [] };
    const call = (name, input) => handlersOf(pool.agent(0))[name](input);
    await pool.run(new WriteQueue((work) => work({ call })).restore(saved, SHOP));
    return 'restored';
  },
  'that the primary was cut off from': async (pool) => {
    await pool.partition([0], [1, 2]);
    await pool.run(hooksOn(pool, 1)(replace({ n: 'newest' })));
    for (const node of pool.nodes) node.side = 0;
    return 'newest';
  },
  'before the primary restarts': async (pool) => {
    await pool.run(hooksOn(pool, 0)(replace({ n: 'newest' })));
    pool.crash(pool.nodes[0]);
    pool.start(pool.nodes[0]);
    await pool.settle();
    return 'newest';
  },
};

for (const [how, writeLater] of Object.entries(LATER))
  test(`a failed write or delete that arrives late does not undo a write ${how}`, async () => {
    for (const change of [replace({ n: 'stale' }), DELETE]) {
      const { pool, release } = await withHeldWrite(change);
      const n = await writeLater(pool);
      await fails(pool.run(release()), 'Superseded');
      await pool.settle();
      assert.equal(await pool.values('db'), { n });
    }
  });

test('a late write is not refused for a write of another path, and runs only once', async () => {
  const { pool, release } = await withHeldWrite(replace({ n: 'late' }));
  await pool.run(hooksOn(pool, 0)(replace({ n: 1 }), SHOP, 'other'));
  await pool.run(release());
  assert.equal(await pool.values('db'), { n: 'late' });
  await fails(pool.run(release()), 'Superseded');
});

test('a write that another overtakes is sent again while its caller waits, and dropped once it has gone', async () => {
  for (const staysWaiting of [true, false]) {
    const pool = await Cluster.of(tokensOf(3));
    let overtaken = false;
    const slow = hooksOn(pool, 0, async (name, deliver) => {
      if (name === 'write' && !overtaken) overtaken = await hooksOn(pool, 0)(replace({ n: 'quick' }));
      return deliver();
    });
    const outcome = pool.run(slow(replace({ n: 'slow' }), { ...SHOP, isWaiting: () => staysWaiting || !overtaken }));
    await (staysWaiting ? outcome : fails(outcome, 'Conflict', /stopped waiting/));
    assert.equal(await pool.values('db'), { n: staysWaiting ? 'slow' : 'quick' });
  }
});

test('an agent that has no tickets is written through all the same', async () => {
  const pool = await Cluster.of(tokensOf(3));
  const write = hooksOn(pool, 0, async (name, deliver) => {
    if (name === 'writeTicket') throw new Fault('NotFound', 'this agent has no such call');
    return deliver();
  });
  await pool.run(write(replace({ n: 1 })));
  assert.equal(await pool.values('db'), { n: '1' });
});

test("beside 40 writers of one namespace, another's write waits for one of them, and all keep their order", async () => {
  const [pool, done] = [await Cluster.of(tokensOf(3)), []];
  const write = hooksOn(pool, 0);
  const numbers = Array.from({ length: 40 }, (_, n) => n);
  const noisy = numbers.map((n) => write(replace({ n }), { namespace: 'noisy' }, 'flap').then(() => done.push(n)));
  await pool.run(Promise.all([...noisy, write(replace({ n: 1 })).then(() => done.push('shop'))]));
  assert.equal(done, numbers.toSpliced(1, 0, 'shop'));
  assert.equal(await pool.values('flap'), { n: '39' });
});

test.run();
