import { delayAfter } from '../../platform/jobs/backoff.ts';

const WORKERS = 20;

/** client-go's work queue: first in, first out, a key at most once, and never on two workers. */
export class Queue {
  readonly #work: (key: string) => Promise<void>;
  readonly #waiting = new Set<string>();
  readonly #active = new Set<string>();
  readonly #timers = new Map<string, { at: number; timer: NodeJS.Timeout }>();
  readonly #failures = new Map<string, number>();

  constructor(work: (key: string) => Promise<void>) {
    this.#work = work;
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#dispatch();
  }

  /** The earliest time wins, and none can be taken back. */
  addAfter(key: string, ms: number): void {
    const pending = this.#timers.get(key);
    if (pending && pending.at <= Date.now() + ms) return;
    clearTimeout(pending?.timer);
    const timer = setTimeout(() => {
      this.#timers.delete(key);
      this.add(key);
    }, ms);
    this.#timers.set(key, { at: Date.now() + ms, timer });
  }

  /** Only a sync that went through resets the backoff. A 429 does not. */
  forget(key: string): void {
    this.#failures.delete(key);
  }

  #dispatch(): void {
    for (const key of this.#waiting) {
      if (this.#active.size >= WORKERS) return;
      if (!this.#active.has(key)) void this.#run(key);
    }
  }

  async #run(key: string): Promise<void> {
    this.#waiting.delete(key);
    this.#active.add(key);
    await this.#work(key).catch(() => {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.addAfter(key, delayAfter(failures + 1, { firstMs: 5, longestMs: 1_000_000 }));
    });
    this.#active.delete(key);
    this.#dispatch();
  }
}
