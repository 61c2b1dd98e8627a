import { Fault } from '../../api/fault.ts';
import { type Head, isBehind, newest } from '../../api/record.ts';
import {
  compareRosters,
  generationOf,
  hasRevoked,
  isApproved,
  isForeignTo,
  majorityOf,
  type Member,
  type Membership,
  newestRoster,
  type Remembered,
  type Roster,
} from '../../api/roster.ts';
import type { Handlers, HeldIdentities, TokenCall, TokenState } from '../../api/wire/agent.ts';

/** An open token, on this node or another, as last heard of. */
export interface Replica {
  node: string;
  state: TokenState;
  membership: Membership;
  heads: ReadonlyMap<string, Head>;
  calls: Handlers<TokenCall>;
}

/** Who is who in a pool. Agents and hooks all derive it with `viewOf`, so they agree whenever they see the same. */
export interface PoolView {
  roster: Roster | undefined;
  /** The members that are present, oldest first. The first is the primary. */
  members: Replica[];
  missing: Member[];
  quorate: boolean;
  /** Tokens with no pool, and this pool's tokens that are not members. Nothing is read from them. */
  joining: Replica[];
  /** Tokens of another pool, or of a fork of this one. */
  foreign: Replica[];
  /** Two pools could be the HSMDevice's. Until a person chooses, there is no roster. */
  ambiguous: boolean;
}

export const idOf = (replica: Replica): string => replica.membership.id;
export const memberOf = (replica: Replica): Member => {
  const { serial, key } = replica.state;
  return { id: idOf(replica), serial, ...(key && { key }) };
};

/** The identities that may be sealed to. The others only open. */
export const newestOf = ({ identities = [], generations }: HeldIdentities, roster: Roster | undefined): string[] =>
  identities.filter((identity) => generations?.[identity] === generationOf(roster));

const isAdmitted = (roster: Roster | undefined, replica: Replica): boolean =>
  !hasRevoked(roster) || isApproved(roster, replica.state.key);

const knowsRevocation = (roster: Roster | undefined, of: Roster | undefined): boolean =>
  roster?.revoked?.some(({ id }) => id === generationOf(of)) ?? false;

/** Whether the witness's own roster shuts the other token out. A thief can forge all of a roster but a revocation's id. */
function bars({ membership: { roster } }: Replica, other: Replica): boolean {
  const theirs = other.membership.roster;
  return (!theirs || theirs.pool === roster?.pool) && !isAdmitted(roster, other) && !knowsRevocation(theirs, roster);
}

/** A pool that tokens say they belong to, with the newest roster among them. */
export interface Claim {
  roster: Roster;
  tokens: Replica[];
}

/**
 * The pools of these tokens. One that was forced out and does not know it has a claim of its own: the tokens alone
 * cannot tell whether it was lost, or whether the others were taken to another cluster.
 */
export function claimsIn(replicas: Replica[]): Claim[] {
  const claims: Claim[] = [];
  const held = replicas.flatMap((replica) => {
    const { roster } = replica.membership;
    return roster ? [{ replica, roster }] : [];
  });
  for (const { replica, roster } of held.toSorted((a, b) => compareRosters(b.roster, a.roster))) {
    const claim = claims.find(
      ({ roster: newer, tokens }) =>
        !isForeignTo(newer, roster) &&
        !tokens.some((token) => bars(replica, token)) &&
        (newer.stamp[0] === roster.stamp[0] || newer.members.some(({ id }) => id === idOf(replica))),
    );
    if (claim) claim.tokens.push(replica);
    else claims.push({ roster, tokens: [replica] });
  }
  return claims;
}

/**
 * One replica for each id. A network HSM is open on several nodes, and the first node by name speaks for it. Until
 * those nodes have proven that it is one token and no copy, none does.
 */
function speakersIn(seen: Replica[]): Replica[] {
  const ordered = seen.toSorted((a, b) => (a.node < b.node ? -1 : 1));
  return ordered.filter((replica) => {
    const twins = ordered.filter((other) => idOf(other) === idOf(replica));
    if (twins[0] !== replica) return false;
    return twins.length === 1 || new Set(twins.flatMap(({ state }) => state.instance ?? [])).size <= 1;
  });
}

function viewUnder(remembered: Roster | undefined, replicas: Replica[]): PoolView {
  const own = replicas.filter(({ membership }) => !isForeignTo(remembered, membership.roster));
  const roster = newestRoster(
    remembered,
    own.map(({ membership }) => membership),
  );
  const listed = roster?.members ?? [];
  const members = listed.flatMap(({ id }) => own.filter((replica) => idOf(replica) === id));
  return {
    roster,
    members,
    missing: listed.filter(({ id }) => !members.some((replica) => idOf(replica) === id)),
    quorate: roster !== undefined && members.length >= majorityOf(roster),
    joining: own.filter((replica) => !members.includes(replica)),
    foreign: replicas.filter((replica) => !own.includes(replica)),
    ambiguous: false,
  };
}

/**
 * Leaves out the tokens that a revocation shuts out, before their rosters are believed. The cluster's note may be from
 * before the revocation, or be a forged roster that it took on unasked. So tokens that know better are heard too.
 */
function screen(seen: Replica[], remembered: Remembered | undefined): { admitted: Replica[]; disputed: boolean } {
  const known = remembered?.roster;
  const listed = seen.filter((replica) => isAdmitted(known, replica));
  const isNewer = (roster: Roster): boolean =>
    !known || (roster.pool === known.pool && compareRosters(roster, known) > 0);
  const witnesses = listed.filter(
    ({ membership: { roster } }) =>
      hasRevoked(roster) && (isNewer(roster) || (remembered?.provisional && roster.pool === known?.pool)),
  );
  const isBarred = (replica: Replica): boolean => witnesses.some((witness) => bars(witness, replica));
  const overrules = ({ membership: { roster } }: Replica): boolean =>
    roster !== undefined && !isNewer(roster) && !knowsRevocation(known, roster);
  return {
    admitted: listed.filter((replica) => witnesses.includes(replica) || !isBarred(replica)),
    disputed: witnesses.some((witness) => isBarred(witness) || overrules(witness)),
  };
}

export function viewOf(seen: Replica[], remembered: Remembered | undefined): PoolView {
  const { admitted, disputed } = screen(seen, remembered);
  const replicas = speakersIn(admitted);
  if (disputed) return { ...viewUnder(undefined, replicas), ambiguous: true };
  const view = viewUnder(remembered?.roster, replicas);
  if (view.roster && !remembered?.provisional) return view;
  // A stray from a smaller pool does not stop a larger one that is already at work.
  const rivals = claimsIn(replicas).filter(
    ({ roster, tokens }) =>
      !tokens.some((token) => view.members.includes(token)) && roster.members.length >= view.members.length,
  );
  const ambiguous = remembered?.contested || rivals.length > (view.roster ? 0 : 1);
  return ambiguous ? { ...viewUnder(undefined, replicas), ambiguous } : view;
}

export const headOf = ({ members }: PoolView, path: string): Head | undefined =>
  newest(members.map(({ heads }) => heads.get(path)));

/** Whether a token whose newest version is `held` should be given `head`. */
export function lacks(held: Head | undefined, { floor }: Membership, head: Head): boolean {
  // Copying a tombstone back in the middle of its collection would undo the collection.
  const collected = !held && head.deleted && head.version <= floor;
  return !head.damaged && !collected && isBehind(held, head);
}

/** The paths of which a member has a newer, intact version than `replica`, and who has it. */
export function lagOf({ members }: PoolView, replica: Replica): Map<string, { head: Head; holder: Replica }> {
  const lag = new Map<string, { head: Head; holder: Replica }>();
  for (const holder of members) {
    if (idOf(holder) === idOf(replica)) continue;
    for (const [path, head] of holder.heads) {
      const held = lag.get(path)?.head ?? replica.heads.get(path);
      if (lacks(held, replica.membership, head)) lag.set(path, { head, holder });
    }
  }
  return lag;
}

export function noQuorum({ roster, missing }: Pick<PoolView, 'roster' | 'missing'>): Fault {
  if (!roster) return new Fault('NoToken', 'no token has joined the pool yet; see `kubectl hsm pool`');
  const serials = missing.map(({ serial }) => serial);
  const present = roster.members.length - missing.length;
  // Those that answer must be over half of those that stay.
  const commands = serials
    .slice(0, Math.max(1, missing.length - present + 1))
    .map((serial) => `\`kubectl hsm pool forget ${serial}\``);
  return new Fault(
    present === 0 ? 'NoToken' : 'NoQuorum',
    `${present} of the pool's ${roster.members.length} tokens answer, and ${majorityOf(roster)} must; ` +
      `plug in ${serials.join(', ')}, or give ${commands[1] ? commands.length : 'one'} up with ${commands.join(' and ')}`,
  );
}

/** What a person must know before forgetting a token without a majority. */
export function forcedForgetRisk(present: number, away: string[]): string {
  const loss =
    present === 0
      ? 'With the last member forgotten, the HSMDevice serves none of its secrets, and takes on the pool of any token that is plugged in.'
      : present === away.length
        ? 'No acknowledged write is lost, because half of the members are here.'
        : 'Writes that only the tokens that are away hold will be lost, and secrets may go back to older values.';
  return (
    `${present} of the pool's ${present + away.length} tokens answer, which is no majority (away: ${away.join(', ')}). ` +
    `${loss} If a token that is away is still in use, the pool splits in two.`
  );
}
