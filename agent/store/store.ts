import pLimit from 'p-limit';
import { Fault } from '../../api/fault.ts';
import { type Conflict, NODE_STORAGE_ADVICE, type Usage } from '../../api/kinds/hsm-pool.ts';
import type { Head, SecretRecord } from '../../api/record.ts';
import type { RecordFormat } from '../../api/roster.ts';
import type { World } from '../world.ts';
import { Catalog } from './catalog.ts';
import { convertNext, unmark } from './convert.ts';
import type { DataKey } from './data-key.ts';
import type { Inventory, StoredVersion, TokenObject } from './inventory.ts';
import { isSystemPath } from './label.ts';
import { type Demand, usedBy } from './room.ts';
import type { Medium } from './medium.ts';
import { readRecord } from './read-record.ts';
import { encodeRecord } from './record.ts';
import type { ScanOptions } from './scan.ts';
import { RecordWriter } from './record-writer.ts';
import { VersionWriter } from './version-writer.ts';

/** Chunks without a first one may be another process's write under way. */
const ORPHAN_AGE_MS = 600_000;
/** A write first looks for other programs' changes, unless that would take over a twentieth of the time. */
const RESCAN_SHARE = 20;

export interface StoreOptions {
  history: number;
  /** No other program can reach the token. */
  claimed?: boolean;
  world: World;
  deriveKey: ScanOptions['deriveKey'];
  /** The message for a write that does not fit, where the medium is not the token. */
  describeFull?: (why: string) => string;
  /** Told the paths whose newest version has changed. */
  onChange: (paths: string[]) => void;
}

const finite = (limit: number): number | undefined => (limit < Infinity ? limit : undefined);

/** The versions of secrets on one token, or on its disk. */
export class Store {
  readonly #catalog = new Catalog();
  /** Each path's newest version. */
  readonly heads: ReadonlyMap<string, Head> = this.#catalog.heads;
  readonly #medium: Medium;
  readonly #writer: RecordWriter;
  readonly #changes: VersionWriter;
  readonly #options: StoreOptions;
  readonly #orphanedSince = new Map<string, number>();
  readonly #writes = pLimit(1);
  #salt = '';
  #lastScan = { at: 0, tookMs: 0 };

  constructor(medium: Medium, options: StoreOptions) {
    this.#medium = medium;
    this.#options = options;
    this.#writer = new RecordWriter(medium, options.deriveKey, () => this.#publishAll());
    this.#changes = new VersionWriter(medium, this.#writer, this.#catalog, {
      history: options.history,
      world: options.world,
      salt: () => this.#salt,
      describeFull:
        options.describeFull ??
        ((why) => `token ${medium.slot.serial} is full: ${why}; delete a secret, or ${NODE_STORAGE_ADVICE}`),
      onDrop: (paths) => this.#publish(paths),
    });
  }

  /** Reads the token for the first time. */
  async open(): Promise<void> {
    await this.#writer.exclusively(() => Promise.resolve());
    this.#lastScan.at ||= this.#options.world.now();
  }

  /** Fails unless the token is still there. One that was pulled out may have been written to elsewhere. */
  async confirm(forWrite = false): Promise<void> {
    const { logins } = this.#medium;
    await this.#medium.check(forWrite);
    if (this.#writer.closedBy) throw this.#writer.closedBy;
    if (this.#medium.logins !== logins) await this.open();
  }

  /** Refuses all further work, since another store is about to speak for the token. */
  close(): void {
    this.#writer.closedBy ??= new Fault('NoToken', `token ${this.#medium.slot.serial} is being opened again`);
  }

  get history(): number {
    return this.#options.history;
  }

  get isClosed(): boolean {
    return this.#writer.closedBy !== undefined;
  }

  /** What it holds, as last seen. */
  get inventory(): Readonly<Inventory> {
    return this.#writer.inventory;
  }

  /** Marks the token, which older releases then refuse. Every later write is encrypted. */
  mark(key: DataKey): Promise<void> {
    return this.#changing('', () => this.#writer.mark(key));
  }

  /** Brings one record into `format`, and resolves to whether more may be left. Format 2 needs the mark. */
  async convert(format: RecordFormat): Promise<boolean> {
    const { dataKey, clearChunks } = this.inventory;
    this.#writer.writesInClear = format === 1 && dataKey !== undefined;
    if (!dataKey || (format === 2 && clearChunks === 0)) return false;
    return this.#changing('', async () => {
      if (await convertNext(this.#medium, this.#writer)) return true;
      if (format === 1) await unmark(this.#writer);
      return false;
    });
  }

  /** Turns upstream's objects into records, and resolves to how many paths that was. */
  async takeOverUpstream(): Promise<number> {
    const before = this.inventory.upstream.size;
    for (const path of Array.from(this.inventory.upstream.keys()))
      await this.#changing(path, () => this.#changes.takeOver(path));
    return before - this.inventory.upstream.size;
  }

  /** Destroys one more path, in any layout of ours or upstream's, and resolves to whether there was one. */
  async eraseNext(kept: string): Promise<boolean> {
    const erased = await this.#changing('', () => this.#changes.eraseNext(kept));
    if (!erased) this.#publishAll();
    return erased;
  }

  /** Runs `work` while every change waits, except those that it makes through `put`. */
  pausingWrites<T>(work: (store: Pick<Store, 'put' | 'versions' | 'system'>) => Promise<T>): Promise<T> {
    return this.#writes(() =>
      work({
        put: (record) => this.#change(record.head.path, () => this.#changes.put(record, false)),
        versions: (path) => this.versions(path),
        system: (path) => this.system(path),
      }),
    );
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
      if (!this.#options.claimed || this.#medium.wasWritten) await this.#medium.dropCache();
      await this.#writer.scan(true);
      const at = this.#options.world.now();
      this.#lastScan = { at, tookMs: Math.abs(at - started) };
    });
  }

  async rescanIfCheap(): Promise<void> {
    if (this.#medium.showsOtherWriters) return;
    const { at, tookMs } = this.#lastScan;
    const isDue = Math.abs(this.#options.world.now() - at) >= RESCAN_SHARE * tookMs;
    // A verified card tells in two commands whether it has changed, and OpenSC must not write from an outdated copy.
    if (this.#medium.slot.verified ? !this.#options.claimed : isDue) await this.rescan();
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
        const found = stored.record ? { record: stored.record } : await readRecord(this.#writer.reader, stored.objects);
        const read = 'record' in found ? found.record : undefined;
        // A stale handle can name another path's record.
        if (read?.head.path === path && read.head.id === stored.head.id) return read;
        // It was replaced by another program, or it is damaged. A scan that no longer trusts it finds out which.
        stored.suspect = true;
        await this.#writer.scan(false);
      }
    });
  }

  /** Why a record of this size would not fit, if it would not. */
  shortage(demand: Demand): string | undefined {
    return this.#changes.shortage(demand);
  }

  /**
   * Adds a version, then drops the earlier ones that are not kept. Repeating it does nothing, and neither does
   * a version that has been replaced, unless it comes `asHistory`.
   */
  put(record: SecretRecord, asHistory = false): Promise<void> {
    return this.#changing(record.head.path, () => this.#changes.put(record, asHistory));
  }

  /** Adds an earlier version, unless something else would have to make room for it. */
  putHistory(record: SecretRecord): Promise<void> {
    return this.#changing(record.head.path, async () => {
      if (this.#changes.fitsAsItIs(encodeRecord(record).length)) await this.#changes.put(record, true);
    });
  }

  /** Resolves once one of the store's own records is certainly gone. */
  destroySystem(path: string): Promise<void> {
    const objects = (): TokenObject[] =>
      this.#versions(path)
        .toReversed()
        .flatMap((stored) => stored.objects);
    return this.#changing(path, () => this.#writer.removeForCertain(path, objects()));
  }

  /** Destroys a tombstone and everything under it, if it is still the newest version. */
  purge(tombstone: Head): Promise<void> {
    return this.#changing(tombstone.path, () => this.#changes.purge(tombstone));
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
    const { objects, bytes } = this.#medium.profile.limits;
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

  #changing<T>(path: string, work: () => Promise<T>): Promise<T> {
    return this.#writes(() => this.#change(path, work));
  }

  #change<T>(path: string, work: () => Promise<T>): Promise<T> {
    return this.#writer.exclusively(work).finally(() => this.#publish([path]));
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
