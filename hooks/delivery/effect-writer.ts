// Writes the targets that cannot be Metacontroller's children, since a child always gets an owner in its own namespace.
// Each effect has the precondition that the object is still as it was read.
import { Fault } from '../../api/fault.ts';
import { REFUSED_TYPES } from '../../api/kinds/delivery.ts';
import { controllerOf } from '../../api/kube/object.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { covers, ownerOf } from '../runtime/children.ts';
import type { Effect, Patch } from '../runtime/controller.ts';
import { type Shape, stampsOf } from './shape.ts';
import { consents, controllerReference, marksOf, type Owner, takeoverConflict } from './ownership.ts';
import { bodyOf, type FoundTarget, patchOf, type Place, type Step, type Target, TARGETS } from './target.ts';

/** A merge patch that removes each of `names` that `kept` lacks. */
const without = (names: string[] | undefined, kept: object): Record<string, null> =>
  Object.fromEntries((names ?? []).filter((name) => !Object.hasOwn(kept, name)).map((name) => [name, null]));

const deletionOf = ({ kind, metadata }: Target): Effect => ({
  effect: 'delete',
  resource: TARGETS[kind].resource,
  target: metadata,
});

/**
 * The shape's labels and annotations, with the annotation that lists them, and nulls for those that it no longer has.
 */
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

function patchIfDifferent(
  found: Target,
  metadata: object,
  data: Record<string, string | null>,
  more: Patch = {},
): Effect[] {
  return covers(found, { metadata, data, ...more })
    ? []
    : [patchOf(found, { metadata, ...bodyOf(found.kind, data, true), ...more })];
}

function writeWhole(owner: Owner, { at: place, policy, found }: FoundTarget, shape: Shape): Effect[] | Fault {
  const { kind, namespace, name } = place;
  const ownerKey = ownerOf(owner.resource, owner.parent);
  const { labels, annotations } = metadataOf(ownerKey, shape, found, []);
  const others = found?.metadata.ownerReferences.filter((other) => !other.controller) ?? [];
  const metadata = {
    labels,
    annotations: { ...annotations, ...stampsOf(shape, place, owner.digest), [ANNOTATION.owner]: ownerKey },
    ownerReferences: policy === 'Kept' ? others : [...others, controllerReference(owner)],
  };
  const immutable = shape.immutable ? { immutable: true } : {};
  if (!found) {
    const body = { ...bodyOf(kind, shape.data, false), ...(kind === 'Secret' && { type: shape.type }), ...immutable };
    const manifest = { apiVersion: 'v1', kind, metadata: { namespace, name, ...Object(metadata) }, ...body };
    return [{ effect: 'create', resource: TARGETS[kind].resource, manifest }];
  }
  const conflict = takeoverConflict(owner, found);
  if (conflict) return conflict;
  const data = { ...without(Object.keys(found.data), shape.data), ...shape.data };
  if (found.type !== shape.type || (found.immutable && !(shape.immutable && covers(found.data, data))))
    return [deletionOf(found)];
  // Removing this label releases a former child from Metacontroller.
  const released = CONTROLLER_UID_LABEL in found.metadata.labels ? { [CONTROLLER_UID_LABEL]: null } : {};
  return patchIfDifferent(found, { ...metadata, labels: { ...labels, ...released } }, data, immutable);
}

function mergeRefusal({ resource, parent }: Owner, shape: Shape, place: Place, found: Target): string | undefined {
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

function writeMerged(owner: Owner, { at: place, found }: FoundTarget, shape: Shape): Effect[] | Fault {
  const refusal = found
    ? mergeRefusal(owner, shape, place, found)
    : 'does not exist, so there is nothing to merge into; create it';
  if (!found || refusal) return new Fault('Conflict', `${place.kind} ${keyOf(place)} ${refusal}`);
  const ownerKey = ownerOf(owner.resource, owner.parent);
  const before = marksOf(found)[ownerKey]?.keys.filter((key) => Object.hasOwn(found.data, key));
  return patchIfDifferent(found, metadataOf(ownerKey, shape, found, Object.keys(shape.data)), {
    ...without(before, shape.data),
    ...shape.data,
  });
}

/** The next step toward a target that holds `shape`, or the conflict that forbids any. */
export function writeByEffect(owner: Owner, target: FoundTarget, shape: Shape): Step | Fault {
  const effects = (target.policy === 'Merged' ? writeMerged : writeWhole)(owner, target, shape);
  return effects instanceof Fault ? effects : { effects, done: effects.length === 0 };
}

/**
 * Removes what the parent wrote: the keys that it merged, or the whole object. A Kept target stays, unless `evenKept`.
 */
export function withdraw({ resource, parent }: Owner, found: Target, evenKept: boolean): Effect[] {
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
