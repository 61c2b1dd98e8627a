import { attempt, Fault } from '../../../api/fault.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import type { RemoteOpenBao, RemoteOpenBaoStatus } from '../../../api/kinds/remote-openbao.ts';
import type { PolledStatus } from '../../../api/kinds/polled.ts';
import { awaitingFirstRead } from '../../providers/provider.ts';
import type { Plan } from '../../providers/polling/source-poller.ts';
import { Polls } from '../../providers/polling/poll.ts';
import type { ServerAccess } from '../../providers/access/server-access.ts';
import { baseUrlOf } from '../../providers/access/server.ts';
import { condition, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { authOf, type Connections } from '../../providers/vault/connections.ts';
import { type Failure, failureOf, probe, type Probe, STAGES } from '../../providers/vault/probe.ts';

const PROBE_SECONDS = 30;
const SUSPENDED: Failure = { stage: 'Reachable', reason: 'Suspended', message: 'spec.suspend is set' };

interface Probed extends Probe {
  caBundle?: string;
}

export const unreachable = (fault: Fault): Probed => ({ failure: failureOf('Reachable', 'Failed', fault) });

export function probePlan(access: ServerAccess, connections: Connections): Plan<RemoteOpenBao, Probed> {
  const polls = new Polls<Probe>();
  return async (parent, subscription) => {
    const { suspend, mounts, capabilities, probeInterval = PROBE_SECONDS } = parent.spec;
    if (suspend) return () => ({ value: { failure: SUSPENDED }, fingerprint: '' });
    const site = await connections.remoteSite(subscription, parent);
    const plain = access.server(subscription, 'vault', site.endpoint);
    // A credential's fault belongs to the third probe.
    const opened = await connections
      .open(subscription, parent.metadata.namespace, site, authOf(parent))
      .catch((error: unknown) => Fault.from(error));
    const [server, client] = opened instanceof Fault ? [plain.server, opened] : [opened.client.server, opened.client];
    // A login shows that its own mount is there, and rarely comes with a right on it.
    const used = parent.spec.auth?.method !== 'token' && authOf(parent)?.mount === mounts?.auth;
    const checks = { mounts: { ...mounts, ...(used && { auth: undefined }) }, capabilities };
    const key = fingerprintOf(plain.key, opened instanceof Fault ? opened : opened.key, checks);
    const poll = polls.take(subscription, key, {
      read: () => probe(server, client, checks),
    });
    subscription.seconds = () => probeInterval;
    return () => {
      const { result, fingerprint } = poll;
      const found = result instanceof Fault ? unreachable(result) : result;
      return { value: { ...found, caBundle: site.endpoint.ca }, fingerprint: `${fingerprint} ${site.endpoint.ca}` };
    };
  };
}

export interface RemoteInputs {
  parent: RemoteOpenBao;
  /** Absent while the first probe is under way. */
  seen: { value: Probed; observed: PolledStatus } | undefined;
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
    const { status, leave } = awaitingFirstRead(parent, now);
    const { conditions, observedSource } = status ?? {};
    return leave ? { leave } : { status: { ...where, phase: 'Pending', ready: false, conditions, observedSource } };
  }
  const { value, observed } = seen;
  const { state, failure, caBundle } = value;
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
