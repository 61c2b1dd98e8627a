import type { Place } from '../../api/roster.ts';
import { idOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import type { Opened } from '../discovery/token.ts';
import { trusteesOf } from './identities.ts';

/** Records in one step, after which the token's other work gets a turn. */
const CONVERSIONS_PER_STEP = 16;

/** Whether it is this token's turn. Members move one at a time, so that a pool of three goes on writing. */
function mayMove(view: PoolView, own: Replica, to: Place): boolean {
  const trustees = trusteesOf(view);
  const next = trustees.find(
    ({ state }) => state.records && state.records.place !== to && (!state.syncError || state === own.state),
  );
  if (next !== own) return false;
  if (to === 'node') return true;
  // Each node that reaches a network HSM is a member with its own disk, and they cannot all move back to that one token.
  const { key } = own.state;
  const keys = [...view.missing, ...[...view.members, ...view.joining].map(({ state }) => state)].map(
    (each) => each.key,
  );
  return view.members.includes(own) && keys.filter((each) => each === key).length === 1;
}

/** Brings a token's records a step closer to the place and the format that its roster names. Resolves to whether more is left. */
export async function followRoster(view: PoolView, { tokenReplica, storage }: Opened): Promise<boolean> {
  const { membership, store } = tokenReplica;
  // Of the nodes that see one network HSM, only the one that speaks for it writes to it.
  const own = trusteesOf(view).find((replica) => idOf(replica) === membership.id && replica.heads === store.heads);
  if (!own || !view.roster) return false;
  const { format, storage: place = 'token' } = view.roster;
  if (format === 2) await storage.encrypt();
  // A member moves only once the roster has its key: if its disk is lost, nothing else shows which member it was.
  const isUnnamed = view.roster.members.some(({ id, key }) => id === membership.id && !key);
  const waitsForRoster = place === 'node' && isUnnamed && storage.state.format === 2;
  if (place !== storage.place && !waitsForRoster && mayMove(view, own, place)) {
    await (place === 'node' ? storage.moveToNode(membership) : storage.moveToToken(membership));
    return false;
  }
  const goesBack = format === 1 && storage.place === 'token';
  for (let step = 0; step < CONVERSIONS_PER_STEP; step++)
    if (!(await storage.eraseLeftover(membership)) && !(await store.convert(goesBack ? 1 : 2))) return false;
  return true;
}
