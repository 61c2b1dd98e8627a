import { join } from 'node:path';
import * as z from 'zod';
import { ObjectMeta } from '../api/kube/object.ts';
import type { Resource } from '../api/kube/resource.ts';
import type { Kube } from '../platform/kube/client.ts';

export const CLAIMS: Resource = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', plural: 'persistentvolumeclaims' };
const VOLUMES: Resource = { apiVersion: 'v1', kind: 'PersistentVolume', plural: 'persistentvolumes' };

export const Claim = z.object({
  metadata: ObjectMeta,
  spec: z.object({
    accessModes: z.array(z.string()),
    storageClassName: z.string().optional(),
    volumeName: z.string().optional(),
    resources: z.object({ requests: z.object({ storage: z.string() }) }),
  }),
});
export type Claim = z.infer<typeof Claim>;

export const claimFolder = (dir: string, { metadata }: Pick<Claim, 'metadata'>): string =>
  join(dir, 'volumes', metadata.uid);

/** Stands in for a storage provisioner: it makes a volume of a folder for this claim, and Kubernetes binds the two. */
export async function provision(kube: Kube, dir: string, claim: Claim): Promise<void> {
  const { namespace, name, uid } = claim.metadata;
  const { accessModes, storageClassName, resources } = claim.spec;
  await kube.create(VOLUMES, {
    metadata: { name: `pvc-${uid}` },
    spec: {
      accessModes,
      storageClassName,
      capacity: resources.requests,
      claimRef: { namespace, name, uid },
      hostPath: { path: claimFolder(dir, claim) },
    },
  });
}
