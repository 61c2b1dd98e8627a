import { attempt, Fault } from '../../../api/fault.ts';
import type { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { View } from '../remote/follower.ts';
import { Polls } from '../remote/poll.ts';
import type { Remote } from '../remote/remote.ts';
import { type Hold, Shared } from '../remote/shared.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { KmsClient, type Listing } from './client.ts';
import { endpointOf } from './endpoint.ts';
import type { Entry } from './entries.ts';
import { identityOf } from './identity.ts';
import { Stream } from './stream.ts';
import { targetsOf } from './targets.ts';
import { POLL_SECONDS, timingOf } from './timing.ts';

export interface KmsView {
  strategy: string;
  entries: Entry[] | Fault;
  /** Whether that fault is the login's. */
  loginFailed: boolean;
  stream: Stream['state'] | undefined;
  /** By namespace, why no target may be written there. */
  refusals: Map<string, Fault>;
}

const NO_STREAM = new Fault('Unsupported', 'a service token cannot stream events; use a machine identity');

/** Parents with one server and identity share a login, and with one scope too, a poll and a stream. */
export function kmsPlanner(remote: Remote): (parent: KMSSecret, hold: Hold) => Promise<View<KmsView>> {
  const [clients, polls, streams] = [new Shared<KmsClient>(), new Polls<Listing>(), new Shared<Stream>()];

  return async (parent, hold) => {
    const targets = targetsOf(parent);
    if (targets instanceof Fault) throw targets;
    const refusals = new Map<string, Fault>();
    for (const { namespace } of targets.map(({ at }) => at)) {
      const consent = attempt(() =>
        remote.requireConsent(hold, parent.metadata.namespace, namespace, ANNOTATION.allowTargetsFrom),
      );
      if (consent instanceof Fault) refusals.set(namespace, consent);
    }

    const { strategy, scope, credential, key: who } = await identityOf(remote, hold, parent);
    const { server, key: where } = remote.server(hold, 'kms', await endpointOf(remote, hold, parent));
    const client = clients.take(hold, fingerprintOf(where, who), () => new KmsClient(server, credential));
    const key = fingerprintOf(where, who, scope);
    const poll = polls.take(hold, key, { read: (last) => client.list(scope, last), notBefore: () => server.notBefore });

    const { instant, seconds } = timingOf(parent.spec);
    const listen = (holds: ReadonlySet<Hold>): Stream =>
      new Stream(client, scope, {
        refresh: () => poll.refresh(),
        changed: () => (poll.reconsider(), holds.forEach((each) => each.wake())),
      });
    const stream = instant
      ? 'route' in credential
        ? streams.take(hold, key, listen)
        : { state: NO_STREAM }
      : undefined;
    if (stream instanceof Stream) hold.polls.push(stream);
    hold.seconds = () => (stream && stream.state !== 'open' ? Math.min(seconds, POLL_SECONDS) : seconds);

    return () => {
      const { result, mark } = poll;
      const entries = result instanceof Fault ? result : result.entries;
      const loginFailed = result instanceof Fault && result.message === client.session.failure?.message;
      return {
        value: { strategy, entries, loginFailed, stream: stream?.state, refusals },
        signal: [strategy, mark, loginFailed, String(stream?.state), ...refusals.values()].join('\n'),
      };
    };
  };
}
