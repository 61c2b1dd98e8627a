import { EventEmitter } from 'node:events';
import * as z from 'zod';
import { ObjectMeta } from '../../api/kube/object.ts';
import { LEASES } from '../../api/kube/resource.ts';
import type { ObjectName } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { log, logFault } from '../../platform/log.ts';
import type { Informers } from './informers.ts';

const Lease = z.object({ metadata: ObjectMeta, spec: z.object({ holderIdentity: z.string().default('') }) });

/** Whether this replica is the one that requeues parents and runs their jobs. */
export class Leader extends EventEmitter<{ change: [] }> {
  #leads: boolean;

  constructor(leads: boolean) {
    super();
    this.setMaxListeners(0);
    this.#leads = leads;
  }

  get leads(): boolean {
    return this.#leads;
  }

  set leads(leads: boolean) {
    if (leads === this.#leads) return;
    this.#leads = leads;
    this.emit('change');
  }
}

/**
 * Leads while the Metacontroller in this Pod holds its Lease, because that one calls this replica's hooks. With an
 * election of our own, another replica could requeue a parent before this one has heard of the change.
 */
export function followEngineLease(
  kube: Pick<Kube, 'patch'>,
  informers: Informers,
  { namespace, name }: ObjectName,
  pod: string,
): Leader {
  const leader = new Leader(false);
  const leases = informers.get({ resource: LEASES, schema: Lease, namespace, fieldSelector: `metadata.name=${name}` });
  leases.subscribe((_key, lease, previous) => {
    // After etcd is restored, Metacontroller's watches wait in silence for versions that are gone. Losing the Lease
    // ends its process, and the next one lists everything again.
    if (lease && previous && BigInt(lease.metadata.resourceVersion) < BigInt(previous.metadata.resourceVersion)) {
      log.warn('etcd has been restored, so Metacontroller is restarted');
      kube
        .patch(LEASES, lease.metadata, { spec: { holderIdentity: 'etcd-restored' } })
        .catch((error: unknown) => logFault(error, 'could not restart Metacontroller; delete its Pod'));
    }
    // The identity is the host name, "_" and a random id.
    leader.leads = lease?.spec.holderIdentity.startsWith(`${pod.slice(0, 63)}_`) ?? false;
  });
  return leader;
}
