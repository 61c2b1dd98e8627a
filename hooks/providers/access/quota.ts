// A server's quota is by path, by identity or by address, and a 429 does not say which. So a 429 delays only the call
// that got it, and slows the calls that are like it.
import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { Fault } from '../../../api/fault.ts';
import { delayAtAge } from '../../../platform/jobs/backoff.ts';
import { pause } from '../../../platform/schedule.ts';

export const LONGEST_RETRY_AFTER = 3600;
/** Vault sends no Retry-After by default, and counts by the second. */
export const QUOTA_BACKOFF = { firstMs: 1000, longestMs: 60_000 };
export const GAP_MS = { first: 50, longest: 1000 };
/** Half of a server's, so that one caller cannot take them all. */
export const PACED_CALLS = 8;
/** Longer than a quota that is counted by the minute takes to refill. */
export const STALL_MS = 120_000;

export class QuotaExceeded extends Fault {
  /** The time before which the call is not to be repeated. */
  readonly notBefore: number;

  constructor(origin: string, notBefore: number) {
    super(
      'RateLimited',
      `${origin} says that its quota is spent; it is asked again later. If this lasts, raise the quota or read less often`,
    );
    this.notBefore = notBefore;
  }
}

/** Some releases of Infisical turn their own 429 into a 500, and keep its headers. */
export const isOverQuota = ({ statusCode, headers }: IncomingMessage): boolean =>
  statusCode === 429 || (statusCode === 500 && 'retry-after' in headers && headers['x-ratelimit-remaining'] === '0');

function retryAfterMs(header = ''): number | undefined {
  const ms = /^\d+$/.test(header) ? 1000 * Number(header) : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(1000 * LONGEST_RETRY_AFTER, Math.max(1000, ms));
}

/**
 * Spaces calls. The gap doubles for each second with a 429, and shrinks with each other answer. The path that was
 * answered longest ago goes first: in order of arrival, the same calls would find the quota spent every minute.
 */
export class Pacer {
  readonly #waiting: { answeredAt: number; start: () => void }[] = [];
  /** With `max`, each Pacer would allocate all of it at once. */
  readonly #answeredAt = new LRUCache<string, number>({ maxSize: 10_000, sizeCalculation: () => 1 });
  #running = 0;
  #gapMs = 0;
  #startedAt = 0;
  #widenedAt = 0;
  #refusedSince: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  async run<T>(path: string, call: () => Promise<T>): Promise<T> {
    const answeredAt = this.#answeredAt.get(path) ?? 0;
    await new Promise<void>((start) => {
      const at = this.#waiting.findLastIndex((each) => each.answeredAt <= answeredAt) + 1;
      this.#waiting.splice(at, 0, { answeredAt, start });
      this.#startDue();
    });
    try {
      return await call();
    } finally {
      this.#running--;
      this.#startDue();
    }
  }

  /** Lets the calls that wait go at once. */
  flush(): void {
    this.#gapMs = 0;
    this.#startDue();
  }

  accepted(path: string): void {
    this.#answeredAt.set(path, Date.now());
    this.#refusedSince = undefined;
    this.#gapMs = this.#gapMs < 5 ? 0 : 0.98 * this.#gapMs;
  }

  /** Gives the time at which the call may be repeated. */
  refused(retryAfter: string | undefined): number {
    const now = Date.now();
    this.#refusedSince ??= now;
    if (now - this.#widenedAt >= 1000)
      [this.#gapMs, this.#widenedAt] = [Math.min(GAP_MS.longest, Math.max(GAP_MS.first, 2 * this.#gapMs)), now];
    return now + (retryAfterMs(retryAfter) ?? delayAtAge(now - this.#refusedSince, QUOTA_BACKOFF));
  }

  #startDue(): void {
    clearTimeout(this.#timer);
    while (this.#waiting.length > 0 && this.#running < PACED_CALLS) {
      const waitMs = this.#gapMs - Math.max(0, Date.now() - this.#startedAt);
      if (waitMs > 0) return void (this.#timer = setTimeout(() => this.#startDue(), waitMs));
      [this.#running, this.#startedAt] = [this.#running + 1, Date.now()];
      this.#waiting.shift()?.start();
    }
  }
}

/**
 * Gives a function that repeats a call after a 429, until none of its calls has succeeded for `stallMs`. A read that
 * needs more calls than the quota has would never end if it began again at each 429.
 */
export function outlastingQuota(stallMs: number): <T>(call: () => Promise<T>) => Promise<T> {
  let progressAt = Date.now();
  return async (call) => {
    for (;;) {
      try {
        const result = await call();
        progressAt = Date.now();
        return result;
      } catch (error) {
        if (!(error instanceof QuotaExceeded) || error.notBefore > progressAt + stallMs) throw error;
        await pause(error.notBefore - Date.now());
      }
    }
  };
}
