import { setImmediate as tick } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fault } from '../../api/fault.ts';
import { Turnstile } from '../../hooks/sources/turnstile.ts';
import { fails, suite } from '../suite.ts';

const test = suite('taking turns at a pool');

/** Four syncs that wait for the token, each until its `end` is called. */
async function occupied() {
  const [turnstile, ends] = [new Turnstile(), []];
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

test.run();
