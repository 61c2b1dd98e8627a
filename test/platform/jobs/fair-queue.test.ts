import { setImmediate as tick } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { FairQueue } from '../../../platform/jobs/fair-queue.ts';
import { suite } from '../../suite.ts';

const test = suite('a fair queue');

/** Queues work named such as `a1`, whose key is its letter. It gives the names in the order of their start. */
async function orderOf(limits, names) {
  const [queue, started] = [new FairQueue(limits), []];
  const work = async (name) => {
    started.push(name);
    await tick();
    if (name.endsWith('!')) throw new Error(name);
  };
  await Promise.allSettled(names.split(' ').map((name) => queue.run(name[0], () => work(name))));
  return started.join(' ');
}

test('keys take turns, and each keeps its order', async () => {
  assert.is(await orderOf({ total: 1, perKey: 1 }, 'a1 a2 a3 a4 b1 b2 c1'), 'a1 b1 c1 a2 b2 a3 a4');
});

test('a key at its limit leaves the other places free', async () => {
  assert.is(await orderOf({ total: 3, perKey: 2 }, 'a1 a2 a3 a4 b1'), 'a1 a2 b1 a3 a4');
});

test('work that fails passes its place on', async () => {
  assert.is(await orderOf({ total: 1, perKey: 1 }, 'a1! a2 b1!'), 'a1! b1! a2');
});

test.run();
