// Writes the targets that cannot be Metacontroller's children, since a child always gets an owner in its own namespace.
// Each effect has the precondition that the object is still as it was read.
import { Fault } from '../../api/fault.ts';
import { REFUSED_TYPES } from '../../api/kinds/delivery.ts';
import { controllerOf } from '../../api/kube/object.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { controllerReference, covers, otherOwnersOf, ownerOf } from '../runtime/children.ts';
import type { Effect, Patch } from '../runtime/controller.ts';
import { sameJson } from '../runtime/digest.ts';
import { consents, keeperOf, type Mark, markOf, marksOf, type Owner, takeoverConflict } from './ownership.ts';
import { type Shape, stampsOf } from './shape.ts';
import {
  bodyOf,
  dataPatch,
  type FoundTarget,
  isEmpty,
  patchOf,
  replacementOf,
  type Step,
  type Target,
  TARGETS,
} from './target.ts';

const FIELDS = ['labels', 'annotations'] as const;
type Field = (typeof FIELDS)[number];
type MetadataPatch = Record<Field, Record<string, string | null>>;

/** A merge patch that removes each of `names`. */
const without = (names: string[]): Record<string, null> => Object.fromEntries(names.map((name) => [name, null]));

/** The marks of the other parents that write this object. */
const rivalsOf = ({ resource, parent }: Owner, found: Target | undefined): [string, Mark][] =>
  Object.entries(found ? marksOf(found) : {}).filter(([writer]) => writer !== ownerOf(resource, parent));

const claimantOf = (owner: Owner, found: Target, field: Field, name: string): string | undefined =>
  rivalsOf(owner, found).find(([writer, mark]) => mark[field].includes(name) && owner.exists?.(writer))?.[0];

const markFor = (shape: Shape, { at, policy }: FoundTarget): Mark => ({
  keys: policy === 'Merged' ? Object.keys(shape.data) : [],
  labels: Object.keys(shape.labels),
  annotations: Object.keys(shape.annotations),
  at: keyOf(at),
  checksum: shape.checksum,
  revision: (policy === 'Merged' && shape.revision) || undefined,
});

/** Sets the shape's labels and annotations, and the mark that lists them. It removes those that nobody wants any more. */
function metadataOf(owner: Owner, target: FoundTarget, shape: Shape): MetadataPatch {
  const { found } = target;
  const marks = { ...(found && marksOf(found)), [ownerOf(owner.resource, owner.parent)]: markFor(shape, target) };
  const outdated = (field: Field): string[] =>
    [...((found && markOf(owner, found))?.[field] ?? []), ...(shape.stale?.[field] ?? [])].filter(
      (name) => found && Object.hasOwn(found.metadata[field], name) && !claimantOf(owner, found, field, name),
    );
  return {
    labels: { ...without(outdated('labels')), ...shape.labels, [WRITTEN_LABEL]: 'true' },
    annotations: {
      ...without(outdated('annotations')),
      ...shape.annotations,
      [ANNOTATION.written]: JSON.stringify(marks),
    },
  };
}

const wasWrittenAs = (owner: Owner, target: FoundTarget, shape: Shape): boolean =>
  !!target.found && sameJson(markOf(owner, target.found), markFor(shape, target));

function patchIfDifferent(
  found: Target,
  fields: Patch,
  data: Record<string, string | null>,
  repeated: boolean,
): Effect[] {
  return isEmpty(data) && covers(found, fields)
    ? []
    : [patchOf(found, { ...fields, ...bodyOf(found.kind, data, true) }, repeated)];
}

function writeWhole(owner: Owner, target: FoundTarget, shape: Shape): Effect[] | Fault {
  const { at, policy, found } = target;
  const { resource, parent, digest } = owner;
  const others = found ? otherOwnersOf(found) : [];
  const metadataFor = (object: Target | undefined): object => {
    const { labels, annotations } = metadataOf(owner, { ...target, found: object }, shape);
    // Removing this label releases a former child from Metacontroller.
    const released = object?.metadata.labels[CONTROLLER_UID_LABEL] ? without([CONTROLLER_UID_LABEL]) : {};
    const spent = object?.metadata.annotations[ANNOTATION.takeOver] ? without([ANNOTATION.takeOver]) : {};
    return {
      labels: { ...labels, ...released },
      annotations: {
        ...annotations,
        ...spent,
        ...stampsOf(shape, at, digest),
        [ANNOTATION.owner]: ownerOf(resource, parent),
      },
      ownerReferences: policy === 'Kept' ? others : [...others, controllerReference(resource, parent)],
    };
  };
  const immutable = shape.immutable ? { immutable: true } : {};
  const manifest = {
    apiVersion: 'v1',
    kind: at.kind,
    metadata: { namespace: at.namespace, name: at.name, ...metadataFor(undefined) },
    ...bodyOf(at.kind, shape.data, false),
    ...(at.kind === 'Secret' && { type: shape.type }),
    ...immutable,
  };
  if (!found) return [{ effect: 'create', resource: TARGETS[at.kind].resource, manifest }];
  const conflict = takeoverConflict(owner, found, shape);
  if (conflict) return conflict;
  const repeated = wasWrittenAs(owner, target, shape);
  const replacement = replacementOf(found, shape, manifest, repeated);
  if (replacement) return [replacement];
  const data = dataPatch(found, shape.data, Object.keys(found.data));
  return patchIfDifferent(found, { metadata: metadataFor(found), ...immutable }, data, repeated);
}

function mergeRefusal(owner: Owner, shape: Shape, found: Target): string | undefined {
  if (!consents(found, ANNOTATION.merge, owner.parent.metadata.name))
    return `has not opted in; annotate it with ${ANNOTATION.merge}: "true"`;
  if (REFUSED_TYPES.includes(found.type) || found.immutable)
    return 'is immutable, or of a type that cannot be written; choose another';
  if (keeperOf(owner, found) || (ANNOTATION.owner in found.metadata.annotations && controllerOf(found)))
    return 'is delivered whole, which would undo a merge; use sources for that';
  const [rival, mark] =
    rivalsOf(owner, found).find(([, { keys }]) => keys.some((key) => Object.hasOwn(shape.data, key))) ?? [];
  const clashing = mark?.keys.filter((key) => Object.hasOwn(shape.data, key)).slice(0, 5);
  return (
    rival &&
    `has keys from ${rival} (${clashing?.join(', ')}) that clash; rename them, or remove it from the annotation ${ANNOTATION.written} of ${found.metadata.name}`
  );
}

function writeMerged(owner: Owner, target: FoundTarget, wanted: Shape): Effect[] | Fault {
  const { at, found } = target;
  const conflict = (cause: string | undefined): Fault => new Fault('Conflict', `${at.kind} ${keyOf(at)} ${cause}`);
  if (!found) return conflict('does not exist, so there is nothing to merge into; create it');
  const refusal = mergeRefusal(owner, wanted, found);
  if (refusal) return conflict(refusal);

  // A label that another parent holds at another value is given up. So two parents can change it one after the other.
  const [shape, clashes] = [{ ...wanted }, new Array<string>()];
  for (const field of FIELDS) {
    const uncontested = Object.entries(wanted[field]).filter(([name, value]) => {
      const rival = found.metadata[field][name] !== value && claimantOf(owner, found, field, name);
      if (rival) clashes.push(`has "${name}" in its ${field} from ${rival}, with another value; make the two agree`);
      return !rival;
    });
    shape[field] = Object.fromEntries(uncontested);
  }
  const data = dataPatch(found, shape.data, markOf(owner, found)?.keys ?? []);
  const effects = patchIfDifferent(
    found,
    { metadata: metadataOf(owner, target, shape) },
    data,
    wasWrittenAs(owner, target, shape),
  );
  return effects.length === 0 && clashes.length > 0 ? conflict(clashes[0]) : effects;
}

/** The next step toward a target that holds `shape`, or the conflict that forbids any. */
export function writeByEffect(owner: Owner, target: FoundTarget, shape: Shape): Step | Fault {
  const effects = (target.policy === 'Merged' ? writeMerged : writeWhole)(owner, target, shape);
  return effects instanceof Fault ? effects : { effects, done: effects.length === 0 };
}

/**
 * Removes what the parent wrote: the keys that it merged, or the whole object. A Kept target only loses the parent's
 * mark, unless `evenKept`.
 */
export function withdraw(owner: Owner, found: Target, evenKept: boolean): Effect[] {
  const { resource, parent } = owner;
  const [mark, controller] = [markOf(owner, found), controllerOf(found)];
  if (!mark) return [];
  const whole = mark.keys.length === 0 && found.metadata.annotations[ANNOTATION.owner] === ownerOf(resource, parent);
  if (controller?.uid === parent.metadata.uid || (whole && evenKept && !controller))
    return [{ effect: 'delete', resource: TARGETS[found.kind].resource, target: found.metadata }];
  if (!whole && !consents(found, ANNOTATION.merge, parent.metadata.name)) return [];
  const rivals = rivalsOf(owner, found);
  const own = (field: Field): Record<string, null> =>
    without(whole ? [] : mark[field].filter((name) => !claimantOf(owner, found, field, name)));
  const labels = { ...own('labels'), ...(rivals.length === 0 && without([WRITTEN_LABEL])) };
  const written = rivals.length === 0 ? null : JSON.stringify(Object.fromEntries(rivals));
  const annotations = { ...own('annotations'), [ANNOTATION.written]: written };
  return [patchOf(found, { metadata: { labels, annotations }, ...bodyOf(found.kind, without(mark.keys), true) })];
}
