// What delivery must know to move a target from the pool that its values came from to the pool that is there now.
import { Fault } from '../../../api/fault.ts';
import { matcherOf } from '../../../api/glob.ts';
import { type Source, sourcesOf } from '../../../api/kinds/delivery.ts';
import { headOf, type PoolView } from '../../../platform/pool/view.ts';
import { type Delivered, parseDelivered, type Succession } from '../../delivery/revision.ts';
import { lineageOf, poolChanged } from './lineage.ts';
import type { Pools } from './pools.ts';
import { type HsmParent, type ReadContext, requestFor } from './read-sources.ts';

/** The sources of the spec, as it is now, that read what was delivered. */
export const sourcesNaming = (parent: HsmParent, { path, version, pinned }: Delivered): Source[] =>
  sourcesOf(parent).filter(
    (source) =>
      source.version === (pinned ? version : undefined) &&
      (source.glob === undefined ? source.path === path : matcherOf(source.glob)(path)),
  );

/** Whether the pool has never had this version. At or below the floor, an absent path may have been deleted, and its tombstone collected. */
export const isAhead = (view: PoolView, { path, version }: Delivered): boolean =>
  version > (headOf(view, path)?.version ?? Math.max(...view.members.map(({ membership }) => membership.floor)));

/** Nothing, while there is no pool: every read fails then. */
export function successionOf(pools: Pools, { hsm, parent }: ReadContext): Succession | undefined {
  const { device, client } = pools.find(parent.spec.deviceRef) ?? {};
  const pool = client?.state.view.roster?.pool;
  if (!device || !client || !pool) return undefined;
  const lineage = lineageOf(pools.objectOf(device), pool);
  const isAnotherDevices = (store: string): boolean =>
    pools.active.some((other) => other !== device && pools.objectOf(other)?.status?.followedPool === store);
  const isEdited = parent.status?.syncedGeneration !== parent.metadata.generation;
  return {
    verdictOn(delivered) {
      const { store, path } = delivered;
      if (store === '' || sourcesNaming(parent, delivered).length === 0) return 'follow';
      // Upstream's layout has no epoch, and another program deletes from it without a tombstone.
      if (store === pool) return delivered.epoch > 0 && isAhead(client.state.view, delivered) ? 'ahead' : 'follow';
      if (lineage?.restoredFrom.includes(store)) return hsm.isDeleted(requestFor(parent, path)) ? 'follow' : 'restored';
      // Editing `deviceRef` is a person's choice of the other pool.
      if (lineage?.accepted || (isEdited && isAnotherDevices(store))) return 'follow';
      return poolChanged(device.metadata, store, pool);
    },
    remedy: 'store it with `kubectl hsm restore FILE --store-newer`',
    kept: [],
  };
}

/** Reads, for each value that came from a pool before a restore, what the pool now has under that version's number. */
export async function withKeptVersions(context: ReadContext, succession: Succession): Promise<Succession> {
  const { hsm, parent, acquire } = context;
  const restored = parseDelivered(parent.status?.revision).filter((each) => succession.verdictOn(each) === 'restored');
  const outcomes = await Promise.all(
    restored.map(({ path, version }) => hsm.fetch({ ...requestFor(parent, path, version), acquire })),
  );
  const kept = outcomes.flatMap(({ result }) =>
    result instanceof Fault ? [] : { path: result.record.head.path, data: result.record.data },
  );
  return { ...succession, kept };
}
