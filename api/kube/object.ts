import * as z from 'zod';

export const Strings = z.record(z.string(), z.string());

const isMap = (map: unknown): map is Record<string, unknown> => map instanceof Object && !Array.isArray(map);

/** Unlike `z.record`, it keeps a member called `__proto__`, which is a valid key of a Secret. */
export const Members = z.unknown().refine(isMap, { error: 'expected a map', abort: true });
export const StringsByKey = Members.refine(
  (map): map is Record<string, string> => Object.values(map).every((value) => typeof value === 'string'),
  'expected a map of strings',
).meta({ type: 'object', additionalProperties: { type: 'string' } });

export const OwnerReference = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
});
export type OwnerReference = z.infer<typeof OwnerReference>;

export const ObjectMeta = z.object({
  name: z.string(),
  namespace: z.string().default(''),
  uid: z.string(),
  resourceVersion: z.string(),
  generation: z.number().optional(),
  creationTimestamp: z.string(),
  deletionTimestamp: z.string().optional(),
  labels: Strings.default({}),
  annotations: Strings.default({}),
  ownerReferences: z.array(OwnerReference).default([]),
});
export type ObjectMeta = z.infer<typeof ObjectMeta>;

export interface Stored {
  metadata: ObjectMeta;
}

/** Any object that the API server has stored. */
export const KubeObject = z.looseObject({ metadata: ObjectMeta });
export type KubeObject = z.infer<typeof KubeObject>;

/** An object that is to be written. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  [field: string]: unknown;
}

export const Manifest: z.ZodType<Manifest> = z.looseObject({
  apiVersion: z.string().min(1),
  kind: z.string().min(1),
  metadata: z.looseObject({
    name: z.string().min(1),
    namespace: z.string().optional(),
    labels: Strings.optional(),
    annotations: Strings.optional(),
  }),
});

export const Secret = z.object({
  metadata: ObjectMeta,
  type: z.string().default('Opaque'),
  immutable: z.boolean().optional(),
  data: StringsByKey.default({}),
});
export type Secret = z.infer<typeof Secret>;

export const Pod = z.object({
  metadata: ObjectMeta,
  spec: z.object({ nodeName: z.string().default('') }),
  status: z.object({ phase: z.string().default('Pending'), podIP: z.string().optional() }).prefault({}),
});
export type Pod = z.infer<typeof Pod>;

export const DaemonSet = z.object({
  metadata: ObjectMeta,
  status: z.object({ desiredNumberScheduled: z.number().default(0) }).prefault({}),
});
export type DaemonSet = z.infer<typeof DaemonSet>;

/** An annotation that holds JSON. Anyone may edit an annotation, so one that is damaged counts as absent. */
export function jsonAnnotation<T>({ metadata }: Stored, name: string, schema: z.ZodType<T>): T | undefined {
  try {
    return name in metadata.annotations ? schema.parse(JSON.parse(metadata.annotations[name] ?? '')) : undefined;
  } catch {
    return undefined;
  }
}

export const controllerOf = ({ metadata }: Stored): OwnerReference | undefined =>
  metadata.ownerReferences.find((owner) => owner.controller);
