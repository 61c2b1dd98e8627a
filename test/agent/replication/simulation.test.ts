import * as assert from 'uvu/assert';
import { suite } from '../../suite.ts';
import { simulate, simulateAll } from './sim/schedule.ts';
import { assertCaught, assertSound, assertThorough } from './sim/verdict.ts';

// The slow suite runs these seeds and many more.
const SCHEDULES = 130;

const test = suite('the simulation of a pool');

let run;
const results = () => (run ??= simulateAll(1, SCHEDULES));

test(`${SCHEDULES} schedules lose no write, undo no delete, turn no value back, and converge`, async () => {
  assertSound(await results());
});

test('they reach the states that matter', async () => {
  assertThorough(await results(), SCHEDULES);
});

for (const [seed, what] of [
  [258, 'a member that loses its disk during a rotation is told why it is kept out'],
  [985, 'a member that loses its disk just after its move is replaced'],
  [1107, 'a token that refused the PIN before a revocation can be approved'],
])
  test(what, async () => assertSound(await simulateAll(seed, seed)));

test('a seed replays exactly, and another differs', async () => {
  const traces = [];
  for (const seed of [7, 7, 8]) {
    const lines = [];
    await simulate(seed, (...words) => lines.push(words.join(' ')));
    traces.push(lines.join('\n'));
  }
  assert.is(traces[0], traces[1]);
  assert.is.not(traces[0], traces[2]);
});

// The slow suite breaks more rules, and prints the seed that shows each. Starting there only saves the search.
for (const [rule, firstSeed] of [
  ['a minority acknowledges a write', 119],
  ['tokens ignore the epoch fence', 7],
  ['versions are ordered by the clock', 7],
  ['a fork passes for the pool', 78],
  ['a serial number passes for a key', 4],
])
  test(`it fails when ${rule}`, () => assertCaught(rule, firstSeed));

test.run();
