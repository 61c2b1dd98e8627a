import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { Job } from '../../../platform/jobs/job.ts';
import { JobRunner } from '../../../platform/jobs/runner.ts';
import { log } from '../../../platform/log.ts';
import { eventually, suite } from '../../suite.ts';

const test = suite('jobs');
const started = [];
test.afterEach(() => Promise.all(started.splice(0).map((job) => job.stop())));

function start(schedule, run) {
  started.push(new Job('a test job', schedule, run));
  return started.at(-1);
}

/** Resolves once a job that never waits has run a few times, so any other job that was due has run too. */
async function othersHaveRun() {
  let runs = 0;
  start(1, async () => runs++);
  await eventually(() => runs > 3);
}

/** A run that ends when the test says so. */
function held() {
  const ends = [];
  return { ends, run: () => new Promise((resolve) => ends.push(resolve)) };
}

test('a job without an interval runs at the start, and then only when it is triggered', async () => {
  let runs = 0;
  const job = start(Infinity, async () => runs++);
  assert.is(runs, 0);
  await othersHaveRun();
  assert.is(runs, 1);
  job.trigger();
  await othersHaveRun();
  assert.is(runs, 2);
});

test('triggers during a run give one more run, after it', async () => {
  const { ends, run } = held();
  const job = start(Infinity, run);
  await eventually(() => ends.length === 1);
  for (let each = 0; each < 5; each++) job.trigger();
  await othersHaveRun();
  assert.is(ends.length, 1);
  ends[0]();
  await eventually(() => ends.length === 2);
  ends[1]();
  await othersHaveRun();
  assert.is(ends.length, 2);
});

test('stopping waits for the run under way, and drops a trigger', async () => {
  const { ends, run } = held();
  const job = start(0, run);
  await eventually(() => ends.length === 1);
  job.trigger();
  let stopped = false;
  const stopping = job.stop().then(() => (stopped = true));
  await othersHaveRun();
  assert.is(stopped, false);
  ends[0]();
  await stopping;
  assert.is(ends.length, 1);
});

test('failures are counted until a success, and only a thrown one that is new is logged', async () => {
  const fault = new Fault('NoToken', 'plug it in');
  const [thrown, returned] = [() => Promise.reject(fault), async () => fault];
  const outcomes = [thrown, thrown, returned, async () => 'fine', returned, thrown];
  const [counts, logged, { warn }] = [[], [], log];
  log.warn = (_fields, message) => logged.push(message);
  try {
    const retryMs = (failures) => (counts.push(failures), outcomes.length > 0 ? 0 : Infinity);
    start({ everyMs: 0, retryMs }, () => outcomes.shift()());
    await eventually(() => counts.length === 5);
  } finally {
    log.warn = warn;
  }
  assert.equal(counts, [1, 2, 3, 1, 2]);
  assert.equal(logged.filter((message) => message === 'a test job failed').length, 2);
});

test('a job that triggers itself and fails lets timers run between its runs', async () => {
  let [runs, timerFired] = [0, false];
  const job = start(Infinity, async () => {
    if (++runs === 1) setTimeout(() => (timerFired = true));
    if (!timerFired && runs < 100) job.trigger();
    return new Fault('NoToken', 'plug it in');
  });
  await eventually(() => runs > 1);
  assert.is(runs, 2);
});

test('a wait follows a new interval once the job is rescheduled, however long the old one was', async () => {
  let [runs, everyMs] = [0, 2 ** 40];
  const job = start({ everyMs: () => (runs < 2 ? everyMs : Infinity) }, async () => runs++);
  await othersHaveRun();
  job.reschedule();
  await othersHaveRun();
  assert.is(runs, 1);
  everyMs = 0;
  job.reschedule();
  await eventually(() => runs === 2);
});

test('not even a trigger runs a job before `notBefore`, and the trigger is not lost', async () => {
  let [runs, notBefore] = [0, Date.now() + 3_600_000];
  const job = start({ everyMs: Infinity, notBefore: () => notBefore }, async () => runs++);
  await eventually(() => runs === 1);
  job.trigger();
  await othersHaveRun();
  assert.is(runs, 1);
  notBefore = 0;
  job.reschedule();
  await eventually(() => runs === 2);
});

test('a runner has one job for each key, and a key that hangs holds up no other', async () => {
  const runner = new JobRunner('a test job');
  const [slow, schedule] = [held(), { everyMs: Infinity }];
  let runs = 0;
  runner.ensure('slow', () => ({ schedule, run: slow.run }));
  const fast = runner.ensure('fast', () => ({ schedule, run: async () => runs++ }));
  assert.is(runner.ensure('fast', assert.unreachable), fast);
  await eventually(() => runs === 1);
  for (const key of ['fast', 'unknown']) runner.trigger(key);
  await eventually(() => runs === 2);
  assert.is(slow.ends.length, 1);
  slow.ends[0]();
  await runner.stopAll();
  assert.is(runner.get('fast'), undefined);
});

test('a stopped key tells its task, and is free while the last run is still under way', async () => {
  const runner = new JobRunner('a test job');
  const [{ ends, run }, schedule] = [held(), { everyMs: Infinity }];
  let stops = 0;
  runner.ensure('key', () => ({ schedule, run, stop: () => stops++ }));
  await eventually(() => ends.length === 1);
  const stopping = runner.stop('key');
  assert.equal([stops, runner.get('key')], [1, undefined]);
  const second = runner.ensure('key', () => ({ schedule, run: async () => undefined }));
  ends[0]();
  await stopping;
  assert.is(runner.get('key'), second);
  await runner.stopAll();
});

test.run();
