// A server that speaks Infisical's API, as a provider.
import { Fault } from '../../../api/fault.ts';
import type { KmsFolder, KMSSecret } from '../../../api/kinds/kms-secret.ts';
import type { Reading, Snapshot } from '../../delivery/snapshot.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import type { ServerAccess } from '../access/server-access.ts';
import { Polls } from '../polling/poll.ts';
import type { Plan } from '../polling/source-poller.ts';
import { RefCounted, type Subscription } from '../polling/subscription.ts';
import { KmsClient } from './client.ts';
import { fetchEndpoint } from './endpoint.ts';
import type { Entry } from './entries.ts';
import { fetchIdentity } from './identity.ts';
import { doubtOf, fetchListing, type Listing } from './listing.ts';
import { Stream } from './stream.ts';
import { POLL_SECONDS, timingOf } from './timing.ts';

export interface InfisicalReading extends Reading {
  /** How it logged in. Absent if it could not. */
  strategy?: string;
  /** Absent without instant updates. */
  stream?: Stream['state'];
  /** What `result` was made from, if it is not a fault. */
  listing?: Listing;
  /** The digest of the server and the scope, for `status.listed`. */
  scope?: string;
}

const NO_STREAM = new Fault('Unsupported', 'a service token cannot stream events; use a machine identity');

/** Each key is a secret of its own, since each has its own path. */
export const snapshotOf = (entries: Entry[]): Snapshot => ({
  reads: [
    {
      source: {},
      secrets: entries.map(({ key, value, path }) => ({
        path,
        data: { [key]: Buffer.from(value).toString('base64') },
      })),
    },
  ],
});

/** The keys that status has recorded, unless the spec has named another scope since. */
export const recordedFolders = ({ status }: KMSSecret, scope: string | undefined): KmsFolder[] =>
  status?.listed && status.listed.scope === scope ? status.listed.folders : [];

/** Parents with the same server and identity share a login. With the same scope too, they share a poll and a stream. */
export function infisicalPlan(access: ServerAccess): Plan<KMSSecret, InfisicalReading> {
  const [clients, polls, streams] = [new RefCounted<KmsClient>(), new Polls<Listing>(), new RefCounted<Stream>()];
  const snapshots = new WeakMap<Listing, Snapshot>();
  const recorded = new WeakMap<Subscription, () => KmsFolder[]>();

  /** A fingerprint is asked for far more often than a listing changes. */
  function cachedSnapshot(listing: Listing): Snapshot {
    const snapshot = snapshots.get(listing) ?? snapshotOf(listing.entries);
    snapshots.set(listing, snapshot);
    return snapshot;
  }

  return async (parent, subscription, cached) => {
    const { strategy, scope, credential, key: who } = await fetchIdentity(access, subscription, parent);
    const endpoint = await fetchEndpoint(access, subscription, parent);
    const { server, key: where } = access.server(subscription, 'kms', endpoint);
    const client = clients.take(subscription, fingerprintOf(where, who), () => new KmsClient(server, credential));
    const key = fingerprintOf(where, who, scope);
    const scopeId = fingerprintOf(endpoint.url, scope).slice(0, 12);
    recorded.set(subscription, () => recordedFolders(cached(), scopeId));
    const poll = polls.take(subscription, key, {
      read: (last, subscriptions) =>
        fetchListing(
          client,
          scope,
          last,
          [...subscriptions].flatMap((each) => recorded.get(each)?.() ?? []),
        ),
    });

    const { instant, seconds } = timingOf(parent.spec);
    const listen = (subscriptions: ReadonlySet<Subscription>): Stream =>
      new Stream(client, scope, {
        refresh: () => poll.refresh(),
        changed: () => (poll.reschedule(), subscriptions.forEach((each) => each.changed())),
      });
    const stream = instant
      ? 'route' in credential
        ? streams.take(subscription, key, listen)
        : { state: NO_STREAM }
      : undefined;
    if (stream instanceof Stream) subscription.polls.push(stream);
    // Servers send no event for a change in an imported folder, in a folder's name or in a role.
    const streamSuffices = (): boolean =>
      stream?.state === 'open' &&
      !(poll.result instanceof Fault) &&
      !poll.result.hasImports &&
      Object.values(poll.result.absences).every((absence) => absence === 'deleted');
    subscription.seconds = () => (stream && !streamSuffices() ? Math.min(seconds, POLL_SECONDS) : seconds);

    let checked: Listing | undefined;
    return () => {
      const listing = poll.result instanceof Fault ? undefined : poll.result;
      // A read that was made for other parents has not asked about this one's keys.
      if (listing && listing !== checked && doubtOf(listing, recordedFolders(cached(), scopeId)) === 'unasked')
        poll.refresh();
      checked = listing;
      const result = poll.result instanceof Fault ? poll.result : cachedSnapshot(poll.result);
      const loginFailed = result instanceof Fault && result.reason === client.login.failure?.reason;
      return {
        value: { result, strategy: loginFailed ? undefined : strategy, stream: stream?.state, listing, scope: scopeId },
        fingerprint: [strategy, poll.fingerprint, loginFailed, String(stream?.state)].join('\n'),
      };
    };
  };
}
