import { isFault } from '../../api/fault.ts';
import type { Head } from '../../api/record.ts';
import { headOf, idOf, type PoolView } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';
import { agree, type PoolTerm } from './quorum.ts';
import { DELETED, spread } from './writer.ts';

/** Until then a deleted secret can be brought back. */
const TOMBSTONE_AGE_MS = 24 * 3600 * 1000;

/** The tombstones that `due` picks, if every member is present. */
export function tombstonesIn(view: PoolView, due: (tombstone: Head) => boolean): Head[] {
  if (view.missing.length > 0) return [];
  const paths = new Set<string>();
  for (const { heads } of view.members) for (const head of heads.values()) if (head.deleted) paths.add(head.path);
  return [...paths]
    .flatMap((path) => headOf(view, path) ?? [])
    .filter((head) => head.deleted && !head.damaged && due(head));
}

/**
 * How long this agent has known of each tombstone. The time written in one is not used: the clock that wrote it and
 * the one that reads it may both be wrong. After a restart the count begins again, so a purge is late, never early.
 */
export class TombstoneAges {
  readonly #world: World;
  #firstSeen = new Map<string, number>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Notes the tombstones in view, and gives those that can be collected. */
  dueIn(view: PoolView): Head[] {
    const now = this.#world.elapsed();
    const seen = view.missing.length > 0 ? this.#firstSeen : new Map<string, number>();
    for (const { heads } of view.members)
      for (const { id, deleted } of heads.values()) if (deleted) seen.set(id, this.#firstSeen.get(id) ?? now);
    if (view.roster) this.#firstSeen = seen;
    // Upstream's tombstones stay until their room is needed: reading its layout never rewrites it.
    return tombstonesIn(view, ({ id, epoch }) => epoch > 0 && now - (seen.get(id) ?? now) > TOMBSTONE_AGE_MS);
  }
}

/**
 * Removes tombstones. Each step needs every member:
 * 1. All hold the tombstone, so none can hand out what it deleted.
 * 2. All take a new epoch, which refuses copies that were already on their way, and a higher floor, so that the path's
 *    next version beats a tombstone that survives somewhere.
 * 3. All destroy it.
 */
export async function collect(term: PoolTerm, due: Head[], freshEpoch: () => number): Promise<void> {
  const { roster } = term;
  const quorum = { ...term.quorum, need: roster.members.length };
  const known = await agree(quorum, (replica) =>
    replica.calls.advance({ token: idOf(replica), epoch: term.epoch, roster }),
  );
  const tombstones: Head[] = [];
  let noRoom: unknown;
  for (const head of due) {
    try {
      await spread({ ...term, quorum }, { ...DELETED, head });
      tombstones.push(head);
    } catch (error) {
      // Collecting the others may make room for this one.
      if (!isFault(error, 'NoRoom')) throw error;
      noRoom = error;
    }
  }
  if (noRoom && tombstones.length === 0) throw noRoom;

  // The floor always rises, which tells a returning token that it missed a collection.
  const floors = known.map(({ value }) => value.floor + 1);
  const floor = tombstones.reduce((highest, { version }) => Math.max(highest, version), Math.max(...floors));
  const epoch = freshEpoch();
  await agree(quorum, (replica) => replica.calls.advance({ token: idOf(replica), epoch, claim: true, roster, floor }));
  await agree(quorum, (replica) => replica.calls.purge({ token: idOf(replica), tombstones, epoch }));
}
