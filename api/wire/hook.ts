import * as z from 'zod';
import type { Manifest } from '../kube/object.ts';

/** Objects by `Kind.apiVersion`, then by `namespace/name`. */
const ObjectMaps = z.record(z.string(), z.record(z.string(), z.unknown()));

const ChildResource = z.object({ resource: z.string(), updateStrategy: z.object({ method: z.string() }).optional() });

/** Metacontroller's v2 sync request. A CompositeController sends `parent`, and a DecoratorController `object`. */
export const SyncRequest = z.object({
  controller: z.object({ spec: z.object({ childResources: z.array(ChildResource).optional() }).optional() }).optional(),
  parent: z.unknown().optional(),
  object: z.unknown().optional(),
  children: ObjectMaps.nullish(),
  related: ObjectMaps.nullish(),
});
export type SyncRequest = z.infer<typeof SyncRequest>;

export interface SyncAnswer {
  status: object;
  children?: Manifest[];
  resyncAfterSeconds?: number;
}

export interface CustomizeAnswer {
  relatedResources: { apiVersion: string; resource: string; namespace: string; names: [string] }[];
}
