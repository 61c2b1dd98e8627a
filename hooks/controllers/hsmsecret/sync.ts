import { Fault } from '../../../api/fault.ts';
import type { HSMSecret, HSMSecretStatus } from '../../../api/kinds/hsm-secret.ts';
import type { Resource } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { deliver, type Delivery, hold, isChildOf, type Targets } from '../../delivery/child.ts';
import { withdraw, write, type Writer } from '../../delivery/direct.ts';
import { isIntact } from '../../delivery/shape.ts';
import type { Target } from '../../delivery/target.ts';
import { ownerOf } from '../../runtime/children.ts';
import { exposure } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import { forcedSync } from '../../providers/hsm/gather.ts';
import {
  deliveredFields,
  type Inputs,
  mustWithdraw,
  prepare,
  type Prepared,
  report,
  type Report,
  reportFailure,
  reportProgress,
} from './prepare.ts';

export interface SecretInputs extends Inputs {
  resource: Resource;
  parent: HSMSecret;
  targets: Targets;
  /** Metacontroller's cache still shows a child that has been let go. Any answer would have it deleted. */
  letGo: boolean;
}

export const wantsChild = ({ spec: { target } }: HSMSecret): boolean =>
  target?.kind !== 'ConfigMap' && (target?.policy ?? 'Owned') === 'Owned';

const writerOf = ({ resource, parent, digest, targets }: SecretInputs): Writer => ({
  resource,
  parent,
  digest,
  deliveredUid: targets.deliveredUid,
});

/** The parent's own whole target, if nobody has changed it since it was delivered. */
function intactTarget({ resource, parent, targets: { target }, digest }: SecretInputs): Target | undefined {
  return target?.metadata.annotations[ANNOTATION.owner] === ownerOf(resource, parent) && isIntact(target, digest)
    ? target
    : undefined;
}

function deliveredRevision(inputs: SecretInputs): string | undefined {
  const {
    parent,
    targets,
    source: { result },
  } = inputs;
  // Deleting the target is how a person accepts what a majority holds, after a token was restored from a copy.
  const quorate =
    !(result instanceof Fault) && result.every(({ records }) => records.every((fetched) => fetched.quorate));
  if (!targets.target && quorate) return undefined;
  return intactTarget(inputs)?.metadata.annotations[ANNOTATION.revision] ?? parent.status?.revision;
}

function isPaused(inputs: SecretInputs, { checksum, revision }: Prepared): boolean {
  const { parent, targets } = inputs;
  const before = parent.status;
  if (
    parent.spec.autoSync !== false ||
    before?.syncedGeneration !== parent.metadata.generation ||
    forcedSync(parent) !== undefined
  )
    return false;
  const standing = parent.spec.target?.policy === 'Merged' ? targets.target : intactTarget(inputs);
  return standing !== undefined && !((before?.revision ?? '') === revision && before?.secretChecksum === checksum);
}

function deliveryOf(inputs: SecretInputs, shape: Prepared): (Delivery & { leave?: boolean }) | Fault {
  const { resource, parent, targets, digest } = inputs;
  if (wantsChild(parent)) return deliver(resource, parent, shape, targets, digest);
  const effects = write(writerOf(inputs), shape, targets.at, targets.target);
  if (effects instanceof Fault) return effects;
  if (effects.length === 0) return { children: [], kept: [], effects, delivered: targets.target };
  return { ...hold(parent, targets), effects, leave: targets.target && isChildOf(parent, targets.target) };
}

function decision(
  { parent, targets: { target }, now }: SecretInputs,
  delivery: Delivery,
  { status, recheckSeconds }: Report,
  secretRef = parent.status?.secretRef,
): Decision<HSMSecretStatus> {
  const conditions = [
    ...(status.conditions ?? []),
    ...exposure(parent, target && isChildOf(parent, target) ? [target] : [], now),
  ];
  return { ...delivery, status: { ...status, secretRef, conditions }, recheckSeconds };
}

export function syncSecret(inputs: SecretInputs): Decision<HSMSecretStatus> {
  const { parent, targets } = inputs;
  const { at, target, strays } = targets;
  if (inputs.letGo) return { leave: true };
  const failed = (fault: Fault, delivery = hold(parent, targets)): Decision<HSMSecretStatus> =>
    decision(inputs, delivery, reportFailure(inputs, fault));

  const shape = prepare(inputs, deliveredRevision(inputs), `delete the ${at.kind}`);
  if (shape instanceof Fault) {
    if (!mustWithdraw(inputs)) return failed(shape);
    return failed(shape, {
      children: [],
      kept: [],
      effects: target && !isChildOf(parent, target) ? withdraw(writerOf(inputs), target, true) : [],
    });
  }
  if (isPaused(inputs, shape)) {
    const message = `${shape.what} waits, because spec.autoSync is false`;
    return decision(
      inputs,
      hold(parent, targets),
      report(
        inputs,
        { status: 'True', reason: 'Paused', message },
        { syncStatus: 'OutOfSync', hsmChecksum: shape.checksum },
      ),
    );
  }

  const delivery = deliveryOf(inputs, shape);
  if (delivery instanceof Fault) return failed(delivery);
  if (!delivery.delivered) return decision(inputs, delivery, reportProgress(inputs, shape, `${at.kind} ${at.name}`));

  const { uid } = delivery.delivered.metadata;
  const verdict = { status: 'True', reason: 'InSync', message: `${at.kind} ${at.name} holds ${shape.what}` } as const;
  const effects = strays.flatMap((stray) => withdraw(writerOf(inputs), stray, false));
  const fields = deliveredFields(inputs, shape, parent.status?.secretRef?.uid !== uid);
  return decision(inputs, { ...delivery, effects }, report(inputs, verdict, fields), { apiVersion: 'v1', ...at, uid });
}
