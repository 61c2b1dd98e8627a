// A KMS plugin keeps its keys in memory, so a running API server says nothing of whether it would start again.
import { Fault } from '../../../api/fault.ts';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { keyOf } from '../../../api/names.ts';
import type { PluginLogin, RecordsState, TokenState } from '../../../api/wire/agent.ts';
import { sealedIdsIn } from '../../../api/wire/encryption-rules.ts';
import { keyPath } from '../../../api/wire/kms-node.ts';
import type { PoolState } from '../../providers/hsm/pool-client.ts';
import type { Verdict } from '../../runtime/conditions.ts';
import type { Server } from './convergence.ts';
import type { World } from './world.ts';

type NodeToken = Pick<TokenState, 'serial' | 'fault' | 'identities' | 'pluginLogin'> &
  Partial<Pick<RecordsState, 'format' | 'place'>>;

/** The part of a pool that a cold start depends on. It does not change with a write. */
export interface PoolFacts {
  device: string;
  nodePinFile: string | undefined;
  recoveryRecipients: string[];
  /** By each node whose agent answers. */
  tokens: Partial<Record<string, NodeToken[]>>;
}

export function poolFactsOf({ metadata, spec }: HSMDevice, { answering, tokens }: PoolState): PoolFacts {
  const tokensOn = (wanted: string): NodeToken[] =>
    tokens
      .filter(({ node }) => node === wanted)
      .map(({ state: { serial, fault, identities, pluginLogin, records } }) => ({
        serial,
        fault,
        identities,
        pluginLogin,
        format: records?.format,
        place: records?.place,
      }));
  return {
    device: keyOf(metadata),
    nodePinFile: spec.pkcs11?.nodePinFile,
    recoveryRecipients: spec.recoveryRecipients ?? [],
    tokens: Object.fromEntries(answering.map((node) => [node, tokensOn(node)])),
  };
}

/** Worst first. `unchecked` is what this install cannot report at all, and so does not count against `Ready`. */
const LEVELS = ['fails', 'unproven', 'unchecked'] as const;
type Finding = [level: (typeof LEVELS)[number], text: string];

/** The agent's trouble with a token, which the plugin may not have. */
const AGENT_FAULTS = new Set(['LoginPending', 'TokenInUse', 'PinMissing', 'PinRefused', 'KubernetesFailed']);

const loginAdvice = (pinFile = ''): Record<Exclude<PluginLogin, 'Works'>, string> => ({
  PinFileMissing: `there is no PIN in ${pinFile}; create that file, even empty, and the agent fills it in`,
  PinFileWrong: `${pinFile} lacks its token's PIN; the log of the node's agent says why it cannot write the file`,
  LedgerDamaged: `a logins.v1.*.json file beside ${pinFile} is damaged; check the PIN, then delete that file`,
});

function withoutHolder(id: number, tokens: NodeToken[], { nodePinFile }: PoolFacts): Finding {
  const unseen = tokens.find(({ fault }) => AGENT_FAULTS.has(fault?.reason ?? ''));
  const closed = unseen ?? tokens.find(({ fault }) => fault);
  const fix = "plug one of the pool's tokens into it";
  if (!closed)
    return ['fails', `${tokens.length > 0 ? `none of its tokens opens key ${id}` : 'it has no token'}; ${fix}`];
  const level = nodePinFile ? 'unproven' : 'unchecked';
  return [unseen ? level : 'fails', `its token ${closed.serial} is not open: ${closed.fault?.message}`];
}

function tokenFinding(node: string, id: number, world: World, pool: PoolFacts): Finding | undefined {
  const {
    device,
    nodePinFile,
    tokens: { [node]: tokens },
  } = pool;
  const unshared = `set pkcs11.nodePinFile in HSMDevice ${device}, so that its agent can check the token and the PIN`;
  if (!tokens && !nodePinFile) return ['unchecked', unshared];
  if (!tokens)
    return ['unproven', `no agent of HSMDevice ${device} answers there; see its Pod, nodeSelector and tolerations`];

  // Without the key's Secret, any token with a pool identity may be the right one.
  const recipients = world.keys.find((key) => key.id === id)?.recipients;
  const holders = tokens.filter(({ identities }) => identities?.some((each) => recipients?.includes(each) ?? true));
  if (holders.length === 0) return withoutHolder(id, tokens, pool);
  const logins = holders.map(({ pluginLogin }) => pluginLogin);
  const [login] = logins.includes('Works') ? (['Works'] as const) : logins;
  if (!login) return ['unchecked', nodePinFile ? 'its agent has not reported on the PIN file yet' : unshared];
  if (login !== 'Works') return ['fails', loginAdvice(nodePinFile)[login]];
  return recipients ? undefined : ['unchecked', `the Secret of key ${id} is gone; a rotation retires that key`];
}

function fileFinding({ report }: Server, id: number, { keys, desired }: World): Finding | undefined {
  const file = report?.keys.find((each) => each.id === id);
  const isAltered = file?.sealed !== keys.find((key) => key.id === id)?.material;
  if (!file || (file.uncopied && isAltered)) {
    const fix = 'copy it from another control-plane node or from a backup. Do not restart the KMS plugin before that';
    return ['fails', `${keyPath(desired.dir, id)} is missing or altered; ${fix}`];
  }
  if (!file.open) return ['fails', `its KMS plugin does not serve key ${id}; start the plugin, or see its log`];
  return report?.pluginFault && ['fails', `its KMS plugin cannot open a token alone: ${report.pluginFault.message}`];
}

/** A plugin that answers, and would refuse the node's tokens or not find their records. */
function formatFinding({ node, report }: Server, { tokens }: PoolFacts): Finding | undefined {
  const [plugin, own] = [report?.plugin, tokens[node] ?? []];
  if (plugin && (plugin.recordFormat ?? 1) < 2 && own.some(({ format }) => format === 2))
    return ['fails', 'its KMS plugin is too old for encrypted records; upgrade it'];
  if (plugin && !plugin.hasRecords && own.some(({ place }) => place === 'node'))
    return ['fails', "its KMS plugin does not see the node's records; run it as `kubectl hsm encryption setup` prints"];
  return undefined;
}

/** An API server is unready until each provider in its file answers, even one whose key no object needs. */
const keysOf = ({ file }: Server): number[] => (file ? sealedIdsIn(file.rules) : []);

const worstOf = (findings: Finding[]): Finding[] =>
  LEVELS.map((level) => findings.filter(([each]) => each === level)).find(({ length }) => length > 0) ?? [];

export interface ColdStart {
  verdict: Verdict;
  blocksReady: boolean;
}

/** Nothing, while no node's file names a key of the plugin. */
export function coldStartOf(servers: Server[], world: World, pool: PoolFacts | Fault): ColdStart | undefined {
  if (servers.every((server) => keysOf(server).length === 0)) return undefined;
  const findings = worstOf(
    servers.flatMap((server): Finding[] => {
      if (!server.file) return [['unproven', `node ${server.node}: its configuration has not been reported`]];
      const own = keysOf(server).flatMap((id): (Finding | undefined)[] => [
        pool instanceof Fault ? ['unchecked', pool.message] : tokenFinding(server.node, id, world, pool),
        fileFinding(server, id, world),
        pool instanceof Fault ? undefined : formatFinding(server, pool),
      ]);
      const [worst] = worstOf(own.filter((finding) => finding !== undefined));
      if (!worst) return [];
      const outlook = worst[0] === 'fails' ? 'could not read etcd after a restart' : 'is not known to start cold';
      return [[worst[0], `node ${server.node} ${outlook}: ${worst[1]}`]];
    }),
  );
  const [level, message] = [findings[0]?.[0], findings.map(([, text]) => text).join('. ')];
  const verdict: Verdict = !level
    ? { status: 'True', reason: 'AsExpected', message: 'each control-plane node has its keys, a token and the PIN' }
    : level === 'fails'
      ? { status: 'False', reason: 'CannotStartCold', message }
      : { status: 'Unknown', reason: 'ColdStartUnproven', message };
  return { verdict, blocksReady: level === 'fails' || level === 'unproven' };
}

/** Whether a recovery key opens every key that the nodes need. Nothing, if they need none and will need none. */
export function recoverableOf(servers: Server[], world: World, pool: PoolFacts | Fault): Verdict | undefined {
  const ids = [...new Set(servers.flatMap(keysOf))];
  if (ids.length === 0 && world.desired.type !== 'kms') return undefined;
  if (pool instanceof Fault) return { status: 'Unknown', reason: pool.reason, message: pool.message };
  const { device, recoveryRecipients } = pool;
  if (recoveryRecipients.length === 0) {
    const fix = `add one to spec.recoveryRecipients of HSMDevice ${device}: see docs/backup.md`;
    const message = `there is no recovery key, so losing every token loses the cluster; ${fix}`;
    return { status: 'False', reason: 'NoRecoveryKey', message };
  }
  const closed = ids.find(
    (id) => !world.keys.find((key) => key.id === id)?.recipients.some((each) => recoveryRecipients.includes(each)),
  );
  if (!closed) return { status: 'True', reason: 'AsExpected', message: 'a recovery key opens every key in use' };
  const fix = 'once Ready is True, run `kubectl hsm encryption rotate` if this still shows';
  const message = `key ${closed} is not known to be sealed to a present recovery key; ${fix}`;
  return { status: 'False', reason: 'RotationPending', message };
}
