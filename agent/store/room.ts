import { conflictsIn, LINEAGE } from '../../api/record.ts';
import type { Limits } from '../pkcs11/profile.ts';
import type { StoredVersion, Inventory, TokenObject } from './inventory.ts';

/** A smart card keeps a descriptor file, with the label, beside each value. This also covers what encryption adds. */
const OBJECT_OVERHEAD = 128;
const KEY_BYTES = 512;
export const CONFLICTS_KEPT = 2;

export interface Amount {
  objects: number;
  bytes: number;
}

const NONE: Amount = { objects: 0, bytes: 0 };
/** Kept free by secrets, so that a full token can still take a tombstone and a new roster. */
export const RESERVE: Amount = { objects: 3, bytes: 3072 };

export const amount = (objects: number, bytes: number): Amount => ({
  objects,
  bytes: bytes + objects * OBJECT_OVERHEAD,
});

export function usedBy(inventory: Inventory): Amount {
  const { objects, otherObjects, bytes } = inventory;
  return amount(objects.size + otherObjects, bytes + otherObjects * KEY_BYTES);
}

export interface Spare {
  path: string;
  objects: TokenObject[];
}

export interface Demand {
  bytes: number;
  /** The fewest objects that are needed, however few the bytes. */
  objects?: number;
  mayUseReserve: boolean;
}

/** What to destroy, out of `spare` and in its order, for a record to fit; or why it cannot. It touches nothing. */
export function makeRoom(limits: Limits, used: Amount, demand: Demand, spare: () => Spare[]): Spare[] | string {
  const needed = amount(Math.max(demand.objects ?? 0, Math.ceil(demand.bytes / limits.objectBytes)), demand.bytes);
  const reserve = demand.mayUseReserve ? NONE : RESERVE;
  const free = {
    objects: limits.objects - used.objects - reserve.objects,
    bytes: limits.bytes - used.bytes - reserve.bytes,
  };
  const fits = (): boolean => needed.objects <= free.objects && needed.bytes <= free.bytes;
  if (fits()) return [];
  const dropped: Spare[] = [];
  for (const item of spare()) {
    dropped.push(item);
    free.objects += item.objects.length;
    free.bytes += item.objects.reduce((sum, { bytes }) => sum + bytes + OBJECT_OVERHEAD, 0);
    if (fits()) return dropped;
  }
  const unit = needed.objects > free.objects ? 'objects' : 'bytes';
  return `the write needs ${needed[unit]} ${unit}, and ${Math.max(0, free[unit])} of ${limits[unit]} are free`;
}

/** The first of `spare` that together free this many bytes, or all of it. */
export function enoughFor(bytes: number, spare: Spare[]): Spare[] {
  let freed = 0;
  const last = spare.findIndex(
    ({ objects }) => (freed += objects.reduce((sum, object) => sum + object.bytes, 0)) >= bytes,
  );
  return last < 0 ? spare : spare.slice(0, last + 1);
}

/** Which of a path's earlier versions stay: `depth` of them, and recent losers of conflicts. `versions` is newest first. */
export function keptOf(versions: StoredVersion[], depth: number): StoredVersion[] {
  const [current, ...earlier] = versions;
  if (!current) return [];
  // Until a damaged version is replaced, any earlier one may be wanted.
  if (current.head.damaged) return earlier;
  const losers = conflictsIn(versions.map(({ head }) => head));
  const intact = earlier.filter(({ head }) => !head.damaged);
  const lost = intact.filter(({ head }) => losers.includes(head));
  const replaced = intact.filter(({ head }) => !losers.includes(head) && !head.deleted);
  const recent = lost.filter(
    (stored) => stored === earlier[0] || current.head.version - stored.head.version <= LINEAGE,
  );
  return [...replaced.slice(0, depth), ...recent.slice(0, CONFLICTS_KEPT)];
}
