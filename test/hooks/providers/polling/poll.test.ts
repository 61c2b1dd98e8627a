import * as assert from 'uvu/assert';
import { Polls } from '../../../../hooks/providers/polling/poll.ts';
import { Subscription } from '../../../../hooks/providers/polling/subscription.ts';
import { eventually, suite } from '../../../suite.ts';

const test = suite('a poll');
let subscription;
let wakes;
let answers;
let poll;

/** Ends the read under way with this result. */
async function answer(result) {
  await eventually(() => answers.length > 0);
  const { readAt } = poll;
  answers.pop()(result);
  await eventually(() => poll.readAt > readAt);
}

test.beforeEach(async () => {
  [wakes, answers] = [0, []];
  subscription = new Subscription(String, () => wakes++);
  subscription.seconds = () => 0;
  const read = () => new Promise((resolve) => answers.push(resolve));
  poll = new Polls().take(subscription, '', { read });
  await answer('first');
});
test.afterEach(() => subscription.release());

test('wakes its holders for a new result, and not for the same again', async () => {
  await answer('first');
  assert.is(wakes, 1);
  await answer('second');
  assert.is(wakes, 2);
});

test('wakes a holder that waits for the read under way, though that brings nothing new', async () => {
  await eventually(() => answers.length > 0);
  poll.ensureReadSince(poll.readAt + 1);
  await answer('first');
  assert.is(wakes, 2);
  await answer('first');
  assert.is(wakes, 2);
});

test('reads again for a holder that has no use for the read under way', async () => {
  await eventually(() => answers.length > 0);
  subscription.seconds = () => Infinity;
  const since = Date.now() + 1;
  await eventually(() => Date.now() >= since);
  poll.ensureReadSince(since);
  await answer('first');
  const before = wakes;
  await answer('first');
  assert.ok(poll.readAt >= since);
  assert.is(wakes, before + 1);
});

test.run();
