import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { controllerOf, ObjectMeta, Secret, type Stored } from '../../api/kube/object.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf, type ObjectName } from '../../api/names.ts';
import type { SecretData } from '../../api/secret.ts';
import { ownerOf } from '../runtime/children.ts';

export type TargetKind = 'Secret' | 'ConfigMap';

/** A Secret, or a ConfigMap in the form of one. */
export interface Target extends Secret {
  kind: TargetKind;
}

export interface Place extends ObjectName {
  kind: TargetKind;
}

export const placeKey = (place: Place): string => `${place.kind}/${keyOf(place)}`;
export const placeOf = ({ kind, metadata: { namespace, name } }: Target): Place => ({ kind, namespace, name });

const Strings = z.record(z.string(), z.string()).default({});
const mapped = (map: SecretData, change: (value: string) => string): SecretData =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

export const TARGETS: Record<TargetKind, { resource: Resource; schema: z.ZodType<Target> }> = {
  Secret: { resource: SECRETS, schema: Secret.transform((secret): Target => ({ ...secret, kind: 'Secret' })) },
  ConfigMap: {
    resource: CONFIG_MAPS,
    schema: z
      .object({ metadata: ObjectMeta, immutable: z.boolean().optional(), data: Strings, binaryData: Strings })
      .transform(({ data, binaryData, ...rest }): Target => ({
        ...rest,
        kind: 'ConfigMap',
        type: 'Opaque',
        data: { ...mapped(data, (text) => Buffer.from(text).toString('base64')), ...binaryData },
      })),
  },
};

/** The fields that hold `data`, for a manifest or a merge patch. A null removes a key. */
export function bodyOf(kind: TargetKind, data: Record<string, string | null>, patch: boolean): object {
  if (kind === 'Secret') return { data };
  const entries = Object.entries(data).map(([key, value]) => {
    const bytes = Buffer.from(value ?? '', 'base64');
    return {
      key,
      text: value !== null && isUtf8(bytes) ? bytes.toString() : null,
      binary: isUtf8(bytes) ? null : value,
    };
  });
  const field = (name: 'text' | 'binary'): object =>
    Object.fromEntries(entries.flatMap((entry) => (patch || entry[name] !== null ? [[entry.key, entry[name]]] : [])));
  return { data: field('text'), binaryData: field('binary') };
}

export const consents = (target: Target, annotation: string, { metadata }: Stored): boolean =>
  (target.metadata.annotations[annotation] ?? '')
    .split(',')
    .some((word) => ['true', metadata.name].includes(word.trim()));

/** Whether the whole of `target` is this parent's, or may become so. */
export function mayTake(
  resource: Resource,
  parent: Stored,
  target: Target,
  deliveredUid: string | undefined,
  heritage?: string,
): boolean {
  const { annotations, uid, namespace } = target.metadata;
  const controller = controllerOf(target);
  if (controller)
    return (
      controller.kind === resource.kind &&
      controller.name === parent.metadata.name &&
      ['', namespace].includes(parent.metadata.namespace)
    );
  if (consents(target, ANNOTATION.adopt, parent)) return true;
  const owner = annotations[ANNOTATION.owner];
  // One that was only merged into was never the parent's.
  return owner === undefined
    ? (uid === deliveredUid || (heritage !== undefined && heritage in annotations)) &&
        !consents(target, ANNOTATION.merge, parent) &&
        !(ANNOTATION.written in annotations)
    : owner === ownerOf(resource, parent);
}

const Names = z.array(z.string());
const Marks = z.record(z.string(), z.object({ keys: Names, labels: Names, annotations: Names }));
export type Marks = z.infer<typeof Marks>;

/** By parent, the names of what it has written into an object that is not its child, so that it can take them out. */
export function marksOf({ metadata }: Stored): Marks {
  try {
    return Marks.parse(JSON.parse(metadata.annotations[ANNOTATION.written] ?? '{}'));
  } catch {
    return {};
  }
}
