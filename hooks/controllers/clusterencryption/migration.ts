import { Fault } from '../../../api/fault.ts';
import type { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import type { ObjectName } from '../../../api/names.ts';
import { entryName, entryOf } from '../../../api/wire/encryption.ts';
import type { Task } from '../../../platform/jobs/runner.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { compareAndSet, isOvertaken, type SecretEdit } from '../../../platform/kube/compare-and-set.ts';
import { logFault } from '../../../platform/log.ts';
import { pause } from '../../../platform/schedule.ts';
import type { JobContext } from '../../runtime/parent-jobs.ts';
import { locate } from './locate.ts';
import { desiredStateIn, observe } from './observe.ts';
import { type Job, plan } from './plan.ts';
import { afterPage, progressOf } from './progress.ts';
import { rewritePage } from './rewrite.ts';

const RETRY_MS = 30_000;
/** A request that began before the last server's reload may still be about to store under the old key. */
const SETTLE_MS = 3000;

const isMigrating = ({ status }: ClusterEncryption): boolean =>
  (status?.conditions ?? []).some(
    (each) => each.type === 'EncryptionMigrationControllerProgressing' && each.status === 'True',
  );

function explained({ resource }: Job, error: unknown, account: string): Fault {
  const { reason, message } = logFault(error, 'a migration failed', { resource });
  const fix = reason === 'Forbidden' ? `; let ServiceAccount ${account} get, list and patch them` : '';
  return new Fault('MigrationFailed', `cannot rewrite ${resource}: ${message}${fix}`);
}

/**
 * Rewrites stored objects, a page at a time. Each page starts from a plan that is made anew, and is recorded only if no
 * agent's report has changed since. So any replica can go on where another stopped, and two at once do no harm.
 */
export function migration(kube: Kube, operator: ObjectName, context: JobContext<ClusterEncryption>): Task {
  const { namespace, name: account } = operator;
  const failures = new Map<string, { epoch: string; retryAt: number }>();
  const resting = ({ resource, epoch }: Job): boolean =>
    failures.get(resource)?.epoch === epoch && (failures.get(resource)?.retryAt ?? 0) > Date.now();

  async function migratePage(): Promise<void> {
    const parent = context.parent();
    if (!isMigrating(parent)) return;
    const { world, stateSecret } = await observe(kube, namespace, parent, desiredStateIn(parent), new Date());
    const job = plan(world).migrate?.find((each) => !resting(each));
    if (!job || !stateSecret) return;
    const progress = progressOf(world.state, job);
    let data: SecretEdit;
    try {
      if (!progress.cursor) await pause(SETTLE_MS);
      const found = await locate(kube, job.resource);
      const { objectsPerSecond = 50 } = parent.spec;
      const page =
        typeof found === 'string' ? found : await rewritePage(kube, found, progress.cursor, objectsPerSecond);
      data = afterPage(world.state, job, page, new Date());
    } catch (error) {
      failures.set(job.resource, { epoch: job.epoch, retryAt: Date.now() + RETRY_MS });
      const fault = explained(job, error, `${namespace}/${account}`).toJSON();
      data = { [entryName('migrating', job.resource)]: entryOf({ ...progress, fault }) };
    }
    if (Object.entries(data).some(([name, value]) => value !== (stateSecret.data[name] ?? null))) {
      await compareAndSet(kube, stateSecret, data).catch((error: unknown) => {
        if (!isOvertaken(error)) throw error;
      });
    }
    context.trigger();
  }

  return { schedule: { everyMs: 5000 }, run: migratePage };
}
