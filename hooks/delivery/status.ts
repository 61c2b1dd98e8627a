// The status that HSMSecret, ClusterHSMSecret and VaultSecret share.
import type { Fault } from '../../api/fault.ts';
import { type DeliveryStatus, pendingForceSync } from '../../api/kinds/delivery.ts';
import { type CommonStatus, type Condition, readyOf, timestampOf } from '../../api/kinds/kind.ts';
import { backoff, condition, failing, readiness, type Verdict } from '../runtime/conditions.ts';
import type { Parent, Refusals } from '../runtime/controller.ts';
import type { Prepared, SourceInputs } from './prepare.ts';
import { parseDelivered } from './revision.ts';
import type { Reading } from './snapshot.ts';

/** Before a first delivery these mean that the source is still being set up, so `syncStatus` is Pending. */
const SETUP_REASONS = ['PathNotFound', 'DeviceNotFound', 'NoAgent', 'PinMissing'];

export interface Report {
  status: DeliveryStatus;
  recheckSeconds: number | undefined;
}

/** A provider says whether its own result needs a timer. Any other fault needs one if its reason says so. */
export const recheckSecondsOf = (
  parent: Parent,
  reading: Reading,
  fault: Fault | undefined,
  now: Date,
): number | undefined =>
  reading.needsRequeue || (fault !== reading.result && fault?.retry === 'retry') ? backoff(parent, now) : undefined;

/** The record of the last delivery stays, unless `fields` replaces it. */
export function report(
  { parent, reading, now }: SourceInputs,
  verdict: Verdict,
  fields: DeliveryStatus,
  fault?: Fault,
): Report {
  const { lastSyncTime, hsmChecksum, secretChecksum, version, revision, syncedGeneration, forceSync } =
    parent.status ?? {};
  const status = {
    lastSyncTime,
    hsmChecksum,
    secretChecksum,
    version,
    revision,
    syncedGeneration,
    ...fields,
    forceSync: (verdict.status === 'Unknown' ? undefined : pendingForceSync(parent)) ?? forceSync,
    conditions: readiness(parent, verdict, now),
  };
  return { status, recheckSeconds: recheckSecondsOf(parent, reading, fault, now) };
}

export function reportFailure(inputs: SourceInputs, fault: Fault, fields: DeliveryStatus = {}): Report {
  const pending = !inputs.parent.status?.lastSyncTime && SETUP_REASONS.includes(fault.reason);
  const syncStatus = pending ? 'Pending' : 'Error';
  return report(inputs, failing(fault), { ...fields, syncStatus, lastError: fault.message }, fault);
}

export function reportProgress(inputs: SourceInputs, { checksum }: Prepared, what: string): Report {
  const message = `${what} is being written; if this lasts, see this object's Events`;
  return report(
    inputs,
    { status: 'Unknown', reason: 'Delivering', message },
    { syncStatus: inputs.parent.status?.lastSyncTime ? 'OutOfSync' : 'Pending', hsmChecksum: checksum },
  );
}

/** The versions that can move on. A restore changes a version's store and epoch, but that is no new content. */
const versionsIn = (revision: string | undefined): string =>
  parseDelivered(revision)
    .flatMap(({ path, version, tag, pinned }) => (pinned ? [] : [path, version, tag]))
    .join();

export const isRecorded = (status: DeliveryStatus | undefined, { revision, checksum }: Prepared): boolean =>
  versionsIn(status?.revision) === versionsIn(revision) && status?.secretChecksum === checksum;

/** The status fields of a finished delivery. */
export function deliveredFields({ parent, now }: SourceInputs, prepared: Prepared, recreated = false): DeliveryStatus {
  const { checksum, version, revision } = prepared;
  const unchanged = !recreated && isRecorded(parent.status, prepared);
  return {
    syncStatus: 'InSync',
    lastSyncTime: (unchanged && parent.status?.lastSyncTime) || timestampOf(now),
    hsmChecksum: checksum,
    secretChecksum: checksum,
    version,
    revision: revision || undefined,
    syncedGeneration: parent.metadata.generation,
  };
}

export const mutatedIn = ({ status }: Parent): Condition | undefined =>
  status?.conditions?.find(({ type }) => type === 'Mutated');

/** Says that admission changes a target. Only a sync that leaves every target as wanted shows that it no longer does. */
export function withMutated(
  parent: Parent,
  status: CommonStatus,
  refusals: Refusals | undefined,
  now: Date,
): CommonStatus {
  const fault = [...(refusals?.values() ?? [])].find(({ reason }) => reason === 'Mutated');
  const last = readyOf(status)?.reason === 'InSync' ? undefined : mutatedIn(parent);
  const mutated = fault ? condition(parent, 'Mutated', { ...failing(fault), status: 'True' }, now) : last;
  return mutated ? { ...status, conditions: [...(status.conditions ?? []), mutated] } : status;
}
