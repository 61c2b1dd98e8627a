import { logFault } from './log.ts';

// These use plain timers: aborting a signal builds two errors with their stacks, which costs more than the wait is worth.

/** Waits, and returns early once `signal` is aborted. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    if (signal?.aborted) end();
    else signal?.addEventListener('abort', end);
  });
}

/** Settles as `work` does, or with `late()` after `ms`. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>, late: () => T): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  try {
    return await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, ms))).then(late)]);
  } finally {
    clearTimeout(timer);
  }
}

/** Repeats a step, one run at a time: on a timer, and at once when nudged. A failure is logged when it first appears. */
export class Loop {
  #stopped = false;
  #nudge = (): void => undefined;
  readonly #done: Promise<void>;

  constructor(name: string, everyMs: number, step: () => Promise<void>) {
    this.#done = this.#run(name, everyMs, step);
  }

  nudge(): void {
    this.#nudge();
  }

  /** Resolves once the step under way has finished. */
  stop(): Promise<void> {
    this.#stopped = true;
    this.nudge();
    return this.#done;
  }

  async #run(name: string, everyMs: number, step: () => Promise<void>): Promise<void> {
    let lastFailure: string | undefined;
    await pause(0);
    while (!this.#stopped) {
      const nudged = new Promise<void>((resolve) => (this.#nudge = resolve));
      try {
        await step();
        lastFailure = undefined;
      } catch (error) {
        if (String(error) !== lastFailure) logFault(error, `${name} failed`);
        lastFailure = String(error);
        // A step that nudges itself and then fails must not spin.
        await pause(100);
      }
      await within(everyMs, nudged, () => undefined);
    }
  }
}

/** Resolves on the first SIGTERM or SIGINT. */
export function terminated(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => resolve());
  });
}
