import { LRUCache } from 'lru-cache';
import { Fault } from '../../api/fault.ts';

export interface Rate {
  perSecond: number;
  burst: number;
}

/** A token bucket for each key. The function that it gives takes one token, and says whether there was one. */
export function tokenBuckets(
  { perSecond, burst }: Rate,
  now = (): number => performance.now(),
): (key: string) => boolean {
  const buckets = new LRUCache<string, { tokens: number; at: number }>({ max: 10_000 });
  return (key) => {
    const { tokens, at } = buckets.get(key) ?? { tokens: burst, at: now() };
    const left = Math.min(burst, tokens + ((now() - at) / 1000) * perSecond);
    if (left >= 1) buckets.set(key, { tokens: left - 1, at: now() });
    return left >= 1;
  };
}

/** The same, where the lack of a token fails with RateLimited. */
export function rateLimit(rate: Rate, what: string, now?: () => number): (key: string) => void {
  const take = tokenBuckets(rate, now);
  return (key) => {
    if (take(key)) return;
    throw new Fault('RateLimited', `${key} is past its limit of ${rate.perSecond} ${what} a second; wait a second`);
  };
}
