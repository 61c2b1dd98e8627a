import { Fault } from '../../api/fault.ts';
import { logFault } from '../log.ts';
import { pause, within } from '../schedule.ts';

/** A run that triggers itself and then fails must not spin. */
const FAILURE_GAP_MS = 100;
/** Node fires a timer of over 24 days at once. */
const LONGEST_TIMER_MS = 3_600_000;

export interface Schedule {
  /** The wait after a run. With `Infinity`, the job runs again only when it is triggered. */
  everyMs: number | (() => number);
  /** The wait after this many failures in a row, counted from 1. The default is `everyMs`. */
  retryMs?: (failures: number) => number;
  /** A time, as of `Date.now()`, before which not even a triggered run starts. */
  notBefore?: () => number;
}

/**
 * Repeats `run`, never two at a time: once at the start, then on a schedule, and whenever it is triggered.
 * A run fails by throwing, which is logged unless it repeats the last failure, or by returning a Fault, which is not.
 */
export class Job {
  readonly #schedule: Schedule;
  readonly #done: Promise<void>;
  #stopped = false;
  #triggered = false;
  #rescheduled = false;
  #endWait = (): void => undefined;

  constructor(name: string, schedule: Schedule | number, run: () => Promise<unknown>) {
    this.#schedule = typeof schedule === 'number' ? { everyMs: schedule } : schedule;
    this.#done = this.#repeat(name, run);
  }

  /** Runs now. Any number of triggers during a run give one more run after it. */
  trigger(): void {
    this.#triggered = true;
    this.#endWait();
  }

  /** Asks the schedule again how long the current wait is. */
  reschedule(): void {
    this.#rescheduled = true;
    this.#endWait();
  }

  /** Resolves once the run under way has finished. */
  stop(): Promise<void> {
    this.#stopped = true;
    this.#endWait();
    return this.#done;
  }

  async #repeat(name: string, run: () => Promise<unknown>): Promise<void> {
    let failures = 0;
    let logged: string | undefined;
    // Whoever creates a job may still be constructing what it uses.
    await pause(0);
    while (!this.#stopped) {
      this.#triggered = false;
      try {
        failures = (await run()) instanceof Fault ? failures + 1 : 0;
        logged = undefined;
      } catch (error) {
        failures++;
        if (String(error) !== logged) logFault(error, `${name} failed`);
        logged = String(error);
      }
      await this.#wait(failures);
    }
  }

  async #wait(failures: number): Promise<void> {
    const { everyMs, retryMs, notBefore } = this.#schedule;
    const scheduledMs = (): number =>
      failures > 0 && retryMs ? retryMs(failures) : typeof everyMs === 'number' ? everyMs : everyMs();
    const ended = performance.now();
    let waitMs = scheduledMs();
    while (!this.#stopped) {
      if (this.#rescheduled) [waitMs, this.#rescheduled] = [scheduledMs(), false];
      const dueAt = ended + Math.max(failures > 0 ? FAILURE_GAP_MS : 0, this.#triggered ? 0 : waitMs);
      const leftMs = Math.max(dueAt - performance.now(), (notBefore?.() ?? 0) - Date.now());
      if (leftMs <= 0) return;
      const interrupted = new Promise<void>((resolve) => (this.#endWait = resolve));
      await within(Math.min(Math.ceil(leftMs), LONGEST_TIMER_MS), interrupted, () => undefined);
    }
  }
}
