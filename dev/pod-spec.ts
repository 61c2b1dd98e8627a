import * as z from 'zod';
import { ObjectMeta } from '../api/kube/object.ts';

const Projection = z.object({ audience: z.string().optional(), expirationSeconds: z.int(), path: z.string() });
const Volume = z.object({
  name: z.string(),
  hostPath: z.object({ path: z.string() }).optional(),
  projected: z.object({ sources: z.array(z.object({ serviceAccountToken: Projection.optional() })) }).optional(),
  secret: z.object({ secretName: z.string() }).optional(),
  configMap: z.object({ name: z.string() }).optional(),
  persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
});
export type Volume = z.infer<typeof Volume>;

const Variable = z.object({
  name: z.string(),
  value: z.string().optional(),
  valueFrom: z.object({ fieldRef: z.object({ fieldPath: z.string() }).optional() }).optional(),
});
const Container = z.object({
  command: z.array(z.string()).default([]),
  args: z.array(z.string()).default([]),
  env: z.array(Variable).default([]),
  volumeMounts: z
    .array(z.object({ name: z.string(), mountPath: z.string(), subPath: z.string().optional() }))
    .default([]),
});

/** As much of a Pod as the local stack acts on. */
export const WholePod = z.object({
  metadata: ObjectMeta,
  spec: z.object({
    nodeName: z.string().default(''),
    serviceAccountName: z.string().default('default'),
    subdomain: z.string().default(''),
    terminationGracePeriodSeconds: z.int().default(30),
    containers: z.tuple([Container], Container),
    volumes: z.array(Volume).default([]),
  }),
});
export type WholePod = z.infer<typeof WholePod>;

/** The first container's environment, with field references and `$(NAME)` filled in. */
export function environmentOf({ metadata, spec }: WholePod, ip: string): Record<string, string> {
  const fields: Partial<Record<string, string>> = {
    'spec.nodeName': spec.nodeName,
    'metadata.name': metadata.name,
    'status.podIP': ip,
  };
  const variables = new Map<string, string>();
  for (const { name, value, valueFrom } of spec.containers[0].env) {
    const expanded = value?.replaceAll(/\$\((\w+)\)/g, (whole, other: string) => variables.get(other) ?? whole);
    variables.set(name, expanded ?? fields[valueFrom?.fieldRef?.fieldPath ?? ''] ?? '');
  }
  return Object.fromEntries(variables);
}
