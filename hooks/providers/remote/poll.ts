import { Fault } from '../../../api/fault.ts';
import { logFault } from '../../../platform/log.ts';
import { pause } from '../../../platform/schedule.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { type Hold, type Polled, Shared } from './shared.ts';

/** A burst of events is one read, and then one more. */
const LEAST_GAP_MS = 200;
const FAILURE_SECONDS = { first: 1, longest: 60 };
const LONGEST_PAUSE_MS = 3_600_000;

interface Reading<T> {
  /** `last` is the last result that was not a fault. */
  read: (last: T | undefined) => Promise<T>;
  /** The time before which the server has asked not to be called. */
  notBefore: () => number;
}

/** Reads one thing from a server again and again, as often as its most eager holder wants, and wakes all on a change. */
class Poll<T> implements Polled {
  result: T | Fault = new Fault('Internal', 'nothing has been read yet');
  /** Changes when the result does. */
  mark = '';
  /** When the read that gave the result began. */
  readAt = 0;
  readonly #holds: ReadonlySet<Hold>;
  readonly #reading: Reading<T>;
  #good: T | undefined;
  #began = Date.now();
  #asked = false;
  /** Some holder has no use for a read that began before this. */
  #wantedSince = 0;
  #failures = 0;
  #stopped = false;
  #pause = new AbortController();

  constructor(holds: ReadonlySet<Hold>, reading: Reading<T>) {
    this.#holds = holds;
    this.#reading = reading;
    void this.#run();
  }

  stop(): void {
    this.#stopped = true;
    this.#pause.abort();
  }

  refresh(): void {
    this.#asked = true;
    this.#pause.abort();
  }

  /** Reads again, unless a read has begun since then. The holders are woken when it ends, whatever it gives. */
  ensure(since: number): void {
    this.#wantedSince = Math.max(this.#wantedSince, since);
    if (this.#began < since) this.refresh();
  }

  /** A holder has come, or now wants another interval. */
  reconsider(): void {
    this.#pause.abort();
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      const awaited = await this.#read();
      const [ended, jitter] = [Date.now(), 0.9 + 0.1 * Math.random()];
      if (awaited) for (const hold of this.#holds) hold.wake();
      while (!this.#stopped && Date.now() < this.#dueAt(ended, jitter)) {
        this.#pause = new AbortController();
        await pause(Math.min(LONGEST_PAUSE_MS, this.#dueAt(ended, jitter) - Date.now()), this.#pause.signal);
      }
    }
  }

  /** Resolves to whether anyone may be waiting for this result. */
  async #read(): Promise<boolean> {
    [this.#began, this.#asked] = [Date.now(), false];
    const result = await this.#reading.read(this.#good).catch((error: unknown) => Fault.from(error));
    const mark = result === this.result ? this.mark : fingerprintOf(result);
    const [changed, wanted] = [mark !== this.mark, this.readAt < this.#wantedSince];
    if (!(result instanceof Fault)) [this.#good, this.#failures] = [result, 0];
    else if (result.retry === 'retry') this.#failures++;
    else this.#failures = 0;
    if (result instanceof Fault && changed && !this.#stopped) logFault(result, 'reading from a server failed');
    [this.result, this.mark, this.readAt] = [result, mark, this.#began];
    return changed || wanted;
  }

  #dueAt(ended: number, jitter: number): number {
    let seconds = Infinity;
    for (const hold of this.#holds) seconds = Math.min(seconds, hold.seconds());
    const backoff = Math.min(FAILURE_SECONDS.longest, FAILURE_SECONDS.first * 2 ** (this.#failures - 1));
    const regular =
      this.#failures > 0 ? ended + 1000 * jitter * Math.min(backoff, seconds) : this.#began + 1000 * jitter * seconds;
    return Math.max(this.#reading.notBefore(), this.#began + LEAST_GAP_MS, this.#asked ? 0 : regular);
  }
}

export class Polls<T> {
  readonly #shared = new Shared<Poll<T>>();

  take(hold: Hold, key: string, reading: Reading<T>): Poll<T> {
    const poll = this.#shared.take(hold, key, (holds) => new Poll(holds, reading));
    hold.polls.push(poll);
    return poll;
  }
}
