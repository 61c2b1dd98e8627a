// The sync of a kind with one target in its own namespace, such as HSMSecret and VaultSecret.
import { Fault } from '../../api/fault.ts';
import { pendingForceSync } from '../../api/kinds/delivery.ts';
import type { HSMSecretStatus } from '../../api/kinds/hsm-secret.ts';
import type { KubeObject } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Decision } from '../runtime/controller.ts';
import { deliver, type Desired } from './deliver.ts';
import { type FetchedTargets, fetchTargets } from './fetch-targets.ts';
import {
  prepare,
  type Prepared,
  removesTargets,
  revisionsOf,
  rollbackOf,
  type SourceInputs,
  targetIn,
} from './prepare.ts';
import type { SingleTargetInputs } from './single-parent.ts';
import { currentSeal, hasOldSeal, isIntact } from './shape.ts';
import { isConfirmed } from './snapshot.ts';
import {
  deliveredFields,
  isRecorded,
  mutatedIn,
  report,
  type Report,
  reportFailure,
  reportProgress,
} from './status.ts';
import { syncOnce } from './once.ts';
import { markOf } from './ownership.ts';
import { dataPatch, isEmpty, patchOf, type Target } from './target.ts';

export function fetchSingleTarget(
  readers: Parameters<typeof fetchTargets>[0],
  resource: Resource,
  inputs: Pick<SingleTargetInputs, 'parent' | 'digest'> & Partial<Pick<SourceInputs, 'reading'>>,
  children: KubeObject[],
): Promise<FetchedTargets> {
  const { parent, reading, digest } = inputs;
  const { metadata, status } = parent;
  const snapshot = reading?.result instanceof Fault ? undefined : reading?.result;
  // A child is current if it holds the very versions that were just read, for a spec that has been delivered.
  const isCurrent = (child: Target): boolean =>
    snapshot !== undefined &&
    isConfirmed(snapshot) &&
    (status?.syncedGeneration ?? metadata.generation) === metadata.generation &&
    (child.metadata.annotations[ANNOTATION.revision] ?? '') === revisionsOf(inputs, snapshot) &&
    isIntact(child, digest);
  const owner = { resource, parent, digest, hasChildren: true, deliveredUid: status?.secretRef?.uid };
  return fetchTargets(readers, owner, [targetIn(metadata.namespace, parent)], { children, isCurrent });
}

/** Whether the target still holds what was delivered to it. */
function isUntouched({ owner, parent, digest }: SingleTargetInputs, found: Target): boolean {
  const mark = markOf(owner, found);
  if (parent.spec.target?.policy === 'Merged') return !!mark?.keys.every((key) => Object.hasOwn(found.data, key));
  return (
    found.metadata.annotations[ANNOTATION.owner] === ownerOf(owner.resource, parent) &&
    (isIntact(found, digest) || hasOldSeal(found, digest) || !!mutatedIn(parent))
  );
}

/** With `autoSync: false` new data waits for an edit of the spec. A deleted or edited target is still repaired. */
function isPaused(inputs: SingleTargetInputs, found: Target, prepared: Prepared): boolean {
  const { metadata, spec, status } = inputs.parent;
  const merged = markOf(inputs.owner, found)?.keys;
  return (
    spec.autoSync === false &&
    status?.syncedGeneration === metadata.generation &&
    pendingForceSync(inputs.parent) === undefined &&
    isUntouched(inputs, found) &&
    !isRecorded(status, prepared) &&
    // After a repair the target is ahead of the status.
    !isEmpty(dataPatch(found, prepared.data, merged?.length ? merged : Object.keys(found.data)))
  );
}

export function syncSingleTarget(inputs: SingleTargetInputs): Decision<HSMSecretStatus> {
  const { parent, owner, digest } = inputs;
  const { at } = targetIn(parent.metadata.namespace, parent);
  if (parent.spec.target?.policy === 'Once') return syncOnce(inputs, at);
  const [target] = inputs.targets;
  const found = target?.found;
  const prepared = (target && rollbackOf(inputs, owner, target)) ?? prepare(inputs);
  let desired: Desired = prepared;
  if (removesTargets(inputs)) desired = 'remove';
  else if (found && !(prepared instanceof Fault) && isPaused(inputs, found, prepared)) desired = 'keep';
  if (
    found &&
    desired === 'keep' &&
    parent.spec.target?.policy !== 'Merged' &&
    hasOldSeal(found, digest) &&
    !inputs.refusals
  ) {
    // With a seal of the new key, a later edit is noticed again.
    const annotations = { [ANNOTATION.digest]: currentSeal(found, digest) };
    return { leave: true, effects: [patchOf(found, { metadata: { annotations } })] };
  }
  const {
    states: [state],
    writes,
  } = deliver(inputs, () => desired);

  const decision = (
    { status, recheckSeconds }: Report,
    secretRef = parent.status?.secretRef,
  ): Decision<HSMSecretStatus> => ({ ...writes, status: { ...status, secretRef }, recheckSeconds });

  if (prepared instanceof Fault) return decision(reportFailure(inputs, prepared));
  if (state instanceof Fault) return decision(reportFailure(inputs, state));
  if (state === 'kept') {
    const message = `${prepared.description} waits, because spec.autoSync is false`;
    const fields = { syncStatus: 'OutOfSync', hsmChecksum: prepared.checksum } as const;
    return decision(report(inputs, { status: 'True', reason: 'Paused', message }, fields));
  }
  if (state !== 'delivered' || !found) return decision(reportProgress(inputs, prepared, `${at.kind} ${at.name}`));
  const { uid } = found.metadata;
  const message = `${at.kind} ${at.name} holds ${prepared.description}`;
  const fields = deliveredFields(inputs, prepared, parent.status?.secretRef?.uid !== uid);
  return decision(report(inputs, { status: 'True', reason: 'InSync', message }, fields), {
    apiVersion: 'v1',
    ...at,
    uid,
  });
}
