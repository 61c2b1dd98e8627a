import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../../api/fault.ts';
import { REFUSED_TYPES } from '../../../api/kinds/delivery.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION, GROUP, keyOf } from '../../../api/names.ts';
import type { SecretRecord } from '../../../api/record.ts';
import type { Change } from '../../../api/wire/agent.ts';
import { parseDelivered } from '../../delivery/revision.ts';
import type { Decision } from '../../runtime/controller.ts';
import { normal, warning } from '../../runtime/events.ts';

/** Pushed Secrets are not cached, so nothing requeues one when a token or a grant arrives. */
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

/** In a pushed record's labels: the id of the version that the push replaced. */
const PUSHED_OVER = `${GROUP}/pushed-over`;

const versionName = (secret: Secret, version: number): string => `version ${version} of "${pushPath(secret)}"`;

/** An update or a rollback by a person keeps the record's `source`, so that alone does not say who wrote this version. */
const isPushed = (secret: Secret, { head, metadata }: SecretRecord): boolean =>
  (metadata.labels?.[PUSHED_OVER] ?? '') === (head.replaces[0] ?? '') ||
  secret.metadata.annotations[ANNOTATION.pushStatus] === `Pushed: ${versionName(secret, head.version)}`;

/** Whether the Secret was created from this very version, under the policy Once. */
const isSeed = ({ metadata }: Secret, { head }: SecretRecord): boolean =>
  parseDelivered(metadata.annotations[ANNOTATION.revision]).some(
    ({ path, version, epoch }) => path === head.path && version === head.version && epoch === head.epoch,
  );

/** The write that brings the token up to date, if one is needed. A Secret replaces only a version that it pushed. */
function pushChange(secret: Secret, stored: SecretRecord | undefined): Change | Fault | undefined {
  const source = `Secret/${keyOf(secret.metadata)}/${secret.metadata.uid}`;
  const same = isDeepStrictEqual(stored?.data, secret.data);
  const ours = stored && ((stored.metadata.source === source && isPushed(secret, stored)) || isSeed(secret, stored));
  const isClaimed = ours && stored.metadata.source === source;
  // Two Secrets with equal data must not take a path from each other without end.
  const anothers =
    stored?.metadata.source?.startsWith('Secret/') &&
    !stored.metadata.source.startsWith(`Secret/${keyOf(secret.metadata)}/`);
  if (same && (isClaimed || anothers)) return undefined;
  if (stored && !same && !ours)
    return new Fault(
      'Conflict',
      `${versionName(secret, stored.head.version)} has other data, which this Secret did not push; give the Secret that data, choose another path, or delete that one`,
    );
  const labels = stored && { labels: { ...stored.metadata.labels, [PUSHED_OVER]: stored.head.id } };
  return { kind: 'replace', data: secret.data, metadata: { ...stored?.metadata, ...labels, source } };
}

export interface TokenWrite {
  change: Change;
  ifVersion: number | undefined;
}

export interface PushInputs {
  secret: Secret;
  /** What is at the path, if anything. A Fault if it cannot be read, or the Secret may not be pushed. */
  stored: SecretRecord | Fault | undefined;
  /** Once the write has been made: the version that it gave. */
  written?: number | Fault;
}

export function syncPush({ secret, stored, written }: PushInputs): Decision<never, TokenWrite> {
  if (written !== undefined) return report(secret, written);
  if (stored instanceof Fault) return report(secret, stored);
  const change = pushChange(secret, stored);
  if (!change || change instanceof Fault) return report(secret, change ?? stored?.head.version ?? 0);
  // A record in upstream's layout may have no version to compare.
  return { write: { change, ifVersion: stored ? stored.head.version || undefined : 0 } };
}

/** A Secret has no status, so the outcome goes into an annotation. A number is the version that holds its data. */
function report(secret: Secret, outcome: number | Fault): Decision<never> {
  const { reason, message } =
    outcome instanceof Fault ? outcome : { reason: 'Pushed', message: versionName(secret, outcome) };
  const recheckSeconds = outcome instanceof Fault && outcome.outcome !== 'invalid' ? RETRY_SECONDS : undefined;
  const said = `${reason}: ${message}`;
  if (secret.metadata.annotations[ANNOTATION.pushStatus] === said) return { recheckSeconds };
  const patch = { metadata: { annotations: { [ANNOTATION.pushStatus]: said } } };
  const event = (outcome instanceof Fault ? warning : normal)(reason, message);
  return { effects: [{ effect: 'patch', resource: SECRETS, target: secret.metadata, patch }, event], recheckSeconds };
}
