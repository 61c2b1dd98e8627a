import { Fault } from '../../api/fault.ts';
import type { Conflict, Usage } from '../../api/kinds/hsm-pool.ts';
import type { Head, SecretRecord } from '../../api/record.ts';
import type { Session } from '../pkcs11/session.ts';
import type { World } from '../world.ts';
import { Catalog } from './catalog.ts';
import type { StoredVersion, TokenObject } from './inventory.ts';
import { isSystemPath } from './label.ts';
import { type Demand, usedBy } from './room.ts';
import { readRecord } from './scan.ts';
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
  readonly #changes: VersionWriter;
  readonly #options: StoreOptions;
  readonly #orphanedSince = new Map<string, number>();
  #salt = '';
  #lastScan = { at: 0, tookMs: 0 };

  constructor(session: Session, options: StoreOptions) {
    this.#session = session;
    this.#options = options;
    this.#writer = new RecordWriter(session, () => this.#publishAll());
    this.#changes = new VersionWriter(session, this.#writer, this.#catalog, {
      history: options.history,
      world: options.world,
      salt: () => this.#salt,
      onDrop: (paths) => this.#publish(paths),
    });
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
    return this.#changes.shortage(demand);
  }

  /**
   * Adds a version, then drops the earlier ones that are not kept. Repeating it does nothing, and neither does
   * a version that has been replaced, unless it comes `asHistory`.
   */
  put(record: SecretRecord, asHistory = false): Promise<void> {
    return this.#changing(record.head.path, () => this.#changes.put(record, asHistory));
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

  #changing(path: string, work: () => Promise<void>): Promise<void> {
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
