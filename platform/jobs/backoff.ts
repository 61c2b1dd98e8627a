export interface BackoffPolicy {
  firstMs: number;
  /** The longest delay, before jitter is added. */
  longestMs: number;
  /** Each delay is this many times the one before. The default is 2. */
  factor?: number;
  /** Up to this fraction of a delay is added at random, so that clients do not all return at once. */
  jitter?: number;
  /** After this long without a failure, the next delay is the first again. The default is never. */
  resetMs?: number;
}

/** How long to wait after this many failures in a row, counted from 1. */
export function delayAfter(failures: number, { firstMs, longestMs, factor = 2, jitter = 0 }: BackoffPolicy): number {
  const delay = Math.min(firstMs * factor ** Math.max(0, failures - 1), longestMs);
  return delay * (1 + jitter * Math.random());
}

/** The same growth for a caller that counts nothing, and knows only how long it has been failing. */
export const delayAtAge = (ageMs: number, { firstMs, longestMs, factor = 2 }: BackoffPolicy): number =>
  Math.min(Math.max(firstMs, ageMs * (factor - 1)), longestMs);

/** Counts failures, and says how long to wait after each. */
export class Backoff {
  readonly #policy: BackoffPolicy;
  readonly #now: () => number;
  #failures = 0;
  #failedAt = -Infinity;

  constructor(policy: BackoffPolicy, now = (): number => performance.now()) {
    this.#policy = policy;
    this.#now = now;
  }

  /** The failures since the last reset. */
  get failures(): number {
    return this.#now() - this.#failedAt > (this.#policy.resetMs ?? Infinity) ? 0 : this.#failures;
  }

  /** Counts a failure, and gives the milliseconds to wait. */
  next(): number {
    this.#failures = this.failures + 1;
    this.#failedAt = this.#now();
    return delayAfter(this.#failures, this.#policy);
  }

  reset(): void {
    this.#failures = 0;
  }
}
