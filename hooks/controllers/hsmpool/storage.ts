// A pool changes the format or the place of its records only once everything that opens its tokens can follow.
import type * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { NODE_STORAGE_ADVICE, usedRatio } from '../../../api/kinds/hsm-pool.ts';
import { type DaemonSet, type Pod, Secret } from '../../../api/kube/object.ts';
import { hasRevoked } from '../../../api/roster.ts';
import type { In, RecordsState } from '../../../api/wire/agent.ts';
import { stateIn } from '../../../api/wire/encryption.ts';
import { reportOf } from '../../../platform/pool/fleet.ts';
import type { PoolView } from '../../../platform/pool/view.ts';
import type { PoolState } from '../../providers/hsm/pool-client.ts';
import { passing, type Verdict } from '../../runtime/conditions.ts';

/** The alert HSMTokenNearlyFull has the same. */
const NEARLY_FULL = 0.85;

/** ClusterEncryption's state Secret, as the nodes that run a KMS plugin or will need one. */
export const KmsPlugins = Secret.transform(({ metadata, data }) => ({
  metadata,
  plugins: [...stateIn(data).reports].flatMap(([node, { keys, plugin }]) =>
    keys.length > 0 || plugin ? [{ node, ...plugin }] : [],
  ),
}));
export type KmsPlugin = z.infer<typeof KmsPlugins>['plugins'][number];

export interface StorageInputs {
  device: HSMDevice;
  daemonSet: DaemonSet | undefined;
  pods: Pod[];
  live: PoolState;
  /** A plugin finds tokens by its own flags, so any may be using this pool's. */
  plugins: KmsPlugin[];
}

function readersWithoutFormat2({ daemonSet, pods, live, plugins }: StorageInputs): string[] {
  const older = pods.filter((pod) => {
    const report = reportOf(pod);
    return report instanceof Fault || (report?.recordFormat ?? 1) < 2;
  });
  const isShort = pods.length < (daemonSet?.status.desiredNumberScheduled ?? Infinity);
  return [
    ...older.map(({ spec, metadata }) => `the agent on node ${spec.nodeName || metadata.name}`),
    ...(isShort ? ['the agents that have no Pod yet'] : []),
    ...(older.length === 0 && live.hasOlderCaller ? ['an older replica of the operator'] : []),
    ...plugins.filter(({ recordFormat = 1 }) => recordFormat < 2).map(({ node }) => `the KMS plugin on node ${node}`),
  ];
}

/** What the roster is to be changed to now, and whom a change that is not made yet waits for. */
export function planStorage(inputs: StorageInputs): { change?: In<'setStorage'>; waitingFor: string[] } {
  const { device, live, plugins } = inputs;
  const { roster, members } = live.view;
  if (!roster) return { waitingFor: [] };
  const { storage = 'token', recordFormat } = device.spec;
  const held = roster.storage ?? 'token';
  // An older agent would drop the revocations.
  if (recordFormat === 1 && !hasRevoked(roster)) {
    const isEncrypted = roster.format === 2 || members.some(({ state }) => state.records?.format === 2);
    const isDue = (isEncrypted && roster.format !== 1) || held !== storage;
    return { change: isDue ? { format: 1, storage } : undefined, waitingFor: [] };
  }
  const older = roster.format === 2 ? [] : readersWithoutFormat2(inputs);
  if (older.length > 0) return { waitingFor: older };
  const blind = storage === 'node' && held !== 'node' ? plugins.filter(({ hasRecords }) => !hasRecords) : [];
  const next = blind.length > 0 ? held : storage;
  return {
    change: roster.format !== 2 || next !== held ? { format: 2, storage: next } : undefined,
    waitingFor: blind.map(({ node }) => `the KMS plugin on node ${node}`),
  };
}

const no = (reason: string, message: string): Verdict => ({ status: 'False', reason, message });

function serialsWhere({ live }: StorageInputs, holds: (records: RecordsState | undefined) => unknown): string {
  return live.view.members.flatMap(({ state }) => (holds(state.records) ? state.serial : [])).join(', ');
}

/** People install an older release on `Format1`, so it is given only once every token is seen to have gone back for good. */
function revertingOf({ roster, members, joining, missing }: PoolView): Verdict {
  // A token whose own roster still names format 2 would be encrypted again if its agent started alone.
  const left = [...members, ...joining]
    .filter(({ state, membership }) => state.records?.format === 2 || membership.roster?.format === 2)
    .map(({ state }) => state.serial)
    .join(', ');
  if (left) return no('Reverting', `the records of ${left} are going back to format 1, as spec.recordFormat asks`);
  const unseen = roster?.format ? missing.map(({ serial }) => serial).join(', ') : '';
  return unseen
    ? no('Reverting', `the records of ${unseen} may still be in format 2; plug every member in`)
    : no('Format1', 'records are in clear, as spec.recordFormat asks');
}

/** Whether the members that are present hold nothing in clear. */
export function encryptedOf(inputs: StorageInputs): Verdict {
  const { device, live } = inputs;
  const { roster, members, missing } = live.view;
  if (members.length === 0) return { status: 'Unknown', reason: 'NoToken', message: 'no member is present' };
  const risk = 'whoever reads its memory gets the secrets without the PIN';
  if (device.spec.recordFormat === 1 && !hasRevoked(roster)) return revertingOf(live.view);
  const { waitingFor } = planStorage(inputs);
  if (roster?.format !== 2 && waitingFor.length > 0)
    return no(
      'UpgradePending',
      `records stay in clear until these report that they read format 2: ${waitingFor.join(', ')}`,
    );
  const unable = members.find(({ state }) => state.records?.obstacle)?.state;
  if (unable)
    return no(
      'TokenCannotEncrypt',
      `token ${unable.serial} keeps records in clear, so ${risk}: ${unable.records?.obstacle}`,
    );
  const converting = serialsWhere(inputs, (records) => records?.format !== 2 || records.converting);
  if (converting)
    return no(
      'Converting',
      `the records of ${converting} are being encrypted; if this lasts, see \`kubectl hsm pool\``,
    );
  const upstream = serialsWhere(inputs, (records) => records?.upstream);
  if (upstream)
    return no(
      'UpstreamObjects',
      `upstream's objects are in clear on ${upstream}; run \`kubectl hsm migrate --objects\``,
    );
  return passing(
    'AsExpected',
    `every record is encrypted${missing.length > 0 ? ' on the members that are present' : ''}`,
  );
}

/** Nothing, while the records are where the HSMDevice wants them. */
export function movingOf(inputs: StorageInputs): Verdict | undefined {
  const { device, live } = inputs;
  const place = device.spec.storage ?? 'token';
  const left = serialsWhere(inputs, (records) => (records?.place ?? 'token') !== place);
  if (!left) return undefined;
  const { waitingFor } = planStorage(inputs);
  const fix = 'upgrade each, and run a KMS plugin as `kubectl hsm encryption setup` now prints';
  if (waitingFor.length > 0) return no('Waiting', `the move waits for ${waitingFor.join(', ')}; ${fix}`);
  const stuck = live.view.members.find(({ state }) => state.records?.place !== place && state.syncError)?.state;
  return stuck
    ? no('Failed', `token ${stuck.serial}: ${stuck.syncError}`)
    : { status: 'True', reason: 'Copying', message: `the records of ${left} are moving to the ${place}` };
}

export function roomOf({ live: { view } }: StorageInputs): Verdict {
  const states = [...view.members, ...view.joining].map(({ state }) => state);
  const full = states.find(({ outOfRoom }) => outOfRoom);
  if (full) return no('TokenFull', full.syncError ?? '');
  const tight = states.filter(({ usage }) => usage && usedRatio(usage) > NEARLY_FULL).map(({ serial }) => serial);
  return tight.length > 0
    ? no(
        'NearlyFull',
        `${tight.join(', ')} is over ${100 * NEARLY_FULL}% full; delete secrets, or ${NODE_STORAGE_ADVICE}`,
      )
    : passing('AsExpected', 'no token is nearly full');
}
