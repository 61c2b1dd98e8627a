import { setImmediate as tick } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { ANNOTATION } from '../../../../api/names.ts';
import { pushController } from '../../../../hooks/controllers/push/controller.ts';
import { PoolConcurrencyLimiter } from '../../../../hooks/providers/hsm/limiter.ts';
import { fails, suite } from '../../../suite.ts';
import { meta } from '../../objects.ts';

const test = suite('taking turns at a pool');

/** Four syncs that wait for the token, each until its `end` is called. */
async function occupied(limiter = new PoolConcurrencyLimiter()) {
  const ends = [];
  const hold = (acquire) => acquire().then(() => new Promise((resolve, reject) => ends.push({ resolve, reject })));
  const held = Promise.allSettled(Array.from({ length: 4 }, (_, at) => limiter.run(hold, `namespace-${at}`)));
  await tick();
  return { limiter, ends, held };
}

test('a fifth sync is turned away before it asks the token, and one that needs no token is not', async () => {
  const { limiter, ends } = await occupied();
  let asked = 0;
  const ask = (acquire) => acquire().then(() => ++asked);
  await fails(limiter.run(ask), 'RateLimited');
  await fails(limiter.run(ask), 'RateLimited');
  assert.is(await limiter.run(async () => 'cached'), 'cached');
  for (const { resolve } of ends) resolve();
  await tick();
  assert.is(await limiter.run(ask), 1);
});

test('while a quick pool stalls, a sync keeps its place for longer, and then is turned away too', async () => {
  const quick = new PoolConcurrencyLimiter();
  await quick.run((acquire) => acquire());
  const [{ ends }, { limiter: unproven }] = [await occupied(quick), await occupied()];
  const [fifth, sixth] = [0, 1].map(() =>
    quick.run((acquire) => acquire().then(() => new Promise((end) => ends.push(end)))),
  );
  await fails(
    unproven.run((acquire) => acquire()),
    'RateLimited',
  );
  ends[0].resolve();
  await fails(sixth, 'RateLimited');
  ends[4]('read');
  assert.is(await fifth, 'read');
});

test("one namespace's backlog leaves a slot, which another namespace gets at once", async () => {
  const [limiter, granted] = [new PoolConcurrencyLimiter(), []];
  const hold = (namespace) => (acquire) => acquire().then(() => new Promise(() => granted.push(namespace)));
  for (const namespace of [...Array(10).fill('noisy'), 'shop']) limiter.run(hold(namespace), namespace).catch(String);
  await tick();
  assert.equal(granted, ['noisy', 'noisy', 'noisy', 'shop']);
});

test('a slot whose work fails is passed on like any other', async () => {
  const { limiter, ends } = await occupied();
  const fifth = limiter.run((acquire) => acquire().then(() => 'read'));
  ends[0].reject(new Fault('TokenFailed', ''));
  assert.is(await fifth, 'read');
});

test('a sync that reads many paths takes one slot', async () => {
  const many = (acquire) => Promise.all(Array.from({ length: 100 }, (_, at) => acquire().then(() => at)));
  assert.is((await new PoolConcurrencyLimiter().run(many)).length, 100);
});

test('a push needs a slot too, and being turned away is not reported as its outcome', async () => {
  const { limiter } = await occupied();
  const hsm = {
    requireWrite: () => undefined,
    withLimiter: (_device, work) => limiter.run(work),
    fetch: ({ acquire }) => acquire(),
  };
  const metadata = meta('shop/db', { annotations: { [ANNOTATION.push]: 'true' } });
  const secret = { metadata, type: 'Opaque', data: { key: 'eA==' } };
  await fails(pushController({ hsm }).fetch(secret), 'RateLimited');
});

test.run();
