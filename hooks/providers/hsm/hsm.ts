import { createHash } from 'node:crypto';
import { attempt, Fault, isFault, parse } from '../../../api/fault.ts';
import { matcherOf } from '../../../api/glob.ts';
import type { ObjectName } from '../../../api/names.ts';
import { compareHeads, type Head, type SecretRecord } from '../../../api/record.ts';
import { Path, type SecretData, sizeOf } from '../../../api/secret.ts';
import { type Change, Write, type Written } from '../../../api/wire/agent.ts';
import { headOf, noQuorum } from '../../../platform/pool/view.ts';
import { within } from '../../../platform/schedule.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { type DeviceRef, isGranted, requireGrant } from './access.ts';
import { Latest } from './latest.ts';
import type { PoolClient } from './pool-client.ts';
import type { Pools } from './pools.ts';
import type { Turn } from './turnstile.ts';

/** Under Metacontroller's own limit for a hook. */
const READ_MS = 8000;
const CACHE_BYTES = 32 * 1024 * 1024;

export interface Wanted {
  /** Empty for a cluster-scoped object, which only a cluster's admin can write. */
  namespace: string;
  path: string;
  deviceRef: DeviceRef | undefined;
  version?: number;
  turn?: Turn;
}

/** Where a version is. With no head, only an agent can say whether there is one. */
interface Located {
  client: PoolClient;
  pool: string;
  head: Head | undefined;
}

export interface Fetched {
  record: SecretRecord;
  pool: string;
  quorate: boolean;
}

export interface Outcome<T> {
  result: T | Fault;
  /** The agents' streams did not report this result, so they will not report its end either: requeue on a timer. */
  needsRequeue: boolean;
}

const fingerprintOf = (found: Located | Fault): string =>
  found instanceof Fault
    ? `${found.reason}:${found.message}`
    : `${found.pool}:${found.head?.id}:${found.head?.damaged}`;

function inTime<T>(doing: string, work: Promise<T>): Promise<T | Fault> {
  const slow = (): Fault =>
    new Fault('TokenFailed', `the token took over ${READ_MS / 1000} s to ${doing}; it is tried again`);
  return within<T | Fault>(READ_MS, work, slow).catch((error: unknown) => Fault.from(error));
}

const isPinned = ({ head }: Located, { version }: Wanted): boolean =>
  version !== undefined && version !== head?.version;

const poolOf = ({ state }: PoolClient): string => state.view.roster?.pool ?? '';

const recordKey = (pool: string, path: string): string => `${pool}:${path}`;

const bytesOf = (records: SecretRecord[]): number =>
  records.reduce((sum, { data }) => sum + 1024 + 2 * sizeOf(data), 0);

const allPaths = ({ state }: PoolClient): Set<string> =>
  new Set(state.view.members.flatMap(({ heads }) => [...heads.keys()]));

/** Secrets on tokens, as a source for delivery. A version is immutable, so it is read once however many want it. */
export class HsmSource {
  readonly #pools: Pools;
  readonly #metrics: Pick<Metrics, 'agentReads'>;
  /** A path's versions, as of its head: whether a pinned one is still kept changes with the head. */
  readonly #records = new Latest<SecretRecord[]>(CACHE_BYTES, bytesOf);
  readonly #opened = new Latest<SecretData>(CACHE_BYTES / 2, (data) => 512 + 2 * sizeOf(data));
  readonly #reading = new Map<string, Promise<Fetched>>();

  constructor(pools: Pools, metrics: Pick<Metrics, 'agentReads'>) {
    this.#pools = pools;
    this.#metrics = metrics;
    pools.on('change', (changed) => changed !== 'everything' && this.#forgetDeleted(changed));
  }

  /** Runs `work`, which reads from this pool. If the pool keeps too many waiting, it fails with RateLimited. */
  inTurn<T>(deviceRef: DeviceRef | undefined, work: (turn?: Turn) => Promise<T>): Promise<T> {
    return this.#pools.find(deviceRef)?.client.turnstile.run(work) ?? work();
  }

  /** Changes whenever `fetch` might give another result. It reads only memory. */
  fingerprint(wanted: Wanted): string {
    return fingerprintOf(this.#locate(wanted));
  }

  /** `fresh` asks the agent whatever the streams say, for a reader that has just written. */
  async fetch(wanted: Wanted, fresh?: 'fresh'): Promise<Outcome<Fetched>> {
    const found = fresh ? attempt(() => this.#reach(wanted, wanted.path)) : this.#locate(wanted);
    if (found instanceof Fault) return { result: found, needsRequeue: false };
    let result: Fetched | Fault | undefined = fresh ? undefined : this.#cached(found, wanted);
    if (!result) await wanted.turn?.();
    result ??= await inTime(
      `read "${wanted.path}"`,
      fresh ? found.client.call('read', { path: wanted.path }) : this.#read(found, wanted),
    );
    if (result instanceof Fault)
      return { result, needsRequeue: !found.head?.damaged && result.reason !== 'VersionNotKept' };
    return {
      result,
      needsRequeue: wanted.version === undefined && (!found.head || compareHeads(result.record.head, found.head) < 0),
    };
  }

  /** The paths that a glob matches, in order. Only a majority can list them, and a match that is not granted fails all. */
  expand(wanted: Wanted): string[] | Fault {
    return attempt(() => {
      const { path: glob } = wanted;
      // Otherwise a grant's withdrawal would look like the absence of every match.
      const { client } = this.#reach(wanted, glob);
      const { view } = client.state;
      if (!view.quorate) throw noQuorum(view);
      const matches = matcherOf(glob);
      const paths = [...allPaths(client)].filter((path) => matches(path) && !headOf(view, path)?.deleted).toSorted();
      for (const path of paths) this.#reach(wanted, path, glob);
      return paths;
    });
  }

  /** Whether a tombstone stands at this path, or at one that this glob matches. */
  isDeleted({ deviceRef, path }: Wanted): boolean {
    const client = this.#pools.find(deviceRef)?.client;
    const paths = client && path.includes('*') ? [...allPaths(client)].filter((each) => matcherOf(path)(each)) : [path];
    return client?.state.view.quorate === true && paths.some((each) => headOf(client.state.view, each)?.deleted);
  }

  mayWrite({ namespace, path, deviceRef }: Wanted): boolean {
    const device = this.#pools.find(deviceRef)?.device;
    return device !== undefined && isGranted(device, namespace || device.metadata.namespace, path, true);
  }

  requireWrite({ namespace, path, deviceRef }: Wanted): PoolClient {
    const { device, client } = this.#pools.choose(deviceRef);
    requireGrant(device, namespace || device.metadata.namespace, path, true);
    return client;
  }

  async write(wanted: Wanted, change: Change, ifVersion: number | undefined): Promise<Written> {
    const [client, { path }] = [this.requireWrite(wanted), wanted];
    await wanted.turn?.();
    const written = await inTime(
      `write "${path}"`,
      client.call('write', parse(Write, { path, change, ifVersion }, `the write to "${path}"`)),
    );
    if (written instanceof Fault) throw written;
    return written;
  }

  async rescan(deviceRef: DeviceRef | undefined): Promise<void> {
    await this.#pools
      .find(deviceRef)
      ?.client.rescanNow()
      .catch(() => undefined);
  }

  /** Changes when the pool's outage does, or the keys that it can open a value with. */
  sealFingerprint(deviceRef: DeviceRef | undefined): string {
    const keys = attempt(() => {
      const { view, outage } = this.#pools.choose(deviceRef).client.state;
      return outage ?? [...new Set(view.members.flatMap(({ state }) => state.identities ?? []))].toSorted().join();
    });
    return keys instanceof Fault ? fingerprintOf(keys) : keys;
  }

  /** `place` tells an object's sealed sources apart. */
  async open(
    { namespace, name }: ObjectName,
    place: number,
    deviceRef: DeviceRef | undefined,
    sealed: Record<string, string>,
    turn?: Turn,
  ): Promise<Outcome<SecretData>> {
    const client = attempt(() => this.#pools.choose(deviceRef).client);
    const fault = client instanceof Fault ? client : client.state.outage;
    if (client instanceof Fault || fault) return { result: fault ?? Fault.from(client), needsRequeue: false };
    const key = `${namespace}/${name}:${place}`;
    const digest = createHash('sha256')
      .update(JSON.stringify([this.sealFingerprint(deviceRef), sealed]))
      .digest('hex');
    const known = this.#opened.get(key, digest);
    if (known) return { result: known, needsRequeue: false };
    await turn?.();
    const reply = await inTime(
      'open the sealed values',
      client.call('openValues', { object: { namespace, name }, sealed }),
    );
    if (reply instanceof Fault) return { result: reply, needsRequeue: !isFault(reply, 'SealRefused') };
    this.#opened.set(key, digest, reply.data);
    return { result: reply.data, needsRequeue: false };
  }

  /** The pool, if the path is granted and any member is present. A refusal names `shown`, which may be a glob. */
  #reach({ namespace, deviceRef }: Wanted, path: string, shown = path): Located {
    const { device, client } = this.#pools.choose(deviceRef);
    requireGrant(device, namespace || device.metadata.namespace, path, false, shown);
    const { view, outage } = client.state;
    if (outage) throw outage;
    return { client, pool: poolOf(client), head: headOf(view, path) };
  }

  #locate(wanted: Wanted): Located | Fault {
    return attempt(() => {
      const found = this.#reach(wanted, parse(Path, wanted.path, 'the path'));
      const { view } = found.client.state;
      if (found.head && !found.head.deleted) return found;
      if (!view.quorate) return noQuorum(view);
      // A damaged record whose path is unknown may be this one's.
      if (!found.head && view.members.some(({ state }) => state.damaged?.length)) return found;
      return new Fault(
        'PathNotFound',
        `there is no secret at "${wanted.path}"; store one with \`kubectl hsm create ${wanted.path}\``,
      );
    });
  }

  #cached({ client, pool, head }: Located, { path, version = head?.version }: Wanted): Fetched | undefined {
    const records = head?.damaged ? undefined : this.#records.get(recordKey(pool, path), head?.id);
    const record = records?.find((each) => each.head.version === version);
    return record && { record, pool, quorate: client.state.view.quorate };
  }

  #remember({ client, pool }: Located, path: string, asOf: Head | undefined, record: SecretRecord): void {
    // It was deleted while it was being read.
    if (headOf(client.state.view, path)?.deleted) return;
    const key = recordKey(pool, path);
    const others = this.#records.get(key, asOf?.id)?.filter(({ head }) => head.version !== record.head.version);
    this.#records.set(key, asOf?.id, [...(others ?? []), record]);
  }

  #forgetDeleted(paths: string[]): void {
    for (const client of this.#pools.active.flatMap(({ metadata }) => this.#pools.clientOf(metadata) ?? []))
      for (const path of paths)
        if (headOf(client.state.view, path)?.deleted) this.#records.forget(recordKey(poolOf(client), path));
  }

  async #read(found: Located, wanted: Wanted): Promise<Fetched> {
    // Another sync may have read it while this one waited for its turn.
    const cached = this.#cached(found, wanted);
    if (cached) return cached;
    const [{ client, pool }, { path, version }] = [found, wanted];
    const pinned = isPinned(found, wanted);
    const asked = `${found.head?.id}:${pinned ? version : ''}:${recordKey(pool, path)}`;
    let reading = this.#reading.get(asked);
    if (!reading) {
      this.#metrics.agentReads.inc();
      reading = client
        .call('read', { path, version: pinned ? version : undefined })
        .finally(() => this.#reading.delete(asked));
      this.#reading.set(asked, reading);
    }
    const fetched = await reading;
    if (fetched.pool === pool) this.#remember(found, path, (pinned ? found : fetched.record).head, fetched.record);
    // The path moved on between the stream and the read.
    if (version !== undefined && fetched.record.head.version !== version) return client.call('read', { path, version });
    return fetched;
  }
}
