import { Fault } from '../../api/fault.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { Watch, type WatchOptions } from '../../platform/kube/watch.ts';

/** The cache keeps only what `schema` gives, so a schema that drops fields holds memory down. */
export type InformerSpec<T> = Omit<WatchOptions<T>, 'onChange'>;

export type Informer<T extends Stored> = Pick<Watch<T>, 'items' | 'synced' | 'subscribe'> & { resource: Resource };

interface Entry<T extends Stored> {
  schema: unknown;
  informer: Watch<T> & Informer<T>;
  permanent: boolean;
  leases: Set<() => void>;
}

const idOf = ({ resource, namespace, labelSelector, fieldSelector }: InformerSpec<unknown>): string =>
  [resource.kind, resource.apiVersion, namespace, labelSelector, fieldSelector].join(' ').trimEnd();

/** Every watch that the hooks have on the API server. All who ask for the same objects share one watch and one cache. */
export class Informers {
  readonly #kube: Kube;
  readonly #leftOut: Resource[];
  readonly #entries = new Map<string, Entry<Stored>>();

  /** `leftOut` are kinds that this install does not have. Their informers are empty, and ask nothing. */
  constructor(kube: Kube, leftOut: Resource[] = []) {
    this.#kube = kube;
    this.#leftOut = leftOut;
  }

  /** An informer that runs as long as the process. */
  get<T extends Stored>(spec: InformerSpec<T>): Informer<T> {
    if (this.#leftOut.includes(spec.resource))
      return { resource: spec.resource, items: new Map(), synced: Promise.resolve(), subscribe: () => undefined };
    const entry = this.#entryFor(spec);
    entry.permanent = true;
    return entry.informer;
  }

  /** An informer that stops with its last lease. `onChange` is called for each change until this lease is stopped. */
  lease<T extends Stored>(
    spec: InformerSpec<T>,
    onChange: () => void,
  ): Pick<Watch<T>, 'items' | 'synced'> & { stop: () => void } {
    const entry = this.#entryFor(spec);
    const listener = (): void => onChange();
    entry.leases.add(listener);
    const stop = (): void => {
      if (!entry.leases.delete(listener) || entry.leases.size > 0 || entry.permanent) return;
      entry.informer.stop();
      this.#entries.delete(idOf(spec));
    };
    return { items: entry.informer.items, synced: entry.informer.synced, stop };
  }

  /** The cache of every object of a kind, if there is one. */
  ofKind(kind: string): ReadonlyMap<string, Stored> | undefined {
    const isWhole = (id: string, { apiVersion }: Resource): boolean => id === `${kind} ${apiVersion}`;
    return [...this.#entries].find(([id, { informer }]) => isWhole(id, informer.resource))?.[1].informer.items;
  }

  /** Resolves once every informer given by `get` so far has listed its objects. */
  async synced(): Promise<void> {
    await Promise.all([...this.#entries.values()].flatMap((entry) => (entry.permanent ? entry.informer.synced : [])));
  }

  stop(): void {
    for (const { informer } of this.#entries.values()) informer.stop();
  }

  #entryFor<T extends Stored>(spec: InformerSpec<T>): Entry<T> {
    const entry = this.#entries.get(idOf(spec)) ?? this.#start(spec);
    if (entry.schema !== spec.schema)
      throw new Fault('Internal', `${spec.resource.plural} are watched with two schemas; share one InformerSpec`);
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the same schema gives the same type
    return entry as unknown as Entry<T>;
  }

  #start(spec: InformerSpec<Stored>): Entry<Stored> {
    const leases = new Set<() => void>();
    const watch = new Watch(this.#kube, { ...spec, onChange: () => leases.forEach((listener) => listener()) });
    const informer = Object.assign(watch, { resource: spec.resource });
    const entry = { schema: spec.schema, informer, permanent: false, leases };
    this.#entries.set(idOf(spec), entry);
    return entry;
  }
}
