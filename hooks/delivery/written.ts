import { EventEmitter } from 'node:events';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, WRITTEN_LABEL } from '../../api/names.ts';
import { Index } from '../../platform/index-by.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Informers } from '../runtime/informers.ts';
import { marksOf } from './ownership.ts';
import { type Place, placeKey, placeOf, type Target, TARGETS } from './target.ts';

export const writersOf = (target: Stored | undefined): string[] =>
  target
    ? [...new Set([...Object.keys(marksOf(target)), target.metadata.annotations[ANNOTATION.owner] ?? []].flat())]
    : [];

/** The objects that effects have written. Metacontroller does not watch them for us, so this does. */
export class WrittenTargets extends EventEmitter<{ change: [writers: string[]] }> {
  readonly #targets = new Map<string, Target>();
  readonly #byWriter = new Index();

  constructor(informers: Informers) {
    super();
    for (const kind of ['Secret', 'ConfigMap'] as const) {
      informers.get({ ...TARGETS[kind], labelSelector: WRITTEN_LABEL }).subscribe((name, current, previous) => {
        const key = `${kind}/${name}`;
        if (current) this.#targets.set(key, current);
        else this.#targets.delete(key);
        this.#byWriter.move(key, writersOf(previous), writersOf(current));
        this.emit('change', [...writersOf(previous), ...writersOf(current)]);
      });
    }
  }

  /** Reports the keys of the parents of one kind whose objects have changed. */
  onChange({ kind }: Resource, listener: (keys: string[]) => void): void {
    this.on('change', (writers) =>
      listener(writers.flatMap((writer) => (writer.startsWith(`${kind}/`) ? writer.slice(kind.length + 1) : []))),
    );
  }

  at(place: Place): Target | undefined {
    return this.#targets.get(placeKey(place));
  }

  by(writer: string): Target[] {
    return this.#byWriter
      .under(writer)
      .toSorted()
      .flatMap((key) => this.#targets.get(key) ?? []);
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
