import * as z from 'zod';
import { Metadata } from './secret.ts';

/** How many ancestors a record names. One that is restored names all that come with it. */
export const LINEAGE = 8;

/** The most earlier versions that a path keeps. */
export const MAX_HISTORY = 32;

const UserName = z.string().max(400);

/** Who wrote a version. `unverified` marks direct mode. A backup's word for `name` is taken by whoever restored it. */
export const Author = z.object({
  name: UserName.optional(),
  unverified: z.boolean().optional(),
  restoredBy: UserName.optional(),
});
export type Author = z.infer<typeof Author>;

/** The certificate that ends first among a version's values. */
export const Expiry = z.object({ key: z.string(), at: z.string() });
export type Expiry = z.infer<typeof Expiry>;

/** One version of one path, without its values. */
export const Head = z.object({
  path: z.string(),
  version: z.int().min(0),
  /** The pool's epoch at the write. 0 marks upstream's layout. */
  epoch: z.int().min(0),
  /** Random. For upstream's layout it is derived from the values, so it is never published. */
  id: z.string(),
  writtenAt: z.string(),
  /** The id of the version that this one replaced, then that one's ancestors. */
  replaces: z.array(z.string()),
  deleted: z.boolean().optional(),
  /** Written in direct mode, outside any pool's agreement. */
  direct: z.boolean().optional(),
  author: Author.optional(),
  /** Worked out from the values. Never stored. */
  expires: Expiry.optional(),
  /** Found on a token, but unreadable. Never stored. */
  damaged: z.boolean().optional(),
});
export type Head = z.infer<typeof Head>;

export const SecretRecord = z.object({ head: Head, metadata: Metadata, data: z.record(z.string(), z.string()) });
export type SecretRecord = z.infer<typeof SecretRecord>;

const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/**
 * The one order of a path's versions, the same on every node. A writer counts on from the highest version that it
 * saw, so the clock only ever parts two writes that did not see each other. An intact copy beats a damaged one.
 */
export function compareHeads(a: Head, b: Head): number {
  return (
    a.version - b.version ||
    a.epoch - b.epoch ||
    (a.epoch > 0 ? compareText(a.writtenAt, b.writtenAt) : 0) ||
    compareText(a.id, b.id) ||
    Number(b.damaged === true) - Number(a.damaged === true)
  );
}

export function newest(heads: Iterable<Head | undefined>): Head | undefined {
  let best: Head | undefined;
  for (const head of heads) if (head && (!best || compareHeads(head, best) > 0)) best = head;
  return best;
}

export const isBehind = (held: Head | undefined, wanted: Head): boolean => !held || compareHeads(held, wanted) < 0;

function descendsFrom(later: Head, earlier: Head): boolean {
  if (later.replaces.includes(earlier.id) || later.damaged || earlier.damaged) return true;
  if (later.version === earlier.version) return false;
  if (earlier.direct) return false;
  // Upstream's layout has no lineage, a collected tombstone starts a new one, and a long one is cut short.
  const beyondLineage = later.replaces.length >= LINEAGE && earlier.version < later.version - LINEAGE;
  return later.epoch === 0 || earlier.deleted === true || beyondLineage;
}

/** The versions that lost to a write that never saw them. `versions` is newest first. */
export function conflictsIn(versions: Head[]): Head[] {
  const [first, ...older] = versions;
  if (!first) return [];
  const losers: Head[] = [];
  let trunk = first;
  for (const head of older) {
    if (descendsFrom(trunk, head)) trunk = head;
    else losers.push(head);
  }
  return losers;
}
