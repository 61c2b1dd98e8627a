import { Fault, isFault } from '../../api/fault.ts';
import { type Head, isBehind } from '../../api/record.ts';
import { isForeignTo, majorityOf, MAX_MEMBERS, type Member, newestRoster, type Roster } from '../../api/roster.ts';
import type { Out } from '../../api/wire/agent.ts';
import { idOf, memberOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';
import { agree, type Answer, type PoolTerm, type Quorum, superseded, type Term } from './quorum.ts';
import { fetchFrom, newestByPath } from './reader.ts';
import { DELETED, spread, successor } from './writer.ts';

const REMEMBERED_FORGOTTEN = 8;

type Catalogs = Answer<Out<'catalog'>>[];

const catalogsOf = (quorum: Quorum): Promise<Catalogs> =>
  agree(quorum, (replica) => replica.calls.catalog({ token: idOf(replica) }));

/** Who holds exactly this version as their newest. */
function holdersIn(catalogs: Catalogs): (head: Head) => Replica[] {
  const ids = catalogs.map(({ replica, value }) => {
    return {
      replica,
      byPath: new Map(value.heads.filter(({ damaged }) => !damaged).map(({ path, id }) => [path, id])),
    };
  });
  return ({ path, id }) => ids.filter(({ byPath }) => byPath.get(path) === id).map(({ replica }) => replica);
}

/** Copies each path's newest version, as `term`'s majority knows it, onto enough of `target`. */
async function level(term: Term, target: Quorum): Promise<void> {
  const known = await catalogsOf(term.quorum);
  const [inPool, inTarget] = [holdersIn(known), holdersIn(await catalogsOf(target))];
  for (const head of newestByPath(known).values()) {
    if (head.damaged || inTarget(head).length >= target.need) continue;
    await spread({ ...term, quorum: target }, await fetchFrom(inPool(head), head), inTarget(head));
  }
}

/** A term whose roster a majority has taken, and the highest floor among them. */
type Stamped = PoolTerm & { floor: number };

export const nextStep = ({ stamp: [forced, epoch, step] }: Roster): Roster['stamp'] => [forced, epoch, step + 1];

async function announce(term: PoolTerm, roster: Roster): Promise<Stamped> {
  const { quorum, epoch } = term;
  const answers = await agree(quorum, (replica) => replica.calls.advance({ token: idOf(replica), epoch, roster }));
  return { ...term, roster, floor: Math.max(...answers.map(({ value }) => value.floor)) };
}

/** Writes the present roster again under this epoch, so that no change from an earlier one can surface later. */
export const restamp = (term: PoolTerm): Promise<Stamped> =>
  announce(term, { ...term.roster, stamp: [term.roster.stamp[0], term.epoch, 0] });

/** Changes anything in the roster but who its members are. */
export async function amend(claimed: PoolTerm, change: Partial<Roster>): Promise<Roster> {
  const term = await restamp(claimed);
  return (await announce(term, { ...term.roster, ...change, stamp: nextStep(term.roster) })).roster;
}

/** Lets a write skip to `version`: if it reaches only a minority, later writes still beat it. */
export const extendReach = (claimed: PoolTerm, version: number): Promise<Roster> =>
  amend(claimed, { reach: Math.max(claimed.roster.reach ?? 0, version) });

/** The roster with the key of each member that is present, or the roster itself if it has them all. */
export function withKeys(roster: Roster, present: Replica[]): Roster {
  const members = roster.members.map((member) => {
    const key = member.key ?? present.find((replica) => idOf(replica) === member.id)?.state.key;
    return key === member.key ? member : { ...member, key };
  });
  return members.every((member, at) => member === roster.members[at]) ? roster : { ...roster, members };
}

/** Moves to a roster that differs by one member, so that any two majorities still meet. */
export async function install(term: Stamped, roster: Roster, members: Replica[]): Promise<void> {
  const { epoch, floor } = term;
  const quorum = { ...term.quorum, members, roster, need: majorityOf(roster) };
  await level(term, quorum);
  await agree(quorum, (replica) => replica.calls.advance({ token: idOf(replica), epoch, roster, floor }));
}

/**
 * Settles everything that a newcomer has and the pool does not. New paths are taken in. Where both have a path, what
 * the pool wrote without the newcomer stands, and the newcomer's version becomes history.
 */
async function absorb(stamped: Stamped, newcomer: Replica): Promise<Stamped> {
  const { epoch, roster, floor } = stamped;
  const token = idOf(newcomer);
  const returning = newcomer.membership.roster !== undefined && !isForeignTo(roster, newcomer.membership.roster);
  // A returning token is copying from members. This refuses the copies that are on their way.
  const held = returning ? await newcomer.calls.advance({ token, epoch, roster }) : undefined;
  const left = returning ? roster.forgotten.find(({ id }) => id === token) : undefined;
  const missedCollection = held !== undefined && Math.min(held.floor, left?.floor ?? Infinity) < floor;
  const known = await catalogsOf(stamped.quorum);
  const [pool, holders] = [newestByPath(known), holdersIn(known)];
  const unsettled = (await newcomer.calls.catalog({ token })).heads.filter((theirs) => {
    const ours = pool.get(theirs.path);
    return isBehind(ours, theirs) && !(theirs.damaged && (!ours || ours.damaged));
  });
  if (unsettled.length === 0) return stamped;

  // These versions can be far ahead of the pool's. If one reaches only a minority, later writes must still beat it.
  const reach = unsettled.reduce((most, { version }) => Math.max(most, version), Math.max(roster.reach ?? 0, floor));
  const term = { ...(await announce(stamped, { ...roster, reach, stamp: nextStep(roster) })), floor };
  for (const theirs of unsettled) {
    const { path, version } = theirs;
    const ours = pool.get(path);
    const take = (): ReturnType<typeof fetchFrom> => fetchFrom([newcomer], theirs);
    if (ours && !ours.damaged && (ours.epoch >= (left?.epoch ?? 1) || theirs.damaged)) {
      const record = await fetchFrom(holders(ours), ours);
      await spread(term, record, holders(ours));
      await spread(term, successor(term, path, ours, record, version));
    } else if (!ours && missedCollection && !theirs.direct) {
      await spread(term, successor(term, path, theirs, DELETED, floor));
    } else if (ours || version > floor || floor === 0) {
      await spread(term, await take());
    } else {
      await spread(term, successor(term, path, theirs, await take(), floor));
    }
  }
  return term;
}

/** Makes a token the pool's own, though not a member. From then on it fills itself, and is never read alone. */
export async function enrol(claimed: PoolTerm, newcomer: Replica): Promise<Stamped> {
  if (claimed.roster.members.length >= MAX_MEMBERS)
    throw new Fault('NoRoom', `a pool has at most ${MAX_MEMBERS} members`);
  const term = await absorb(await restamp(claimed), newcomer);
  const { epoch, roster, floor } = term;
  await newcomer.calls.advance({ token: idOf(newcomer), epoch, roster, floor, adopt: true });
  return term;
}

/** Makes an enrolled token a member, once it has everything. */
export async function admit(claimed: PoolTerm, newcomer: Replica): Promise<void> {
  const term = await enrol(claimed, newcomer);
  const { roster } = term;
  await level(term, { ...term.quorum, members: [newcomer], need: 1, roster: undefined });
  const next: Roster = {
    ...roster,
    members: [...roster.members, memberOf(newcomer)],
    stamp: nextStep(roster),
    forgotten: roster.forgotten.filter(({ id }) => id !== idOf(newcomer)),
  };
  await install(term, next, [...term.quorum.members, newcomer]);
}

export function without(roster: Roster, leaving: Member[], stamp: Roster['stamp'], floor: number): Roster {
  return {
    ...roster,
    members: roster.members.filter((member) => !leaving.some(({ id }) => id === member.id)),
    stamp,
    forgotten: [...leaving.map((member) => ({ ...member, epoch: stamp[1], floor })), ...roster.forgotten].slice(
      0,
      REMEMBERED_FORGOTTEN,
    ),
  };
}

/** Drops a member with the consent of a majority. Nothing acknowledged is lost. */
export async function dismiss(claimed: PoolTerm, member: Member): Promise<void> {
  if (!claimed.roster.members.some(({ id }) => id === member.id)) return;
  const term = await restamp(claimed);
  const staying = term.quorum.members.filter((replica) => idOf(replica) !== member.id);
  try {
    await install(term, without(term.roster, [member], nextStep(term.roster), term.floor), staying);
  } catch (error) {
    if (!isFault(error, 'NoRoom')) throw error;
    throw new Fault(
      'NoRoom',
      `the other tokens have no room for all that token ${member.serial} holds, so it stays a member; ` +
        'plug it in again, or run `kubectl hsm backup` and restore onto larger tokens',
    );
  }
}

/**
 * Prepares to drop a member on a person's word alone, and resolves to the roster without it. What only the absent
 * tokens had is missing until one returns.
 */
export async function forceOut(view: PoolView, member: Member, fresh: number, world: World): Promise<Roster> {
  const { roster, members, missing } = view;
  if (!roster || view.quorate || !missing.some(({ id }) => id === member.id)) throw superseded();
  // Above every record's epoch too, so that what is written from now on can be told from what was before.
  let epoch = fresh;
  for (const { heads } of members) for (const head of heads.values()) epoch = Math.max(epoch, head.epoch + 1);
  const present = { members, need: members.length, roster, world };
  const promises = (
    await agree(present, (replica) => replica.calls.advance({ token: idOf(replica), epoch, claim: true, roster }))
  ).map(({ value }) => value);
  if (newestRoster(roster, promises) !== roster) throw superseded();

  // After one forced change, every majority still meets every earlier one. After a second, an absent member could hold
  // versions that the new majority has never seen, and undo its writes. So such members must rejoin as new.
  const leaving = roster.stamp[0] > 0 && roster.members.length > 3 && members.length > 0 ? missing : [member];
  const floor = Math.max(0, ...promises.map((promise) => promise.floor));
  const forcedIds = [world.newId(), ...(roster.forcedIds ?? [])].slice(0, REMEMBERED_FORGOTTEN);
  const next = { ...without(roster, leaving, [roster.stamp[0] + 1, epoch, 0], floor), forcedIds };
  await level({ quorum: present, epoch }, { ...present, need: Math.min(members.length, majorityOf(next)) });
  return next;
}
