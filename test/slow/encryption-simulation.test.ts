import * as assert from 'uvu/assert';
import { assertCaught, BROKEN_RULES } from '../hooks/controllers/clusterencryption/sim/broken-rules.ts';
import { simulateAll } from '../hooks/controllers/clusterencryption/sim/schedule.ts';
import { suite } from '../suite.ts';

const SCHEDULES = 500;

const test = suite('the long simulation of encryption at rest');

for (const rule of Object.keys(BROKEN_RULES))
  test(`it fails when ${rule}`, async () => console.log(`${rule}: seed ${await assertCaught(rule, SCHEDULES)}`));

test(`${SCHEDULES} schedules leave no object unreadable`, () => {
  assert.equal(
    simulateAll(SCHEDULES).flatMap(({ violation }) => violation ?? []),
    [],
  );
});

test.run();
