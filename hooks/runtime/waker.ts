import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { isFault } from '../../api/fault.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { Watch } from '../../platform/kube/watch.ts';
import { logFault } from '../../platform/log.ts';
import { within } from '../../platform/schedule.ts';

const CONCURRENCY = 8;
/** More parents than this at once are a crowd, of which only this many are ever in Metacontroller's queue. */
const CROWD = 32;
/** How long a parent keeps its place among those, if Metacontroller does not get to it. */
const PLACE_MS = 2000;
const RETRY_MS = 1000;
/** Behind a shared Metacontroller every replica wakes, and the last to hear of a change must cause an event too. */
const REPLICA = randomBytes(2).toString('hex');

export interface WakerOptions<P> {
  kube: Pick<Kube, 'patch'>;
  resource: Resource;
  parents: ReadonlyMap<string, P>;
  /** Whether this replica is the one to wake parents. */
  leads: () => boolean;
  /** Nothing if the parent's status is up to date. Otherwise a name for the state that it has yet to see. */
  news: (parent: P) => string | undefined;
}

export interface Woken<P extends Stored> {
  parents: Watch<P>;
  waker: Waker<P>;
}

/** Works through a set of keys, a few at a time. A key that waits already is not added again. */
class Lane {
  readonly #waiting = new Set<string>();
  readonly #width: number;
  readonly #work: (key: string) => Promise<unknown>;
  #running = 0;

  constructor(width: number, work: (key: string) => Promise<unknown>) {
    this.#width = width;
    this.#work = work;
  }

  add(keys: string[]): void {
    for (const key of keys) this.#waiting.add(key);
    for (let more = Math.min(this.#width - this.#running, this.#waiting.size); more > 0; more--) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#running++;
    // Lets the rest of the change that caused this be taken in first.
    await Promise.resolve();
    for (const key of this.#waiting) {
      this.#waiting.delete(key);
      await this.#work(key);
    }
    this.#running--;
  }
}

/**
 * Only a watch event makes Metacontroller call a hook. So a parent that is behind gets an annotation. Metacontroller's
 * queue has no priorities, so a crowd is let in as fast as it is served, and a single change never waits behind it.
 */
export class Waker<P extends Stored> {
  readonly #options: WakerOptions<P>;
  readonly #few = new Lane(CONCURRENCY, (key) => this.#wakeAtOnce(key));
  readonly #crowd = new Lane(CROWD, (key) => this.#wakeAndWait(key));
  readonly #told = new Map<string, string>();
  readonly #onCaughtUp = new Map<string, () => void>();
  #lastFailure: string | undefined;

  constructor(options: WakerOptions<P>) {
    this.#options = options;
  }

  /** Wakes those of these parents that are behind, once for each piece of news. Call it when a parent changes, too. */
  check(keys: Iterable<string>): void {
    if (!this.#options.leads()) return this.#told.clear();
    const all = [...keys];
    (all.length > CROWD ? this.#crowd : this.#few).add(all);
  }

  async #wakeAtOnce(key: string): Promise<void> {
    if ((await this.#wake(key)) === 'failed') this.#crowd.add([key]);
  }

  /** A failure keeps its place for a while too, or an API server that is down would be asked once for each parent. */
  async #wakeAndWait(key: string): Promise<void> {
    const outcome = await this.#wake(key);
    if (outcome === 'failed') {
      await delay(RETRY_MS, undefined, { ref: false });
      this.#crowd.add([key]);
    } else if (outcome === 'woken' && this.#told.has(key)) {
      const caughtUp = new Promise<void>((resolve) => this.#onCaughtUp.set(key, resolve));
      await within(PLACE_MS, caughtUp, () => undefined);
      this.#onCaughtUp.delete(key);
    }
  }

  async #wake(key: string): Promise<'woken' | 'needless' | 'failed'> {
    const { kube, resource, parents, leads } = this.#options;
    try {
      const parent = leads() ? parents.get(key) : undefined;
      const news = parent && !parent.metadata.deletionTimestamp ? this.#options.news(parent) : undefined;
      if (!parent || news === undefined) {
        this.#told.delete(key);
        this.#onCaughtUp.get(key)?.();
        return 'needless';
      }
      if (this.#told.get(key) === news) return 'needless';
      this.#told.set(key, news);
      // The version makes the value new even when the news is old, as after A, B, A.
      const value = `${parent.metadata.resourceVersion}-${news.slice(-8)}-${REPLICA}`;
      await kube.patch(resource, parent.metadata, { metadata: { annotations: { [ANNOTATION.wake]: value } } });
      this.#lastFailure = undefined;
      return 'woken';
    } catch (error) {
      this.#told.delete(key);
      if (isFault(error, 'NotFound')) return 'needless';
      if (String(error) !== this.#lastFailure) logFault(error, 'could not wake a parent', { [resource.kind]: key });
      this.#lastFailure = String(error);
      return 'failed';
    }
  }
}
