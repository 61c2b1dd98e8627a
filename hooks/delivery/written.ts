import { EventEmitter } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { GROUP, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Digest } from '../runtime/digest.ts';
import { Index } from '../runtime/informer-index.ts';
import type { Informers } from '../runtime/informers.ts';
import { writersOf } from './ownership.ts';
import { currentSeal } from './shape.ts';
import { type Place, placeKey, placeOf, type Target, type TargetKind, TARGETS, withHashes } from './target.ts';

const SUMMARY_BYTES = 16 * 1024 * 1024;
/** `kubectl apply` keeps a Secret's values here. */
const KUBECTL_COPY = 'kubectl.kubernetes.io/last-applied-configuration';

function annotated(target: Target, keep: (name: string) => boolean): Target {
  const annotations = Object.fromEntries(Object.entries(target.metadata.annotations).filter(([name]) => keep(name)));
  return { ...target, metadata: { ...target.metadata, annotations } };
}

/**
 * The objects that effects have written. Metacontroller does not watch them for us, so this does. It watches only their
 * metadata and keeps no value, so that neither start-up nor memory depends on their size.
 */
export class WrittenTargets extends EventEmitter<{ change: [writers: string[]] }> {
  readonly #informers: Informers;
  readonly #caches = new Map<TargetKind, { items: ReadonlyMap<string, Target>; byWriter: Index<Target> }>();
  readonly #summaries = new LRUCache<string, Target>({
    maxSize: SUMMARY_BYTES,
    sizeCalculation: (summary) => JSON.stringify(summary).length,
  });

  constructor(informers: Informers) {
    super();
    this.#informers = informers;
    for (const kind of ['ConfigMap', 'Secret'] as const) {
      const { resource, schema: whole } = TARGETS[kind];
      const schema = whole.transform((target) => annotated(target, (name) => name.startsWith(`${GROUP}/`)));
      const informer = informers.get({ resource, schema, labelSelector: WRITTEN_LABEL, metadataOnly: true });
      informer.subscribe((key, current) => current ?? this.#summaries.delete(`${kind}/${key}`));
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

  /** Whether the parent `Kind/namespace/name` exists. */
  exists(writer: string): boolean {
    const [kind = '', ...key] = writer.split('/');
    return this.#informers.ofKind(kind)?.has(key.join('/')) ?? false;
  }

  /** Its name, owners, labels and our own annotations. It has no data. */
  at(place: Place): Target | undefined {
    return this.#caches.get(place.kind)?.items.get(keyOf(place));
  }

  /** What `summarise` gave, unless the object has changed since. */
  summaryAt(place: Place): Target | undefined {
    const summary = this.#summaries.get(placeKey(place));
    return summary?.metadata.resourceVersion === this.at(place)?.metadata.resourceVersion ? summary : undefined;
  }

  /** An object with hashes in place of its values. That is enough to tell what to write, and saves reading it again. */
  summarise(target: Target, digest: Digest): Target {
    const withoutCopy = annotated(target, (name) => name !== KUBECTL_COPY);
    const summary = { ...withoutCopy, data: withHashes(target.data), seal: currentSeal(target, digest) };
    if (this.at(placeOf(target))) this.#summaries.set(placeKey(placeOf(target)), summary);
    return summary;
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
