import { execFile } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import { BROKEN_RULES } from '../agent/replication/sim/broken-rules.ts';
import { assertCaught, assertSound, assertThorough } from '../agent/replication/sim/verdict.ts';
import { suite } from '../suite.ts';

const SCHEDULES = 10_000;
const BATCH = 1000;
const REPLAY = join(import.meta.dirname, '../agent/replication/sim/replay.ts');

async function batchFrom(first) {
  const args = ['--import', 'tsx', REPLAY, `${first}`, `${first + BATCH - 1}`];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity })).stdout);
}

const test = suite('the long simulation of a pool');

test(`${SCHEDULES} schedules lose no write, undo no delete, turn no value back, and converge`, async () => {
  const limit = pLimit(availableParallelism());
  const firsts = Array.from({ length: SCHEDULES / BATCH }, (_, at) => 1 + at * BATCH);
  const batches = await Promise.all(firsts.map((first) => limit(() => batchFrom(first))));
  const counts = {};
  for (const [what, count] of batches.flatMap((batch) => Object.entries(batch.counts)))
    counts[what] = (counts[what] ?? 0) + count;
  console.table(counts);
  assertSound({ failures: batches.flatMap(({ failures }) => failures) });
  assertThorough({ counts }, SCHEDULES);
});

for (const rule of Object.keys(BROKEN_RULES))
  test(`it fails when ${rule}`, async () => console.log(`${rule}: found by seed ${await assertCaught(rule)}`));

test.run();
