// Every child of Metacontroller's gets an owner in its own namespace. What must not is written by effects instead,
// each on the condition that the object is still as it was read.
import { Fault } from '../../api/fault.ts';
import { type DeliverySpec, REFUSED_TYPES } from '../../api/kinds/delivery.ts';
import { controllerOf, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { covers, ownerOf } from '../runtime/children.ts';
import type { Effect, Patch } from '../runtime/controller.ts';
import type { Digest } from '../runtime/digest.ts';
import { foreignConflict, patchOf } from './child.ts';
import { type Shape, stampsOf } from './shape.ts';
import { bodyOf, consents, marksOf, mayTake, type Place, type Target, TARGETS } from './target.ts';

export interface Writer {
  resource: Resource;
  parent: Stored & { spec: DeliverySpec };
  digest: Digest;
  /** The uid of the object that the parent last delivered, if it has just one. */
  deliveredUid?: string;
  /** An annotation that a former operator left on what it wrote, which counts as consent. */
  heritage?: string;
}

/** With no effect, the target is as wanted. */
export type Step = Effect[] | Fault;

const without = (names: string[] | undefined, kept: object): Record<string, null> =>
  Object.fromEntries((names ?? []).filter((name) => !Object.hasOwn(kept, name)).map((name) => [name, null]));

export const deletionOf = ({ kind, metadata }: Target): Effect => ({
  effect: 'delete',
  resource: TARGETS[kind].resource,
  target: metadata,
  resourceVersion: metadata.resourceVersion,
});

/** The shape's labels and annotations, with the note of which they are, and nulls for those it no longer has. */
function metadataOf(
  owner: string,
  shape: Shape,
  found: Target | undefined,
  keys: string[],
): Record<'labels' | 'annotations', Record<string, string | null>> {
  const marks = found ? marksOf(found) : {};
  const mark = { keys, labels: Object.keys(shape.labels), annotations: Object.keys(shape.annotations) };
  const had = (field: 'labels' | 'annotations'): string[] =>
    [...(marks[owner]?.[field] ?? []), ...(shape.stale?.[field] ?? [])].filter((name) =>
      Object.hasOwn(found?.metadata[field] ?? {}, name),
    );
  return {
    labels: { ...without(had('labels'), shape.labels), ...shape.labels, [WRITTEN_LABEL]: 'true' },
    annotations: {
      ...without(had('annotations'), shape.annotations),
      ...shape.annotations,
      [ANNOTATION.written]: JSON.stringify({ ...marks, [owner]: mark }),
    },
  };
}

function patchUnless(found: Target, metadata: object, data: Record<string, string | null>, more: Patch = {}): Effect[] {
  return covers(found, { metadata, data, ...more })
    ? []
    : [patchOf(found, { metadata, ...bodyOf(found.kind, data, true), ...more })];
}

function writeWhole(
  { resource, parent, digest, deliveredUid, heritage }: Writer,
  shape: Shape,
  place: Place,
  found: Target | undefined,
): Step {
  const { kind, namespace, name } = place;
  const owner = ownerOf(resource, parent);
  const { labels, annotations } = metadataOf(owner, shape, found, []);
  const reference = {
    apiVersion: resource.apiVersion,
    kind: resource.kind,
    name: parent.metadata.name,
    uid: parent.metadata.uid,
    controller: true,
  };
  const others = found?.metadata.ownerReferences.filter((other) => !other.controller) ?? [];
  const metadata = {
    labels,
    annotations: { ...annotations, ...stampsOf(shape, place, digest), [ANNOTATION.owner]: owner },
    ownerReferences: parent.spec.target?.policy === 'Kept' ? others : [...others, reference],
  };
  const immutable = shape.immutable ? { immutable: true } : {};
  if (!found) {
    const body = { ...bodyOf(kind, shape.data, false), ...(kind === 'Secret' && { type: shape.type }), ...immutable };
    return [
      {
        effect: 'create',
        resource: TARGETS[kind].resource,
        manifest: { apiVersion: 'v1', kind, metadata: { namespace, name, ...Object(metadata) }, ...body },
      },
    ];
  }
  if (!mayTake(resource, parent, found, deliveredUid, heritage)) return foreignConflict(found);
  const data = { ...without(Object.keys(found.data), shape.data), ...shape.data };
  if (found.type !== shape.type || (found.immutable && !(shape.immutable && covers(found.data, data))))
    return [deletionOf(found)];
  // Without this label and its owner, it is Metacontroller's child no longer.
  const released = CONTROLLER_UID_LABEL in found.metadata.labels ? { [CONTROLLER_UID_LABEL]: null } : {};
  return patchUnless(found, { ...metadata, labels: { ...labels, ...released } }, data, immutable);
}

function mergeRefusal({ resource, parent }: Writer, shape: Shape, place: Place, found: Target): string | undefined {
  if (!consents(found, ANNOTATION.merge, parent))
    return `has not opted in; annotate it with ${ANNOTATION.merge}: "true"`;
  if (REFUSED_TYPES.includes(found.type) || found.immutable)
    return 'is immutable, or of a type that cannot be written; choose another';
  if (ANNOTATION.owner in found.metadata.annotations && controllerOf(found))
    return 'is delivered whole, which would undo a merge; use sources for that';
  const [rival, mark] =
    Object.entries(marksOf(found)).find(
      ([other, { keys }]) => other !== ownerOf(resource, parent) && keys.some((key) => Object.hasOwn(shape.data, key)),
    ) ?? [];
  return (
    rival &&
    `has keys from ${rival} (${mark?.keys.join(', ')}) that clash; rename them, or remove it from the annotation ${ANNOTATION.written} of ${place.name}`
  );
}

function writeMerged(writer: Writer, shape: Shape, place: Place, found: Target | undefined): Step {
  const refusal = found
    ? mergeRefusal(writer, shape, place, found)
    : 'does not exist, so there is nothing to merge into; create it';
  if (!found || refusal) return new Fault('Conflict', `${place.kind} ${keyOf(place)} ${refusal}`);
  const owner = ownerOf(writer.resource, writer.parent);
  const before = marksOf(found)[owner]?.keys.filter((key) => Object.hasOwn(found.data, key));
  return patchUnless(found, metadataOf(owner, shape, found, Object.keys(shape.data)), {
    ...without(before, shape.data),
    ...shape.data,
  });
}

/** The next step toward `shape` at `place`, where `found` is. */
export const write = (writer: Writer, shape: Shape, place: Place, found: Target | undefined): Step =>
  (writer.parent.spec.target?.policy === 'Merged' ? writeMerged : writeWhole)(writer, shape, place, found);

/** Takes back what the parent wrote: the keys that it merged, or the whole object. One that is kept stays, unless `evenKept`. */
export function withdraw({ resource, parent }: Writer, found: Target, evenKept: boolean): Effect[] {
  const owner = ownerOf(resource, parent);
  if (controllerOf(found)?.uid === parent.metadata.uid) return [deletionOf(found)];
  if (found.metadata.annotations[ANNOTATION.owner] === owner)
    return evenKept && !controllerOf(found) ? [deletionOf(found)] : [];
  const { [owner]: mark, ...others } = marksOf(found);
  if (!mark || !consents(found, ANNOTATION.merge, parent)) return [];
  const last = Object.keys(others).length === 0;
  const labels = { ...without(mark.labels, {}), ...(last && { [WRITTEN_LABEL]: null }) };
  const annotations = { ...without(mark.annotations, {}), [ANNOTATION.written]: last ? null : JSON.stringify(others) };
  return [patchOf(found, { metadata: { labels, annotations }, ...bodyOf(found.kind, without(mark.keys, {}), true) })];
}
