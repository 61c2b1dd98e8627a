import type { AggregatedDevice, HSMPoolStatus } from '../../../api/kinds/hsm-pool.ts';
import { MAX_MEMBERS } from '../../../api/roster.ts';
import { idOf, lagOf, newestOf, type PoolView, type Replica } from '../../../platform/pool/view.ts';
import type { PoolState } from '../../providers/hsm/pool-client.ts';

type Standing = Pick<AggregatedDevice, 'role' | 'health' | 'message' | 'lag' | 'storage' | 'recordFormat'>;

/** Why a token that has no fault of its own has not joined the pool yet. */
function awaitedBy({ quorate, roster }: PoolView): string {
  if (!quorate) return 'it joins once a majority of the pool is present';
  if (roster && roster.members.length >= MAX_MEMBERS)
    return `a pool has at most ${MAX_MEMBERS} members; unplug one, and give it up with \`kubectl hsm pool forget\``;
  return "it is being taken in; if this lasts, the members may lack room for its secrets, and the log of the primary's agent says so";
}

function foreignAdvice({ roster, ambiguous }: PoolView, replica: Replica): string {
  const held = replica.membership.roster;
  const use = `\`kubectl hsm pool use ${idOf(replica)}\``;
  if (!roster) {
    const pool = `its pool has the tokens ${held?.members.map(({ serial }) => serial).join(', ')}`;
    return `${pool}, and ${ambiguous ? `is not the only one here; choose it with ${use}` : 'is taken on within a minute'}`;
  }
  const whose = held?.pool === roster.pool ? 'a fork of this pool, made by a forced forget elsewhere' : 'another pool';
  return `it belongs to ${whose}; unplug it, merge it with \`kubectl hsm pool add ${idOf(replica)}\`, or change to its pool with ${use}`;
}

export function standingOf(view: PoolView, replica: Replica): Standing {
  const { place: storage = 'token', format: recordFormat = 1 } = replica.state.records ?? {};
  return { ...healthOf(view, replica), storage, recordFormat };
}

function healthOf(view: PoolView, replica: Replica): Standing {
  const { damaged = [], syncError } = replica.state;
  if (view.foreign.includes(replica)) {
    return { role: 'Standby', health: 'Foreign', message: foreignAdvice(view, replica) };
  }
  const lag = lagOf(view, replica).size;
  if (!view.members.includes(replica))
    return { role: 'Standby', health: 'Joining', lag, message: syncError ?? awaitedBy(view) };
  const role = view.members[0] === replica ? 'Primary' : 'ReadOnly';
  if (damaged.length > 0)
    return { role, lag, health: 'Damaged', message: `cannot read ${damaged.join(', ')}; see \`kubectl hsm history\`` };
  return { role, lag, health: lag > 0 ? 'Behind' : 'Healthy', message: syncError };
}

/** Adds to a reported device what the live streams say of it. */
export function withStanding(device: AggregatedDevice, { view }: PoolState): AggregatedDevice {
  if (!device.tokenId) return device;
  const replica = [...view.members, ...view.joining, ...view.foreign].find((live) => idOf(live) === device.tokenId);
  return { ...device, ...(replica ? standingOf(view, replica) : { health: 'Unreachable' }) };
}

export function mirroringOf({ view }: PoolState, before: HSMPoolStatus['mirroring']): HSMPoolStatus['mirroring'] {
  const [primary, ...others] = view.members;
  const members = view.roster?.members.length;
  const primaryToken = primary ? idOf(primary) : before?.primaryToken;
  const failedOver = before?.primaryToken !== undefined && before.primaryToken !== primaryToken;
  const lastNodes = (view.roster?.members ?? []).flatMap(({ id }) => {
    const node = view.members.find((member) => idOf(member) === id)?.node ?? before?.lastNodes?.[id];
    return node ? [[id, node] as const] : [];
  });
  return {
    enabled: (members ?? 0) > 1,
    failoverCount: (before?.failoverCount ?? 0) + Number(failedOver),
    primaryNode: primary?.node,
    primaryToken,
    mirroredNodes: [...new Set(others.map(({ node }) => node))],
    members,
    missing: view.missing.map(({ serial }) => serial),
    // An agent that has just started has no roster yet.
    lastNodes: view.roster ? Object.fromEntries(lastNodes) : before?.lastNodes,
    syncErrors: [...view.members, ...view.joining].flatMap(({ state }) => state.syncError ?? []),
  };
}

/** The newest identities that every member with a key holds, so that any of them can open what is sealed to one. */
export function recipientsOf({ view }: PoolState): string[] | undefined {
  const [first, ...others] = view.members
    .filter(({ state }) => state.recipient)
    .map(({ state }) => newestOf(state, view.roster));
  return first?.filter((identity) => others.every((held) => held.includes(identity))).toSorted();
}

export function conflictsOf({ view }: PoolState): NonNullable<HSMPoolStatus['conflicts']> {
  const all = view.members.flatMap(({ state }) => state.conflicts ?? []);
  const unique = new Map(all.map((conflict) => [`${conflict.path} ${conflict.version}`, conflict]));
  return [...unique]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .slice(0, 20)
    .map(([, conflict]) => conflict);
}
