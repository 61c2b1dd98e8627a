import { EventEmitter } from 'node:events';
import type { Resource } from '../../api/kube/resource.ts';
import { Index } from '../runtime/informer-index.ts';
import type { Informer, Informers } from '../runtime/informers.ts';
import { placeKey } from './target.ts';
import { Workload } from './workload.ts';

/** No selector can pick by annotation, so every workload is watched, and of the others almost nothing is kept. */
const Watched = Workload.transform((workload): Workload =>
  workload.follows
    ? workload
    : { ...workload, metadata: { ...workload.metadata, labels: {}, annotations: {} }, uses: [] },
);

/** The workloads that opt in to restarts, by the Secrets and ConfigMaps that they use. */
export class Workloads extends EventEmitter<{ change: [places: string[]] }> {
  readonly informers: Informer<Workload>[];
  readonly #byUse: Index<Workload>[];

  constructor(informers: Informers, resources: Resource[]) {
    super();
    this.informers = resources.map((resource) => informers.get({ resource, schema: Watched }));
    const usesOf = ({ uses }: Workload): string[] => uses.map(placeKey);
    this.#byUse = this.informers.map((each) => new Index(each, usesOf, (places) => this.emit('change', places)));
  }

  /** The keys of those that use one of these places. Workloads of two kinds can have the same key. */
  using(places: string[]): string[] {
    return this.#byUse.flatMap((index) => index.keys(places));
  }
}
