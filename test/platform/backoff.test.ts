import * as assert from 'uvu/assert';
import { Backoff, delayAfter, delayAtAge } from '../../platform/jobs/backoff.ts';
import { suite } from '../suite.ts';

const test = suite('backing off');

test('delays grow by the factor up to the longest, and stay there', () => {
  const policy = { firstMs: 100, longestMs: 1000, factor: 3 };
  assert.equal(
    [1, 2, 3, 4, 5000].map((failures) => delayAfter(failures, policy)),
    [100, 300, 900, 1000, 1000],
  );
});

test('a caller that knows only the age of a failure waits in proportion to it, within the same bounds', () => {
  const policy = { firstMs: 100, longestMs: 1000, factor: 1.5 };
  assert.equal(
    [0, 200, 600, 2000, 1e9].map((ageMs) => delayAtAge(ageMs, policy)),
    [100, 100, 300, 1000, 1000],
  );
});

test('jitter only lengthens a delay, by at most its fraction', () => {
  const delays = Array.from({ length: 200 }, () => delayAfter(9, { firstMs: 1, longestMs: 100, jitter: 0.5 }));
  assert.ok(delays.every((delay) => delay >= 100 && delay < 150));
  assert.ok(new Set(delays).size > 100);
});

test('it starts again when told to, or after a time without failures', () => {
  let now = 0;
  const backoff = new Backoff({ firstMs: 1, longestMs: 100, resetMs: 50 }, () => now);
  const after = (ms) => ((now += ms), backoff.next());
  assert.equal([0, 50, 50, 51, 0].map(after), [1, 2, 4, 1, 2]);
  backoff.reset();
  assert.is(after(0), 1);
});

test.run();
