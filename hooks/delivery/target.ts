import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { Fault } from '../../api/fault.ts';
import { controllerOf, type Manifest, ObjectMeta, Secret, type Stored } from '../../api/kube/object.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, type ObjectName } from '../../api/names.ts';
import type { SecretData } from '../../api/secret.ts';
import { holderOf, ownerOf } from '../runtime/children.ts';
import type { Effect, Patch } from '../runtime/controller.ts';
import type { Digest } from '../runtime/digest.ts';

export type TargetKind = 'Secret' | 'ConfigMap';

/** A Secret, or a ConfigMap in the form of one. */
export interface Target extends Secret {
  kind: TargetKind;
}

export interface Place extends ObjectName {
  kind: TargetKind;
}

/** The parent that targets are written for. */
export interface Owner {
  resource: Resource;
  parent: Stored;
  digest: Digest;
  /** Whether its controller declares Secrets as children. If not, every target is written by effects. */
  hasChildren?: boolean;
  /** The uid of the object that the parent last delivered, if it has just one. */
  deliveredUid?: string;
  /** An annotation that a former operator left on what it wrote. An object that has it may be taken over. */
  predecessorAnnotation?: string;
}

export interface TargetSpec {
  at: Place;
  policy: 'Owned' | 'Kept' | 'Merged';
}

export interface FoundTarget extends TargetSpec {
  /** The object at that place, whoever it belongs to. */
  found: Target | undefined;
  /** Whether Metacontroller's cache has `found`, in this very version, as a child. */
  observed: boolean;
}

/** What a writer does next for one target. */
export interface Step {
  child?: Manifest;
  effects?: Effect[];
  /** The target is exactly as wanted. */
  done: boolean;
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

export const wantsChild = ({ hasChildren }: Owner, { at, policy }: TargetSpec): boolean =>
  hasChildren === true && at.kind === 'Secret' && policy === 'Owned';

export const isChildOf = ({ parent, hasChildren }: Owner, target: Target): boolean =>
  hasChildren === true &&
  target.kind === 'Secret' &&
  controllerOf(target)?.uid === parent.metadata.uid &&
  target.metadata.labels[CONTROLLER_UID_LABEL] === parent.metadata.uid;

export const controllerReference = ({ resource: { apiVersion, kind }, parent }: Owner): object => ({
  apiVersion,
  kind,
  name: parent.metadata.name,
  uid: parent.metadata.uid,
  controller: true,
});

export const patchOf = ({ kind, metadata }: Target, patch: Patch): Effect => ({
  effect: 'patch',
  resource: TARGETS[kind].resource,
  target: metadata,
  resourceVersion: metadata.resourceVersion,
  patch,
});

/** Whether the whole of `target` is this parent's, or may become so. */
function mayTake({ resource, parent, deliveredUid, predecessorAnnotation }: Owner, target: Target): boolean {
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
  // An object that the parent only merged keys into has the delivered uid too, but was never the parent's.
  return owner === undefined
    ? (uid === deliveredUid || (predecessorAnnotation !== undefined && predecessorAnnotation in annotations)) &&
        !consents(target, ANNOTATION.merge, parent) &&
        !(ANNOTATION.written in annotations)
    : owner === ownerOf(resource, parent);
}

export function takeoverConflict(owner: Owner, target: Target): Fault | undefined {
  if (mayTake(owner, target)) return undefined;
  const consent = controllerOf(target)
    ? ''
    : `, or annotate it with ${ANNOTATION.adopt}: "true" to have it overwritten`;
  return new Fault(
    'Conflict',
    `${target.kind} ${keyOf(target.metadata)} belongs to ${holderOf(target)}; choose another name${consent}`,
  );
}

const Names = z.array(z.string());
const Marks = z.record(z.string(), z.object({ keys: Names, labels: Names, annotations: Names }));
type Marks = z.infer<typeof Marks>;

/** By parent, the keys, labels and annotations that its effects wrote into an object, so that it can remove them. */
export function marksOf({ metadata }: Stored): Marks {
  try {
    return Marks.parse(JSON.parse(metadata.annotations[ANNOTATION.written] ?? '{}'));
  } catch {
    return {};
  }
}
