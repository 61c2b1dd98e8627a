// The sync of a kind with one target in its own namespace, such as HSMSecret and VaultSecret.
import { Fault } from '../../api/fault.ts';
import { pendingForceSync } from '../../api/kinds/delivery.ts';
import type { HSMSecretStatus } from '../../api/kinds/hsm-secret.ts';
import type { KubeObject } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import { ownerOf } from '../runtime/children.ts';
import { exposure } from '../runtime/conditions.ts';
import type { Decision } from '../runtime/controller.ts';
import { deliver, type Desired, type Targets } from './deliver.ts';
import { type FetchedTargets, fetchTargets } from './fetch-targets.ts';
import {
  type DeliveringParent,
  prepare,
  type Prepared,
  removesTargets,
  revisionsOf,
  type SourceInputs,
  targetIn,
} from './prepare.ts';
import { isIntact } from './shape.ts';
import { isConfirmed } from './snapshot.ts';
import { deliveredFields, isRecorded, report, type Report, reportFailure, reportProgress } from './status.ts';
import { isChildOf } from './ownership.ts';
import type { Target } from './target.ts';

export interface SingleTargetParent extends DeliveringParent {
  spec: DeliveringParent['spec'] & { autoSync?: boolean };
  status?: HSMSecretStatus | undefined;
}

interface SingleTargetInputs extends SourceInputs, Targets {
  parent: SingleTargetParent;
}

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

/** Whether the parent owns the whole object, and nobody has changed it since it was delivered. */
const isUntouched = ({ owner, parent, digest }: SingleTargetInputs, found: Target | undefined): found is Target =>
  found?.metadata.annotations[ANNOTATION.owner] === ownerOf(owner.resource, parent) && isIntact(found, digest);

function deliveredRevisions(inputs: SingleTargetInputs, found: Target | undefined): string | undefined {
  const { result } = inputs.reading;
  // After a store is restored from a backup, a person accepts its older versions by deleting the target.
  if (!found && (result instanceof Fault || isConfirmed(result))) return undefined;
  return isUntouched(inputs, found) ? found.metadata.annotations[ANNOTATION.revision] : inputs.parent.status?.revision;
}

/** With `autoSync: false` a new value waits for an edit of the spec. A deleted or edited target is still repaired. */
function isPaused(inputs: SingleTargetInputs, found: Target | undefined, prepared: Prepared): boolean {
  const { metadata, spec, status } = inputs.parent;
  return (
    spec.autoSync === false &&
    status?.syncedGeneration === metadata.generation &&
    pendingForceSync(inputs.parent) === undefined &&
    (spec.target?.policy === 'Merged' ? found !== undefined : isUntouched(inputs, found)) &&
    !isRecorded(status, prepared)
  );
}

export function syncSingleTarget(inputs: SingleTargetInputs): Decision<HSMSecretStatus> {
  const { parent, owner, now } = inputs;
  const { at, policy } = targetIn(parent.metadata.namespace, parent);
  const found = inputs.targets[0]?.found;
  const override = policy === 'Merged' ? 'create this object again' : `delete the ${at.kind}`;
  const prepared = prepare(inputs, deliveredRevisions(inputs, found), override);
  let desired: Desired = prepared;
  if (removesTargets(inputs)) desired = 'remove';
  else if (!(prepared instanceof Fault) && isPaused(inputs, found, prepared)) desired = 'keep';
  const {
    states: [state],
    writes,
  } = deliver(inputs, () => desired);

  function decision(
    { status, recheckSeconds }: Report,
    secretRef = parent.status?.secretRef,
  ): Decision<HSMSecretStatus> {
    const exposed = exposure(parent, found && isChildOf(owner, found) ? [found] : [], now);
    const conditions = [...(status.conditions ?? []), ...exposed];
    return { ...writes, status: { ...status, secretRef, conditions }, recheckSeconds };
  }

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
