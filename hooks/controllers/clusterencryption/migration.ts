import pLimit from 'p-limit';
import { Fault } from '../../../api/fault.ts';
import type { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import { keyOf, type ObjectName } from '../../../api/names.ts';
import { entryName, entryOf } from '../../../api/wire/encryption.ts';
import { JobRunner, type Task } from '../../../platform/jobs/runner.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { compareAndSet, isOvertaken, type SecretEdit } from '../../../platform/kube/compare-and-set.ts';
import { logFault } from '../../../platform/log.ts';
import { pause } from '../../../platform/schedule.ts';
import type { JobContext } from '../../runtime/parent-jobs.ts';
import { locate } from './locate.ts';
import { desiredStateIn, type Observation, observe } from './observe.ts';
import { type Migration, plan } from './plan.ts';
import { afterPage, progressOf } from './progress.ts';
import { rewritePage } from './rewrite.ts';

const PLAN_MS = 5000;
const RETRY_MS = 30_000;
/** A request that began before the last server's reload may still be about to store under the old key. */
const SETTLE_MS = 3000;

const isMigrating = ({ status }: ClusterEncryption): boolean =>
  (status?.conditions ?? []).some(
    (each) => each.type === 'EncryptionMigrationControllerProgressing' && each.status === 'True',
  );

function explained({ resource }: Migration, error: unknown, account: string): Fault {
  const { reason, message } = logFault(error, 'a migration failed', { resource });
  const fix = reason === 'Forbidden' ? `; let ServiceAccount ${account} get, list and patch them` : '';
  return new Fault('MigrationFailed', `cannot rewrite ${resource}: ${message}${fix}`);
}

const idOf = ({ resource, epoch }: Migration): string => `${resource} ${epoch}`;

/**
 * Rewrites stored objects, a page at a time. Each page starts from a new plan, and is recorded only if no agent's
 * report has changed since. So any replica can go on where another stopped, and two at once do no harm.
 */
export class Migrator implements Task {
  readonly schedule = { everyMs: PLAN_MS };
  readonly #kube: Kube;
  readonly #operator: ObjectName;
  readonly #job: JobContext<ClusterEncryption>;
  /** A job for each resource, so that one that keeps failing holds up no other. */
  readonly #resources = new JobRunner<Task>('migrating a resource');
  /** `objectsPerSecond` is for all resources together, and they record their progress in one Secret. */
  readonly #oneAtATime = pLimit(1);

  constructor(kube: Kube, operator: ObjectName, job: JobContext<ClusterEncryption>) {
    this.#kube = kube;
    this.#operator = operator;
    this.#job = job;
  }

  /** Starts a job for each migration of the plan. */
  async run(): Promise<void> {
    if (!isMigrating(this.#job.parent())) return;
    const { migrate = [] } = plan((await this.#observe()).world);
    if (this.#job.stopped()) return;
    for (const id of migrate.map(idOf)) {
      const schedule = { everyMs: 0, retryMs: () => RETRY_MS };
      const run = (): Promise<unknown> =>
        this.#oneAtATime(() => this.#migratePage(id)).catch((error: unknown) => {
          // The state could not be read or written, which is no failure of this resource. The next plan starts it again.
          void this.#resources.stop(id);
          throw error;
        });
      this.#resources.ensure(id, () => ({ schedule, run }));
    }
  }

  stop(): void {
    void this.#resources.stopAll();
  }

  #observe(): Promise<Observation> {
    const parent = this.#job.parent();
    return observe(this.#kube, this.#operator.namespace, parent, desiredStateIn(parent), new Date());
  }

  /** Gives the fault if the page could not be rewritten. */
  async #migratePage(id: string): Promise<Fault | undefined> {
    if (this.#job.stopped()) return undefined;
    const { world, stateSecret } = await this.#observe();
    const migration = plan(world).migrate?.find((each) => idOf(each) === id);
    if (!migration || !stateSecret) return void this.#resources.stop(id);
    const progress = progressOf(world.state, migration);
    let data: SecretEdit;
    let fault: Fault | undefined;
    try {
      if (!progress.cursor) await pause(SETTLE_MS);
      const found = await locate(this.#kube, migration.resource);
      const { objectsPerSecond = 50 } = this.#job.parent().spec;
      const page =
        typeof found === 'string' ? found : await rewritePage(this.#kube, found, progress.cursor, objectsPerSecond);
      data = afterPage(world.state, migration, page, new Date());
    } catch (error) {
      fault = explained(migration, error, keyOf(this.#operator));
      data = { [entryName('migrating', migration.resource)]: entryOf({ ...progress, fault: fault.toJSON() }) };
    }
    if (Object.entries(data).some(([name, value]) => value !== (stateSecret.data[name] ?? null))) {
      await compareAndSet(this.#kube, stateSecret, data).catch((error: unknown) => {
        if (!isOvertaken(error)) throw error;
      });
    }
    return fault;
  }
}
