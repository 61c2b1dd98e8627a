import { EventEmitter } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { sortedEntries } from '../../../api/secret.ts';
import { FairQueue } from '../../../platform/jobs/fair-queue.ts';
import { logFault } from '../../../platform/log.ts';
import type { Delivered } from '../../delivery/receipts.ts';
import { type Place, placeKey, TARGETS } from '../../delivery/target.ts';
import type { Workload } from '../../delivery/workload.ts';
import type { Dependencies } from '../../dependencies.ts';
import { Index } from '../../runtime/informer-index.ts';

const RETRY_MS = 5000;

interface Entry {
  place: Place;
  /** The resourceVersion that `data` is at least as new as. */
  version?: string;
  /** Absent while there is no such object. */
  data?: Delivered | undefined;
  isReading?: boolean;
}

const followedBy = ({ follows, uses }: Workload): Place[] => (follows === 'all' ? uses : []);

/** A keyed digest of each Secret and ConfigMap that `auto-reload: all` follows. An object is read when it changes, and not kept. */
export class DataDigests extends EventEmitter<{ change: [places: string[]] }> {
  readonly #dependencies: Pick<Dependencies, 'kube' | 'versions' | 'digest'>;
  readonly #entries = new Map<string, Entry>();
  readonly #queue = new FairQueue({ total: 4, perKey: 2 });

  constructor(dependencies: Pick<Dependencies, 'kube' | 'versions' | 'digest' | 'workloads'>) {
    super();
    this.#dependencies = dependencies;
    const { workloads, versions } = dependencies;
    const indexes = workloads.informers.map((each) => new Index(each, (one) => followedBy(one).map(placeKey)));
    for (const informer of workloads.informers) {
      informer.subscribe((_key, current, previous) => {
        for (const key of previous ? followedBy(previous).map(placeKey) : [])
          if (indexes.every((index) => index.keys([key]).length === 0)) this.#entries.delete(key);
        for (const place of current ? followedBy(current) : []) {
          if (!this.#entries.has(placeKey(place))) this.#entries.set(placeKey(place), { place });
          void this.#refresh(placeKey(place));
        }
      });
    }
    versions.on('change', (places = [...this.#entries.keys()]) => places.forEach((key) => void this.#refresh(key)));
  }

  /** The digests of those of these objects that exist. Nothing until each has been read once. */
  of(places: Place[]): Delivered[] | undefined {
    const entries = places.map((place) => this.#entries.get(placeKey(place)));
    return entries.every((entry) => entry?.version !== undefined)
      ? entries.flatMap((entry) => entry?.data ?? [])
      : undefined;
  }

  async #refresh(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    const version = entry && this.#dependencies.versions.at(entry.place);
    if (!entry || version === undefined || version === entry.version || entry.isReading) return;
    entry.isReading = true;
    try {
      entry.data = await this.#queue.run(entry.place.namespace, () => this.#fetchDigest(entry));
      entry.version = version;
      this.emit('change', [key]);
    } catch (error) {
      logFault(error, 'could not read what a workload uses', { object: key });
      await delay(RETRY_MS, undefined, { ref: false });
    }
    entry.isReading = false;
    void this.#refresh(key);
  }

  async #fetchDigest({ place, data: before }: Entry): Promise<Delivered | undefined> {
    const { kube, digest } = this.#dependencies;
    const object = await kube.get(TARGETS[place.kind].resource, place, TARGETS[place.kind].schema);
    const checksum = object && digest(place, sortedEntries(object.data));
    if (checksum === before?.checksum) return before;
    return checksum ? { name: `${place.kind} ${place.name}`, checksum, at: new Date().toISOString() } : undefined;
  }
}
