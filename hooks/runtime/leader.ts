import { z } from 'zod';
import { ObjectMeta } from '../../api/kube/object.ts';
import { LEASES } from '../../api/kube/resource.ts';
import type { ObjectName } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { Watch } from '../../platform/kube/watch.ts';

const Lease = z.object({ metadata: ObjectMeta, spec: z.object({ holderIdentity: z.string().default('') }) });

/**
 * Whether the Metacontroller in this Pod is the one that leads. Wake-ups must come from the replica that it calls:
 * another may hear of a change first, and wake a parent while the leader's hook still has the old answer.
 */
export function followEngine(
  kube: Kube,
  { namespace, name }: ObjectName,
  pod: string,
  onLead: () => void,
): () => boolean {
  let leads = false;
  const watch = new Watch(kube, {
    resource: LEASES,
    schema: Lease,
    namespace,
    fieldSelector: `metadata.name=${name}`,
    onChange(lease) {
      const before = leads;
      // The identity is the host name, "_" and a random id.
      leads = lease?.spec.holderIdentity.startsWith(`${pod.slice(0, 63)}_`) ?? false;
      if (leads && !before) onLead();
    },
  });
  return () => leads && watch.items.size > 0;
}
