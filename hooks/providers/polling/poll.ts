import { Fault } from '../../../api/fault.ts';
import { delayAfter } from '../../../platform/jobs/backoff.ts';
import { Job } from '../../../platform/jobs/job.ts';
import { logFault } from '../../../platform/log.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { QuotaExceeded } from '../access/quota.ts';
import { type Polled, RefCounted, type Subscription } from './subscription.ts';

/** With this gap, a burst of events causes one read at once and one after it. */
const LEAST_GAP_MS = 200;
/** When a quota refills, the reads that it has refused more than once go first by this much, so that none starves. */
const HEAD_START_MS = 1500;
export const RETRY = { firstMs: 1000, longestMs: 60_000 };

/** An interval is the longest that a change may go unseen, so jitter only shortens it. */
const jittered = (ms: number): number => ms * (0.9 + 0.1 * Math.random());

interface Reader<T> {
  /** `last` is the last result that was not a fault. */
  read: (last: T | undefined, subscriptions: ReadonlySet<Subscription>) => Promise<T>;
}

/**
 * Repeats one read from a server, at the shortest interval that a subscription asks for, and tells each of a change.
 */
class Poll<T> implements Polled {
  result: T | Fault = new Fault('Internal', 'nothing has been read yet');
  /** Changes when the result does. */
  fingerprint = '';
  readAt = 0;
  readonly #subscriptions: ReadonlySet<Subscription>;
  readonly #reader: Reader<T>;
  readonly #job: Job;
  #lastGood: T | undefined;
  #beganAt = Date.now();
  #tookMs = 0;
  #notBefore = 0;
  /** Some parent cannot use a read that began before this. */
  #neededSince = 0;

  constructor(subscriptions: ReadonlySet<Subscription>, reader: Reader<T>) {
    this.#subscriptions = subscriptions;
    this.#reader = reader;
    const schedule = {
      everyMs: () => jittered(this.#intervalMs()) - this.#tookMs,
      retryMs: (failures: number) =>
        this.result instanceof QuotaExceeded ? 0 : jittered(Math.min(this.#intervalMs(), delayAfter(failures, RETRY))),
      notBefore: () => Math.max(this.#notBefore, this.#beganAt + LEAST_GAP_MS),
    };
    this.#job = new Job('polling a server', schedule, () => this.#read());
  }

  stop(): void {
    void this.#job.stop();
  }

  refresh(): void {
    this.#job.trigger();
  }

  /**
   * Reads again, unless a read has begun since `time`. The subscriptions hear when it ends, even if nothing changed.
   */
  ensureReadSince(time: number): void {
    this.#neededSince = Math.max(this.#neededSince, time);
    if (this.#beganAt < time) this.refresh();
  }

  /** Call it when a subscription is added, or wants another interval. */
  reschedule(): void {
    this.#job.reschedule();
  }

  #intervalMs(): number {
    return 1000 * [...this.#subscriptions].reduce((least, { seconds }) => Math.min(least, seconds()), Infinity);
  }

  /** Gives the fault, if it is one that is retried sooner than the interval. */
  async #read(): Promise<Fault | undefined> {
    this.#beganAt = Date.now();
    const result = await this.#reader
      .read(this.#lastGood, this.#subscriptions)
      .catch((error: unknown) => Fault.from(error));
    this.#tookMs = Date.now() - this.#beganAt;
    if (result instanceof QuotaExceeded)
      this.#notBefore =
        result.notBefore + (this.result instanceof QuotaExceeded ? 0 : HEAD_START_MS * (1 + Math.random()));
    const fingerprint = result === this.result ? this.fingerprint : fingerprintOf(result);
    const [changed, awaited] = [fingerprint !== this.fingerprint, this.readAt < this.#neededSince];
    if (!(result instanceof Fault)) this.#lastGood = result;
    else if (changed && this.#subscriptions.size > 0) logFault(result, 'reading from a server failed');
    [this.result, this.fingerprint, this.readAt] = [result, fingerprint, this.#beganAt];
    if (changed || awaited) for (const subscription of this.#subscriptions) subscription.changed();
    return result instanceof Fault && result.retry === 'retry' ? result : undefined;
  }
}

/** Parents that ask for the same key share one poll. */
export class Polls<T> {
  readonly #polls = new RefCounted<Poll<T>>();

  take(subscription: Subscription, key: string, reader: Reader<T>): Poll<T> {
    const poll = this.#polls.take(subscription, key, (subscriptions) => new Poll(subscriptions, reader));
    subscription.polls.push(poll);
    return poll;
  }
}
