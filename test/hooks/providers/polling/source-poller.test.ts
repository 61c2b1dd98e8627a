import * as assert from 'uvu/assert';
import { Polls } from '../../../../hooks/providers/polling/poll.ts';
import { SourcePoller } from '../../../../hooks/providers/polling/source-poller.ts';
import { eventually, suite } from '../../../suite.ts';
import { meta, outage } from '../../objects.ts';

const test = suite('a provider that polls');
const KEY = 'shop/db';
const parentOf = (more, status) => ({ metadata: meta(KEY, more), status });
let [server, poller] = [];

test.beforeEach(() => {
  const state = { value: 'first', reads: 0, plans: 0, released: 0, refusal: undefined, replan: undefined };
  const polls = new Polls();
  async function plan(_parent, subscription) {
    state.plans++;
    state.replan = subscription.replan;
    subscription.releases.push(() => state.released++);
    if (state.refusal) throw state.refusal;
    const poll = polls.take(subscription, '', { read: async () => (state.reads++, state.value) });
    return () => ({ value: poll.result, fingerprint: poll.fingerprint });
  }
  [server, poller] = [state, new SourcePoller(plan, ({ reason }) => reason)];
});
const cache = (parent, check = String) => poller.jobs[0].update(KEY, parent, check);
test.afterEach(() => cache(undefined));

/** What a hook gets for this parent, once it gets anything. */
const valueFor = (parent) => eventually(async () => (await poller.read(parent))?.value);

test('gives nothing until the first read, and then has the parent checked', async () => {
  let fingerprint;
  cache(parentOf(), () => (fingerprint = poller.fingerprint(parentOf())));
  assert.is(poller.fingerprint(parentOf()), undefined);
  await eventually(() => fingerprint);
  const observation = await poller.read(parentOf());
  assert.equal([observation.value, observation.fingerprint], ['first', fingerprint]);
});

test("never gives one spec's value for another spec, or for a new object of the same name", async () => {
  cache(parentOf());
  await valueFor(parentOf());
  for (const other of [{ generation: 2 }, { uid: 'another' }]) assert.is(await poller.read(parentOf(other)), undefined);
});

test('a new plan keeps the poll that the old one had', async () => {
  cache(parentOf());
  await valueFor(parentOf());
  server.replan();
  await eventually(() => server.released === 1);
  assert.equal([await valueFor(parentOf()), server.plans, server.reads], ['first', 2, 1]);
});

test('a forced sync, or a later read by another replica, waits for a new read', async () => {
  cache(parentOf());
  await valueFor(parentOf());
  const forced = () => parentOf({ annotations: { 'hsm.j5t.io/force-sync': '1' } });
  for (const asking of [forced, () => parentOf({}, { sourceTime: new Date().toISOString() })]) {
    const { readAt } = await poller.read(parentOf());
    await eventually(() => Date.now() > readAt);
    server.value += ' and more';
    assert.is(await valueFor(asking()), server.value);
  }
});

test("a plan's fault is the value until the plan is made again", async () => {
  server.refusal = outage('AddressNotGranted');
  cache(parentOf());
  assert.is(await valueFor(parentOf()), 'AddressNotGranted');
  server.refusal = undefined;
  server.replan();
  await eventually(async () => (await valueFor(parentOf())) === 'first');
});

test('a parent that goes releases its subscription', async () => {
  cache(parentOf());
  await valueFor(parentOf());
  cache(undefined);
  assert.equal([server.released, poller.fingerprint(parentOf())], [1, undefined]);
});

test.run();
