import { isUtf8 } from 'node:buffer';
import { hash } from 'node:crypto';
import * as z from 'zod';
import { type Manifest, ObjectMeta, Secret, StringsByKey } from '../../api/kube/object.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../../api/kube/resource.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import type { SecretData } from '../../api/secret.ts';
import type { Effect, Patch } from '../runtime/controller.ts';

export type TargetKind = 'Secret' | 'ConfigMap';

/** A Secret, or a ConfigMap in the form of one. */
export interface Target extends Secret {
  kind: TargetKind;
  /** Set once `data` has hashes in place of the values: the seal that the values had. */
  seal?: string;
}

export interface Place extends ObjectName {
  kind: TargetKind;
}

export interface TargetSpec {
  at: Place;
  policy: 'Owned' | 'Kept' | 'Merged' | 'Once';
}

export interface FoundTarget extends TargetSpec {
  /** The object at that place, whoever it belongs to. */
  found: Target | undefined;
  /** Whether Metacontroller's cache has `found`, in this very version, as a child. */
  observed: boolean;
}

export interface Contents {
  type: string;
  immutable: boolean;
  data: SecretData;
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

const Data = StringsByKey.default({});
const mapped = (map: SecretData, change: (value: string) => string): SecretData =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

export const TARGETS: Record<TargetKind, { resource: Resource; schema: z.ZodType<Target> }> = {
  Secret: { resource: SECRETS, schema: Secret.transform((secret): Target => ({ ...secret, kind: 'Secret' })) },
  ConfigMap: {
    resource: CONFIG_MAPS,
    schema: z
      .object({ metadata: ObjectMeta, immutable: z.boolean().optional(), data: Data, binaryData: Data })
      .transform(({ data, binaryData, ...rest }): Target => ({
        ...rest,
        kind: 'ConfigMap',
        type: 'Opaque',
        data: { ...mapped(data, (text) => Buffer.from(text).toString('base64')), ...binaryData },
      })),
  },
};

/** No base64 text starts with "#". */
const hashOf = (value: string): string => `#${hash('sha256', value, 'base64')}`;
export const withHashes = (data: SecretData): SecretData => mapped(data, hashOf);

/** The merge patch that gives a target these values, and removes the keys `unwanted`. It is empty if there is nothing to do. */
export function dataPatch(
  { data: held }: Pick<Target, 'data'>,
  data: SecretData,
  unwanted: string[],
): Record<string, string | null> {
  const holds = (key: string, value: string): boolean => held[key] === value || held[key] === hashOf(value);
  return Object.fromEntries([
    ...unwanted.filter((key) => Object.hasOwn(held, key) && !Object.hasOwn(data, key)).map((key) => [key, null]),
    ...Object.entries(data).filter(([key, value]) => !holds(key, value)),
  ]);
}

export const isEmpty = (object: object): boolean => Object.keys(object).length === 0;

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

export const patchOf = ({ kind, metadata: target }: Target, patch: Patch, repeated = false): Effect => ({
  effect: 'patch',
  resource: TARGETS[kind].resource,
  target,
  patch,
  repair: repeated ? patch : undefined,
});

/**
 * Neither a type nor an immutable object's data can be changed, so this gives the effect that replaces such a target.
 * `repeated` says that the target was written as this very manifest.
 */
export function replacementOf(
  found: Target,
  { type, immutable, data }: Contents,
  manifest: Manifest,
  repeated: boolean,
): Effect | undefined {
  const changes = dataPatch(found, data, Object.keys(found.data));
  if (found.type === type && (!found.immutable || (immutable && isEmpty(changes)))) return undefined;
  const repair = repeated ? { ...bodyOf(found.kind, changes, true), type, immutable: immutable || null } : undefined;
  return { effect: 'replace', resource: TARGETS[found.kind].resource, target: found.metadata, manifest, repair };
}
