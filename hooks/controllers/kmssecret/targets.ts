import { Fault } from '../../../api/fault.ts';
import type { KMSSecret, KmsTemplate } from '../../../api/kinds/kms-secret.ts';
import type { Stored } from '../../../api/kube/object.ts';
import { isAmong, TRACKING } from '../../../api/kube/tracking.ts';
import { CONTROLLER_UID_LABEL, GROUP, KMS_GROUP } from '../../../api/names.ts';
import { sortedEntries } from '../../../api/secret.ts';
import { type Shape, shapeOf } from '../../delivery/shape.ts';
import type { Snapshot } from '../../delivery/snapshot.ts';
import { type FoundTarget, placeKey, type Target, type TargetSpec } from '../../delivery/target.ts';
import { dataOf, type Dialect } from '../../delivery/values.ts';
import type { Digest } from '../../runtime/digest.ts';

export const VERSION = `${KMS_GROUP}/version`;
const TRACKED = { labels: `${KMS_GROUP}/managed-labels`, annotations: `${KMS_GROUP}/managed-annotations` };
const SYSTEM = ['kubectl.kubernetes.io/', 'kubernetes.io/', 'k8s.io/', 'helm.sh/'];
const GITOPS = [...TRACKING, 'argocd.argoproj.io/'];
const OURS = [`${GROUP}/`, 'metacontroller.k8s.io/', CONTROLLER_UID_LABEL, VERSION, ...Object.values(TRACKED)];

export interface KmsTarget extends TargetSpec {
  type: string | undefined;
  template: KmsTemplate | undefined;
}

/**
 * Every target of a spec, or why it has none. Admission refuses these mistakes, but not in objects stored before it.
 */
export function parseTargets({ metadata, spec }: KMSSecret): KmsTarget[] | Fault {
  const { managedSecretReference: one, managedKubeSecretReferences: many = [] } = spec;
  const targets = [
    ...(one?.secretName ? [one] : many).map(({ secretName, secretNamespace, ...rest }) => ({
      at: { kind: 'Secret', namespace: secretNamespace || metadata.namespace, name: secretName } as const,
      ...rest,
    })),
    ...(spec.managedKubeConfigMapReferences ?? []).map(({ configMapName, configMapNamespace, ...rest }) => ({
      at: { kind: 'ConfigMap', namespace: configMapNamespace || metadata.namespace, name: configMapName } as const,
      secretType: undefined,
      ...rest,
    })),
  ];
  const refusal =
    (one?.secretName &&
      many.length > 0 &&
      'has both managedSecretReference and managedKubeSecretReferences; keep one') ||
    ((targets.length === 0 || targets.some(({ at }) => !at.name)) && 'needs a target, and a name for each') ||
    (new Set(targets.map(({ at }) => placeKey(at))).size < targets.length && 'names one target twice; keep one');
  if (refusal) return new Fault('InvalidInput', `the spec ${refusal}`);
  return targets.map(({ at, secretType, creationPolicy, template }) => ({
    at,
    type: secretType,
    policy: creationPolicy === 'Owner' ? 'Owned' : 'Kept',
    template,
  }));
}

function metadataOf({ metadata }: Stored, template: KmsTemplate | undefined): Pick<Shape, 'labels' | 'annotations'> {
  if (template?.metadata) return { labels: {}, annotations: {}, ...template.metadata };
  const copy = (map: Record<string, string>, left: string[]): Record<string, string> =>
    Object.fromEntries(sortedEntries(map).filter(([name]) => !isAmong([...left, ...GITOPS, ...OURS], name)));
  const [labels, annotations] = [copy(metadata.labels, []), copy(metadata.annotations, SYSTEM)];
  const tracked = {
    [TRACKED.labels]: Object.keys(labels).join(),
    [TRACKED.annotations]: Object.keys(annotations).join(),
  };
  return { labels, annotations: { ...annotations, ...tracked } };
}

/** The labels and annotations to remove: with `template.metadata` all others, and without it those copied earlier. */
function staleIn({ metadata }: Target, template: KmsTemplate | undefined): NonNullable<Shape['stale']> {
  const names = (field: 'labels' | 'annotations', kept: string[]): string[] =>
    Object.keys(metadata[field]).filter(
      (name) =>
        !isAmong([`${GROUP}/`], name) &&
        (template?.metadata ? !isAmong(kept, name) : metadata.annotations[TRACKED[field]]?.split(',').includes(name)),
    );
  return { labels: names('labels', []), annotations: names('annotations', SYSTEM) };
}

const structOf = (value: Buffer, path = ''): Record<string, Buffer> => ({
  Value: value,
  SecretPath: Buffer.from(path),
});

/** As in the original KMS operator, a template sees each value as `{Value, SecretPath}`. */
const DIALECT: Dialect = { dotOf: ({ bytes, path }) => structOf(bytes, path), zero: structOf(Buffer.of()) };

export interface KmsShape extends Shape {
  checksum: string;
}

/** The version annotation is a keyed digest of the data. The original operator's CRC could be used to guess a value. */
export function shapeFor(
  parent: KMSSecret,
  { at, type, template, found }: KmsTarget & Pick<FoundTarget, 'found'>,
  { reads }: Snapshot,
  digest: Digest,
): KmsShape {
  const templates = template && { data: template.data ?? {}, includeAll: template.includeAllSecrets };
  const data = dataOf(reads, templates, { seed: Buffer.from(digest(at, 'salt')), dialect: DIALECT });
  const { labels, annotations } = metadataOf(parent, template);
  const shape = shapeOf({ secretType: type, target: { kind: at.kind, labels, annotations } }, data, '');
  const checksum = digest(at, sortedEntries(data));
  const stale = found && staleIn(found, template);
  return { ...shape, labels, annotations: { ...annotations, [VERSION]: checksum }, stale, checksum };
}
