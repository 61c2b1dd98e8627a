import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { HSM_DEVICES, HSM_POOLS } from '../../../api/kube/resource.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import type { Controller } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { sameJson } from '../../runtime/shell.ts';
import { Waker, type Woken } from '../../runtime/waker.ts';
import type { Pools } from '../../providers/hsm/pools.ts';
import { type PoolInputs, syncPool } from './sync.ts';

/** A stream of writes changes lag and usage all the time. Status follows at this pace. */
const SETTLE_MS = 300;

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

export function poolController(pools: Pools): Controller<HSMPool, PoolInputs> {
  return {
    name: 'hsmpool',
    resource: HSM_POOLS,
    schema: HSMPool,
    decide: syncPool,
    fetch: async (pool, _children, now) => inputsOf(pools, pool, now),
  };
}

/** Wakes each pool whose status is no longer what its hook would answer. */
export function wakePools(kube: Kube, pools: Pools, leads: () => boolean): Woken<HSMPool> {
  let timer: NodeJS.Timeout | undefined;
  function checkSoon(): void {
    timer ??= setTimeout(() => {
      timer = undefined;
      waker.check(watch.items.keys());
    }, SETTLE_MS);
  }
  const watch: Watch<HSMPool> = new Watch(kube, { resource: HSM_POOLS, schema: HSMPool, onChange: checkSoon });
  const waker = new Waker({
    kube,
    resource: HSM_POOLS,
    parents: watch.items,
    leads,
    news(pool) {
      // A fixed time, so that the same news keeps the same name.
      const { status } = syncPool(inputsOf(pools, pool, new Date(0)));
      return !pool.status || sameJson(status, pool.status) ? undefined : fingerprintOf(status, pool.status);
    },
  });
  pools.on('change', checkSoon);
  return { parents: watch, waker };
}
