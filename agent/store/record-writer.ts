import { Fault, isFault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import { failedWith, TokenError } from '../pkcs11/operation.ts';
import { type DataKey, ENCRYPTION_BYTES } from './data-key.ts';
import { Inventory, type TokenObject } from './inventory.ts';
import { chunkLabel, markLabel, parseLabel, tagOf } from './label.ts';
import type { Medium } from './medium.ts';
import type { Reader } from './read-record.ts';
import { encodeRecord } from './record.ts';
import { storedVersionOf, scan, type ScanOptions } from './scan.ts';

/** An object to be created. Its value is encrypted if there is a `key`. */
type Chunk = { label: string; value: Buffer; key: DataKey | undefined };

const stillThere = (): TokenError => new TokenError('destroy', 'the object is still there');

/** Puts records on a token and takes them off, so that a crash at any call leaves each one whole or absent. */
export class RecordWriter {
  inventory = new Inventory();
  /** Why nothing may be read or written any more. */
  closedBy: Fault | undefined;
  /** Set while an encrypted token goes back to format 1. */
  writesInClear = false;
  readonly #medium: Medium;
  readonly #deriveKey: ScanOptions['deriveKey'];
  readonly #onScan: () => void;
  /** The login that the inventory's handles belong to; none, when the inventory is in doubt. */
  #login: number | undefined;

  constructor(medium: Medium, deriveKey: ScanOptions['deriveKey'], onScan: () => void) {
    this.#medium = medium;
    this.#deriveKey = deriveKey;
    this.#onScan = onScan;
  }

  get reader(): Reader {
    return { medium: this.#medium, dataKey: this.inventory.dataKey };
  }

  /** The key that new objects are encrypted with. */
  get writeKey(): DataKey | undefined {
    return this.writesInClear ? undefined : this.inventory.dataKey;
  }

  get chunkBytes(): number {
    return this.#medium.profile.limits.objectBytes - (this.writeKey ? ENCRYPTION_BYTES : 0);
  }

  /** Runs `work` alone, on an inventory that can be trusted. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#medium.exclusively(async () => {
      try {
        if (this.closedBy) throw this.closedBy;
        if (this.#login !== this.#medium.logins) await this.scan(this.#login === undefined);
        return await work();
      } catch (error) {
        if (error instanceof TokenError) this.#login = undefined;
        throw error;
      }
    });
  }

  async scan(deep: boolean): Promise<void> {
    const handlesHold = this.#login === this.#medium.logins && this.#medium.profile.retiresHandles;
    this.#login = undefined;
    const previous = this.inventory;
    const found = await scan(this.#medium, { previous, handlesHold, deep, deriveKey: this.#deriveKey });
    // Its key pair may have gone with its records, and the next write must be neither in clear nor under a lost key.
    if (previous.dataKey && !found.dataKey && !this.writesInClear)
      throw (this.closedBy = new Fault(
        'NoToken',
        `token ${this.#medium.slot.serial} has changed, and is opened again`,
      ));
    this.inventory = found;
    this.#login = this.#medium.logins;
    if (found !== previous) this.#onScan();
    if (this.closedBy) throw this.closedBy;
  }

  /** Resolves once the whole record has been read back from the token itself. On failure, it takes back what it can. */
  async add(record: SecretRecord, salt: string, group: string): Promise<void> {
    const bytes = encodeRecord(record);
    const [{ path, version }, size, key] = [record.head, this.chunkBytes, this.writeKey];
    const [count, tag] = [Math.ceil(bytes.length / size), tagOf(salt, group, path)];
    const chunks = Array.from({ length: count }, (_, index) => ({
      label: chunkLabel({ group, tag, version, count, index }, key),
      value: bytes.subarray(index * size, (index + 1) * size),
      key,
    }));
    try {
      // The first chunk commits the record, so the rest must be certain before it is created.
      const rest = await this.create(chunks.slice(1));
      const first = await this.create(chunks.slice(0, 1));
      if (this.#medium.hidesLostWrites) return;
      for (const object of [...first, ...rest]) this.inventory.addObject(object);
      this.inventory.addRecord(storedVersionOf(record, [...first, ...rest]));
    } catch (error) {
      await this.#takeBack(path, group).catch((later: unknown) => {
        throw error instanceof TokenError ? error : later;
      });
      throw this.explained(error);
    }
  }

  /** From here on, new objects are encrypted. A mark that was cut short is an orphan, so none is taken back. */
  async mark(key: DataKey): Promise<void> {
    try {
      await this.create([{ label: markLabel(key), value: Buffer.alloc(0), key }]);
    } catch (error) {
      await this.reread();
      throw this.explained(error);
    }
    await this.scan(false);
  }

  /** NoRoom, for each way in which a token says that it is full. */
  explained(error: unknown): unknown {
    const isFull = failedWith(error, ...this.#medium.profile.fullCodes) || isFault(error, 'NoRoom');
    return isFull ? new Fault('NoRoom', 'it did not keep the write') : error;
  }

  /** Takes stock of what is really there. That may void every object that the caller holds. */
  async reread(): Promise<void> {
    this.#login = undefined;
    await this.#medium.dropCache();
    await this.scan(false);
  }

  /** Destroys objects in order, the first for certain before any other. */
  async remove(path: string, wanted: TokenObject[]): Promise<void> {
    const objects = wanted.filter(({ stuck }) => !stuck);
    for (const object of objects) await this.destroy(object);
    this.inventory.remove(path, objects);
  }

  /** It leaves the inventory to the caller. */
  async destroy({ handle, label }: TokenObject): Promise<void> {
    if (!this.#medium.profile.retiresHandles) {
      const [stored] = await this.#medium.describe([handle]);
      if (stored && stored.label !== label) throw new TokenError('destroy', 'another program changed the token');
    }
    await this.#medium.destroy(handle);
    const [left] = await this.#medium.describe([handle]);
    if (left?.label === label) throw stillThere();
  }

  /**
   * The same, where the objects must not come back: a caching module may show a lost destruction only once it has been
   * initialised again. That voids every object that the caller holds.
   */
  async removeForCertain(path: string, objects: TokenObject[]): Promise<void> {
    await this.remove(path, objects);
    if (!this.#medium.hidesLostWrites || objects.every(({ stuck }) => stuck)) return;
    await this.#medium.dropCache();
    await this.scan(false);
    const labels = new Set(objects.filter(({ stuck }) => !stuck).map(({ label }) => label));
    if ([...this.inventory.objects.values()].some(({ label }) => labels.has(label))) throw stillThere();
  }

  /** Creates objects, and reads them back. Unless the medium hides lost writes, it leaves the inventory to the caller. */
  async create(wanted: Chunk[]): Promise<TokenObject[]> {
    if (wanted.length === 0) return [];
    const chunks = wanted.map(({ label, value, key }) => ({
      label,
      value: key?.encrypt(label, value) ?? value,
      bytes: value.length,
    }));
    let handles: string[] = [];
    for (const { label, value } of chunks) handles.push(await this.#medium.create(label, value));
    if (this.#medium.hidesLostWrites) {
      await this.#medium.dropCache();
      await this.scan(false);
      const byLabel = new Map([...this.inventory.objects.values()].map(({ label, handle }) => [label, handle]));
      handles = chunks.flatMap(({ label }) => byLabel.get(label) ?? []);
    }
    const [described, values] = [await this.#medium.describe(handles), await this.#medium.values(handles)];
    return chunks.map(({ label, value, bytes }, at) => {
      const [handle, object, read] = [handles[at], described[at], values[at]];
      if (handle && object?.label === label && Buffer.isBuffer(read) && read.equals(value))
        return { ...object, handle, bytes };
      // A full smart card can report success.
      throw this.#medium.hidesLostWrites
        ? new Fault('NoRoom', '')
        : new TokenError('create', 'the object does not read back');
    });
  }

  /** Goes by label: a handle from a failed creation may be another object's. */
  async #takeBack(path: string, group: string): Promise<void> {
    await this.#medium.dropCache();
    await this.scan(false);
    const objects = [...this.inventory.objects.values()].filter(({ label }) => parseLabel(label)?.group === group);
    await this.remove(
      path,
      objects.toSorted((a, b) => Number(b.label.endsWith('.0')) - Number(a.label.endsWith('.0'))),
    );
    this.#onScan();
  }
}
