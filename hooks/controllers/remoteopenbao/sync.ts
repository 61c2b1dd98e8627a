import { attempt, Fault } from '../../../api/fault.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import type { RemoteOpenBao, RemoteOpenBaoStatus } from '../../../api/kinds/remote-openbao.ts';
import { awaiting } from '../../providers/remote/awaiting.ts';
import type { Seen, View } from '../../providers/remote/follower.ts';
import { Polls } from '../../providers/remote/poll.ts';
import type { Remote } from '../../providers/remote/remote.ts';
import { baseUrlOf } from '../../providers/remote/server.ts';
import { type Hold } from '../../providers/remote/shared.ts';
import { condition, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { authOf, type Connections } from '../../providers/vault/connections.ts';
import { type Failure, failureOf, probe, type Probe, STAGES } from '../../providers/vault/probe.ts';

const PROBE_SECONDS = 30;
const SUSPENDED: Failure = { stage: 'Reachable', reason: 'Suspended', message: 'spec.suspend is set' };

export interface Probed extends Probe {
  caBundle?: string;
}

export function remotePlanner(
  remote: Remote,
  connections: Connections,
): (parent: RemoteOpenBao, hold: Hold) => Promise<View<Probed>> {
  const polls = new Polls<Probe>();
  return async (parent, hold) => {
    const { suspend, mounts, capabilities, probeInterval = PROBE_SECONDS } = parent.spec;
    if (suspend) return () => ({ value: { failure: SUSPENDED }, signal: '' });
    const site = await connections.remoteSite(hold, parent);
    const plain = remote.server(hold, 'vault', site.endpoint);
    // A credential's fault belongs to the third probe.
    const opened = await connections
      .open(hold, parent.metadata.namespace, site, authOf(parent))
      .catch((error: unknown) => Fault.from(error));
    const [server, client] = opened instanceof Fault ? [plain.server, opened] : [opened.client.server, opened.client];
    // A login shows that its own mount is there, and rarely comes with a right on it.
    const used = parent.spec.auth?.method !== 'token' && authOf(parent)?.mount === mounts?.auth;
    const checks = { mounts: { ...mounts, ...(used && { auth: undefined }) }, capabilities };
    const key = fingerprintOf(plain.key, opened instanceof Fault ? opened : opened.key, checks);
    const poll = polls.take(hold, key, {
      read: () => probe(server, client, checks),
      notBefore: () => server.notBefore,
    });
    hold.seconds = () => probeInterval;
    return () => {
      const { result, mark } = poll;
      const found = result instanceof Fault ? { failure: failureOf('Reachable', 'Failed', result) } : result;
      return { value: { ...found, caBundle: site.endpoint.ca }, signal: `${mark} ${site.endpoint.ca}` };
    };
  };
}

export interface RemoteInputs {
  parent: RemoteOpenBao;
  seen: Seen<Probed> | undefined;
  now: Date;
}

function verdictOf(at: number, failure: Failure | undefined): Verdict {
  const failed = failure ? STAGES.indexOf(failure.stage) : Infinity;
  if (!failure || at < failed) return { status: 'True', reason: STAGES[at] ?? '', message: '' };
  const { reason, message } = failure;
  return at === failed || reason === 'Sealed' || reason === 'Suspended'
    ? { status: 'False', reason, message }
    : { status: 'False', reason: 'Unchecked', message: `${failure.stage} is not True` };
}

export function syncRemote({ parent, seen, now }: RemoteInputs): Decision<RemoteOpenBaoStatus> {
  const url = attempt(() => baseUrlOf(parent.spec.url, 'spec.url'));
  const where = url instanceof Fault ? {} : { address: url, endpoint: new URL(url).host };
  if (!seen) {
    const { status, leave } = awaiting(parent, now);
    const { conditions, observedSource } = status ?? {};
    return leave ? { leave } : { status: { ...where, phase: 'Pending', ready: false, conditions, observedSource } };
  }
  const { value, observed } = seen;
  const { state, failure, caBundle }: Probed =
    value instanceof Fault ? { failure: failureOf('Reachable', 'Failed', value) } : value;
  const ready: Verdict = failure
    ? { status: 'False', reason: failure.reason, message: failure.message }
    : { status: 'True', reason: 'Ready', message: 'every probe passed' };
  const suspended = failure === SUSPENDED;
  return {
    status: {
      ...observed,
      ...where,
      ...state,
      caBundle,
      phase: suspended ? 'Suspended' : failure ? 'Failed' : 'Ready',
      ready: !failure,
      message: ready.message,
      lastCheckedAt: suspended ? undefined : timestampOf(new Date(observed.sourceTime ?? now)),
      conditions: [
        ...STAGES.map((stage, at) => condition(parent, stage, verdictOf(at, failure), now)),
        condition(parent, 'Ready', ready, now),
      ],
    },
  };
}
