import * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import type { Conflict, HSMPool, HSMPoolStatus, ReportingPod } from '../../../api/kinds/hsm-pool.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { noQuorum } from '../../../platform/pool/view.ts';
import { condition, failing, passing, readiness, type Verdict } from '../../runtime/conditions.ts';
import type { Decision, Effect } from '../../runtime/controller.ts';
import { sameJson } from '../../runtime/digest.ts';
import { oldPinHolders, pinSecretFault } from '../../providers/hsm/pin-state.ts';
import { followedPool, holdOf } from '../../providers/hsm/lineage.ts';
import type { PoolState } from '../../providers/hsm/pool-client.ts';
import { conflictsOf, mirroringOf, recipientsOf, withStanding } from './mirroring.ts';
import { type OldPinInputs, removeOldPin } from './old-pin.ts';
import { mergeById, readReport } from './reports.ts';
import { encryptedOf, movingOf, roomOf, type StorageInputs } from './storage.ts';

export interface PoolInputs {
  pool: HSMPool;
  /** What the owner names, if it names an HSMDevice that is in use. */
  owner: StorageInputs | undefined;
  oldPin?: OldPinInputs;
  now: Date;
}

const Time = z.iso.datetime();

type Phase = NonNullable<HSMPoolStatus['phase']>;

function phaseOf(pods: ReportingPod[], expected: number): Phase {
  const fresh = pods.filter((pod) => pod.fresh);
  if (pods.length === 0) return 'Pending';
  if (fresh.filter(({ discoveryStatus }) => discoveryStatus === 'completed').length >= expected) return 'Ready';
  return fresh.length < expected ? 'Partial' : 'Aggregating';
}

/** The phase follows the reports. `Ready` follows the streams, since a report outlives its agent. */
function verdictOf(live: PoolState): Verdict {
  const { view, outage } = live;
  // A wrong PIN Secret goes before a lost majority, which it may have caused: forgetting tokens would be no fix.
  const fault = outage ?? pinSecretFault(live) ?? (view.quorate ? undefined : noQuorum(view));
  if (fault) return failing(fault);
  return passing('Serving', `${view.members.length} of ${view.roster?.members.length} tokens are present`);
}

function conflictEvent({ path, version }: Conflict): Effect {
  const message = `version ${version} of "${path}" lost to a write that never saw it; \`kubectl hsm history ${path}\` shows both`;
  return { effect: 'event', type: 'Warning', reason: 'WriteConflict', message };
}

function statusOf({ pool, owner, now }: PoolInputs): HSMPoolStatus {
  if (!owner) {
    const cause = pool.metadata.ownerReferences.length > 0 ? 'its HSMDevice is gone' : 'no HSMDevice owns it';
    const fault = new Fault('DeviceNotFound', `this pool is not in use, because ${cause}; delete it`);
    const conditions = [
      condition(pool, 'DeviceAggregation', { ...failing(fault), reason: 'Error' }, now),
      ...readiness(pool, failing(fault), now),
    ];
    return {
      phase: 'Error',
      totalDevices: 0,
      availableDevices: 0,
      expectedPods: 0,
      followedPool: pool.status?.followedPool,
      conditions,
    };
  }
  const { device, daemonSet, pods, live } = owner;
  const hold = holdOf(device.metadata, pool, live.view);
  const reports = pods.map(readReport);
  const devices = mergeById(reports.flatMap((report) => report.devices)).map((each) => withStanding(each, live));
  const reportingPods = reports.map(({ pod }) => {
    const silence = live.silent.get(pod.nodeName);
    return { ...pod, error: pod.error ?? (silence && `the agent does not answer: ${silence}`) };
  });
  const expectedPods = daemonSet?.status.desiredNumberScheduled ?? 0;
  const phase = phaseOf(reportingPods, expectedPods);
  const message = `${reportingPods.filter(({ fresh }) => fresh).length} of ${expectedPods} agents are running`;
  const moving = movingOf(owner);
  const neededBy = oldPinHolders(live);
  return {
    phase,
    totalDevices: devices.length,
    availableDevices: devices.filter(({ available }) => available).length,
    expectedPods,
    aggregatedDevices: devices,
    reportingPods,
    mirroring: mirroringOf(live, pool.status?.mirroring),
    // Both stay as they were while no member is present.
    recipients: recipientsOf(live) ?? pool.status?.recipients,
    revoked: live.view.roster ? live.view.roster.revoked?.map(({ serial }) => serial) : pool.status?.revoked,
    conflicts: live.outage ? pool.status?.conflicts : conflictsOf(live),
    oldPin: neededBy && (neededBy.length > 0 ? { neededBy } : {}),
    lastBackupTime: Time.safeParse(pool.metadata.annotations[ANNOTATION.lastBackup]).data,
    followedPool: followedPool(pool, live.view),
    conditions: [
      condition(pool, 'DeviceAggregation', { status: 'True', reason: phase, message }, now),
      ...(hold ? [condition(pool, 'Delivering', failing(hold), now)] : []),
      condition(pool, 'Encrypted', encryptedOf(owner), now),
      condition(pool, 'HasRoom', roomOf(owner), now),
      ...(moving ? [condition(pool, 'Moving', moving, now)] : []),
      ...readiness(pool, verdictOf(live), now),
    ],
  };
}

export function syncPool(inputs: PoolInputs): Decision<HSMPoolStatus> {
  const { pool, now } = inputs;
  const status = {
    ...statusOf(inputs),
    observedGeneration: pool.metadata.generation,
    lastAggregationTime: pool.status?.lastAggregationTime,
  };
  const { effects = [], recheckSeconds } = removeOldPin(inputs.oldPin);
  if (sameJson(status, pool.status)) return { status, effects, recheckSeconds };
  const known = pool.status?.conflicts ?? [];
  const added = (status.conflicts ?? []).filter((conflict) => !known.some((other) => sameJson(other, conflict)));
  return {
    status: { ...status, lastAggregationTime: timestampOf(now) },
    effects: [...effects, ...added.map(conflictEvent)],
    recheckSeconds,
  };
}
