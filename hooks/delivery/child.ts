// An owned Secret is Metacontroller's child.
import { Fault } from '../../api/fault.ts';
import { controllerOf, type Manifest, type Secret, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, WRITTEN_LABEL } from '../../api/names.ts';
import { covers, echoOf, holderOf, ownerOf, stamped } from '../runtime/children.ts';
import type { Effect, Patch } from '../runtime/controller.ts';
import type { Digest } from '../runtime/digest.ts';
import { type Shape, stampsOf } from './shape.ts';
import { mayTake, type Place, type Target, TARGETS } from './target.ts';

/** A parent's objects. `target` is the one at the wanted place, whoever it belongs to. */
export interface Targets {
  at: Place;
  target: Target | undefined;
  /** Whether Metacontroller counts `target`, as it is now, as a child. */
  observed: boolean;
  /** Children elsewhere, left from before a rename. */
  former: Target[];
  /** The same, of what effects wrote. */
  strays: Target[];
  /** The uid of the object that the parent last delivered. */
  deliveredUid: string | undefined;
}

export interface Delivery {
  children: Manifest[];
  kept: Manifest[];
  effects: Effect[];
  /** The target, once it is seen to be exactly as wanted. */
  delivered?: Target;
}

export const isChildOf = (parent: Stored, secret: Secret): boolean =>
  controllerOf(secret)?.uid === parent.metadata.uid &&
  secret.metadata.labels[CONTROLLER_UID_LABEL] === parent.metadata.uid;

/** Leaves every child as it is. A child that is not returned would be deleted. */
export function hold(parent: Stored, { target, former }: Pick<Targets, 'target' | 'former'>): Delivery {
  const own = [...(target ? [target] : []), ...former].filter((secret) => isChildOf(parent, secret));
  return { children: [], kept: own.map((secret) => echoOf({ apiVersion: 'v1', ...secret })), effects: [] };
}

export const patchOf = ({ kind, metadata }: Target, patch: Patch): Effect => ({
  effect: 'patch',
  resource: TARGETS[kind].resource,
  target: metadata,
  resourceVersion: metadata.resourceVersion,
  patch,
});

export function foreignConflict(target: Target): Fault {
  const consent = controllerOf(target)
    ? ''
    : `, or annotate it with ${ANNOTATION.adopt}: "true" to have it overwritten`;
  return new Fault(
    'Conflict',
    `${target.kind} ${keyOf(target.metadata)} belongs to ${holderOf(target)}; choose another name${consent}`,
  );
}

function adoption(resource: Resource, parent: Stored, secret: Target): Effect {
  const { name, uid } = parent.metadata;
  const owner = {
    apiVersion: resource.apiVersion,
    kind: resource.kind,
    name,
    uid,
    controller: true,
    blockOwnerDeletion: true,
  };
  const others = secret.metadata.ownerReferences.filter((other) => !other.controller && other.uid !== uid);
  return patchOf(secret, {
    metadata: {
      labels: { [CONTROLLER_UID_LABEL]: uid, [WRITTEN_LABEL]: null },
      annotations: { [ANNOTATION.owner]: ownerOf(resource, parent), [ANNOTATION.written]: null },
      ownerReferences: [...others, owner],
    },
  });
}

/** The next step toward a Secret that holds `shape`, or the conflict that forbids any. */
export function deliver(
  resource: Resource,
  parent: Stored,
  shape: Shape,
  targets: Targets,
  digest: Digest,
): Delivery | Fault {
  const { at, target, observed } = targets;
  const { type, data, labels, immutable } = shape;
  const annotations = {
    ...shape.annotations,
    ...stampsOf(shape, at, digest),
    [ANNOTATION.owner]: ownerOf(resource, parent),
  };
  const metadata = { namespace: at.namespace, name: at.name, labels, annotations };
  const wanted = stamped(
    { apiVersion: 'v1', kind: 'Secret', metadata, type, data, ...(immutable && { immutable }) },
    digest,
  );
  // After a rename, the old Secret stays until the new one is there.
  const { kept } = hold(parent, { ...targets, target: undefined });
  if (!target) return { children: [wanted], kept, effects: [] };
  if (!isChildOf(parent, target)) {
    return mayTake(resource, parent, target, targets.deliveredUid)
      ? { children: [], kept, effects: [adoption(resource, parent, target)] }
      : foreignConflict(target);
  }

  const foreignKeys = Object.keys(target.data).filter((key) => !Object.hasOwn(data, key));
  // Neither a type nor immutability can be changed. Leaving the child out deletes it, and the next sync creates it.
  if (
    target.type !== type ||
    (target.immutable && (!immutable || foreignKeys.length > 0 || !covers(target.data, data)))
  )
    return { children: [], kept, effects: [] };
  if (!observed || !covers({ apiVersion: 'v1', ...target }, wanted)) return { children: [wanted], kept, effects: [] };
  // Server-side apply removes only the keys that it wrote.
  if (foreignKeys.length > 0)
    return {
      children: [wanted],
      kept,
      effects: [patchOf(target, { data: Object.fromEntries(foreignKeys.map((key) => [key, null])) })],
    };
  return { children: [wanted], kept: [], effects: [], delivered: target };
}
