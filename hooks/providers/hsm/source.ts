import { hash } from 'node:crypto';
import { attempt, Fault, isFault, parse } from '../../../api/fault.ts';
import { matcherOf } from '../../../api/glob.ts';
import { keyOf, type ObjectName } from '../../../api/names.ts';
import { compareHeads, type Head, type SecretRecord } from '../../../api/record.ts';
import { Path, type SecretData, sizeOf } from '../../../api/secret.ts';
import { type Change, Write, type Written } from '../../../api/wire/agent.ts';
import { headOf, noQuorum } from '../../../platform/pool/view.ts';
import { within } from '../../../platform/schedule.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { auditedWrite } from './write-queue.ts';
import { type DeviceRef, isGranted, requireGrant } from './access.ts';
import { VersionCache } from './version-cache.ts';
import type { PoolClient } from './pool-client.ts';
import type { Pools } from './pools.ts';
import type { AcquireSlot } from './limiter.ts';

/** Under Metacontroller's own limit for a hook. */
export const READ_MS = 8000;
const CACHE_BYTES = 32 * 1024 * 1024;

export interface PathRequest {
  /** Empty for a cluster-scoped object, which only a cluster's admin can write. */
  namespace: string;
  path: string;
  deviceRef: DeviceRef | undefined;
  version?: number;
  acquire?: AcquireSlot;
}

/** The pool and the head of a path. With no head in the streams, only an agent can say whether the path exists. */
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

const isPinned = ({ head }: Located, { version }: PathRequest): boolean =>
  version !== undefined && version !== head?.version;

const poolOf = ({ state }: PoolClient): string => state.view.roster?.pool ?? '';

const recordKey = (pool: string, path: string): string => `${pool}:${path}`;

const bytesOf = (records: SecretRecord[]): number =>
  records.reduce((sum, { data }) => sum + 1024 + 2 * sizeOf(data), 0);

const allPaths = ({ state }: PoolClient): Set<string> =>
  new Set(state.view.members.flatMap(({ heads }) => [...heads.keys()]));

/** Reads and writes secrets on the tokens. A version is immutable, so it is read once for all who want it. */
export class HsmSource {
  readonly #pools: Pools;
  readonly #metrics: Pick<Metrics, 'agentReads'>;
  /** A path's versions, as of its head: whether a pinned one is still kept changes with the head. */
  readonly #records = new VersionCache<SecretRecord[]>(CACHE_BYTES, bytesOf);
  readonly #opened = new VersionCache<SecretData>(CACHE_BYTES / 2, (data) => 512 + 2 * sizeOf(data));
  readonly #reading = new Map<string, Promise<Fetched>>();

  constructor(pools: Pools, metrics: Pick<Metrics, 'agentReads'>) {
    this.#pools = pools;
    this.#metrics = metrics;
    pools.on('change', (changed) => changed !== 'everything' && this.#forgetDeleted(changed));
  }

  /** Runs `work`, which reads from this pool. It fails with RateLimited if too many syncs wait for the pool already. */
  withLimiter<T>(
    { deviceRef, namespace }: Pick<PathRequest, 'deviceRef' | 'namespace'>,
    work: (acquire?: AcquireSlot) => Promise<T>,
  ): Promise<T> {
    return this.#pools.find(deviceRef)?.client.limiter.run(work, namespace) ?? work();
  }

  /** Changes whenever `fetch` might give another result. It reads only memory. */
  fingerprint(request: PathRequest): string {
    return fingerprintOf(this.#locate(request));
  }

  /** `fresh` asks the agent even if the streams show no change, for a reader that has just written. */
  async fetch(request: PathRequest, fresh?: 'fresh'): Promise<Outcome<Fetched>> {
    const found = fresh ? attempt(() => this.#reach(request, request.path)) : this.#locate(request);
    if (found instanceof Fault) return { result: found, needsRequeue: false };
    let result: Fetched | Fault | undefined = fresh ? undefined : this.#cached(found, request);
    if (!result) await request.acquire?.();
    result ??= await inTime(
      `read "${request.path}"`,
      fresh ? found.client.call('read', { path: request.path }) : this.#read(found, request),
    );
    if (result instanceof Fault)
      return { result, needsRequeue: !found.head?.damaged && result.reason !== 'VersionNotKept' };
    return {
      result,
      needsRequeue: request.version === undefined && (!found.head || compareHeads(result.record.head, found.head) < 0),
    };
  }

  /** The paths that a glob matches, in order. It needs a majority, and fails if any match is not granted. */
  expand(request: PathRequest): string[] | Fault {
    return attempt(() => {
      const { path: glob } = request;
      // Without this check, a withdrawn grant would look as if nothing matched.
      const { client } = this.#reach(request, glob);
      const { view } = client.state;
      if (!view.quorate) throw noQuorum(view);
      const matches = matcherOf(glob);
      const paths = [...allPaths(client)].filter((path) => matches(path) && !headOf(view, path)?.deleted).toSorted();
      for (const path of paths) this.#reach(request, path, glob);
      return paths;
    });
  }

  /** Whether a tombstone stands at this path, or at one that this glob matches. */
  isDeleted({ deviceRef, path }: PathRequest): boolean {
    const client = this.#pools.find(deviceRef)?.client;
    const paths = client && path.includes('*') ? [...allPaths(client)].filter((each) => matcherOf(path)(each)) : [path];
    return client?.state.view.quorate === true && paths.some((each) => headOf(client.state.view, each)?.deleted);
  }

  mayWrite({ namespace, path, deviceRef }: PathRequest): boolean {
    const device = this.#pools.find(deviceRef)?.device;
    return device !== undefined && isGranted(device, namespace || device.metadata.namespace, path, true);
  }

  requireWrite({ namespace, path, deviceRef }: PathRequest): PoolClient {
    const { device, client } = this.#pools.choose(deviceRef);
    requireGrant(device, namespace || device.metadata.namespace, path, true);
    return client;
  }

  /** `by` is the object that asks for the write, such as `HSMSecret shop/db`. */
  async write(request: PathRequest, change: Change, ifVersion: number | undefined, by: string): Promise<Written> {
    const [client, { path }] = [this.requireWrite(request), request];
    this.#reach(request, path);
    await request.acquire?.();
    const write = parse(Write, { path, change, ifVersion, author: { name: by } }, `the write to "${path}"`);
    let waiting = true;
    const writer = { namespace: request.namespace, isWaiting: () => waiting };
    const written = await inTime(`write "${path}"`, auditedWrite(client, write, writer));
    waiting = false;
    if (written instanceof Fault) throw written;
    return written;
  }

  /** Drops from memory the values of a path or a glob. Whoever else needs them reads them again. */
  forget({ deviceRef, path }: PathRequest): void {
    const client = this.#pools.find(deviceRef)?.client;
    if (!client) return this.#records.clear();
    for (const each of path.includes('*') ? [...allPaths(client)].filter(matcherOf(path)) : [path])
      this.#records.forget(recordKey(poolOf(client), each));
  }

  forgetOpened(object: ObjectName, index: number): void {
    this.#opened.forget(`${keyOf(object)}:${index}`);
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

  /** Opens sealed values. `index` tells an object's sealed sources apart. */
  async open(
    { namespace, name }: ObjectName,
    index: number,
    deviceRef: DeviceRef | undefined,
    sealed: Record<string, string>,
    acquire?: AcquireSlot,
  ): Promise<Outcome<SecretData>> {
    const client = attempt(() => this.#pools.choose(deviceRef).client);
    const fault = client instanceof Fault ? client : client.state.outage;
    if (client instanceof Fault || fault) return { result: fault ?? Fault.from(client), needsRequeue: false };
    const key = `${namespace}/${name}:${index}`;
    const digest = hash('sha256', JSON.stringify([this.sealFingerprint(deviceRef), sealed]));
    const known = this.#opened.get(key, digest);
    if (known) return { result: known, needsRequeue: false };
    await acquire?.();
    const reply = await inTime(
      'open the sealed values',
      client.call('openValues', { object: { namespace, name }, sealed }),
    );
    if (reply instanceof Fault) return { result: reply, needsRequeue: !isFault(reply, 'SealRefused') };
    this.#opened.set(key, digest, reply.data);
    return { result: reply.data, needsRequeue: false };
  }

  /** The pool, if the path is granted and any member is present. A refusal names `shown`, which may be a glob. */
  #reach({ namespace, deviceRef }: PathRequest, path: string, shown = path): Located {
    const { device, client } = this.#pools.choose(deviceRef);
    requireGrant(device, namespace || device.metadata.namespace, path, false, shown);
    const { view, outage } = client.state;
    const fault = outage ?? this.#pools.holdOf(device);
    if (fault) throw fault;
    return { client, pool: poolOf(client), head: headOf(view, path) };
  }

  #locate(request: PathRequest): Located | Fault {
    return attempt(() => {
      const found = this.#reach(request, parse(Path, request.path, 'the path'));
      const { view } = found.client.state;
      if (found.head && !found.head.deleted) return found;
      if (!view.quorate) return noQuorum(view);
      // A damaged record whose path is unknown may be this one's.
      if (!found.head && view.members.some(({ state }) => state.damaged?.length)) return found;
      return new Fault(
        'PathNotFound',
        `there is no secret at "${request.path}"; store one with \`kubectl hsm create ${request.path}\``,
      );
    });
  }

  #cached({ client, pool, head }: Located, { path, version = head?.version }: PathRequest): Fetched | undefined {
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

  async #read(found: Located, request: PathRequest): Promise<Fetched> {
    // Another sync may have read it while this one waited for a slot.
    const cached = this.#cached(found, request);
    if (cached) return cached;
    const [{ client, pool }, { path, version }] = [found, request];
    const pinned = isPinned(found, request);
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
    // A newer version was written between the stream's report and the read.
    if (version !== undefined && fetched.record.head.version !== version) return client.call('read', { path, version });
    return fetched;
  }
}
