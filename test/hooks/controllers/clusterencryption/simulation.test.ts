import * as assert from 'uvu/assert';
import { suite } from '../../../suite.ts';
import { assertCaught } from './sim/broken-rules.ts';
import { simulate, simulateAll } from './sim/schedule.ts';

const SCHEDULES = 40;

const test = suite('the simulation of encryption at rest');

let run;
const results = () => (run ??= simulateAll(SCHEDULES));

test(`in ${SCHEDULES} schedules, every server can always read every object, and all end as the spec says`, () => {
  assert.equal(
    results().flatMap(({ violation }) => violation ?? []),
    [],
  );
});

test('they reach the states that matter', () => {
  const reasons = ['encryption-mode-changed', 'external-reason-changed', 'encryption-config-key-not-backed-by-secret'];
  for (const state of ['trims', 'merges', 'restores', ...reasons])
    assert.ok(results().filter(({ reached }) => reached[state]).length >= 3, state);
});

test('a seed replays exactly, and another differs', () => {
  assert.equal(simulate(1), results()[0]);
  assert.is.not(results()[0].file, results()[1].file);
});

// The slow suite breaks more rules.
for (const rule of ['a server is believed to have loaded its file', 'keys are trimmed with no migration'])
  test(`it fails when ${rule}`, () => assertCaught(rule, SCHEDULES));

test.run();
