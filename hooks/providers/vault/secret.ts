// VaultSecret is HSMSecret's pipeline with another first step.
import { Fault } from '../../../api/fault.ts';
import { MAX_PATHS, type Source } from '../../../api/kinds/delivery.ts';
import type { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import type { VaultSecret, VaultSecretStatus, VaultSource } from '../../../api/kinds/vault-secret.ts';
import { hold as holdChildren } from '../../delivery/child.ts';
import { awaiting } from '../remote/awaiting.ts';
import type { Seen, View } from '../remote/follower.ts';
import { Polls } from '../remote/poll.ts';
import { type Hold } from '../remote/shared.ts';
import { type SecretInputs, syncSecret } from '../../controllers/hsmsecret/sync.ts';
import type { Decision } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import type { Gathered, Part } from '../hsm/gather.ts';
import type { Backend } from './binding.ts';
import { authOf, type Connections, ownSite } from './connections.ts';
import { isGone, type KvSecret } from './kv.ts';

const SYNC_SECONDS = 60;

export type Read = Pick<Gathered, 'result' | 'deleted'>;

const sourcesOf = ({ spec: { sources, path } }: VaultSecret): VaultSource[] => sources ?? [{ path }];
const asSource = ({ folder, recursive, ...source }: VaultSource): Source => ({
  ...source,
  glob: folder && `${folder}/${recursive ? '**' : '*'}`,
});

/** As the pipeline sees it. */
export const asDelivering = (parent: VaultSecret): HSMSecret => ({
  ...parent,
  spec: { ...parent.spec, sources: sourcesOf(parent).map(asSource) },
});

/** Nothing is delivered from a part of the sources, and an outage counts before an absence. */
function readOf(results: { source: Source; result: KvSecret[] | Fault }[], origin: string): Read {
  const faults = results.flatMap(({ source, result }) =>
    result instanceof Fault && !(source.optional && isGone(result)) ? result : [],
  );
  const fault = faults.find((each) => !isGone(each)) ?? faults[0];
  if (fault) return { result: fault, deleted: isGone(fault) };
  const parts = results.map(({ source, result }): Part => ({
    source,
    records: (result instanceof Fault ? [] : result).map(({ path, data, version, createdMs }) => ({
      pool: origin,
      quorate: true,
      onServer: true,
      record: { head: { path, version, epoch: createdMs }, data, metadata: {} },
    })),
  }));
  if (parts.flatMap(({ records }) => records).length <= MAX_PATHS) return { result: parts, deleted: false };
  return { result: new Fault('InvalidSecret', `the sources name over ${MAX_PATHS} paths; name fewer`), deleted: false };
}

/** Each source is polled once for all who read it with the same identity. */
export function secretPlanner(
  connections: Connections,
  backendOf: (parent: VaultSecret, hold: Hold) => Backend,
): (parent: VaultSecret, hold: Hold) => Promise<View<Read>> {
  const polls = new Polls<KvSecret[]>();
  return async (parent, hold) => {
    const { auth, syncInterval = SYNC_SECONDS } = parent.spec;
    const { kind, object } = backendOf(parent, hold);
    if (kind === 'RemoteOpenBao' && object.spec.suspend)
      throw new Fault('Suspended', `RemoteOpenBao ${object.metadata.name} is suspended; unset its spec.suspend`);
    const site = kind === 'RemoteOpenBao' ? await connections.remoteSite(hold, object) : ownSite(object);
    const inherited = kind === 'RemoteOpenBao' ? authOf(object) : undefined;
    const { client, kv, key } = await connections.open(hold, parent.metadata.namespace, site, auth ?? inherited);
    // Versions are compared only within one server. Its members' addresses change, and do not count.
    const origin = fingerprintOf(
      kind,
      kind === 'RemoteOpenBao' ? [site.endpoint.url, site.namespace] : object.metadata.name,
    ).slice(0, 12);

    const taken = sourcesOf(parent).map((source) => {
      const { path = '', version, folder, recursive = false } = source;
      const read = async (): Promise<KvSecret[]> =>
        folder ? kv.folder(folder, recursive) : [await kv.read(path, version)];
      const reading = { read, notBefore: () => client.server.notBefore };
      return {
        source: asSource(source),
        poll: polls.take(hold, fingerprintOf(key, path, version, folder, recursive), reading),
      };
    });
    hold.seconds = () => syncInterval;
    return () => ({
      value: readOf(
        taken.map(({ source, poll }) => ({ source, result: poll.result })),
        origin,
      ),
      signal: [origin, ...taken.map(({ poll }) => poll.mark)].join(),
    });
  };
}

export interface VaultSecretInputs extends SecretInputs {
  stored: VaultSecret;
  seen: Seen<Read> | undefined;
}

export function syncVaultSecret(inputs: VaultSecretInputs): Decision<VaultSecretStatus> {
  const { stored, seen, targets, now } = inputs;
  if (inputs.letGo) return { leave: true };
  if (!seen) return { ...holdChildren(stored, targets), ...awaiting(stored, now) };
  const decision = syncSecret(inputs);
  const { hsmChecksum: _unused, ...status } = decision.status ?? {};
  // The polls announce the end of their own faults.
  const polled = inputs.source.result instanceof Fault;
  return { ...decision, status: { ...status, ...seen.observed }, ...(polled && { recheckSeconds: undefined }) };
}
