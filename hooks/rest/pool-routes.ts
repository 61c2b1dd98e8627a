import { Fault } from '../../api/fault.ts';
import { ANNOTATION } from '../../api/names.ts';
import { tokenInfoOf, tokenStatusOf } from '../../api/wire/replies.ts';
import type { PoolReply, PoolToken } from '../../api/wire/rest.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { version } from '../../platform/package.ts';
import { idOf, noQuorum } from '../../platform/pool/view.ts';
import { recipientsOf, standingOf } from '../controllers/hsmpool/mirroring.ts';
import type { PoolState } from '../providers/hsm/pool-client.ts';
import type { Pools } from '../providers/hsm/pools.ts';
import type { BackupRoute } from './backup-routes.ts';
import type { GuardedRoute, Handlers } from './call.ts';
import { changePin } from './change-pin.ts';
import type { Reach } from './rights.ts';
import type { SecretRoute } from './secret-routes.ts';

/** Working out a token's standing takes a pass over every path, which the open health route must not cost. */
export function poolReplyOf({ view, tokens }: PoolState, withStanding = true): PoolReply {
  const open = [...view.members, ...view.joining, ...view.foreign].map((replica): PoolToken => {
    const { serial, pin, usage, info } = replica.state;
    const member = view.members.includes(replica);
    return {
      serialNumber: serial,
      tokenId: idOf(replica),
      nodeName: replica.node,
      member,
      pin,
      capacity: usage,
      deviceInfo: info,
      ...(withStanding && standingOf(view, replica)),
    };
  });
  const closed = tokens.flatMap(({ node, state: { serial, duplicateOf, pin, fault, info } }): PoolToken[] => {
    const token = { serialNumber: serial, tokenId: duplicateOf, nodeName: node, member: false, pin, deviceInfo: info };
    return fault ? [{ ...token, health: fault.reason, message: fault.message }] : [];
  });
  const away = view.missing.map(({ id, serial }): PoolToken => ({
    serialNumber: serial,
    tokenId: id,
    member: true,
    health: 'Missing',
  }));
  return { tokens: [...open, ...away, ...closed], quorate: view.quorate, id: view.roster?.pool };
}

/** What an open token says of damage, or of a copy that failed, can name any path. */
function withoutOtherPaths(token: PoolToken, { view }: PoolState, reach: Reach): PoolToken {
  const { damaged = [], syncError } =
    [...view.members, ...view.joining].find((each) => idOf(each) === token.tokenId)?.state ?? {};
  if (damaged.length === 0 && !syncError) return token;
  const own = damaged.filter((path) => reach.namespaceFor(path));
  const message =
    own.length > 0
      ? `cannot read ${own.join(', ')}; see \`kubectl hsm history\``
      : "it has a fault, which the pool's administrator can see";
  return { ...token, message };
}

function withAdvice(token: PoolToken, lastNodes: Record<string, string> = {}): PoolToken {
  if (token.health !== 'Missing') return token;
  const node = lastNodes[token.tokenId ?? ''];
  const fix = `plug it in again, or if it is gone for good, run \`kubectl hsm pool forget ${token.serialNumber}\``;
  return { ...token, message: `${node ? `it was last on node ${node}; ` : ''}${fix}` };
}

export const poolHandlers = (
  kube: Kube,
  pools: Pools,
): Handlers<Exclude<GuardedRoute, SecretRoute | BackupRoute | 'usage' | 'access'>> => ({
  info: async () => ({
    service: 'HSM Secrets Operator API',
    version: 'v1alpha1',
    mode: 'proxy',
    description: 'Proxies HSM operations to agent pods',
    release: version(),
  }),
  devices: async ({ devices, caller }) => ({
    user: caller.username,
    devices: devices.map(({ metadata: { namespace, name, annotations } }) => ({
      namespace,
      name,
      default: annotations[ANNOTATION.default] === 'true',
    })),
  }),
  async pool({ pool: { state }, device, reach }) {
    const reply = poolReplyOf(state);
    const lastNodes = pools.objectOf(device)?.status?.mirroring?.lastNodes;
    return {
      ...reply,
      tokens: reply.tokens
        .map((token) => (reach.isWhole ? token : withoutOtherPaths(token, state, reach)))
        .map((token) => withAdvice(token, lastNodes)),
      advice: state.view.quorate ? undefined : (state.outage ?? noQuorum(state.view)).message,
      held: pools.holdOf(device)?.message,
      recipients: recipientsOf(state),
    };
  },
  tokenInfo: async ({ pool }) => tokenInfoOf(poolReplyOf(pool.state, false)),
  tokenStatus: async ({ pool }) => tokenStatusOf(poolReplyOf(pool.state, false)),
  async rescan({ pool, body: { force } }) {
    await pool.rescanNow();
    return {
      triggered: true,
      reason: force ? 'manual_api_force' : 'manual_api',
      force,
      message: 'Mirror synchronization triggered successfully',
    };
  },

  addMember({ pool, body }) {
    const { tokens } = pool.state;
    const awaitsApproval = ({ state }: (typeof tokens)[number]): boolean =>
      [state.serial, state.devicePath].includes(body.serial) &&
      ['NotApproved', 'Revoked'].includes(state.fault?.reason ?? '');
    if (tokens.some(awaitsApproval)) return pool.callAt(body.serial, 'addMember', body);
    const id = tokens.find(({ state }) => state.duplicateOf && [state.serial, state.duplicateOf].includes(body.serial))
      ?.state.duplicateOf;
    if (!id) return pool.call('addMember', body);
    const twins = tokens.filter(({ state }) => (state.duplicateOf ?? state.membership?.id) === id);
    if (twins.length === 1) return pool.callAt(id, 'addMember', { serial: id });
    const nodes = twins.map(({ node }) => node).join(' and ');
    throw new Fault('InvalidInput', `tokens on ${nodes} have the id ${id}; unplug all but the one that you want`);
  },
  forgetMember: ({ pool, body }) => pool.call('forgetMember', body),
  revokeMember({ pool, body }) {
    const { roster } = pool.state.view;
    // An older agent would drop the revocation from the roster.
    if (roster && roster.format !== 2)
      throw new Fault(
        'Unsupported',
        "revoking needs records of format 2; the HSMPool's condition Encrypted says what that waits for",
      );
    return pool.call('revokeMember', body);
  },
  resealValue: ({ pool, body }) => pool.call('resealValue', body),
  async takeOverUpstream({ pool }) {
    if (pool.state.outage) throw pool.state.outage;
    let paths = 0;
    for (const result of await pool.callEach('takeOverUpstream', {})) {
      if (result.status === 'rejected') throw result.reason;
      paths = Math.max(paths, result.value.paths);
    }
    return { paths };
  },
  usePool: ({ pool, body }) => pool.call('usePool', body),
  retryPin: ({ pool, body }) => pool.callAt(body.serial, 'retryPin', body),
  unblockPin: ({ pool, body }) => pool.callAt(body.serial, 'unblockPin', body),
  async changePin(call) {
    const reply = await changePin(kube, call);
    if (reply.errors.length > 0) call.partial();
    return reply;
  },
});
