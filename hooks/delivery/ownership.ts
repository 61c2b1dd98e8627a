// Whose a target is, and when a parent may take it over.
import { z } from 'zod';
import { Fault } from '../../api/fault.ts';
import { controllerOf, jsonAnnotation, type Stored } from '../../api/kube/object.ts';
import { KMS_SECRETS, type Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf } from '../../api/names.ts';
import { holderOf, ownerOf } from '../runtime/children.ts';
import type { Digest } from '../runtime/digest.ts';
import type { Target, TargetSpec } from './target.ts';

/** The parent that targets are written for. */
export interface Owner {
  resource: Resource;
  parent: Stored;
  digest: Digest;
  /** Whether its controller declares Secrets as children. If not, every target is written by effects. */
  hasChildren?: boolean;
  /** The uid of the object that the parent last delivered, if it has just one. */
  deliveredUid?: string;
  /** Whether another parent, named as `Kind/namespace/name`, still exists. */
  exists?: (writer: string) => boolean;
  /** An annotation that a former operator left on what it wrote. An object that has it may be taken over. */
  predecessorAnnotation?: string;
}

export const consents = (target: Target, annotation: string, name: string): boolean =>
  (target.metadata.annotations[annotation] ?? '').split(',').some((word) => ['true', name].includes(word.trim()));

export const wantsChild = ({ hasChildren }: Owner, { at, policy }: TargetSpec): boolean =>
  hasChildren === true && at.kind === 'Secret' && policy === 'Owned';

export const isChildOf = ({ parent, hasChildren }: Owner, target: Target): boolean =>
  hasChildren === true &&
  target.kind === 'Secret' &&
  controllerOf(target)?.uid === parent.metadata.uid &&
  target.metadata.labels[CONTROLLER_UID_LABEL] === parent.metadata.uid;

const Names = z.array(z.string());
const Mark = z.object({
  /** Those that were merged. A parent that writes the whole object lists none. */
  keys: Names,
  labels: Names,
  annotations: Names,
  /** The object's own `namespace/name`, since a copy of it has the mark too. */
  at: z.string().optional(),
  checksum: z.string().optional(),
  /** Of merged keys. A whole object has an annotation for it. */
  revision: z.string().optional(),
});
export type Mark = z.infer<typeof Mark>;
const Marks = z.record(z.string(), Mark);

/** A writer is `Kind/namespace/name`. Only one with no namespace, or a KMSSecret, writes in other namespaces. */
function mayHaveWritten(writer: string, { metadata }: Stored): boolean {
  const [kind, namespace] = writer.split('/');
  return kind === KMS_SECRETS.kind || namespace === '' || namespace === metadata.namespace;
}

/** By parent, what its effects wrote into this very object, so that it can remove that. */
export function marksOf(object: Stored): Record<string, Mark> {
  const marks = Object.entries(jsonAnnotation(object, ANNOTATION.written, Marks) ?? {});
  return Object.fromEntries(
    marks.filter(([writer, { at }]) => (at ? at === keyOf(object.metadata) : mayHaveWritten(writer, object))),
  );
}

export const markOf = ({ resource, parent }: Owner, object: Stored): Mark | undefined =>
  marksOf(object)[ownerOf(resource, parent)];

/** The parents that write this object, whether or not they still exist. */
export function writersOf(object: Stored): string[] {
  const { [ANNOTATION.owner]: owner, [ANNOTATION.written]: written } = object.metadata.annotations;
  if (written !== undefined) return Object.keys(marksOf(object));
  return owner && mayHaveWritten(owner, object) ? [owner] : [];
}

/** Another parent that writes the whole of this object now, and has no owner reference on it. */
export function keeperOf({ resource, parent, exists }: Owner, target: Target): string | undefined {
  const keeper = target.metadata.annotations[ANNOTATION.owner] ?? '';
  const writesWhole = keeper !== ownerOf(resource, parent) && marksOf(target)[keeper]?.keys.length === 0;
  return writesWhole && exists?.(keeper) ? keeper : undefined;
}

/** Whether the whole of `target` is this parent's, or may become so. */
function mayTake(taker: Owner, target: Target): boolean {
  const { resource, parent, deliveredUid, predecessorAnnotation } = taker;
  const { annotations, uid, namespace } = target.metadata;
  const controller = controllerOf(target);
  if (controller)
    return (
      controller.kind === resource.kind &&
      controller.name === parent.metadata.name &&
      ['', namespace].includes(parent.metadata.namespace)
    );
  // Of two parents that both have consent, the first keeps it.
  const keeper = keeperOf(taker, target)?.split('/')[2];
  if (consents(target, ANNOTATION.adopt, parent.metadata.name))
    return keeper === undefined || !consents(target, ANNOTATION.adopt, keeper);
  const owner = annotations[ANNOTATION.owner];
  // An object that the parent only merged keys into has the delivered uid too, but was never the parent's.
  return owner === undefined
    ? (uid === deliveredUid || (predecessorAnnotation !== undefined && predecessorAnnotation in annotations)) &&
        !consents(target, ANNOTATION.merge, parent.metadata.name) &&
        !(ANNOTATION.written in annotations)
    : owner === ownerOf(resource, parent);
}

export function takeoverConflict(owner: Owner, target: Target): Fault | undefined {
  if (mayTake(owner, target)) return undefined;
  const word = keeperOf(owner, target) ? owner.parent.metadata.name : '"true"';
  const consent = controllerOf(target)
    ? ''
    : `, or annotate it with ${ANNOTATION.adopt}: ${word} to have it overwritten`;
  return new Fault(
    'Conflict',
    `${target.kind} ${keyOf(target.metadata)} belongs to ${holderOf(target)}; choose another name${consent}`,
  );
}
