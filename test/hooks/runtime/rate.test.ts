import { rateLimit } from '../../../hooks/runtime/rate.ts';
import { fails, suite } from '../../suite.ts';

const test = suite('the rate limit');

test('a burst passes, then the steady rate, and each key has its own', async () => {
  let now = 0;
  const count = rateLimit({ perSecond: 2, burst: 3 }, 'requests', () => now);
  for (const [at, allowed] of [
    [0, 3],
    [1000, 2],
    [60_000, 3],
  ]) {
    now = at;
    for (let each = 0; each < allowed; each++) count('busy');
    await fails(() => count('busy'), 'RateLimited', '2 requests a second');
    count('quiet');
  }
});

test.run();
