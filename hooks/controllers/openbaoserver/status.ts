import { Fault, type Reason } from '../../../api/fault.ts';
import type { Condition } from '../../../api/kinds/kind.ts';
import type { OpenBaoServer, OpenBaoServerStatus } from '../../../api/kinds/openbao-server.ts';
import { OPENBAO_PORT, serviceHost, sharesName, tlsName } from '../../../api/wire/openbao-names.ts';
import { memberUrl } from '../../../platform/openbao/member.ts';
import { condition, failing, passing, readiness, type Verdict } from '../../runtime/conditions.ts';
import { deploying } from '../../runtime/named-children.ts';
import { activeOf, isDown, isUnsealed, isUp } from './members.ts';
import type { Findings } from './reconciler.ts';

const STARTING = ['Starting', 'Initializing', 'Deploying', 'NoLeader'];
const FAILED: string[] = [
  'SharesMissing',
  'SharesLost',
  'SharesUnreadable',
  'SharesRejected',
  'InitRefused',
  'StorageEmpty',
  'ClusterChanged',
  'WrongCertificate',
  'Conflict',
] satisfies Reason[];

const suspended = (what: string): Fault => new Fault('Suspended', `${what} while spec.suspend is set`);

/** Why a member is not serving, the most telling cause first. */
function sealedBecause({ spec }: OpenBaoServer, { members, unsealing }: Findings): Fault | undefined {
  const waiting = members.filter(isUp).find((member) => !isUnsealed(member));
  if (waiting && spec.suspend) return suspended(`Pod ${waiting.name} is left sealed`);
  const fault = unsealing[0] ?? members.find(isDown)?.fault;
  return fault ?? (waiting && new Fault('Sealed', `Pod ${waiting.name} is about to be unsealed`));
}

function readyOf(server: OpenBaoServer, findings: Findings, synced: Verdict): Verdict {
  const { fault, members } = findings;
  if (fault) return failing(fault);
  const [active, unsealed, cause] = [
    activeOf(members),
    members.filter(isUp).filter(isUnsealed),
    sealedBecause(server, findings),
  ];
  const count = `${unsealed.length} of ${members.length} members are unsealed`;
  if (!active) {
    const majority = unsealed.length > members.length / 2;
    const leaderless = new Fault('NoLeader', `${count}, and none leads; if this lasts, see the Pods' logs`);
    return failing(majority ? leaderless : (cause ?? leaderless));
  }
  if (!unsealed.some(({ routed }) => routed))
    return failing(new Fault('Starting', `Pod ${active.name} is unsealed, and its readiness probe has yet to pass`));
  // So that whoever waits for Ready finds what was declared.
  return synced.status === 'Unknown' ? deploying('spec.declared is being applied') : passing('Ready', count);
}

function phaseOf(server: OpenBaoServer, ready: Verdict, sealed: boolean | undefined): OpenBaoServerStatus['phase'] {
  if (server.spec.suspend) return 'Suspended';
  if (ready.status === 'True') return 'Ready';
  if (STARTING.includes(ready.reason)) return 'Starting';
  if (FAILED.includes(ready.reason)) return 'Failed';
  return sealed ? 'Sealed' : 'Pending';
}

interface StatusInputs {
  server: OpenBaoServer;
  findings: Findings;
  certificate: string | undefined;
  /** What is wrong with the children, which goes before anything that the members say. */
  obstacle?: Verdict | undefined;
  now: Date;
}

export function statusOf({ server, findings, certificate, obstacle, now }: StatusInputs): OpenBaoServerStatus {
  const { metadata, spec } = server;
  const { members, shares, fault } = findings;
  const [up, active] = [members.filter(isUp), activeOf(members)];

  /** Until an operation has its first result in this process, its condition stays as it was. */
  function outcome(type: string, result: Fault | Verdict | undefined, pending: string): Verdict {
    if (result) return result instanceof Fault ? failing(result) : result;
    const before = server.status?.conditions?.find((each) => each.type === type);
    if (!before || before.observedGeneration !== metadata.generation) return deploying(pending);
    return { status: before.status, reason: before.reason, message: before.message };
  }
  const applied = findings.synced === true ? passing('InSync', 'spec.declared is applied') : findings.synced;
  const synced = outcome('Synced', spec.suspend ? suspended('nothing is applied') : applied, 'it is not applied yet');
  const opened =
    typeof findings.recoverable === 'string' ? passing('SharesOpen', findings.recoverable) : findings.recoverable;
  const recoverable = outcome('Recoverable', shares?.stored ? opened : fault, 'the shares have not been opened yet');

  const ready = obstacle ?? readyOf(server, findings, synced);
  const initialized = up.length > 0 ? up.some(({ state }) => state !== 'Empty') : undefined;
  const sealed = up.length > 0 ? !up.some(isUnsealed) : undefined;
  const unanswered: Verdict = { status: 'Unknown', reason: 'Health', message: 'no member answers' };
  const empty: Verdict = { status: 'False', reason: 'Health', message: 'no member has data' };
  const filled = initialized ? passing('Health', 'a member has data') : empty;
  const cause = sealedBecause(server, findings);
  const unsealed = cause ? failing(fault ?? cause) : passing('Health', 'every member is unsealed');
  const others = Object.entries({
    Initialized: up.length > 0 ? filled : unanswered,
    Unsealed: up.length > 0 ? unsealed : unanswered,
    Synced: synced,
    Recoverable: recoverable,
  }).map(([type, verdict]): Condition => condition(server, type, verdict, now));

  return {
    observedGeneration: metadata.generation,
    phase: phaseOf(server, ready, sealed),
    ready: ready.status === 'True',
    initialized,
    sealed,
    version: (active ?? up[0])?.health.version,
    address: `https://${serviceHost(metadata)}:${OPENBAO_PORT}`,
    activeAddress: active && fault?.reason !== 'ClusterChanged' ? memberUrl(active.ip) : undefined,
    caBundle: shares?.ca,
    certificate,
    clusterId: shares?.clusterId,
    members: members.map(({ name, state }) => ({ name, state })),
    refs: { unsealKeys: sharesName(metadata.name), ca: tlsName(metadata.name) },
    conditions: [...readiness(server, ready, now), ...others],
  };
}
