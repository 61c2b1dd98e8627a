import * as z from 'zod';

export const MAX_MEMBERS = 9;

export const RecordFormat = z.literal([1, 2]);
export type RecordFormat = z.infer<typeof RecordFormat>;

export const Place = z.enum(['token', 'node']);
export type Place = z.infer<typeof Place>;

/** `key` is the fingerprint of the token's own key. */
export const Approval = z.object({ serial: z.string(), key: z.string() });
export type Approval = z.infer<typeof Approval>;

export const Member = z.object({ id: z.string(), serial: z.string(), key: z.string().optional() });
export type Member = z.infer<typeof Member>;

/** Which tokens make up a pool. */
export const Roster = z.object({
  pool: z.string(),
  /** Oldest first. The first one that is present is the primary. */
  members: z.array(Member),
  /** Orders the rosters of one pool: changes forced by a person, then the epoch, then the step within it. */
  stamp: z.tuple([z.int(), z.int(), z.int()]),
  /** Recently forgotten tokens, with the first epoch that did without them and the pool's floor at the time. */
  forgotten: z.array(Member.partial({ serial: true }).extend({ epoch: z.int(), floor: z.int() })),
  /** The highest version that the pool has set out to take in from a newcomer. Only a minority may have got it. */
  reach: z.int().optional(),
  /** A random id for each recent forced change, newest first. An agent of an older release drops them. */
  forcedIds: z.array(z.string()).optional(),
  /** What each token converts its records to. Without it, each stays as it is. */
  format: RecordFormat.optional(),
  /** Where each member keeps its records. The default is its token. */
  storage: Place.optional(),
  /** Recent revocations, newest first. Each has a random id, which the revoked token never learns. */
  revoked: z.array(Member).optional(),
  /** Once any token has been revoked, the only tokens that count. */
  approved: z.array(Approval).optional(),
});
export type Roster = z.infer<typeof Roster>;

/** What a token knows about itself. */
export const Membership = z.object({
  id: z.string(),
  /** The token refuses writes from an older epoch. */
  epoch: z.int().min(0),
  /** No collected tombstone had a higher version, so a new path starts above it. */
  floor: z.int().min(0),
  roster: Roster.optional(),
});
export type Membership = z.infer<typeof Membership>;

/** The cluster's note of its pool, kept in the state Secret, so that it is known while the tokens are away. */
export const Remembered = z.object({
  revision: z.int(),
  roster: Roster.optional(),
  /** The cluster has just taken this pool on from its tokens, on no person's word. */
  provisional: z.boolean().optional(),
  /** Tokens of two pools have claimed the HSMDevice. There is no roster until a person chooses. */
  contested: z.boolean().optional(),
  /** Written by earlier releases, and ignored. */
  yielded: z.string().optional(),
});
export type Remembered = z.infer<typeof Remembered>;

export const hasRevoked = (roster: Roster | undefined): roster is Roster & { revoked: Member[] } =>
  Boolean(roster?.revoked?.length);

export const isApproved = (roster: Roster | undefined, key: string | undefined): boolean =>
  !hasRevoked(roster) || (roster.approved ?? []).some((approval) => approval.key === key);

/** Names the identities that are sealed to. A pool's first generation has no name. */
export const generationOf = (roster: Roster | undefined): string | undefined => roster?.revoked?.[0]?.id;

export const compareRosters = ({ stamp: a }: Roster, { stamp: b }: Roster): number =>
  a[0] - b[0] || a[1] - b[1] || a[2] - b[2];

/**
 * Whether a token's roster is of another pool than `ours`, or of a fork of it. A forced change is noted in its cluster
 * before any token has it, so one that `ours` lacks was made in another cluster.
 */
export function isForeignTo(ours: Roster | undefined, held: Roster | undefined): boolean {
  if (!held) return false;
  if (held.pool !== ours?.pool || held.stamp[0] > ours.stamp[0]) return true;
  const [own, theirs] = [ours.forcedIds?.[ours.stamp[0] - held.stamp[0]], held.forcedIds?.[0]];
  return own !== undefined && theirs !== undefined && own !== theirs;
}

/** The newest of `known` and the rosters of its pool that tokens hold. */
export const newestRoster = (known: Roster | undefined, tokens: Membership[]): Roster | undefined =>
  tokens.reduce(
    (best, { roster: held }) => (best && held?.pool === best.pool && compareRosters(held, best) > 0 ? held : best),
    known,
  );

export const majorityOf = (roster: Roster): number => Math.floor(roster.members.length / 2) + 1;
