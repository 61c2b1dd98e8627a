// A hook must not wait for a slow server, so servers are read in the background and the hook answers from memory.
import { Fault } from '../../../api/fault.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import type { Task } from '../../../platform/jobs/runner.ts';
import { logFault } from '../../../platform/log.ts';
import { type JobContext, ParentJobs } from '../../runtime/parent-jobs.ts';
import type { Observation, ProvidedParent, Provider } from '../provider.ts';
import { Subscription } from './subscription.ts';

/** How long after a spec changes a hook waits for the first read. After that a slow server takes no worker's time. */
const FIRST_READ_WAIT_MS = 300;
/** A new spec is served from a read made for other parents, if that is no older than this. */
const FRESH_MS = 5000;
const REPLAN_MS = 5000;

/** Gives what a plan's polls hold now. `fingerprint` changes whenever `value` does. */
type View<T> = () => { value: T; fingerprint: string };

/**
 * Subscribes a parent to its credentials, logins and polls. It calls no server itself, and fails by throwing a Fault.
 * `cached` gives the parent with its latest status.
 */
export type Plan<P, T> = (parent: P, subscription: Subscription, cached: () => P) => Promise<View<T>>;

/** The job that keeps one parent's plan current. */
class PlanTask<P extends ProvidedParent, T> implements Task {
  readonly schedule = { everyMs: Infinity, retryMs: (): number => REPLAN_MS };
  readonly #context: JobContext<P>;
  readonly #plan: Plan<P, T>;
  readonly #failed: (fault: Fault) => T;
  #planned: { generation: number | undefined; subscription: Subscription; view: View<T> } | undefined;
  /** The last generation, force-sync value and `status.sourceTime` that have been taken into account. */
  readonly #seen: { generation?: number; forceSync?: string; sourceTime: string } = { sourceTime: '' };
  /** When the spec last changed, or a sync was last forced. */
  #requestedAt = 0;
  /** A read that began before this is too old for the parent. */
  #neededSince = 0;

  constructor(context: JobContext<P>, plan: Plan<P, T>, failed: (fault: Fault) => T) {
    this.#context = context;
    this.#plan = plan;
    this.#failed = failed;
  }

  async run(): Promise<Fault | undefined> {
    const { parent: cached, trigger, changed, stopped } = this.#context;
    const [parent, subscription] = [cached(), new Subscription(trigger, changed)];
    this.#noteGeneration();
    let fault: Fault | undefined;
    const view = await this.#plan(parent, subscription, cached).catch((error: unknown): View<T> => {
      const cause =
        error instanceof Fault ? error : logFault(error, 'planning failed', { key: keyOf(parent.metadata) });
      fault = cause;
      return () => ({ value: this.#failed(cause), fingerprint: `${cause.reason} ${cause.message}` });
    });
    // The old plan is released only now, so a login or a poll that both plans use keeps running.
    this.#planned?.subscription.release();
    this.#planned = { generation: parent.metadata.generation, subscription, view };
    if (stopped()) this.stop();
    for (const poll of subscription.polls) poll.reschedule?.();
    this.#requireFreshRead(cached());
    changed();
    return fault?.retry === 'retry' ? fault : undefined;
  }

  stop(): void {
    this.#planned?.subscription.release();
  }

  /** Since when this generation has waited for a read. Nothing, if the cache does not have the generation yet. */
  requestedAt({ metadata }: P): number | undefined {
    this.#noteGeneration();
    return metadata.generation === this.#seen.generation ? this.#requestedAt : undefined;
  }

  observe(parent: P): Observation<T> | undefined {
    const { generation, annotations } = parent.metadata;
    if (!this.#planned || this.#planned.generation !== generation) return undefined;
    this.#requireFreshRead(parent);
    const readAt = Math.min(Date.now(), ...this.#planned.subscription.polls.map((poll) => poll.readAt));
    if (readAt < this.#neededSince) return undefined;
    const [{ value, fingerprint }, forceSync] = [this.#planned.view(), annotations[ANNOTATION.forceSync]];
    return { value, fingerprint: [fingerprint, forceSync].join('\n'), readAt, status: { forceSync } };
  }

  #noteGeneration(): void {
    const { generation } = this.#context.parent().metadata;
    if (generation === this.#seen.generation) return;
    [this.#seen.generation, this.#requestedAt] = [generation, Date.now()];
    this.#neededSince = Math.max(this.#neededSince, Date.now() - FRESH_MS);
  }

  #requireFreshRead({ metadata, status }: P): void {
    const { sourceTime = '', forceSync } = status ?? {};
    // Another replica may have delivered a later read than ours, which must not be rolled back.
    if (sourceTime > this.#seen.sourceTime) {
      this.#seen.sourceTime = sourceTime;
      this.#neededSince = Math.max(this.#neededSince, Math.min(Date.now(), Date.parse(sourceTime) || 0));
    }
    const forced = metadata.annotations[ANNOTATION.forceSync];
    if (forced !== undefined && forced !== forceSync && forced !== this.#seen.forceSync)
      [this.#seen.forceSync, this.#neededSince, this.#requestedAt] = [forced, Date.now(), Date.now()];
    for (const poll of this.#planned?.subscription.polls ?? []) poll.ensureReadSince?.(this.#neededSince);
  }
}

/** Makes a provider from a plan. `failed` gives the value for a parent whose plan throws. */
export class SourcePoller<P extends ProvidedParent, T> implements Provider<P, T> {
  readonly jobs: [ParentJobs<P, PlanTask<P, T>>];

  constructor(plan: Plan<P, T>, failed: (fault: Fault) => T) {
    this.jobs = [new ParentJobs('planning reads from a server', (context) => new PlanTask(context, plan, failed))];
  }

  fingerprint(parent: P): string | undefined {
    return this.jobs[0].get(parent)?.observe(parent)?.fingerprint;
  }

  async read(parent: P): Promise<Observation<T> | undefined> {
    const [[tasks], calledAt] = [this.jobs, Date.now()];
    for (;;) {
      const task = tasks.get(parent);
      const observation = task?.observe(parent);
      const leftMs = Math.min(calledAt, task?.requestedAt(parent) ?? calledAt) + FIRST_READ_WAIT_MS - Date.now();
      if (observation || leftMs <= 0) return observation;
      await tasks.nextChange(parent, leftMs);
    }
  }
}
