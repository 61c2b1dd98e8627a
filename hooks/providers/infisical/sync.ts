import { attempt, Fault } from '../../../api/fault.ts';
import { type Condition, timestampOf } from '../../../api/kinds/kind.ts';
import type { KMSSecret, KMSSecretStatus } from '../../../api/kinds/kms-secret.ts';
import { KMS_SECRETS } from '../../../api/kube/resource.ts';
import { keyOf, KMS_GROUP } from '../../../api/names.ts';
import { withdraw, write, type Writer } from '../../delivery/direct.ts';
import { placeKey, type Target } from '../../delivery/target.ts';
import { awaiting } from '../remote/awaiting.ts';
import type { Seen } from '../remote/follower.ts';
import { condition, failing, readiness, recheckFor, type Verdict } from '../../runtime/conditions.ts';
import type { Decision, Effect } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import type { Entry } from './entries.ts';
import type { KmsView } from './plan.ts';
import { type KmsTarget, shapeFor, VERSION } from './targets.ts';
import { POLL_SECONDS, timingOf } from './timing.ts';

export interface KmsInputs {
  parent: KMSSecret;
  seen: Seen<KmsView> | undefined;
  targets: (KmsTarget & { found: Target | undefined })[];
  /** What it wrote, and no longer lists. */
  strays: Target[];
  /** How many workloads that opt in to restarts use a target. */
  workloads: number;
  digest: Digest;
  now: Date;
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
const ok = (message: string): Verdict => ({ status: 'True', reason: 'OK', message });

const writerOf = ({ parent, digest }: KmsInputs, owned: boolean): Writer => ({
  resource: KMS_SECRETS,
  parent: { metadata: parent.metadata, spec: { target: { policy: owned ? 'Owned' : 'Kept' } } },
  digest,
  heritage: VERSION,
});

function stepOf(
  inputs: KmsInputs,
  target: KmsInputs['targets'][number],
  entries: Entry[],
): { effects: Effect[]; checksum: string } {
  const { at, found, owned } = target;
  if (owned && at.namespace !== inputs.parent.metadata.namespace)
    throw new Fault('InvalidInput', `${at.kind} ${keyOf(at)} cannot have an owner in another namespace; use Orphan`);
  const shape = attempt(() => shapeFor(inputs.parent, target, found, entries, inputs.digest));
  if (shape instanceof Fault) throw new Fault(shape.reason, `${at.kind} ${keyOf(at)}: ${shape.message}`);
  const effects = write(writerOf(inputs, owned), shape, at, found);
  if (effects instanceof Fault) throw effects;
  return { effects, checksum: shape.checksum };
}

function streamVerdict(stream: NonNullable<KmsView['stream']>): Verdict {
  if (stream === 'open') return { status: 'True', reason: 'Streaming', message: 'changes arrive as they happen' };
  if (stream === 'connecting')
    return { status: 'Unknown', reason: 'Connecting', message: 'the stream is being opened' };
  return { ...failing(stream), message: `${stream.message}; polling at least every ${POLL_SECONDS} s instead` };
}

/** The original's three conditions, with its reasons, and those about timing. */
function detailsOf(
  { parent, workloads, now }: KmsInputs,
  view: KmsView | Fault,
  fault: Fault | undefined,
): Condition[] {
  const failed = (reason: string): Verdict => ({ status: 'False', reason, message: fault?.message ?? '' });
  const { strategy, entries, loginFailed, stream } = view instanceof Fault ? { loginFailed: true } : view;
  const { warning } = timingOf(parent.spec);
  const verdicts = {
    [`${KMS_GROUP}/LoadedKMSToken`]: loginFailed ? failed('Error') : ok(`logged in with the strategy ${strategy}`),
    [`${KMS_GROUP}/ReadyToSyncSecrets`]:
      Array.isArray(entries) && !fault ? ok(`read ${counted(entries.length, 'key')}`) : failed('Error'),
    [`${KMS_GROUP}/AutoRedeployReady`]: fault
      ? failed('Stopped')
      : ok(`a change restarts ${counted(workloads, 'workload')}`),
    InstantUpdates: stream && streamVerdict(stream),
    IntervalIgnored: warning ? ({ status: 'True', reason: 'InvalidInterval', message: warning } as const) : undefined,
  };
  return Object.entries(verdicts).flatMap(([type, verdict]) => (verdict ? condition(parent, type, verdict, now) : []));
}

/** Each target is written by effects and on its own, so that one that fails stops no other. */
export function syncKms(inputs: KmsInputs): Decision<KMSSecretStatus> {
  const { parent, seen, targets, strays, now } = inputs;
  if (!seen) return awaiting(parent, now);
  const view = seen.value;
  const entries = view instanceof Fault ? view : view.entries;
  const before = new Map(parent.status?.targets?.map((target) => [placeKey(target), target]));

  const steps = targets.map((target) => {
    const refusal = view instanceof Fault ? view : view.refusals.get(target.at.namespace);
    const step = entries instanceof Fault ? entries : (refusal ?? attempt(() => stepOf(inputs, target, entries)));
    const last = before.get(placeKey(target.at));
    if (step instanceof Fault) return { fault: step, effects: [], record: last };
    const stands = step.effects.length > 0 || last?.checksum === step.checksum;
    return {
      effects: step.effects,
      record: stands ? last : { ...target.at, checksum: step.checksum, lastSyncTime: timestampOf(now) },
    };
  });
  const fault = entries instanceof Fault ? entries : steps.find((step) => step.fault)?.fault;
  const writes = steps.flatMap(({ effects }) => effects);
  const records = steps.flatMap(({ record }) => record ?? []);

  let verdict: Verdict = { status: 'True', reason: 'InSync', message: `${counted(targets.length, 'target')} in sync` };
  if (fault) verdict = failing(fault);
  else if (writes.length > 0)
    verdict = { status: 'Unknown', reason: 'Delivering', message: "writing; if this lasts, see this object's Events" };

  // After a rename, the old target stays until the new one is there.
  const pruned =
    verdict.status === 'True' ? strays.flatMap((stray) => withdraw(writerOf(inputs, true), stray, false)) : [];
  const conditions = [...readiness(parent, verdict, now), ...detailsOf(inputs, view, fault)];
  const { warning } = timingOf(parent.spec);
  const warned = parent.status?.conditions?.some(({ message }) => message === warning);
  const events: Effect[] =
    warning && !warned ? [{ effect: 'event', type: 'Warning', reason: 'InvalidInterval', message: warning }] : [];
  return {
    status: {
      ...seen.observed,
      lastSyncTime: records
        .map(({ lastSyncTime }) => lastSyncTime)
        .toSorted()
        .at(-1),
      targets: records.length > 0 ? records : undefined,
      conditions,
    },
    effects: [...writes, ...pruned, ...events],
    // The poll announces the end of its own faults.
    recheckSeconds: fault && fault !== entries ? recheckFor(fault, parent, now) : undefined,
  };
}
