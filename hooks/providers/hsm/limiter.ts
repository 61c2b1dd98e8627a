import { Fault } from '../../../api/fault.ts';
import { FairQueue } from '../../../platform/jobs/fair-queue.ts';

/** Of Metacontroller's 20 workers for a kind, so that four slow pools still leave some. */
export const SLOTS = 4;
/** One namespace's backlog leaves a slot for the others. */
export const NAMESPACE_SLOTS = SLOTS - 1;
/** How long a sync waits for a slot. A pool whose slots are held for longer than this counts as slow. */
export const WAIT_MS = 250;
/** A pool that was quick this recently has only stalled, as during a rescan, so syncs wait for it this long instead. */
export const STALL_MS = 2500;

/** Called before a token is asked. It resolves once the sync has a slot, and never if the sync is refused. */
export type AcquireSlot = () => Promise<void>;

const forever = (): Promise<never> => new Promise(() => undefined);

/** A hook that waits for a token holds one of Metacontroller's workers. So only a few may wait for any one pool. */
export class PoolConcurrencyLimiter {
  readonly #queue = new FairQueue({ total: SLOTS, perKey: NAMESPACE_SLOTS });
  /** The slots that are held, oldest first. */
  readonly #held = new Set<{ namespace: string; since: number }>();
  #quickAt = -Infinity;

  /** Gives the result of `work`, or fails with RateLimited if `work` asks for a slot and gets none. */
  run<T>(work: (acquire: AcquireSlot) => Promise<T>, namespace: string): Promise<T> {
    return new Promise((resolve, reject) => {
      let acquired: Promise<void> | undefined;
      const refuse = (): void => reject(new Fault('RateLimited', 'the token is busy'));
      const done: Promise<T> = Promise.resolve().then(() =>
        work(() => (acquired ??= this.#acquire(namespace, done, refuse))),
      );
      done.then(resolve, reject);
    });
  }

  #acquire(namespace: string, done: Promise<unknown>, refuse: () => void): Promise<void> {
    const [[oldest], now] = [this.#held, performance.now()];
    const stallLeftMs = this.#quickAt + STALL_MS - now;
    const own = [...this.#held].filter((slot) => slot.namespace === namespace);
    const full = this.#held.size === SLOTS || own.length === NAMESPACE_SLOTS;
    if (stallLeftMs <= 0 && oldest && full && now - oldest.since > WAIT_MS) {
      refuse();
      return forever();
    }
    return new Promise((grant) => {
      let waiting = true;
      const timer = setTimeout(() => ((waiting = false), refuse()), Math.max(WAIT_MS, stallLeftMs));
      void this.#queue.run(namespace, async () => {
        if (!waiting) return;
        clearTimeout(timer);
        const slot = { namespace, since: performance.now() };
        this.#held.add(slot);
        grant();
        await done.catch(() => undefined);
        this.#held.delete(slot);
        if (performance.now() - slot.since < WAIT_MS) this.#quickAt = performance.now();
      });
    });
  }
}
