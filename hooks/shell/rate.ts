import { LRUCache } from 'lru-cache';
import { Fault } from '../../api/fault.ts';

/** A token bucket for each key. The function that it gives takes one token, or fails with RateLimited. */
export function rateLimit(
  { perSecond, burst }: { perSecond: number; burst: number },
  what: string,
  now = (): number => performance.now(),
): (key: string) => void {
  const buckets = new LRUCache<string, { tokens: number; at: number }>({ max: 10_000 });
  return (key) => {
    const { tokens, at } = buckets.get(key) ?? { tokens: burst, at: now() };
    const left = Math.min(burst, tokens + ((now() - at) / 1000) * perSecond);
    if (left < 1)
      throw new Fault('RateLimited', `${key} is past its limit of ${perSecond} ${what} a second; wait a second`);
    buckets.set(key, { tokens: left - 1, at: now() });
  };
}
