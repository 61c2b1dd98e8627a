import { Fault } from '../../../api/fault.ts';
import { logFault } from '../../../platform/log.ts';

interface Pace {
  /** After a success. */
  repeatMs: number;
  /** The longest wait after a failure. The first is a second. */
  retryMs: number;
}

export const faultOf = (error: unknown, doing: string): Fault =>
  error instanceof Fault ? error : logFault(error, doing);

/** Slow work that runs beside a server's rounds, one run at a time, so that it holds up neither them nor other work. */
export class Chore<T> {
  readonly #pace: Pace;
  readonly #ended: () => void;
  #last: { subject: string; inputs: string; result: T | Fault; dueAt: number } | undefined;
  #failures = 0;
  #running: Promise<void> | undefined;

  constructor(pace: Pace, ended: () => void) {
    this.#pace = pace;
    this.#ended = ended;
  }

  /** Starts `work` if it is due, or if `subject` or `inputs` are new. It gives the last result about this subject. */
  poll(subject: string, inputs: unknown[], work: () => Promise<T>): T | Fault | undefined {
    const [last, key] = [this.#last?.subject === subject ? this.#last : undefined, JSON.stringify(inputs)];
    if (last?.inputs !== key || Date.now() >= last.dueAt) this.#running ??= this.#run(subject, key, work);
    return last?.result;
  }

  forget(): void {
    this.#last = undefined;
    this.#failures = 0;
  }

  async settled(): Promise<void> {
    await this.#running;
  }

  async #run(subject: string, inputs: string, work: () => Promise<T>): Promise<void> {
    const result = await work().catch((error: unknown) => faultOf(error, 'tending an OpenBaoServer failed'));
    this.#failures = result instanceof Fault ? this.#failures + 1 : 0;
    const { repeatMs, retryMs } = this.#pace;
    const waitMs = result instanceof Fault ? Math.min(500 * 2 ** this.#failures, retryMs) : repeatMs;
    const overtaken = result instanceof Fault && result.reason === 'Superseded';
    if (!overtaken) this.#last = { subject, inputs, result, dueAt: Date.now() + waitMs };
    this.#running = undefined;
    if (!overtaken) this.#ended();
  }
}
