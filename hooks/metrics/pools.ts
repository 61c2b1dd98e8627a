import type { Registry } from 'prom-client';
import { type HSMPool, usedRatio } from '../../api/kinds/hsm-pool.ts';
import { keyOf, poolName } from '../../api/names.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { derivedGauge, type Sample } from '../../platform/metrics.ts';
import { headOf, idOf, lagOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import { pinSecretFault } from '../providers/hsm/pin-state.ts';
import type { PoolState } from '../providers/hsm/pool-client.ts';
import type { Pools } from '../providers/hsm/pools.ts';

/** PKCS#11 has flags, not a count. */
const TRIES: Record<NonNullable<TokenState['tries']>, number> = { clean: 0, low: 1, final: 2, locked: 3 };

/** The hooks measure tokens, because only they can tell of one that no agent has. */
export function measurePools(registry: Registry, pools: Pools, statuses: ReadonlyMap<string, HSMPool>): void {
  function gauge(
    name: string,
    help: string,
    labels: string[],
    samples: (state: PoolState, pool: HSMPool | undefined) => Sample[],
  ): void {
    derivedGauge(registry, `hsm_secrets_${name}`, help, ['device', ...labels], () =>
      pools.active.flatMap(({ metadata }) => {
        const state = pools.clientOf(metadata)?.state;
        const pool = statuses.get(keyOf({ ...metadata, name: poolName(metadata.name) }));
        return (state ? samples(state, pool) : []).map(([own, value]): Sample => [
          { device: keyOf(metadata), ...own },
          value,
        ]);
      }),
    );
  }
  // Serial numbers are not unique, so a token goes by its id as well.
  const ofOpen = (name: string, help: string, value: (replica: Replica, view: PoolView) => number | undefined): void =>
    gauge(`token_${name}`, help, ['serial', 'id'], ({ view }) =>
      [...view.members, ...view.joining].map((replica) => [
        { serial: replica.state.serial, id: idOf(replica) },
        value(replica, view),
      ]),
    );
  const ofFound = (name: string, help: string, value: (state: TokenState) => number | undefined): void =>
    gauge(`token_${name}`, help, ['serial', 'node', 'path'], ({ tokens }) =>
      tokens.map(({ node, state }) => [{ serial: state.serial, node, path: state.devicePath }, value(state)]),
    );

  gauge('pool_writable', '1 while a majority of the members is present.', [], ({ view }) => [
    [{}, Number(view.quorate)],
  ]);
  gauge('pool_pin_secret_wrong', '1 while the PIN Secret is missing, or would not open a member.', [], (state) => [
    [{}, Number(pinSecretFault(state) !== undefined)],
  ]);
  gauge('pool_conflicts', 'Versions that lost to a write that never saw them.', [], (_state, pool) => [
    [{}, pool?.status?.conflicts?.length ?? 0],
  ]);
  gauge('pool_last_backup_timestamp_seconds', 'When a backup was last written in full, or 0.', [], (_state, pool) => [
    [{}, Date.parse(pool?.status?.lastBackupTime ?? '') / 1000 || 0],
  ]);
  gauge('pool_certificate_expiry_timestamp_seconds', 'When the first stored certificate ends.', [], ({ view }) => {
    const ends = view.members
      .flatMap(({ heads }) => [...heads.values()])
      .flatMap(({ path, expires }) => (expires && headOf(view, path)?.expires?.at) ?? []);
    const [first] = ends.toSorted();
    return first ? [[{}, Date.parse(first) / 1000]] : [];
  });
  gauge('token_present', 'For each member of a pool, 1 while it is open.', ['serial', 'id'], ({ view }) =>
    (view.roster?.members ?? []).map(({ serial, id }) => [
      { serial, id },
      Number(view.members.some((member) => idOf(member) === id)),
    ]),
  );
  ofOpen('secrets', 'Secrets on the token.', ({ state }) => state.usage?.secrets);
  ofOpen('used_objects', 'Objects in use.', ({ state }) => state.usage?.objects);
  ofOpen('used_bytes', 'Bytes in use, estimated.', ({ state }) => state.usage?.bytes);
  ofOpen(
    'used_ratio',
    'The larger share in use of the limits of objects and of bytes. 0 where neither is known.',
    ({ state: { usage } }) => usage && usedRatio(usage),
  );
  ofOpen('out_of_room', "1 while it has no room for the pool's secrets.", ({ state }) => Number(state.outOfRoom ?? 0));
  ofOpen('encrypted', '1 while it holds no secret in clear.', ({ state: { records } }) =>
    Number(records?.format === 2 && !records.converting && !records.upstream),
  );
  ofOpen(
    'lag_paths',
    'Paths of which another member has a newer version.',
    (replica, view) => lagOf(view, replica).size,
  );
  ofOpen('damaged_records', 'Records that cannot be read.', ({ state }) => state.damaged?.length);
  ofFound('duplicate', '1 while the token is kept out because another has its id.', ({ duplicateOf }) =>
    Number(duplicateOf !== undefined),
  );
  ofFound('pin_refused', '1 while the token is closed because of its PIN.', ({ pin }) =>
    Number(['Refused', 'FinalTry', 'Locked'].includes(pin)),
  );
  ofFound(
    'pin_tries_level',
    "The token's own flags: 0 no wrong PIN, 1 a try spent, 2 one try left, 3 locked.",
    ({ tries }) => tries && TRIES[tries],
  );
}
