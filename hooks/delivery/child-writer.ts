// Writes an owned Secret, by returning it to Metacontroller as a child.
import type { Fault } from '../../api/fault.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, WRITTEN_LABEL } from '../../api/names.ts';
import { covers, ownerOf, stamped } from '../runtime/children.ts';
import type { Effect } from '../runtime/controller.ts';
import { type Shape, stampsOf } from './shape.ts';
import { controllerReference, isChildOf, type Owner, takeoverConflict } from './ownership.ts';
import { type FoundTarget, patchOf, type Step, type Target } from './target.ts';

function adoption(owner: Owner, secret: Target): Effect {
  const { uid } = owner.parent.metadata;
  const others = secret.metadata.ownerReferences.filter((other) => !other.controller && other.uid !== uid);
  return patchOf(secret, {
    metadata: {
      labels: { [CONTROLLER_UID_LABEL]: uid, [WRITTEN_LABEL]: null },
      annotations: { [ANNOTATION.owner]: ownerOf(owner.resource, owner.parent), [ANNOTATION.written]: null },
      ownerReferences: [...others, { ...controllerReference(owner), blockOwnerDeletion: true }],
    },
  });
}

/** The next step toward a Secret that holds `shape`, or the conflict that forbids any. */
export function writeChild(owner: Owner, { at, found, observed }: FoundTarget, shape: Shape): Step | Fault {
  const { resource, parent, digest } = owner;
  const { type, data, labels, immutable } = shape;
  const annotations = {
    ...shape.annotations,
    ...stampsOf(shape, at, digest),
    [ANNOTATION.owner]: ownerOf(resource, parent),
  };
  const metadata = { namespace: at.namespace, name: at.name, labels, annotations };
  const child = stamped(
    { apiVersion: 'v1', kind: 'Secret', metadata, type, data, ...(immutable && { immutable }) },
    digest,
  );
  if (!found) return { child, done: false };
  if (!isChildOf(owner, found))
    return takeoverConflict(owner, found) ?? { effects: [adoption(owner, found)], done: false };

  const foreignKeys = Object.keys(found.data).filter((key) => !Object.hasOwn(data, key));
  // Neither a type nor an immutable Secret can be changed. Leaving the child out deletes it, and the next sync creates
  // it.
  if (found.type !== type || (found.immutable && (!immutable || foreignKeys.length > 0 || !covers(found.data, data))))
    return { done: false };
  if (!observed || !covers({ apiVersion: 'v1', ...found }, child)) return { child, done: false };
  if (foreignKeys.length === 0) return { child, done: true };
  // Server-side apply removes only the keys that it wrote.
  const removal = patchOf(found, { data: Object.fromEntries(foreignKeys.map((key) => [key, null])) });
  return { child, effects: [removal], done: false };
}
