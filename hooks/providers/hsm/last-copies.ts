// Finds the values that targets hold and the pool lacks, and reads them back out of the targets.
import pLimit from 'p-limit';
import { isFault } from '../../../api/fault.ts';
import { ClusterHSMSecret } from '../../../api/kinds/cluster-hsm-secret.ts';
import type { Source } from '../../../api/kinds/delivery.ts';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import { CLUSTER_HSM_SECRETS, HSM_SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import type { SecretData } from '../../../api/secret.ts';
import type { LastCopy } from '../../../api/wire/backup.ts';
import { headOf } from '../../../platform/pool/view.ts';
import { dataTagOf, targetIn } from '../../delivery/prepare.ts';
import { type Delivered, parseDelivered } from '../../delivery/revision.ts';
import { isIntact } from '../../delivery/shape.ts';
import { type Target, TARGETS } from '../../delivery/target.ts';
import { unselected } from '../../delivery/values.ts';
import type { Dependencies } from '../../dependencies.ts';
import { ownerOf } from '../../runtime/children.ts';
import { isGranted } from './access.ts';
import type { PoolClient } from './pool-client.ts';
import { isAhead, sourcesNaming } from './succession.ts';

const CONCURRENT_READS = 8;

function mapSome<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(CONCURRENT_READS);
  return Promise.all(items.map((item) => limit(work, item)));
}

export type Readers = Pick<Dependencies, 'kube' | 'pools' | 'written' | 'digest'>;

/** An HSMSecret or a ClusterHSMSecret, and the versions that it last delivered. */
export interface Recipient {
  name: string;
  parent: HSMSecret | ClusterHSMSecret;
  delivered: Delivered[];
  fetchTarget: () => Promise<Target | undefined>;
}

/** The caches leave out `status.revision`, so this lists from the API server. */
export async function fetchRecipients(readers: Readers, device: HSMDevice): Promise<Recipient[]> {
  const { kube, pools, written, digest } = readers;
  const single = (await kube.list(HSM_SECRETS, HSMSecret)).map((parent) => {
    const { at } = targetIn(parent.metadata.namespace, parent);
    const { resource, schema } = TARGETS[at.kind];
    return { name: `HSMSecret ${keyOf(parent.metadata)}`, parent, fetchTarget: () => kube.get(resource, at, schema) };
  });
  const wide = (await kube.list(CLUSTER_HSM_SECRETS, ClusterHSMSecret)).map((parent) => {
    async function fetchTarget(): Promise<Target | undefined> {
      let edited: Target | undefined;
      for (const { kind, metadata } of written.by(ownerOf(CLUSTER_HSM_SECRETS, parent))) {
        const copy = await kube.get(TARGETS[kind].resource, metadata, TARGETS[kind].schema);
        if (copy && isIntact(copy, digest)) return copy;
        edited ??= copy;
      }
      return edited;
    }
    return { name: `ClusterHSMSecret ${parent.metadata.name}`, parent, fetchTarget };
  });

  async function withVersions(recipient: Omit<Recipient, 'delivered'>): Promise<Recipient> {
    const { parent } = recipient;
    // A kept target outlives its HSMSecret, and the next one has no status of its own yet.
    const target = parent.status?.lastSyncTime ? undefined : await recipient.fetchTarget();
    const annotated = target && isIntact(target, digest) ? target.metadata.annotations[ANNOTATION.revision] : undefined;
    const delivered = parseDelivered(parent.status?.revision ?? annotated).filter(
      (each) =>
        sourcesNaming(parent, each).length > 0 &&
        isGranted(device, parent.metadata.namespace || device.metadata.namespace, each.path, false),
    );
    return { ...recipient, delivered };
  }
  const ofDevice = [...single, ...wide].filter(
    ({ parent }) => pools.find(parent.spec.deviceRef)?.device.metadata.uid === device.metadata.uid,
  );
  return mapSome(ofDevice, withVersions);
}

/**
 * What a path may have held, given a target's data. A source can take some keys alone, and other paths add theirs, so
 * each guess is checked against the digest that was recorded at delivery.
 */
function guessesOf(target: Target, source: Source, path: string, stored: SecretData, others: string[]): SecretData[] {
  const all = Object.entries(unselected(source, path, target.data));
  const unclaimed = all.filter(([key]) => Object.hasOwn(stored, key) || !others.includes(key));
  const known = all.filter(([key]) => Object.hasOwn(stored, key));
  return [all, unclaimed, known]
    .map((entries) => Object.fromEntries(entries))
    .flatMap((data) => [data, { ...stored, ...data }]);
}

/** `restoredFrom` are the earlier pools whose values count. `withData` reads the values back too. */
export async function findLastCopies(
  { digest }: Readers,
  pool: PoolClient,
  recipients: Recipient[],
  { restoredFrom, withData }: { restoredFrom: string[]; withData: boolean },
): Promise<LastCopy[]> {
  const { view } = pool.state;
  const reads = new Map<string, Promise<SecretData>>();
  function stored(path: string, version?: number): Promise<SecretData> {
    const key = `${version}:${path}`;
    const read =
      reads.get(key) ??
      pool.call('read', { path, version }).then(
        ({ record }) => record.data,
        (error: unknown) => {
          if (isFault(error, 'PathNotFound', 'VersionNotKept', 'RecordDamaged')) return {};
          throw error;
        },
      );
    reads.set(key, read);
    return read;
  }

  const mayBeLost = (each: Delivered): boolean =>
    each.store === view.roster?.pool
      ? isAhead(view, each)
      : restoredFrom.includes(each.store) && !headOf(view, each.path)?.deleted;

  async function lastCopiesOf({ name, parent, delivered, fetchTarget }: Recipient): Promise<LastCopy[]> {
    const copies: LastCopy[] = [];
    for (const each of delivered.filter(mayBeLost)) {
      const { path, version, tag, pinned } = each;
      const isIt = (data: SecretData): boolean => dataTagOf({ parent, digest }, data) === tag;
      if ((!pinned && isIt(await stored(path))) || isIt(await stored(path, version))) continue;
      const target = withData ? await fetchTarget() : undefined;
      const others: string[] = [];
      for (const other of target ? delivered : []) others.push(...Object.keys(await stored(other.path)));
      const now = await stored(path);
      const guesses = target && sourcesNaming(parent, each).flatMap((by) => guessesOf(target, by, path, now, others));
      copies.push({ path, version, holder: name, data: guesses?.find(isIt) });
    }
    return copies;
  }
  return (await mapSome(recipients, lastCopiesOf)).flat();
}
