import { Job } from '../../../platform/jobs/job.ts';
import type { HsmParent } from './read-sources.ts';
import type { Informer } from '../../runtime/informers.ts';
import type { PoolClient } from './pool-client.ts';
import type { Pools } from './pools.ts';

const DEFAULT_SYNC_SECONDS = 30;

/** Tells each pool's agents to rescan at the shortest syncInterval of the objects that read from that pool. */
export function passOnIntervals(pools: Pools, watches: Informer<HsmParent>[]): Job {
  let intervals: Map<PoolClient, number> | undefined;
  let devices = '';
  for (const watch of watches) {
    watch.subscribe((_key, current, previous) => {
      if (current?.metadata.generation !== previous?.metadata.generation) intervals = undefined;
    });
  }

  function shortest(): Map<PoolClient, number> {
    const found = new Map<PoolClient, number>();
    for (const { spec } of watches.flatMap(({ items }) => [...items.values()])) {
      const client = spec.autoSync === false ? undefined : pools.find(spec.deviceRef)?.client;
      const seconds = spec.syncInterval && spec.syncInterval > 0 ? spec.syncInterval : DEFAULT_SYNC_SECONDS;
      if (client) found.set(client, Math.min(seconds, found.get(client) ?? Infinity));
    }
    return found;
  }

  return new Job('passing on syncInterval', 1000, async () => {
    const before = devices;
    devices = pools.active.map(({ metadata }) => metadata.resourceVersion).join();
    if (!intervals || devices !== before) intervals = shortest();
    for (const client of pools.active.flatMap(({ metadata }) => pools.clientOf(metadata) ?? []))
      client.rescanEvery(intervals.get(client) ?? DEFAULT_SYNC_SECONDS);
  });
}
