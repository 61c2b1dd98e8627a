// Whose a target is, and when a parent may take it over.
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { controllerOf, jsonAnnotation, type Stored } from '../../api/kube/object.ts';
import { KMS_SECRETS, type Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf } from '../../api/names.ts';
import { holderOf, ownerOf } from '../runtime/children.ts';
import type { Digest } from '../runtime/digest.ts';
import { type Contents, dataPatch, type Target, type TargetSpec } from './target.ts';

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

/** Operators that leave a Secret alone once it has another controller, or once their own object is gone. */
export const PEER_KINDS = ['ExternalSecret', 'SealedSecret'];

/** What would change if the target were given these contents. It names no value. */
export function differencesOf(target: Pick<Target, keyof Contents>, { type, immutable, data }: Contents): string[] {
  const verdictOn = (key: string): string =>
    Object.hasOwn(data, key) ? (Object.hasOwn(target.data, key) ? 'changed' : 'added') : 'removed';
  return [
    ...(target.type === type ? [] : [`the type would be ${type}`]),
    ...(target.immutable && !immutable ? ['it would not be immutable'] : []),
    ...Object.keys(dataPatch(target, data, Object.keys(target.data))).map(
      (key) => `"${key}" would be ${verdictOn(key)}`,
    ),
  ];
}

/** Whether a target that is not ours has agreed to be taken over as it is. */
function isOffered({ parent }: Owner, target: Target): boolean {
  const controller = controllerOf(target);
  return (
    consents(target, ANNOTATION.takeOver, parent.metadata.name) &&
    (controller ? PEER_KINDS.includes(controller.kind) : writersOf(target).length === 0)
  );
}

export function takeoverConflict(owner: Owner, target: Target, contents: Contents): Fault | undefined {
  if (mayTake(owner, target)) return undefined;
  const { name } = owner.parent.metadata;
  const conflict = (cause: string): Fault => new Fault('Conflict', `${target.kind} ${keyOf(target.metadata)} ${cause}`);
  const overwrite = `annotate it with ${ANNOTATION.adopt}: ${keeperOf(owner, target) ? name : '"true"'} to have it overwritten`;
  if (isOffered(owner, target)) {
    const differences = consents(target, ANNOTATION.adopt, name) ? [] : differencesOf(target, contents);
    if (differences.length === 0) return undefined;
    return conflict(
      `is not taken over, since ${differences.slice(0, 5).join(', ')}; correct the source, or ${overwrite}`,
    );
  }
  const controller = controllerOf(target);
  const takeOver = `, or annotate it with ${ANNOTATION.takeOver}: "true" to take it over as it is`;
  const fix = controller ? (PEER_KINDS.includes(controller.kind) ? takeOver : '') : `, or ${overwrite}`;
  return conflict(`belongs to ${holderOf(target)}; choose another name${fix}`);
}
