import { attempt, Fault } from '../../../api/fault.ts';
import { type Condition, timestampOf } from '../../../api/kinds/kind.ts';
import type { KMSSecret, KMSSecretStatus } from '../../../api/kinds/kms-secret.ts';
import { keyOf, KMS_GROUP } from '../../../api/names.ts';
import { allDelivered, deliver, type Targets } from '../../delivery/deliver.ts';
import { secretsOf } from '../../delivery/snapshot.ts';
import { recheckSecondsOf } from '../../delivery/status.ts';
import { type FoundTarget, placeKey } from '../../delivery/target.ts';
import { doubtOf } from '../../providers/infisical/listing.ts';
import { type InfisicalReading, recordedFolders } from '../../providers/infisical/provider.ts';
import { POLL_SECONDS, timingOf } from '../../providers/infisical/timing.ts';
import { condition, failing, readiness, type Verdict } from '../../runtime/conditions.ts';
import type { Decision, Effect } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { type Choice, choose, clashOf, type Doubt } from './choice.ts';
import { type KmsTarget, shapeFor } from './targets.ts';

export interface KmsReading extends InfisicalReading {
  /** By namespace, why no target may be written there. */
  refusals?: Map<string, Fault>;
}

interface KmsInputs extends Targets<KmsTarget & FoundTarget> {
  parent: KMSSecret;
  reading: KmsReading;
  /** How many workloads that opt in to restarts use a target. */
  workloads: number;
  digest: Digest;
  now: Date;
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
const ok = (message: string): Verdict => ({ status: 'True', reason: 'OK', message });

function desiredFor({ parent, reading, digest }: KmsInputs, target: KmsTarget & FoundTarget, doubt: Doubt): Choice {
  const [{ result, refusals }, { at, policy }] = [reading, target];
  if (result instanceof Fault) return { shape: result };
  const refusal = refusals?.get(at.namespace);
  if (refusal) return { shape: refusal };
  if (policy === 'Owned' && at.namespace !== parent.metadata.namespace)
    return {
      shape: new Fault('InvalidInput', `${at.kind} ${keyOf(at)} cannot have an owner in another namespace; use Orphan`),
    };
  return choose(parent, target, reading, doubt, (snapshot) => {
    const shape = attempt(() => shapeFor(parent, target, snapshot ?? result, digest));
    return shape instanceof Fault ? new Fault(shape.reason, `${at.kind} ${keyOf(at)}: ${shape.message}`) : shape;
  });
}

function streamVerdict(stream: NonNullable<KmsReading['stream']>): Verdict {
  if (stream === 'open') return { status: 'True', reason: 'Streaming', message: 'changes arrive as they happen' };
  if (stream === 'connecting')
    return { status: 'Unknown', reason: 'Connecting', message: 'the stream is being opened' };
  return { ...failing(stream), message: `${stream.message}; polling at least every ${POLL_SECONDS} s instead` };
}

/** The three conditions of the original KMS operator, with its reasons, and those that only warn. */
function detailsOf(
  { parent, reading, workloads, now }: KmsInputs,
  fault: Fault | undefined,
  clash: Verdict | undefined,
): Condition[] {
  const failed = (reason: string): Verdict => ({ status: 'False', reason, message: fault?.message ?? '' });
  const { result, strategy, stream } = reading;
  const { warning } = timingOf(parent.spec);
  const verdicts = {
    [`${KMS_GROUP}/LoadedKMSToken`]: strategy ? ok(`logged in with the strategy ${strategy}`) : failed('Error'),
    [`${KMS_GROUP}/ReadyToSyncSecrets`]:
      fault || result instanceof Fault ? failed('Error') : ok(`read ${counted(secretsOf(result).length, 'key')}`),
    [`${KMS_GROUP}/AutoRedeployReady`]: fault
      ? failed('Stopped')
      : ok(`a change restarts ${counted(workloads, 'workload')}`),
    KeyClash: clash,
    InstantUpdates: stream && streamVerdict(stream),
    IntervalIgnored: warning ? ({ status: 'True', reason: 'InvalidInterval', message: warning } as const) : undefined,
  };
  return Object.entries(verdicts).flatMap(([type, verdict]) => (verdict ? condition(parent, type, verdict, now) : []));
}

/** An Event for an invalid interval, unless status already has this very warning. */
function intervalWarning({ spec, status }: KMSSecret): Effect[] {
  const { warning } = timingOf(spec);
  if (!warning || status?.conditions?.some(({ message }) => message === warning)) return [];
  return [{ effect: 'event', type: 'Warning', reason: 'InvalidInterval', message: warning }];
}

export function syncKmsSecret(inputs: KmsInputs): Decision<KMSSecretStatus> {
  const { parent, reading, targets, now } = inputs;
  const sourceFault = reading.result instanceof Fault ? reading.result : undefined;
  const { listing, scope = '' } = reading;
  const doubt = listing && doubtOf(listing, recordedFolders(parent, scope));
  const choices = targets.map((target) => desiredFor(inputs, target, doubt));
  const shapes = choices.map(({ shape }) => shape);
  const { states, writes } = deliver(
    inputs,
    (_target, index) => shapes[index] ?? 'keep',
    // An invalid spec has no targets, which must not count as all of them being delivered.
    (all) => !sourceFault && allDelivered(all),
  );

  const before = new Map(parent.status?.targets?.map((target) => [placeKey(target), target]));
  const records = targets.flatMap(({ at }, index) => {
    const [shape, last] = [shapes[index], before.get(placeKey(at))];
    const checksum = states[index] === 'delivered' && !(shape instanceof Fault) ? shape?.checksum : undefined;
    const record = checksum && checksum !== last?.checksum ? { ...at, checksum, lastSyncTime: timestampOf(now) } : last;
    const { firstImportWins } = shape instanceof Fault || !shape ? (last ?? {}) : (choices[index] ?? {});
    return record ? { ...record, firstImportWins } : [];
  });

  // A target's order of imports is known only from the lack of `listed`, until it has a record of its own.
  const unsettled = choices.some(
    ({ heldBack, firstImportWins }, index) =>
      heldBack || (firstImportWins && !parent.status?.listed && states[index] !== 'delivered'),
  );
  const fault = sourceFault ?? states.find((state) => state instanceof Fault);
  let verdict: Verdict = { status: 'True', reason: 'InSync', message: `${counted(targets.length, 'target')} in sync` };
  if (fault) verdict = failing(fault);
  else if (states.includes('writing') || states.includes('kept'))
    verdict = { status: 'Unknown', reason: 'Delivering', message: "writing; if this lasts, see this object's Events" };
  return {
    status: {
      lastSyncTime: records
        .map(({ lastSyncTime }) => lastSyncTime)
        .toSorted()
        .at(-1),
      targets: records.length > 0 ? records : undefined,
      listed: listing && !unsettled ? { scope, folders: listing.folders } : parent.status?.listed,
      conditions: [...readiness(parent, verdict, now), ...detailsOf(inputs, fault, clashOf(listing, choices))],
    },
    effects: [...writes.effects, ...intervalWarning(parent)],
    recheckSeconds: recheckSecondsOf(parent, reading, fault, now),
  };
}
