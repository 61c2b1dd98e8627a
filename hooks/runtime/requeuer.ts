import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { isFault } from '../../api/fault.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import { FairQueue } from '../../platform/jobs/fair-queue.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { logFault } from '../../platform/log.ts';
import { within } from '../../platform/schedule.ts';

const CONCURRENCY = 8;
/** More parents than this at once are a bulk requeue, which keeps at most this many in Metacontroller's queue. */
const BULK_SIZE = 32;
/** How long a parent of a bulk requeue counts as queued, if Metacontroller does not get to it. */
const QUEUED_MS = 2000;
const RETRY_MS = 1000;
/** Behind a shared Metacontroller every replica requeues, and the last to hear of a change must cause an event too. */
const REPLICA = randomBytes(2).toString('hex');

interface RequeuerOptions<P> {
  kube: Pick<Kube, 'patch'>;
  resource: Resource;
  parents: ReadonlyMap<string, P>;
  leads: () => boolean;
  /** Nothing if the parent is up to date. Otherwise a name for the change that it has yet to see. */
  pendingChange: (parent: P) => string | undefined;
}

/** Gives a function that queues keys for `work`, a few at a time, with namespaces taking turns. No key waits twice. */
function workQueue(workers: number, work: (key: string) => Promise<unknown>): (keys: string[]) => void {
  const [waiting, queue] = [new Set<string>(), new FairQueue({ total: workers, perKey: workers })];
  // The queue starts work in a later microtask, so the caller's other listeners update their caches first.
  return (keys) => {
    for (const key of keys) {
      if (waiting.has(key)) continue;
      waiting.add(key);
      void queue.run(key.slice(0, key.indexOf('/') + 1), async () => waiting.delete(key) && work(key));
    }
  };
}

/**
 * Only a watch event makes Metacontroller call a hook, so a stale parent is requeued by patching an annotation on it.
 * Metacontroller's queue has no priorities. A bulk requeue therefore adds parents only as fast as they are synced, and
 * a single change never waits behind thousands.
 */
export class Requeuer<P extends Stored> {
  readonly #options: RequeuerOptions<P>;
  readonly #single = workQueue(CONCURRENCY, (key) => this.#requeueAtOnce(key));
  readonly #bulk = workQueue(BULK_SIZE, (key) => this.#requeueAndWait(key));
  /** By key, the change that a parent was last requeued for. */
  readonly #requeuedFor = new Map<string, string>();
  readonly #onUpToDate = new Map<string, () => void>();
  #lastFailure: string | undefined;

  constructor(options: RequeuerOptions<P>) {
    this.#options = options;
  }

  /** Requeues those of these parents that are stale, once for each change. Call it when a parent changes, too. */
  check(keys: Iterable<string>): void {
    if (!this.#options.leads()) return this.#requeuedFor.clear();
    const all = [...keys];
    (all.length > BULK_SIZE ? this.#bulk : this.#single)(all);
  }

  async #requeueAtOnce(key: string): Promise<void> {
    if ((await this.#requeue(key)) === 'failed') this.#bulk([key]);
  }

  /** A failure holds its worker for a while too, or an API server that is down would be asked once for each parent. */
  async #requeueAndWait(key: string): Promise<void> {
    const outcome = await this.#requeue(key);
    if (outcome === 'failed') {
      await delay(RETRY_MS, undefined, { ref: false });
      this.#bulk([key]);
    } else if (outcome === 'requeued' && this.#requeuedFor.has(key)) {
      const upToDate = new Promise<void>((resolve) => this.#onUpToDate.set(key, resolve));
      await within(QUEUED_MS, upToDate, () => undefined);
      this.#onUpToDate.delete(key);
    }
  }

  async #requeue(key: string): Promise<'requeued' | 'skipped' | 'failed'> {
    const { kube, resource, parents, leads, pendingChange } = this.#options;
    try {
      const parent = leads() ? parents.get(key) : undefined;
      const change = parent && !parent.metadata.deletionTimestamp ? pendingChange(parent) : undefined;
      if (!parent || change === undefined) {
        this.#requeuedFor.delete(key);
        this.#onUpToDate.get(key)?.();
        return 'skipped';
      }
      if (this.#requeuedFor.get(key) === change) return 'skipped';
      this.#requeuedFor.set(key, change);
      // The version makes the value new even when the change is an earlier one again, as in A, B, A.
      const value = `${parent.metadata.resourceVersion}-${change.slice(-8)}-${REPLICA}`;
      await kube.patch(resource, parent.metadata, { metadata: { annotations: { [ANNOTATION.wake]: value } } });
      this.#lastFailure = undefined;
      return 'requeued';
    } catch (error) {
      this.#requeuedFor.delete(key);
      if (isFault(error, 'NotFound')) return 'skipped';
      if (String(error) !== this.#lastFailure) logFault(error, 'could not requeue a parent', { [resource.kind]: key });
      this.#lastFailure = String(error);
      return 'failed';
    }
  }
}
