import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { HSM_DEVICES, HSM_POOLS } from '../../../api/kube/resource.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import type { Pools } from '../../providers/hsm/pools.ts';
import { fetchOldPin } from './old-pin.ts';
import { type PoolInputs, syncPool } from './sync.ts';

/** A stream of writes changes lag and usage all the time. Status follows at this pace. */
const DEBOUNCE_MS = 300;

function inputsOf(pools: Pools, pool: HSMPool, now: Date): PoolInputs {
  const reference = pool.metadata.ownerReferences.find(({ kind }) => kind === HSM_DEVICES.kind);
  const device = pools.active.find(
    ({ metadata }) => metadata.namespace === pool.metadata.namespace && metadata.uid === reference?.uid,
  );
  const live = device && pools.clientOf(device.metadata)?.state;
  const owner = device &&
    live && { device, live, daemonSet: pools.daemonSetOf(device.metadata), pods: pools.podsOf(device.metadata) };
  return { pool, owner, now };
}

export function poolController(dependencies: Dependencies): Controller<HSMPool, PoolInputs> {
  const { informers, pools } = dependencies;
  return {
    name: 'hsmpool',
    resource: HSM_POOLS,
    schema: HSMPool,
    parents: informers.get({ resource: HSM_POOLS, schema: HSMPool }),
    watches: [(changed) => pools.on('change', () => changed())],
    // The status itself, decided at a fixed time so that the same state keeps the same fingerprint.
    fingerprint: (pool) => jsonFingerprint(syncPool(inputsOf(pools, pool, new Date(0))).status),
    recordedFingerprint: ({ status }) => status && jsonFingerprint(status),
    debounceMs: DEBOUNCE_MS,
    async fetch(pool, _children, now) {
      const inputs = inputsOf(pools, pool, now);
      return { ...inputs, oldPin: inputs.owner && (await fetchOldPin(dependencies, inputs.owner.device)) };
    },
    decide: syncPool,
  };
}
