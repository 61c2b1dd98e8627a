// Whose a target is, and when a parent may take it over.
import { z } from 'zod';
import { Fault } from '../../api/fault.ts';
import { controllerOf, jsonAnnotation, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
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
  /** An annotation that a former operator left on what it wrote. An object that has it may be taken over. */
  predecessorAnnotation?: string;
}

export const consents = (target: Target, annotation: string, { metadata }: Stored): boolean =>
  (target.metadata.annotations[annotation] ?? '')
    .split(',')
    .some((word) => ['true', metadata.name].includes(word.trim()));

export const wantsChild = ({ hasChildren }: Owner, { at, policy }: TargetSpec): boolean =>
  hasChildren === true && at.kind === 'Secret' && policy === 'Owned';

export const isChildOf = ({ parent, hasChildren }: Owner, target: Target): boolean =>
  hasChildren === true &&
  target.kind === 'Secret' &&
  controllerOf(target)?.uid === parent.metadata.uid &&
  target.metadata.labels[CONTROLLER_UID_LABEL] === parent.metadata.uid;

export const controllerReference = ({ resource: { apiVersion, kind }, parent }: Owner): object => ({
  apiVersion,
  kind,
  name: parent.metadata.name,
  uid: parent.metadata.uid,
  controller: true,
});

/** Whether the whole of `target` is this parent's, or may become so. */
function mayTake({ resource, parent, deliveredUid, predecessorAnnotation }: Owner, target: Target): boolean {
  const { annotations, uid, namespace } = target.metadata;
  const controller = controllerOf(target);
  if (controller)
    return (
      controller.kind === resource.kind &&
      controller.name === parent.metadata.name &&
      ['', namespace].includes(parent.metadata.namespace)
    );
  if (consents(target, ANNOTATION.adopt, parent)) return true;
  const owner = annotations[ANNOTATION.owner];
  // An object that the parent only merged keys into has the delivered uid too, but was never the parent's.
  return owner === undefined
    ? (uid === deliveredUid || (predecessorAnnotation !== undefined && predecessorAnnotation in annotations)) &&
        !consents(target, ANNOTATION.merge, parent) &&
        !(ANNOTATION.written in annotations)
    : owner === ownerOf(resource, parent);
}

export function takeoverConflict(owner: Owner, target: Target): Fault | undefined {
  if (mayTake(owner, target)) return undefined;
  const consent = controllerOf(target)
    ? ''
    : `, or annotate it with ${ANNOTATION.adopt}: "true" to have it overwritten`;
  return new Fault(
    'Conflict',
    `${target.kind} ${keyOf(target.metadata)} belongs to ${holderOf(target)}; choose another name${consent}`,
  );
}

const Names = z.array(z.string());
const Marks = z.record(z.string(), z.object({ keys: Names, labels: Names, annotations: Names }));
type Marks = z.infer<typeof Marks>;

/** By parent, the keys, labels and annotations that its effects wrote into an object, so that it can remove them. */
export const marksOf = (object: Stored): Marks => jsonAnnotation(object, ANNOTATION.written, Marks) ?? {};
