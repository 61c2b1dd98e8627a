import { Fault } from '../../../api/fault.ts';
import { delayAfter } from '../../../platform/jobs/backoff.ts';
import { Job } from '../../../platform/jobs/job.ts';
import { logFault } from '../../../platform/log.ts';

interface Intervals {
  /** After a success. */
  everyMs: number;
  /** The longest wait after a failure. The first is a second. */
  longestRetryMs: number;
}

export const faultOf = (error: unknown): Fault =>
  error instanceof Fault ? error : logFault(error, 'reconciling an OpenBaoServer failed');

/**
 * A slow call, such as unsealing a member, in a job of its own so that it holds up no round. A job that is due waits
 * for the next round's `request`, so it never acts on what an earlier round saw.
 */
export class Operation<T> {
  readonly #job: Job;
  readonly #onResult: () => void;
  #last: { subject: string; inputs: string; result: T | Fault } | undefined;
  /** The request that is being worked on. */
  #accepted: { subject: string; inputs: string; work: () => Promise<T> } | undefined;
  /** Set while the job is due and waits for a request. */
  #onRequest: (() => void) | undefined;

  constructor({ everyMs, longestRetryMs }: Intervals, onResult: () => void) {
    const retryMs = (failures: number): number => delayAfter(failures, { firstMs: 1000, longestMs: longestRetryMs });
    this.#job = new Job('an operation on an OpenBaoServer', { everyMs, retryMs }, () => this.#run());
    this.#onResult = onResult;
  }

  get busy(): boolean {
    return this.#accepted !== undefined;
  }

  /** Starts `work` if the job is due, or if `subject` or `inputs` are new. It gives the last result about this subject. */
  request(subject: string, inputs: unknown[], work: () => Promise<T>): T | Fault | undefined {
    const [last, text] = [this.#last?.subject === subject ? this.#last : undefined, JSON.stringify(inputs)];
    if (!this.busy && (this.#onRequest || last?.inputs !== text)) {
      this.#accepted = { subject, inputs: text, work };
      if (this.#onRequest) this.#onRequest();
      else this.#job.trigger();
    }
    return last?.result;
  }

  forgetResult(): void {
    this.#last = undefined;
  }

  stop(): Promise<void> {
    this.#onRequest?.();
    return this.#job.stop();
  }

  async #run(): Promise<unknown> {
    if (!this.busy) await new Promise<void>((resolve) => (this.#onRequest = resolve));
    this.#onRequest = undefined;
    if (!this.#accepted) return undefined;
    const { subject, inputs, work } = this.#accepted;
    const result = await work().catch(faultOf);
    this.#accepted = undefined;
    // Another write to the Secret came first. That write brings the next round, and the job is due for it.
    if (result instanceof Fault && result.reason === 'Superseded') return this.#job.trigger();
    this.#last = { subject, inputs, result };
    this.#onResult();
    return result;
  }
}
