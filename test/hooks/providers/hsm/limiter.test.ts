import { setImmediate as tick } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { ANNOTATION } from '../../../../api/names.ts';
import { pushController } from '../../../../hooks/controllers/push/controller.ts';
import { Turnstile } from '../../../../hooks/providers/hsm/turnstile.ts';
import { fails, suite } from '../../../suite.ts';
import { meta } from '../../objects.ts';

const test = suite('taking turns at a pool');

/** Four syncs that wait for the token, each until its `end` is called. */
async function occupied(turnstile = new Turnstile()) {
  const ends = [];
  const hold = (turn) => turn().then(() => new Promise((resolve, reject) => ends.push({ resolve, reject })));
  const held = Promise.allSettled(Array.from({ length: 4 }, () => turnstile.run(hold)));
  await tick();
  return { turnstile, ends, held };
}

test('a fifth sync is turned away before it asks the token, and one that needs no token is not', async () => {
  const { turnstile, ends } = await occupied();
  let asked = 0;
  const ask = (turn) => turn().then(() => ++asked);
  await fails(turnstile.run(ask), 'RateLimited');
  await fails(turnstile.run(ask), 'RateLimited');
  assert.is(await turnstile.run(async () => 'cached'), 'cached');
  for (const { resolve } of ends) resolve();
  await tick();
  assert.is(await turnstile.run(ask), 1);
});

test('while a quick pool stalls, a sync keeps its place for longer, and then is turned away too', async () => {
  const quick = new Turnstile();
  await quick.run((turn) => turn());
  const [{ ends }, { turnstile: unproven }] = [await occupied(quick), await occupied()];
  const [fifth, sixth] = [0, 1].map(() => quick.run((turn) => turn().then(() => new Promise((end) => ends.push(end)))));
  await fails(
    unproven.run((turn) => turn()),
    'RateLimited',
  );
  ends[0].resolve();
  await fails(sixth, 'RateLimited');
  ends[4]('read');
  assert.is(await fifth, 'read');
});

test('a turn that ends in a failure is passed on like any other', async () => {
  const { turnstile, ends } = await occupied();
  const fifth = turnstile.run((turn) => turn().then(() => 'read'));
  ends[0].reject(new Fault('TokenFailed', ''));
  assert.is(await fifth, 'read');
});

test('a sync that reads many paths takes one turn', async () => {
  const many = (turn) => Promise.all(Array.from({ length: 100 }, (_, at) => turn().then(() => at)));
  assert.is((await new Turnstile().run(many)).length, 100);
});

test('a push takes its turn too, and being turned away is not reported as its outcome', async () => {
  const { turnstile } = await occupied();
  const hsm = {
    requireWrite: () => undefined,
    inTurn: (_device, work) => turnstile.run(work),
    fetch: ({ turn }) => turn(),
  };
  const metadata = meta('shop/db', { annotations: { [ANNOTATION.push]: 'true' } });
  const secret = { metadata, type: 'Opaque', data: { key: 'eA==' } };
  await fails(pushController({ hsm }).fetch(secret), 'RateLimited');
});

test.run();
