import { setImmediate as turn } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { jsonFingerprint } from '../../../hooks/runtime/digest.ts';
import { Informers } from '../../../hooks/runtime/informers.ts';
import { followEngineLease, Leader } from '../../../hooks/runtime/leader.ts';
import { ParentJobs } from '../../../hooks/runtime/parent-jobs.ts';
import { startController } from '../../../hooks/runtime/runtime.ts';
import { eventually, suite } from '../../suite.ts';
import { meta, NOW } from '../objects.ts';
import { FakeApiServer } from './fake-api-server.ts';

const test = suite('the runtime');
const parent = (key, observedSource) => ({ metadata: meta(key), status: { observedSource } });
let server;
let informers;
let leader;
test.beforeEach(() => {
  informers = new Informers((server = new FakeApiServer()));
  leader = new Leader(true);
});
test.afterEach(() => {
  leader.leads = false;
  informers.stop();
});

/** Starts a controller whose every parent has the fingerprint `source.value`. */
async function start(listed, declared) {
  server.listed = listed;
  const parents = informers.get({ resource: HSM_SECRETS, schema: z.any() });
  await eventually(() => server.watches.size > 0);
  const source = { value: 'A' };
  const watches = [(changed) => (source.changed = changed)];
  startController({ parents, watches, fingerprint: () => source.value, ...declared }, server, leader);
  async function change(value, keys) {
    source.value = value;
    source.changed(keys);
    await turn();
  }
  async function send(...event) {
    const before = parents.items.get(event[1]);
    server.send(...event);
    await eventually(() => parents.items.get(event[1]) !== before);
  }
  await turn();
  return { source, change, send };
}

const requeued = () => server.patched.splice(0).map((name) => name.replace('HSMSecret/shop/', ''));

function recordingJobs() {
  const tasks = [];
  const jobs = new ParentJobs('a test job', (job) => {
    const task = { job, runs: 0, stops: 0, schedule: { everyMs: Infinity } };
    tasks.push(Object.assign(task, { run: async () => task.runs++, stop: () => task.stops++ }));
    return task;
  });
  return { jobs, tasks };
}

test('at the start only stale parents are requeued: not a current one, nor one that was never answered', async () => {
  await start([parent('shop/current', 'A'), parent('shop/stale', 'old'), parent('shop/new')]);
  assert.equal(requeued(), ['stale']);
});

test('a watch requeues the parents that it names, or all, once for each fingerprint', async () => {
  const { change } = await start([parent('shop/a', 'A'), parent('shop/b', 'A')]);
  await change('B', ['shop/a']);
  assert.equal(requeued(), ['a']);
  await change('B');
  assert.equal(requeued(), ['b']);
  await change(undefined);
  assert.equal(requeued(), []);
});

test('a parent whose status is written from an older state is requeued', async () => {
  const { send } = await start([parent('shop/a', 'A')]);
  await send('MODIFIED', 'shop/a', { status: { observedSource: 'old' } });
  assert.equal(requeued(), ['a']);
});

test('a controller can record its fingerprint elsewhere, and is requeued when that is wrong in a new way', async () => {
  const recordedFingerprint = ({ status }) => status.own;
  const { send } = await start([{ ...parent('shop/a', 'old'), status: { own: 'A' } }], { recordedFingerprint });
  assert.equal(requeued(), []);
  for (const own of ['B', 'B', 'C']) await send('MODIFIED', 'shop/a', { status: { own } });
  assert.equal(requeued(), ['a', 'a']);
});

test('with a debounce, a burst of changes is one comparison', async () => {
  const compared = [];
  const { source } = await start([parent('shop/a', 'A')], {
    debounceMs: 1,
    fingerprint: () => (compared.push('once'), 'A'),
  });
  await eventually(() => compared.length === 1);
  for (let each = 0; each < 10; each++) source.changed(['shop/a']);
  await Promise.resolve();
  assert.is(compared.length, 1);
  await eventually(() => compared.length > 1);
  assert.is(compared.length, 2);
});

test('only the leader requeues and runs jobs, and a new leader makes up for what it skipped', async () => {
  const { jobs, tasks } = recordingJobs();
  leader.leads = false;
  const { change } = await start([parent('shop/a', 'A')], { jobs: [jobs] });
  await change('B');
  assert.equal([requeued(), tasks], [[], []]);
  leader.leads = true;
  await eventually(() => tasks[0].runs === 1);
  assert.equal(requeued(), ['a']);
  leader.leads = false;
  assert.equal([tasks[0].stops, tasks[0].job.stopped(), jobs.get(parent('shop/a'))], [1, true, undefined]);
});

test("a parent's job runs again for a new spec, and not for a new status", async () => {
  const { jobs, tasks } = recordingJobs();
  const { send } = await start([parent('shop/a', 'A')], { jobs: [jobs] });
  await eventually(() => tasks[0].runs === 1);
  await send('MODIFIED', 'shop/a', { status: { phase: 'new' } });
  assert.equal([tasks[0].runs, tasks[0].job.parent().status.phase], [1, 'new']);
  await send('MODIFIED', 'shop/a', { metadata: { generation: 2 } });
  assert.equal([tasks.length, tasks[0].runs], [1, 2]);
});

test('a job ends with its parent, and another object of the same name gets its own', async () => {
  const { jobs, tasks } = recordingJobs();
  const { send } = await start([parent('shop/a'), parent('shop/b'), parent('shop/c')], { jobs: [jobs] });
  await send('MODIFIED', 'shop/a', { metadata: { uid: 'another' } });
  await send('MODIFIED', 'shop/b', { metadata: { deletionTimestamp: NOW.toISOString() } });
  await send('DELETED', 'shop/c');
  assert.equal(
    tasks.map(({ stops }) => stops),
    [1, 1, 1, 0],
  );
  assert.is(jobs.get(parent('shop/a')), undefined);
  assert.is(jobs.get({ metadata: meta('shop/a', { uid: 'another' }) }), tasks[3]);
});

test("a job's new result requeues its parent, and ends the wait of a hook", async () => {
  const { jobs, tasks } = recordingJobs();
  const { source } = await start([parent('shop/a', 'A'), parent('shop/b', 'A')], { jobs: [jobs] });
  const ended = [];
  const waits = ['a', 'b'].map((name) => jobs.nextChange(parent(`shop/${name}`), 600_000).then(() => ended.push(name)));
  source.value = 'B';
  tasks[0].job.changed();
  await turn();
  assert.equal([requeued(), ended], [['a'], ['a']]);
  tasks[1].job.changed();
  await Promise.all(waits);
});

test("a replica leads while its own Pod holds the engine's Lease", async () => {
  const own = followEngineLease(server, informers, { namespace: 'hsm', name: 'lease' }, 'pod-1');
  const changes = [];
  own.on('change', () => changes.push(own.leads));
  await eventually(() => server.watches.size > 0);
  for (const holderIdentity of ['pod-10_id', 'pod-1_id', 'pod-1_id', 'pod-2_id', 'pod-1_id'])
    server.send('MODIFIED', 'hsm/lease', { spec: { holderIdentity } });
  server.send('DELETED', 'hsm/lease', { spec: { holderIdentity: 'pod-1_id' } });
  await eventually(() => changes.length >= 4);
  assert.equal(changes, [true, false, true, false]);
});

test('a Lease whose version goes back shows that etcd was restored, and is taken from the engine', async () => {
  const own = followEngineLease(server, informers, { namespace: 'hsm', name: 'lease' }, 'pod-1');
  await eventually(() => server.watches.size > 0);
  for (const [resourceVersion, holderIdentity] of [
    ['99', 'a'],
    ['100', 'a'],
    ['7', 'a'],
    ['8', 'pod-1_id'],
  ])
    server.send('MODIFIED', 'hsm/lease', { metadata: { resourceVersion }, spec: { holderIdentity } });
  await eventually(() => own.leads);
  assert.equal(server.patched, ['Lease/hsm/lease']);
});

test('values that the API server stores alike have one fingerprint, and others do not', () => {
  assert.is(jsonFingerprint({ a: [{ b: 1, c: 2 }], d: undefined }), jsonFingerprint({ a: [{ c: 2, b: 1 }] }));
  assert.is.not(jsonFingerprint({ a: [1, 2] }), jsonFingerprint({ a: [2, 1] }));
});

test.run();
