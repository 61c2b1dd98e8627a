// The KV mounts of a Vault or OpenBao server, as a provider.
import { Fault } from '../../../api/fault.ts';
import { MAX_PATHS } from '../../../api/kinds/delivery.ts';
import type { VaultSecret, VaultSource } from '../../../api/kinds/vault-secret.ts';
import type { RollbackRule } from '../../delivery/revision.ts';
import { type Reading, secretsOf, type SourceRead } from '../../delivery/snapshot.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import type { Informers } from '../../runtime/informers.ts';
import type { ServerAccess } from '../access/server-access.ts';
import { Polls } from '../polling/poll.ts';
import type { Plan } from '../polling/source-poller.ts';
import { backendFinder } from './backend.ts';
import { authOf, type Connections, ownSite } from './connections.ts';
import { isGone, type KvSecret } from './kv.ts';

const SYNC_SECONDS = 60;

const VAULT_ROLLBACK: RollbackRule = {
  holder: 'server has',
  remedy: 'wait for it to catch up',
  // The epoch is the time of the write, since a path whose history was deleted starts again at version 1.
  isRollback: ({ delivered, read }) =>
    read.version > 0 && read.version < delivered.version && read.epoch <= delivered.epoch,
};

function readOf(
  { folder, recursive, version: pinned, ...source }: VaultSource,
  secrets: KvSecret[],
  store: string,
): SourceRead {
  return {
    source: { ...source, glob: folder && `${folder}/${recursive ? '**' : '*'}` },
    secrets: secrets.map(({ path, data, version, createdMs }) => ({
      path,
      data,
      version: version || undefined,
      revision: pinned === undefined ? { store, version, epoch: createdMs, path } : undefined,
    })),
  };
}

/** Every source, or the fault of the first that fails. An outage counts before a deletion. */
export function readingOf(results: { source: VaultSource; result: KvSecret[] | Fault }[], store: string): Reading {
  const faults = results.flatMap(({ source, result }) =>
    result instanceof Fault && !(source.optional && isGone(result)) ? result : [],
  );
  const fault = faults.find((each) => !isGone(each)) ?? faults[0];
  if (fault) return { result: fault, deleted: isGone(fault) };
  const reads = results.map(({ source, result }) => readOf(source, result instanceof Fault ? [] : result, store));
  if (secretsOf({ reads }).length <= MAX_PATHS) return { result: { reads, rollback: VAULT_ROLLBACK } };
  return { result: new Fault('InvalidSecret', `the sources name over ${MAX_PATHS} paths; name fewer`) };
}

/** Each source is polled once for all parents that read it with the same identity. */
export function vaultPlan({
  informers,
  access,
  connections,
}: {
  informers: Informers;
  access: ServerAccess;
  connections: Connections;
}): Plan<VaultSecret, Reading> {
  const [polls, findBackend] = [new Polls<KvSecret[]>(), backendFinder(informers, access.topics)];
  return async ({ metadata: { namespace }, spec }, subscription) => {
    const { kind, object } = findBackend(subscription, { namespace, name: spec.vaultRef.name });
    if (kind === 'RemoteOpenBao' && object.spec.suspend)
      throw new Fault('Suspended', `RemoteOpenBao ${object.metadata.name} is suspended; unset its spec.suspend`);
    const site = kind === 'RemoteOpenBao' ? await connections.remoteSite(subscription, object) : ownSite(object);
    const inherited = kind === 'RemoteOpenBao' ? authOf(object) : undefined;
    const { kv, key } = await connections.open(subscription, namespace, site, spec.auth ?? inherited);
    // Versions are compared only within one server. An OpenBaoServer is known by its name, since its address changes.
    const store = fingerprintOf(
      kind,
      kind === 'RemoteOpenBao' ? [site.endpoint.url, site.namespace] : object.metadata.name,
    ).slice(0, 12);

    const polled = (spec.sources ?? [{ path: spec.path }]).map((source) => {
      const { path = '', version, folder, recursive = false } = source;
      const poll = polls.take(subscription, fingerprintOf(key, path, version, folder, recursive), {
        read: async () => (folder ? kv.folder(folder, recursive) : [await kv.read(path, version)]),
      });
      return { source, poll };
    });
    subscription.seconds = () => spec.syncInterval ?? SYNC_SECONDS;
    return () => ({
      value: readingOf(
        polled.map(({ source, poll }) => ({ source, result: poll.result })),
        store,
      ),
      fingerprint: [store, ...polled.map(({ poll }) => poll.fingerprint)].join(),
    });
  };
}
