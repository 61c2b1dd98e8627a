import pLimit from 'p-limit';
import { Fault } from '../../../api/fault.ts';

/** Of the engine's 20 workers for a kind, so that four slow pools still leave some. */
const WIDTH = 4;
/** How long a sync waits for its turn. It is also how long a turn takes before the pool counts as slow. */
const PATIENCE_MS = 250;
/** A pool that was quick this recently has only stalled, as for a rescan. Turning a sync away would cost it its place. */
const STALL_MS = 2500;

/** Called before a token is asked. It resolves once the sync has its turn, and never if the sync is turned away. */
export type Turn = () => Promise<void>;

const forever = (): Promise<never> => new Promise(() => undefined);

/** A hook that waits for a token holds one of Metacontroller's workers. So only a few may wait for any one pool. */
export class Turnstile {
  readonly #limit = pLimit(WIDTH);
  /** When each turn that is under way began. */
  readonly #turns = new Set<{ since: number }>();
  #quickAt = -Infinity;

  /** Gives the result of `work`, or fails with RateLimited at the point where it needs a turn and gets none. */
  run<T>(work: (turn: Turn) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      let entered: Promise<void> | undefined;
      const refuse = (): void => reject(new Fault('RateLimited', 'the token is busy'));
      const done: Promise<T> = Promise.resolve().then(() => work(() => (entered ??= this.#enter(done, refuse))));
      done.then(resolve, reject);
    });
  }

  #enter(done: Promise<unknown>, refuse: () => void): Promise<void> {
    const [[oldest], now] = [this.#turns, performance.now()];
    const credit = this.#quickAt + STALL_MS - now;
    if (credit <= 0 && oldest && this.#turns.size === WIDTH && now - oldest.since > PATIENCE_MS) {
      refuse();
      return forever();
    }
    return new Promise((enter) => {
      let waiting = true;
      const timer = setTimeout(() => ((waiting = false), refuse()), Math.max(PATIENCE_MS, credit));
      void this.#limit(async () => {
        if (!waiting) return;
        clearTimeout(timer);
        const turn = { since: performance.now() };
        this.#turns.add(turn);
        enter();
        await done.catch(() => undefined);
        this.#turns.delete(turn);
        if (performance.now() - turn.since < PATIENCE_MS) this.#quickAt = performance.now();
      });
    });
  }
}
