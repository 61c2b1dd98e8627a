import { Fault } from '../../api/fault.ts';
import { type Approval, hasRevoked, majorityOf, MAX_MEMBERS, type Member, type Roster } from '../../api/roster.ts';
import { idOf, type PoolView } from '../../platform/pool/view.ts';
import { amend, install, nextStep, restamp, withKeys, without } from './membership.ts';
import type { PoolTerm } from './quorum.ts';

/** With these, the roster still fits in a smart card's reserve. Generations are kept for good, in the identities. */
const [KEPT_REVOCATIONS, KEPT_APPROVALS] = [4, MAX_MEMBERS + 3];

/** The tokens that this name may mean: a member, one that is joining, or one that was forgotten lately. */
export function revocable({ roster, joining }: PoolView, name: string): Member[] {
  const known = [
    ...(roster?.members ?? []),
    ...joining.map((replica) => ({ id: idOf(replica), serial: replica.state.serial, key: replica.state.key })),
  ];
  const forgotten = (roster?.forgotten ?? []).map(({ id, serial = id, key }) => ({ id, serial, key }));
  const named = (tokens: Member[]): Member[] => tokens.filter(({ id, serial }) => serial === name || id === name);
  const found = named(known).length > 0 ? named(known) : named(forgotten).slice(0, 1);
  // A token is a member once for each disk that it has.
  return found.filter(({ key }, at) => !key || found.findIndex((other) => other.key === key) === at);
}

/**
 * Drops a token with the consent of a majority, and approves the keys of the members that stay, and no other. The
 * revocation's id names the pool's new generation of identities.
 */
export async function revoke(claimed: PoolTerm, token: Member): Promise<Roster> {
  const { members: present, world } = claimed.quorum;
  const known = withKeys(claimed.roster, present);
  const key = known.members.find(({ id }) => id === token.id)?.key ?? token.key;
  const stays = (member: Member): boolean => member.id !== token.id;
  const approved = known.members
    .filter(stays)
    .flatMap(({ serial, key: own }) => (own && own !== key ? [{ serial, key: own }] : []));
  const staying = present.filter((replica) => approved.some((each) => each.key === replica.state.key));
  const need = majorityOf({ ...known, members: known.members.filter(stays) });
  if (staying.length < need) {
    const fix = 'each needs a key of its own, and so ECDH on P-256; plug in or add such tokens first';
    throw new Fault(
      'NoQuorum',
      `without token ${token.serial}, ${need} must prove their keys, and ${staying.length} can: ${fix}`,
    );
  }
  const term = await restamp({ ...claimed, roster: known });
  const { roster } = term;
  const leaving = roster.members.filter((member) => !stays(member));
  const revoked = [{ id: world.newId(), serial: token.serial, key }, ...(roster.revoked ?? [])].slice(
    0,
    KEPT_REVOCATIONS,
  );
  const next = { ...without(roster, leaving, nextStep(roster), term.floor), revoked, approved };
  await install(term, next, staying);
  return next;
}

/** Lets the token with this key join. */
export async function approve(claimed: PoolTerm, { serial, key }: Approval): Promise<Roster> {
  const { roster } = claimed;
  if (!hasRevoked(roster)) return roster;
  if (roster.revoked.some((each) => each.key === key))
    throw new Fault('Revoked', `token ${serial} still has the key that was revoked; initialise it again first`);
  const isMember = (approval: Approval): number => Number(roster.members.some((member) => member.key === approval.key));
  const others = (roster.approved ?? [])
    .filter((each) => each.key !== key)
    .toSorted((a, b) => isMember(a) - isMember(b));
  return amend(claimed, { approved: [...others, { serial, key }].slice(-KEPT_APPROVALS) });
}
