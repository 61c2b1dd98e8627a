import { Fault, isFault } from '../../api/fault.ts';
import { compareHeads, type Head, type SecretRecord } from '../../api/record.ts';
import type { World } from '../world.ts';
import type { Catalog } from './catalog.ts';
import type { StoredVersion, TokenObject } from './inventory.ts';
import { isSystemPath } from './label.ts';
import type { Medium } from './medium.ts';
import { encodeRecord } from './record.ts';
import type { RecordWriter } from './record-writer.ts';
import { type Demand, enoughFor, keptOf, makeRoom, type Spare, usedBy } from './room.ts';
import { isMetadata, isUpstreams, mayBeUpstreams } from './upstream.ts';

interface VersionWriterOptions {
  history: number;
  world: World;
  salt: () => string;
  describeFull: (why: string) => string;
  /** Told the paths that lost versions to make room for another. */
  onDrop: (paths: string[]) => void;
}

/** Decides which records a change adds and destroys, and in which order. It runs inside the record writer's lock. */
export class VersionWriter {
  readonly #medium: Medium;
  readonly #writer: RecordWriter;
  readonly #catalog: Catalog;
  readonly #options: VersionWriterOptions;

  constructor(medium: Medium, writer: RecordWriter, catalog: Catalog, options: VersionWriterOptions) {
    this.#medium = medium;
    this.#writer = writer;
    this.#catalog = catalog;
    this.#options = options;
  }

  shortage(demand: Demand): string | undefined {
    const plan = this.#plan(demand);
    return typeof plan === 'string' ? this.#full(plan).message : undefined;
  }

  /** Whether a record fits with nothing destroyed, and the reserve left alone. */
  fitsAsItIs(bytes: number): boolean {
    return Array.isArray(this.#plan({ bytes, mayUseReserve: false }, () => []));
  }

  async put(record: SecretRecord, asHistory: boolean): Promise<void> {
    const { path, id, deleted } = record.head;
    const versions = this.#versions(path);
    if (versions.some(({ head }) => !head.damaged && (head.id === id || (!asHistory && head.replaces.includes(id)))))
      return;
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
  }

  async purge({ path, id }: Head): Promise<void> {
    const [tombstone] = this.#versions(path);
    if (tombstone?.head.id !== id || !tombstone.head.deleted) return;
    // Another program's objects would become the path's value.
    if (this.#writer.inventory.upstream.get(path)?.objects.every(isUpstreams) === false) return;
    await this.#writer.removeForCertain(path, this.#beneath(path));
    const [last] = this.#versions(path);
    if (last?.head.id === id && this.#beneath(path).length === 0) await this.#writer.remove(path, last.objects);
  }

  async eraseNext(kept: string): Promise<boolean> {
    const { records, upstream, damaged, orphanChunks } = this.#writer.inventory;
    const destroyable = (objects: TokenObject[]): TokenObject[] => objects.filter(({ stuck }) => !stuck);
    function* candidates(): Generator<Spare> {
      for (const [path, versions] of records)
        if (path !== kept) yield { path, objects: versions.flatMap(({ objects }) => objects) };
      for (const [path, { objects }] of upstream) yield { path, objects: objects.filter(mayBeUpstreams) };
      yield { path: '', objects: [...damaged.flatMap(({ objects }) => objects), ...orphanChunks] };
    }
    for (const { path, objects } of candidates()) {
      if (destroyable(objects).length === 0) continue;
      await this.#writer.remove(path, objects);
      return true;
    }
    return false;
  }

  /** Turns a path of upstream's into a record of the same version. Another program's objects are left alone. */
  async takeOver(path: string): Promise<void> {
    const stored = this.#writer.inventory.upstream.get(path);
    if (!stored?.record || stored.head.damaged || !stored.objects.every(mayBeUpstreams)) return;
    if (this.#versions(path).includes(stored)) await this.#add(stored.record, true);
    await this.#writer.remove(path, this.#leftovers(path));
  }

  #versions(path: string): StoredVersion[] {
    return this.#writer.inventory.versions(path, this.#options.salt());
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

  #full(why: string): Fault {
    return new Fault('NoRoom', this.#options.describeFull(why));
  }

  /** What can go when room is short: orphan chunks, then history, the oldest first, then the losers of conflicts. */
  #spare(): Spare[] {
    const earlier = [...this.#catalog.heads.values()]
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

  #plan(demand: Demand, spare = (): Spare[] => this.#spare()): Spare[] | string {
    const limits = { ...this.#medium.profile.limits, objectBytes: this.#writer.chunkBytes };
    return makeRoom(limits, usedBy(this.#writer.inventory), demand, spare);
  }

  async #drop(spare: Spare[]): Promise<void> {
    for (const { path, objects } of spare) await this.#writer.remove(path, objects);
    this.#options.onDrop(spare.map(({ path }) => path));
  }

  async #add(record: SecretRecord, freesRoom = false): Promise<void> {
    const { path, deleted = false } = record.head;
    const bytes = encodeRecord(record).length;
    const plan = this.#plan({ bytes, mayUseReserve: freesRoom || deleted || isSystemPath(path) });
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
      await this.#writer.add(record, this.#options.salt(), this.#options.world.newId());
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
    if (
      !record ||
      record.head.deleted ||
      this.#catalog.heads.get(record.head.path)?.damaged ||
      this.#options.history === 0
    )
      return;
    const bytes = encodeRecord(record).length + encodeRecord(next).length + this.#medium.profile.limits.objectBytes;
    if (this.fitsAsItIs(bytes)) await this.#fits(record);
  }

  async #prune(path: string, replacedUpstream: boolean): Promise<void> {
    const versions = this.#versions(path);
    const kept = isSystemPath(path) ? [] : keptOf(versions, this.#options.history);
    const earlier = versions.slice(1).filter((stored) => !stored.upstream && !kept.includes(stored));
    for (const { objects } of earlier) await this.#writer.remove(path, objects);
    await this.#writer.remove(path, this.#leftovers(path).filter(replacedUpstream ? mayBeUpstreams : isUpstreams));
  }
}
