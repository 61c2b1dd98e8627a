import { Fault, isFault } from '../../api/fault.ts';
import type { Conflict, Usage } from '../../api/kinds/hsm-pool.ts';
import { compareHeads, type Head, type SecretRecord } from '../../api/record.ts';
import type { Session } from '../pkcs11/session.ts';
import type { World } from '../world.ts';
import { Catalog } from './catalog.ts';
import type { StoredVersion, TokenObject } from './inventory.ts';
import { isSystemPath } from './label.ts';
import { encodeRecord } from './record.ts';
import { type Demand, enoughFor, keptOf, makeRoom, type Spare, usedBy } from './room.ts';
import { readRecord } from './scan.ts';
import { RecordWriter } from './record-writer.ts';
import { isMetadata, isUpstreams, mayBeUpstreams } from './upstream.ts';

/** Chunks without a first one may be another process's write under way. */
const ORPHAN_AGE_MS = 600_000;
/** A write first looks for other programs' changes, unless that would take over a twentieth of the time. */
const RESCAN_SHARE = 20;

export interface StoreOptions {
  history: number;
  /** No other program can reach the token. */
  claimed?: boolean;
  world: World;
  /** Told the paths whose newest version has changed. */
  onChange: (paths: string[]) => void;
}

const finite = (limit: number): number | undefined => (limit < Infinity ? limit : undefined);

/** The versions of secrets on one token. */
export class Store {
  readonly #catalog = new Catalog();
  /** Each path's newest version. */
  readonly heads: ReadonlyMap<string, Head> = this.#catalog.heads;
  readonly #session: Session;
  readonly #writer: RecordWriter;
  readonly #options: StoreOptions;
  readonly #orphanedSince = new Map<string, number>();
  #salt = '';
  #lastScan = { at: 0, tookMs: 0 };

  constructor(session: Session, options: StoreOptions) {
    this.#session = session;
    this.#options = options;
    this.#writer = new RecordWriter(session, () => this.#publishAll());
  }

  /** Reads the token for the first time. */
  open(): Promise<void> {
    return this.#writer.exclusively(() => Promise.resolve());
  }

  /** Fails unless the token is still there. One that was pulled out may have been written to elsewhere. */
  async confirm(): Promise<void> {
    const { logins } = this.#session;
    await this.#session.check();
    if (this.#session.logins !== logins) await this.open();
  }

  /** The secret that the tags in labels are keyed with. */
  useSalt(salt: string): void {
    if (salt === this.#salt) return;
    this.#salt = salt;
    this.#publishAll();
  }

  get scannedAt(): number {
    return this.#lastScan.at;
  }

  /** Looks for what other programs have changed. */
  rescan(): Promise<void> {
    return this.#writer.exclusively(async () => {
      const started = this.#options.world.now();
      // No other program changes a claimed token, but a write of ours may have left the cache wrong.
      if (!this.#options.claimed || this.#session.module.changed) await this.#session.dropCache();
      await this.#writer.scan(true);
      const at = this.#options.world.now();
      this.#lastScan = { at, tookMs: Math.abs(at - started) };
    });
  }

  async rescanIfCheap(): Promise<void> {
    const { at, tookMs } = this.#lastScan;
    const isDue = Math.abs(this.#options.world.now() - at) >= RESCAN_SHARE * tookMs;
    // A verified card tells in two commands whether it has changed, and OpenSC must not write from an outdated copy.
    if (this.#session.slot.verified ? !this.#options.claimed : isDue) await this.rescan();
  }

  /** Newest first. It asks nothing of the token. */
  versions(path: string): Head[] {
    return this.#versions(path).map(({ head }) => head);
  }

  /** The newest intact one of the store's own records. */
  system(path: string): SecretRecord | undefined {
    return this.#versions(path).find(({ record }) => record)?.record;
  }

  /** Reads a whole version, the newest unless an id is given. */
  fetch(path: string, id?: string): Promise<SecretRecord> {
    return this.#writer.exclusively(async () => {
      for (let attempt = 0; ; attempt++) {
        const versions = this.#versions(path);
        const stored = id === undefined ? versions[0] : versions.find(({ head }) => head.id === id);
        if (stored?.head.damaged) throw damagedFault(stored.head);
        if (!stored || attempt > 1) throw new Fault('Superseded', `"${path}" changed while it was read; try again`);
        const read = stored.record ?? (await readRecord(this.#session, stored.objects));
        // A stale handle can name another path's record.
        if ('head' in read && read.head.path === path && read.head.id === stored.head.id) return read;
        // It was replaced by another program, or it is damaged. A scan that no longer trusts it finds out which.
        stored.suspect = true;
        await this.#writer.scan(false);
      }
    });
  }

  /** Why a record of this size would not fit, if it would not. */
  shortage(demand: Demand): string | undefined {
    const plan = this.#plan(demand);
    return typeof plan === 'string' ? this.#full(plan).message : undefined;
  }

  /** Adds a version, then drops the earlier ones that are not kept. Repeating it does nothing. */
  put(record: SecretRecord): Promise<void> {
    return this.#changing(record.head.path, async () => {
      const { path, id, deleted } = record.head;
      const versions = this.#versions(path);
      if (versions.some(({ head }) => !head.damaged && (head.id === id || head.replaces.includes(id)))) return;
      const [current] = versions;
      const replaces = current !== undefined && compareHeads(record.head, current.head) > 0;
      // As a record, the loser of a tie would hide upstream's objects.
      if (current?.upstream && !replaces && record.head.version === current.head.version) return;
      const replacesUpstream = replaces && current.upstream === true;
      if (replacesUpstream) await this.#keepAsHistory(current, record);
      try {
        await this.#add(record);
      } catch (error) {
        if (!deleted || !replaces || !isFault(error, 'NoRoom')) throw error;
        await this.#addInPlace(record, error);
      }
      await this.#prune(path, replacesUpstream);
    });
  }

  /** Destroys a tombstone and everything under it, if it is still the newest version. */
  purge({ path, id }: Head): Promise<void> {
    return this.#changing(path, async () => {
      const [tombstone] = this.#versions(path);
      if (tombstone?.head.id !== id || !tombstone.head.deleted) return;
      // Another program's objects would become the path's value.
      if (this.#writer.inventory.upstream.get(path)?.objects.every(isUpstreams) === false) return;
      await this.#writer.removeForCertain(path, this.#beneath(path));
      const [last] = this.#versions(path);
      if (last?.head.id === id && this.#beneath(path).length === 0) await this.#writer.remove(path, last.objects);
    });
  }

  /** Destroys orphan chunks that are too old to be part of a write under way. */
  async sweep(): Promise<void> {
    const isOld = ({ label, stuck }: TokenObject): boolean =>
      !stuck && this.#options.world.elapsed() - (this.#orphanedSince.get(label) ?? Infinity) >= ORPHAN_AGE_MS;
    if (!this.#writer.inventory.orphanChunks.some(isOld)) return;
    await this.#changing('', async () => {
      await this.#writer.scan(false);
      await this.#writer.remove('', this.#writer.inventory.orphanChunks.filter(isOld));
    });
  }

  usage(): Usage {
    const { objects, bytes } = this.#session.profile.limits;
    const { secrets } = this.#catalog;
    return { secrets, ...usedBy(this.#writer.inventory), maxObjects: finite(objects), maxBytes: finite(bytes) };
  }

  conflicts(): Conflict[] {
    return [...this.#catalog.conflicts.values()].flat();
  }

  /** The paths whose newest version is damaged, and the labels of damaged records whose path is not known. */
  damaged(): string[] {
    const heads = [...this.#catalog.damaged];
    const { damaged } = this.#writer.inventory;
    if (damaged.length === 0) return heads;
    const named = new Set([...this.heads.keys()].flatMap((path) => this.#versions(path).map(({ objects }) => objects)));
    return [...heads, ...damaged.filter(({ objects }) => !named.has(objects)).map(({ label }) => label.record)];
  }

  #versions(path: string): StoredVersion[] {
    return this.#writer.inventory.versions(path, this.#salt);
  }

  /** What is left of upstream's objects once a record has replaced them. */
  #leftovers(path: string): TokenObject[] {
    const stored = this.#writer.inventory.upstream.get(path);
    return stored && !this.#versions(path).includes(stored) ? stored.objects : [];
  }

  /** Everything that would show if the path's newest version went, the oldest first. */
  #beneath(path: string): TokenObject[] {
    const earlier = this.#versions(path).slice(1).toReversed();
    return [...this.#leftovers(path), ...earlier.flatMap(({ objects }) => objects)];
  }

  #changing(path: string, work: () => Promise<void>): Promise<void> {
    return this.#writer.exclusively(work).finally(() => this.#publish([path]));
  }

  #full(why: string): Fault {
    const serial = this.#session.slot.serial;
    return new Fault('NoRoom', `token ${serial} is full: ${why}; delete a secret, or use a larger token`);
  }

  /** What can go when room is short: orphan chunks, then history, the oldest first, then the losers of conflicts. */
  #spare(): Spare[] {
    const earlier = [...this.heads.values()]
      .filter(({ damaged }) => !damaged)
      .flatMap(({ path }) => this.#versions(path).slice(1))
      .filter(({ upstream }) => !upstream);
    const lost = ({ head }: StoredVersion): number => Number(this.#catalog.conflicts.has(head.path));
    const ordered = earlier.toSorted((a, b) => lost(a) - lost(b) || a.head.writtenAt.localeCompare(b.head.writtenAt));
    const { orphanChunks, upstream } = this.#writer.inventory;
    return [
      { path: '', objects: orphanChunks },
      ...[...upstream.keys()].map((path) => ({ path, objects: this.#leftovers(path).filter(isUpstreams) })),
      ...ordered.map(({ head, objects }) => ({ path: head.path, objects })),
    ]
      .map(({ path, objects }) => ({ path, objects: objects.filter(({ stuck }) => !stuck) }))
      .filter(({ objects }) => objects.length > 0);
  }

  #plan(demand: Demand): Spare[] | string {
    return makeRoom(this.#session.profile.limits, usedBy(this.#writer.inventory), demand, () => this.#spare());
  }

  async #drop(spare: Spare[]): Promise<void> {
    for (const { path, objects } of spare) await this.#writer.remove(path, objects);
    this.#publish(spare.map(({ path }) => path));
  }

  async #add(record: SecretRecord): Promise<void> {
    const { path, deleted = false } = record.head;
    const bytes = encodeRecord(record).length;
    const plan = this.#plan({ bytes, mayUseReserve: deleted || isSystemPath(path) });
    if (typeof plan === 'string') throw this.#full(plan);
    await this.#drop(plan);
    while (!(await this.#fits(record))) {
      // The token is fuller than its limits said.
      const spare = enoughFor(bytes, this.#spare());
      if (spare.length === 0) throw this.#full('it did not keep the write');
      await this.#drop(spare);
    }
  }

  /** Adds a record, and resolves to whether the token had room for it. */
  async #fits(record: SecretRecord): Promise<boolean> {
    try {
      await this.#writer.add(record, this.#salt, this.#options.world.newId());
      return true;
    } catch (error) {
      if (!isFault(error, 'NoRoom')) throw error;
      return false;
    }
  }

  /**
   * The last resort of a token that another program filled: the deleted version makes room for its tombstone.
   * Upstream's values cannot go in one step, so their metadata goes first, which is nearly always enough.
   */
  async #addInPlace(tombstone: SecretRecord, full: Fault): Promise<void> {
    const { path } = tombstone.head;
    if (this.#writer.inventory.upstream.get(path)?.objects.every(mayBeUpstreams) === false) throw full;
    const current = (): TokenObject[] => this.#versions(path)[0]?.objects ?? [];
    await this.#writer.removeForCertain(path, [...this.#beneath(path), ...current().filter(isMetadata)]);
    if (await this.#fits(tombstone)) return;
    await this.#writer.remove(path, current());
    if (!(await this.#fits(tombstone)) && current().length > 0) throw full;
  }

  /** Upstream's objects cannot serve as history, so they are copied into a record where both versions fit. */
  async #keepAsHistory({ record }: StoredVersion, next: SecretRecord): Promise<void> {
    if (!record || record.head.deleted || this.heads.get(record.head.path)?.damaged || this.#options.history === 0)
      return;
    const bytes = encodeRecord(record).length + encodeRecord(next).length + this.#session.profile.limits.objectBytes;
    const plan = this.#plan({ bytes, mayUseReserve: false });
    if (typeof plan === 'string' || plan.length > 0) return;
    await this.#fits(record);
  }

  async #prune(path: string, replacedUpstream: boolean): Promise<void> {
    const versions = this.#versions(path);
    const kept = isSystemPath(path) ? [] : keptOf(versions, this.#options.history);
    const earlier = versions.slice(1).filter((stored) => !stored.upstream && !kept.includes(stored));
    for (const { objects } of earlier) await this.#writer.remove(path, objects);
    await this.#writer.remove(path, this.#leftovers(path).filter(replacedUpstream ? mayBeUpstreams : isUpstreams));
  }

  #publishAll(): void {
    const orphanChunks = new Set(this.#writer.inventory.orphanChunks.map(({ label }) => label));
    for (const label of this.#orphanedSince.keys()) if (!orphanChunks.has(label)) this.#orphanedSince.delete(label);
    for (const label of orphanChunks)
      if (!this.#orphanedSince.has(label)) this.#orphanedSince.set(label, this.#options.world.elapsed());
    this.#publish([...new Set([...this.heads.keys(), ...this.#writer.inventory.paths()])]);
  }

  #publish(paths: string[]): void {
    this.#options.onChange(paths.filter((path) => !isSystemPath(path) && this.#catalog.set(path, this.versions(path))));
  }
}

export function damagedFault({ path, version }: Head): Fault {
  const fix = `go back with \`kubectl hsm rollback ${path}\`, or write it again with --replace`;
  return new Fault('RecordDamaged', `version ${version} of "${path}" is damaged on the token; ${fix}`);
}
