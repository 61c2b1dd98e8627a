// Writes an owned Secret, by returning it to Metacontroller as a child.
import type { Fault } from '../../api/fault.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, WRITTEN_LABEL } from '../../api/names.ts';
import { adoptionOf, covers, ownedBy, ownerOf, stamped } from '../runtime/children.ts';
import type { Effect } from '../runtime/controller.ts';
import { isChildOf, type Owner, takeoverConflict } from './ownership.ts';
import { hasOldSeal, isIntact, type Shape, stampsOf } from './shape.ts';
import { dataPatch, type FoundTarget, isEmpty, patchOf, replacementOf, type Step, type Target } from './target.ts';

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
    return (
      takeoverConflict(owner, found, shape) ?? {
        effects: [patchOf(found, adoptionOf(resource, parent, found))],
        done: false,
      }
    );

  const applied = found.metadata.annotations[ANNOTATION.applied] === child.metadata.annotations?.[ANNOTATION.applied];
  const replacement = replacementOf(found, shape, ownedBy(resource, parent, child), applied);
  if (replacement) return { effects: [replacement], done: false };
  if (!applied) return { child, done: false };
  // Server-side apply removes only the keys that it wrote, and would not say that admission undoes a repair.
  const repair = { metadata: { labels, annotations }, data: dataPatch(found, data, Object.keys(found.data)) };
  if (isEmpty(repair.data) && covers(found.metadata, repair.metadata)) return { child, done: observed };
  return { effects: [patchOf(found, repair, true)], done: false };
}

/** A copy of a child under another name has the child's label and owner too, and Metacontroller would delete it. */
export const isCopy = ({ digest, deliveredUid }: Owner, child: Target): boolean =>
  child.metadata.uid !== deliveredUid && !isIntact(child, digest) && !hasOldSeal(child, digest);

export function releaseOf({ parent }: Owner, child: Target): Effect {
  const ownerReferences = child.metadata.ownerReferences.filter(({ uid }) => uid !== parent.metadata.uid);
  const annotations = { [ANNOTATION.owner]: null, [ANNOTATION.written]: null };
  const labels = { [CONTROLLER_UID_LABEL]: null, [WRITTEN_LABEL]: null };
  return patchOf(child, { metadata: { labels, annotations, ownerReferences } });
}
