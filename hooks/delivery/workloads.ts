import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, KMS_GROUP } from '../../api/names.ts';
import { Index } from '../../platform/index-by.ts';
import type { Informer, Informers } from '../runtime/informers.ts';
import { placeKey } from './target.ts';
import { Workload } from './workload.ts';

export const optsIn = ({ metadata }: Workload): boolean =>
  [ANNOTATION.autoReload, `${KMS_GROUP}/auto-reload`].some((name) => metadata.annotations[name] === 'true');

/** No selector can pick by annotation, so every workload is watched, and of the others almost nothing is kept. */
const Watched = Workload.transform((workload): Workload =>
  optsIn(workload)
    ? workload
    : { ...workload, metadata: { ...workload.metadata, labels: {}, annotations: {} }, uses: [] },
);

const usesOf = (workload: Workload | undefined): string[] => workload?.uses.map(placeKey) ?? [];

/** The workloads that opt in to restarts, by the Secrets and ConfigMaps that they use. */
export class Workloads {
  readonly kinds: { parents: Informer<Workload>; byUse: Index }[];

  constructor(informers: Informers, resources: Resource[]) {
    this.kinds = resources.map((resource) => {
      const [parents, byUse] = [informers.get({ resource, schema: Watched }), new Index()];
      parents.subscribe((key, current, previous) => byUse.move(key, usesOf(previous), usesOf(current)));
      return { parents, byUse };
    });
  }

  /** How many use one of these places. */
  count(places: string[]): number {
    return this.kinds.reduce((sum, { byUse }) => sum + new Set(places.flatMap((place) => byUse.under(place))).size, 0);
  }

  /** Tells of the places whose users may have changed. */
  onUse(listener: (places: string[]) => void): void {
    for (const { parents } of this.kinds)
      parents.subscribe((_key, current, previous) => listener([...usesOf(previous), ...usesOf(current)]));
  }
}
