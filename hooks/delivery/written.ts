import { EventEmitter } from 'node:events';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { ownerOf } from '../runtime/children.ts';
import { Index } from '../runtime/informer-index.ts';
import type { Informers } from '../runtime/informers.ts';
import { marksOf } from './ownership.ts';
import { type Place, placeKey, placeOf, type Target, type TargetKind, TARGETS } from './target.ts';

export const writersOf = (target: Stored): string[] => [
  ...new Set([...Object.keys(marksOf(target)), target.metadata.annotations[ANNOTATION.owner] ?? []].flat()),
];

/** The objects that effects have written. Metacontroller does not watch them for us, so this does. */
export class WrittenTargets extends EventEmitter<{ change: [writers: string[]] }> {
  readonly #caches = new Map<TargetKind, { items: ReadonlyMap<string, Target>; byWriter: Index<Target> }>();

  constructor(informers: Informers) {
    super();
    for (const kind of ['ConfigMap', 'Secret'] as const) {
      const informer = informers.get({ ...TARGETS[kind], labelSelector: WRITTEN_LABEL });
      const byWriter = new Index(informer, writersOf, (writers) => this.emit('change', writers));
      this.#caches.set(kind, { items: informer.items, byWriter });
    }
  }

  /** Reports the keys of the parents of one kind whose objects have changed. */
  onChange({ kind }: Resource, listener: (keys: string[]) => void): void {
    this.on('change', (writers) =>
      listener(writers.flatMap((writer) => (writer.startsWith(`${kind}/`) ? writer.slice(kind.length + 1) : []))),
    );
  }

  at(place: Place): Target | undefined {
    return this.#caches.get(place.kind)?.items.get(keyOf(place));
  }

  by(writer: string): Target[] {
    return [...this.#caches.values()].flatMap(({ byWriter }) => byWriter.objects(writer));
  }

  /** What `writer` wrote that is not at one of `places`. */
  orphanedTargets(writer: string, places: Place[]): Target[] {
    const wanted = new Set(places.map(placeKey));
    return this.by(writer).filter((target) => !wanted.has(placeKey(placeOf(target))));
  }

  /** Changes whenever an object that this parent wrote does. */
  fingerprint(resource: Resource, parent: Stored): string {
    return this.by(ownerOf(resource, parent))
      .map(({ metadata }) => metadata.resourceVersion)
      .join();
  }
}
