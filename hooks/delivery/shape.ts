import { Fault } from '../../api/fault.ts';
import { type DeliverySpec, REFUSED_TYPES } from '../../api/kinds/delivery.ts';
import { ANNOTATION, APP_NAME, CONTROLLER_UID_LABEL, GROUP, type ObjectName } from '../../api/names.ts';
import { excessOf, type SecretData, sortedEntries, TargetKey } from '../../api/secret.ts';
import { type Digest, keyIdOf } from '../runtime/digest.ts';
import type { SourceMetadata } from './snapshot.ts';
import type { Contents, Target } from './target.ts';

/** What a target is to hold. */
export interface Shape extends Contents {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  /** The revisions of its sources, so that an older version is never delivered over it. */
  revision: string;
  /** A keyed digest of the data, as its parent's status will record it. */
  checksum?: string;
  /** Labels and annotations to remove although another program wrote them, unless they are among the above. */
  stale?: Record<'labels' | 'annotations', string[]>;
}

const LABEL_TEXT = /^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?\//;
export const isLabelName = (name: string): boolean => LABEL_TEXT.test(name);
export const isLabelValue = (value: string): boolean => value === '' || LABEL_TEXT.test(value);

/** The keys that Kubernetes demands of a type: all of them, or for basic-auth one. */
const REQUIRED_KEYS = new Map([
  ['kubernetes.io/tls', ['tls.crt', 'tls.key']],
  ['kubernetes.io/dockerconfigjson', ['.dockerconfigjson']],
  ['kubernetes.io/dockercfg', ['.dockercfg']],
  ['kubernetes.io/ssh-auth', ['ssh-privatekey']],
  ['kubernetes.io/basic-auth', ['username', 'password']],
]);

function isJsonObject(base64: string): boolean {
  try {
    const value: unknown = JSON.parse(Buffer.from(base64, 'base64').toString());
    return value instanceof Object && !Array.isArray(value);
  } catch {
    return false;
  }
}

/**
 * Why the API server would refuse this data. Metacontroller would not tell the hook, and may have deleted the old
 * Secret by then.
 */
function refusalOf(type: string, data: SecretData): string | undefined {
  if (REFUSED_TYPES.includes(type)) return 'that type cannot be delivered';
  const wrong = Object.keys(data).find((key) => !TargetKey.safeParse(key).success);
  if (wrong !== undefined) return `${JSON.stringify(wrong)} cannot be a key`;
  const excess = excessOf(data);
  if (excess) return excess;
  const required = REQUIRED_KEYS.get(type) ?? [];
  const missing = required.filter((key) => data[key] === undefined || (key === 'ssh-privatekey' && !data[key]));
  if (missing.length > (type === 'kubernetes.io/basic-auth' ? 1 : 0))
    return `it lacks ${missing.map((key) => `"${key}"`).join(' and ')}`;
  const unparsed = required.find((key) => key.startsWith('.docker') && !isJsonObject(data[key] ?? ''));
  return unparsed && `"${unparsed}" is not a JSON object`;
}

function checkMetadata({ labels = {}, annotations = {} }: NonNullable<DeliverySpec['target']>): void {
  const isOurs = (name: string): boolean =>
    name === CONTROLLER_UID_LABEL || name.startsWith(`${GROUP}/`) || name.startsWith('metacontroller.k8s.io/');
  const bad = [...Object.keys(labels), ...Object.keys(annotations)].find(
    (name) => isOurs(name) || !isLabelName(name.replace(PREFIX, '')),
  );
  if (bad !== undefined)
    throw new Fault(
      'InvalidInput',
      `a target cannot have the label or annotation "${bad}"; it is not a valid name, or is the operator's own`,
    );
  const [name] = Object.entries(labels).find(([, value]) => !isLabelValue(value)) ?? [];
  if (name) throw new Fault('InvalidInput', `the value of the label "${name}" for the target is not a valid one`);
}

/** Proves that a target's data and revision are as they were delivered. */
const sealOf = (digest: Digest, target: ObjectName, revision: string | undefined, data: SecretData): string =>
  digest(target, [revision, sortedEntries(data)]);

/** The seal that a target would have, had it been delivered as it is now. */
export const currentSeal = ({ metadata, data, seal }: Target, digest: Digest): string =>
  seal ?? sealOf(digest, metadata, metadata.annotations[ANNOTATION.revision], data);

export const isIntact = (target: Target, digest: Digest): boolean =>
  target.metadata.annotations[ANNOTATION.digest] === currentSeal(target, digest);

/** A seal from before the digest key was replaced proves nothing, and shows no edit either. */
export function hasOldSeal({ metadata }: Target, digest: Digest): boolean {
  const keyId = keyIdOf(metadata.annotations[ANNOTATION.digest] ?? '');
  return keyId !== '' && keyId !== keyIdOf(digest(metadata, ''));
}

export const stampsOf = ({ revision, data }: Shape, target: ObjectName, digest: Digest): Record<string, string> => ({
  ...(revision && { [ANNOTATION.revision]: revision }),
  [ANNOTATION.digest]: sealOf(digest, target, revision || undefined, data),
});

/** Fails unless the API server would take the target. */
export function shapeOf(
  { secretType, target = {} }: Pick<DeliverySpec, 'secretType' | 'target'>,
  data: SecretData,
  revision: string,
  source?: SourceMetadata,
): Shape {
  const whole = target.policy !== 'Merged';
  const type = (whole && target.kind !== 'ConfigMap' && secretType) || 'Opaque';
  const refusal = refusalOf(type, data);
  if (refusal) {
    const what = target.kind === 'ConfigMap' ? 'a ConfigMap' : `a Secret of type ${type}`;
    throw new Fault(
      'InvalidSecret',
      `${source ? `"${source.path}"` : 'the data'} cannot be ${what}: ${refusal}; correct it at its source, or in the spec`,
    );
  }
  checkMetadata(target);
  const described = whole ? source : undefined;
  return {
    type,
    immutable: target.immutable === true,
    data: Object.fromEntries(sortedEntries(data)),
    labels: { ...described?.labels, ...(whole && { 'managed-by': APP_NAME }), ...target.labels },
    annotations: { ...described?.annotations, ...target.annotations },
    revision,
  };
}
