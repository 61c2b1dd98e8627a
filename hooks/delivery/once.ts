// The policy Once: the target is created if it has never been seen, and from then on belongs to another controller.
import { Fault } from '../../api/fault.ts';
import type { HSMSecretStatus } from '../../api/kinds/hsm-secret.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import { pendingForceSync } from '../../api/kinds/delivery.ts';
import { ANNOTATION, keyOf } from '../../api/names.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Decision, Effect } from '../runtime/controller.ts';
import { releaseOf } from './child-writer.ts';
import { deliver } from './deliver.ts';
import { consents } from './ownership.ts';
import { prepare, type Prepared } from './prepare.ts';
import type { SingleTargetInputs, SingleTargetParent } from './single-parent.ts';
import { isConfirmed } from './snapshot.ts';
import { report, type Report, reportFailure, reportProgress } from './status.ts';
import { bodyOf, patchOf, type Place, placeKey, type Target, TARGETS } from './target.ts';

function pushAnnotations(parent: SingleTargetParent): Record<string, string> {
  const { pushBack, hsmPath, deviceRef } = parent.spec;
  if (!pushBack) return {};
  const device = deviceRef && { [ANNOTATION.pushDevice]: [deviceRef.namespace ?? [], deviceRef.name].flat().join('/') };
  return { [ANNOTATION.push]: hsmPath ?? parent.metadata.name, ...device };
}

/** The revision lets a push replace that version, even if the Secret is changed before it is first pushed. */
function creationOf(parent: SingleTargetParent, { kind, ...at }: Place, shape: Prepared): Effect {
  const annotations = { ...shape.annotations, ...pushAnnotations(parent), [ANNOTATION.revision]: shape.revision };
  const manifest = {
    apiVersion: 'v1',
    kind,
    metadata: { ...at, labels: parent.spec.target?.labels, annotations },
    ...bodyOf(kind, shape.data, false),
    ...(kind === 'Secret' && { type: shape.type }),
    ...(shape.immutable && { immutable: true }),
  };
  return { effect: 'create', resource: TARGETS[kind].resource, manifest };
}

/** Pushing shows a Secret's values to whoever reads the path, so one that was there before must consent. */
function startPushing(parent: SingleTargetParent, found: Target): Effect[] | Fault {
  const annotations = pushAnnotations(parent);
  const path = annotations[ANNOTATION.push];
  if (path === undefined || ANNOTATION.push in found.metadata.annotations) return [];
  const consent = [ANNOTATION.takeOver, ANNOTATION.adopt].some((name) => consents(found, name, parent.metadata.name));
  if (consent) return [patchOf(found, { metadata: { annotations } })];
  const fix = `annotate it with ${ANNOTATION.push}: ${path}`;
  return new Fault('Conflict', `Secret ${keyOf(found.metadata)} was there already, and is not pushed; ${fix}`);
}

export function syncOnce(inputs: SingleTargetInputs, at: Place): Decision<HSMSecretStatus> {
  const { parent, owner, reading, now } = inputs;
  const found = inputs.targets[0]?.found;
  if (found?.metadata.annotations[ANNOTATION.owner] === ownerOf(owner.resource, parent))
    return { leave: true, effects: [releaseOf(owner, found)] };

  const before = parent.status?.secretRef;
  // With its uid, the target would pass for this parent's own under another policy.
  const secretRef = found ? { apiVersion: 'v1', ...at } : before;
  const { writes } = deliver({ ...inputs, targets: [] }, () => 'keep');
  const decision = ({ status, recheckSeconds }: Report, effects: Effect[] = []): Decision<HSMSecretStatus> => ({
    ...writes,
    effects: [...writes.effects, ...effects],
    status: { ...status, secretRef },
    recheckSeconds,
  });

  const wasSeen = before?.kind === at.kind && before.name === at.name && pendingForceSync(parent) === undefined;
  if (found || wasSeen) {
    const effects = found ? startPushing(parent, found) : [];
    if (effects instanceof Fault) return decision(reportFailure(inputs, effects));
    const verdict = {
      status: 'True',
      reason: 'HandedOver',
      message: `${at.kind} ${at.name} is left to others`,
    } as const;
    const fields = { syncStatus: 'InSync', lastSyncTime: parent.status?.lastSyncTime ?? timestampOf(now) } as const;
    return decision(report(inputs, verdict, fields), effects);
  }
  const prepared = prepare(inputs);
  if (prepared instanceof Fault) return decision(reportFailure(inputs, prepared));
  // Nothing would ever correct an old value.
  if (!(reading.result instanceof Fault) && !isConfirmed(reading.result))
    return decision(reportFailure(inputs, new Fault('NoQuorum', 'too few tokens are present to rule out newer data')));
  const refusal = inputs.refusals?.get(placeKey(at));
  if (refusal) return decision(reportFailure(inputs, new Fault('WriteFailed', refusal.message)));
  const progress = reportProgress(inputs, prepared, `${at.kind} ${at.name}`);
  return decision(progress, [creationOf(parent, at, prepared)]);
}
