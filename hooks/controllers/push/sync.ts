import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../../api/fault.ts';
import { REFUSED_TYPES } from '../../../api/kinds/delivery.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import type { SecretRecord } from '../../../api/record.ts';
import type { Change } from '../../../api/wire/agent.ts';
import type { Decision } from '../../runtime/controller.ts';

/** Nothing announces to a Secret that a token or a grant has come. */
const RETRY_SECONDS = 10;

export function pushPath({ metadata }: Secret): string {
  const asked = metadata.annotations[ANNOTATION.push] ?? '';
  return asked === 'true' ? keyOf(metadata) : asked;
}

/** Why this Secret is not pushed at all. `deliverer` is an object that writes it now. */
export function pushRefusal(secret: Secret, deliverer: string | undefined): Fault | undefined {
  if (REFUSED_TYPES.includes(secret.type))
    return new Fault('InvalidInput', `a Secret of type ${secret.type} is never pushed; remove the annotation`);
  if (deliverer)
    return new Fault('Conflict', `${deliverer} writes this Secret, so pushing it could loop; remove one of the two`);
  return Object.keys(secret.data).length === 0
    ? new Fault('InvalidSecret', 'the Secret is empty, so the token is left as it is')
    : undefined;
}

/** The write that brings the token up to date, if one is needed. A record names the one Secret that may replace it. */
export function pushChange(secret: Secret, held: SecretRecord | undefined): Change | Fault | undefined {
  const source = `Secret/${keyOf(secret.metadata)}/${secret.metadata.uid}`;
  const [same, ours] = [isDeepStrictEqual(held?.data, secret.data), held?.metadata.source === source];
  // Two Secrets with equal data must not take a path from each other without end.
  const anothers =
    held?.metadata.source?.startsWith('Secret/') &&
    !held.metadata.source.startsWith(`Secret/${keyOf(secret.metadata)}/`);
  if (same && (ours || anothers)) return undefined;
  if (held && !same && !ours)
    return new Fault(
      'Conflict',
      `"${held.head.path}" holds other data, which this Secret did not push; choose another path, or delete that one`,
    );
  return { kind: 'replace', data: secret.data, metadata: { ...held?.metadata, source } };
}

export interface PushInputs {
  secret: Secret;
  /** The version that holds the Secret's data. */
  outcome: number | Fault;
}

/** A Secret has no status, so the outcome goes into an annotation. */
export function syncPush({ secret, outcome }: PushInputs): Decision<never> {
  const { metadata } = secret;
  const { reason, message } =
    outcome instanceof Fault ? outcome : { reason: 'Pushed', message: `version ${outcome} of "${pushPath(secret)}"` };
  const recheckSeconds = outcome instanceof Fault && outcome.outcome !== 'invalid' ? RETRY_SECONDS : undefined;
  const said = `${reason}: ${message}`;
  if (metadata.annotations[ANNOTATION.pushStatus] === said) return { recheckSeconds };
  const patch = { metadata: { annotations: { [ANNOTATION.pushStatus]: said } } };
  return {
    effects: [
      { effect: 'patch', resource: SECRETS, target: metadata, resourceVersion: metadata.resourceVersion, patch },
      { effect: 'event', type: outcome instanceof Fault ? 'Warning' : 'Normal', reason, message },
    ],
    recheckSeconds,
  };
}
