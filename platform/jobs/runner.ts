import { Job, type Schedule } from './job.ts';

/** What a keyed job does, with whatever it remembers between runs. */
export interface Task {
  readonly schedule: Schedule;
  run(): Promise<unknown>;
  /** Called as soon as the job is stopped. A run may still be under way. */
  stop?(): void;
}

/** One job for each key, so that a slow key holds up no other. */
export class JobRunner<T extends Task> {
  readonly #name: string;
  readonly #running = new Map<string, { task: T; job: Job }>();

  constructor(name: string) {
    this.#name = name;
  }

  get(key: string): T | undefined {
    return this.#running.get(key)?.task;
  }

  /** The task of `key`, which is created and started if there is none. */
  ensure(key: string, create: () => T): T {
    const known = this.get(key);
    if (known) return known;
    const task = create();
    this.#running.set(key, { task, job: new Job(this.#name, task.schedule, () => task.run()) });
    return task;
  }

  trigger(key: string): void {
    this.#running.get(key)?.job.trigger();
  }

  /** The key is free at once. It resolves when the run under way has finished. */
  async stop(key: string): Promise<void> {
    const running = this.#running.get(key);
    this.#running.delete(key);
    running?.task.stop?.();
    await running?.job.stop();
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((key) => this.stop(key)));
  }
}
