import { EventEmitter } from 'node:events';
import * as z from 'zod';
import { ObjectMeta, type Stored } from '../../api/kube/object.ts';
import { keyOf } from '../../api/names.ts';
import type { Informers } from '../runtime/informers.ts';
import { type Place, type TargetKind, TARGETS } from './target.ts';

const NOTHING = { uid: '', creationTimestamp: '', labels: {}, annotations: {}, ownerReferences: [] };
/** An annotation can hold a Secret's values, so none is kept. */
const Version = z.object({
  metadata: ObjectMeta.transform(({ name, namespace, resourceVersion }) => ({
    ...NOTHING,
    name,
    namespace,
    resourceVersion,
  })),
});

/** Tells when any Secret or ConfigMap changes, whoever made it. A kind is watched from the first question about it. */
export class ObjectVersions extends EventEmitter<{ change: [places?: string[]] }> {
  readonly #informers: Informers;
  readonly #listed = new Map<TargetKind, ReadonlyMap<string, Stored> | undefined>();

  constructor(informers: Informers) {
    super();
    this.#informers = informers;
  }

  /** Its resourceVersion, or '' if it does not exist. Nothing until its kind has been listed, which is a change of all. */
  at(place: Place): string | undefined {
    if (!this.#listed.has(place.kind)) void this.#watch(place.kind);
    const items = this.#listed.get(place.kind);
    return items && (items.get(keyOf(place))?.metadata.resourceVersion ?? '');
  }

  async #watch(kind: TargetKind): Promise<void> {
    this.#listed.set(kind, undefined);
    const informer = this.#informers.get({ resource: TARGETS[kind].resource, schema: Version, metadataOnly: true });
    informer.subscribe((key) => this.#listed.get(kind) && this.emit('change', [`${kind}/${key}`]));
    await informer.synced;
    this.#listed.set(kind, informer.items);
    this.emit('change');
  }
}
