import { Fault } from '../../../api/fault.ts';
import type { PolledStatus } from '../../../api/kinds/polled.ts';
import type { Stored } from '../../../api/kube/object.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import { logFault } from '../../../platform/log.ts';
import { pause } from '../../../platform/schedule.ts';
import type { BackgroundJobs } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { Hold } from './shared.ts';

/** How long after a spec changes a hook waits for the first read. After that a slow server takes no worker's time. */
const PATIENCE_MS = 300;
/** A new spec is served from a read that others caused, if that is no older than this. */
const FRESH_MS = 5000;

export interface Following extends Stored {
  status?: PolledStatus | undefined;
}

/** What the polls of a plan hold now. `signal` changes whenever `value` does. */
export type View<T> = () => { value: T; signal: string };

export interface Seen<T> {
  /** A Fault if no plan could be made. */
  value: T | Fault;
  signal: string;
  /** For the status. */
  observed: Pick<PolledStatus, 'observedSource' | 'sourceTime' | 'forceSync'>;
}

interface FollowerOptions<P extends Following, T> {
  /** Takes what the parent needs. It calls no server, since the polls do that. */
  plan: (parent: P, hold: Hold) => Promise<View<T>>;
  /** Whatever else the parent's status depends on, and Metacontroller does not watch. */
  ownSignal?: (parent: P) => string;
}

interface Entry<P, T> {
  parent: P;
  check: () => void;
  since: number;
  /** No read that began before this counts. */
  atLeast: number;
  forced?: string;
  sourceTime?: string;
  planned?: { generation: number | undefined; hold: Hold; view: View<T | Fault> };
  planning: boolean;
  dirty: boolean;
}

/** Keeps every parent of a kind supplied from its servers, in the background, and wakes it when there is news. */
export class Follower<P extends Following, T> implements BackgroundJobs<P> {
  readonly #digest: Digest;
  readonly #options: FollowerOptions<P, T>;
  readonly #entries = new Map<string, Entry<P, T>>();

  constructor(digest: Digest, options: FollowerOptions<P, T>) {
    this.#digest = digest;
    this.#options = options;
  }

  fingerprint(parent: P): string | undefined {
    return this.#look(parent)?.observed.observedSource;
  }

  /** Nothing while a first read is under way. The parent is woken when it ends. */
  async see(parent: P): Promise<Seen<T> | undefined> {
    const called = Date.now();
    for (;;) {
      const seen = this.#look(parent);
      const entry = this.#entries.get(keyOf(parent.metadata));
      const since = entry?.parent.metadata.generation === parent.metadata.generation ? entry?.since : called;
      if (seen || Date.now() > Math.min(called, since ?? called) + PATIENCE_MS) return seen;
      await pause(5);
    }
  }

  #look(parent: P): Seen<T> | undefined {
    const { metadata, status } = parent;
    const entry = this.#entries.get(keyOf(metadata));
    if (!entry?.planned || entry.parent.metadata.uid !== metadata.uid) return undefined;
    const { generation, hold, view } = entry.planned;
    if (generation !== metadata.generation) return undefined;
    this.#demand(entry, parent);
    const readAt = Math.min(Date.now(), ...hold.polls.map((poll) => poll.readAt));
    if (readAt < entry.atLeast) return undefined;

    const { value, signal: read } = view();
    const forceSync = metadata.annotations[ANNOTATION.forceSync];
    const signal = [read, forceSync, this.#options.ownSignal?.(parent)].join('\n');
    const observedSource = this.#digest(metadata, signal);
    const sourceTime =
      (observedSource === status?.observedSource && status.sourceTime) || new Date(readAt).toISOString();
    return { value, signal, observed: { observedSource, sourceTime, forceSync } };
  }

  /** Another replica may have delivered a later read than ours, which must not be turned back. */
  #demand(entry: Entry<P, T>, { metadata, status }: P): void {
    const { sourceTime = '', forceSync } = status ?? {};
    if (sourceTime > (entry.sourceTime ?? '')) {
      entry.sourceTime = sourceTime;
      entry.atLeast = Math.max(entry.atLeast, Math.min(Date.now(), Date.parse(sourceTime) || 0));
    }
    const forced = metadata.annotations[ANNOTATION.forceSync];
    if (forced !== undefined && forced !== forceSync && forced !== entry.forced)
      [entry.forced, entry.atLeast, entry.since] = [forced, Date.now(), Date.now()];
    for (const poll of entry.planned?.hold.polls ?? []) poll.ensure?.(entry.atLeast);
  }

  update(key: string, parent: P | undefined, check: () => void): void {
    const known = this.#entries.get(key);
    if (!parent) {
      this.#entries.delete(key);
      return known?.planned?.hold.release();
    }
    const entry = known ?? { parent, check, since: 0, atLeast: 0, planning: false, dirty: false };
    const { uid, generation } = entry.parent.metadata;
    entry.parent = parent;
    this.#entries.set(key, entry);
    if (known && uid === parent.metadata.uid && generation === parent.metadata.generation) return;
    [entry.since, entry.atLeast] = [Date.now(), Math.max(entry.atLeast, Date.now() - FRESH_MS)];
    if (entry.planned) entry.planned.generation = undefined;
    void this.#replan(key, entry);
  }

  /** The new plan takes its share before the old lets go, so what both need goes on undisturbed. */
  async #replan(key: string, entry: Entry<P, T>): Promise<void> {
    entry.dirty = true;
    if (entry.planning) return;
    entry.planning = true;
    while (entry.dirty && this.#entries.get(key) === entry) {
      entry.dirty = false;
      const { parent } = entry;
      const replan = (): void => void this.#replan(key, entry);
      const hold = new Hold(replan, entry.check);
      const view = await this.#options.plan(parent, hold).catch((error: unknown): View<Fault> => {
        const fault = error instanceof Fault ? error : logFault(error, 'planning failed', { key });
        const timer = fault.retry === 'retry' ? setTimeout(replan, FRESH_MS).unref() : undefined;
        hold.releases.push(() => clearTimeout(timer));
        return () => ({ value: fault, signal: `${fault.reason} ${fault.message}` });
      });
      entry.planned?.hold.release();
      const current = parent.metadata.uid === entry.parent.metadata.uid;
      entry.planned = { generation: current ? parent.metadata.generation : undefined, hold, view };
      if (this.#entries.get(key) !== entry) hold.release();
      for (const poll of hold.polls) poll.reconsider?.();
      this.#demand(entry, entry.parent);
    }
    entry.planning = false;
    entry.check();
  }
}
