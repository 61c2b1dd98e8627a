import { EventEmitter } from 'node:events';
import type { Stored } from '../../api/kube/object.ts';
import { keyOf } from '../../api/names.ts';
import { JobRunner, type Task } from '../../platform/jobs/runner.ts';
import { within } from '../../platform/schedule.ts';
import type { BackgroundJobs } from './controller.ts';

export interface JobContext<P> {
  /** The parent as it was last cached. */
  parent: () => P;
  /** Whether the job has been stopped: its parent is gone, or this replica no longer leads. */
  stopped: () => boolean;
  /** Runs the job again as soon as it can. */
  trigger: () => void;
  /** Says that the job has a new result. The parent is requeued if that changed its fingerprint. */
  changed: () => void;
}

interface Entry<P, T> extends Task {
  parent: P;
  task: T;
}

/** A job for each parent. It starts with the parent, runs again when the spec changes, and stops with the parent. */
export class ParentJobs<P extends Stored, T extends Task> implements BackgroundJobs<P> {
  readonly #runner: JobRunner<Entry<P, T>>;
  readonly #create: (context: JobContext<P>) => T;
  /** The name of an event is a parent's key. */
  readonly #changes = new EventEmitter<Record<string, []>>();

  constructor(name: string, create: (context: JobContext<P>) => T) {
    this.#runner = new JobRunner(name);
    this.#create = create;
  }

  /** Nothing on a replica that does not lead, or for an earlier object of the same name. */
  get({ metadata }: Stored): T | undefined {
    const entry = this.#runner.get(keyOf(metadata));
    return entry?.parent.metadata.uid === metadata.uid ? entry.task : undefined;
  }

  trigger(key: string): void {
    this.#runner.trigger(key);
  }

  /** Resolves when the cached parent changes or its job has a new result, and at the latest after `ms`. */
  async nextChange({ metadata }: Stored, ms: number): Promise<void> {
    let listener = (): void => undefined;
    const changed = new Promise<void>((resolve) => this.#changes.once(keyOf(metadata), (listener = resolve)));
    await within(ms, changed, () => undefined);
    this.#changes.off(keyOf(metadata), listener);
  }

  update(key: string, parent: P | undefined, check: () => void): void {
    const known = this.#runner.get(key);
    if (known && parent?.metadata.uid === known.parent.metadata.uid) {
      if (parent.metadata.generation !== known.parent.metadata.generation) this.trigger(key);
      known.parent = parent;
    } else {
      void this.#runner.stop(key);
      if (parent) this.#runner.ensure(key, () => this.#start(key, parent, check));
    }
    this.#changes.emit(key);
  }

  #start(key: string, parent: P, check: () => void): Entry<P, T> {
    const state = { parent, stopped: false };
    const task = this.#create({
      parent: () => state.parent,
      stopped: () => state.stopped,
      trigger: () => this.trigger(key),
      changed: () => {
        this.#changes.emit(key);
        check();
      },
    });
    function stop(): void {
      state.stopped = true;
      task.stop?.();
    }
    return Object.assign(state, { task, schedule: task.schedule, run: () => task.run(), stop });
  }
}
