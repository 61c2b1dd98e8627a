import { Fault, isFault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import { failedWith, TokenError } from '../pkcs11/operation.ts';
import type { Session } from '../pkcs11/session.ts';
import { Inventory, type TokenObject } from './inventory.ts';
import { recordLabel } from './label.ts';
import { encodeRecord } from './record.ts';
import { storedVersionOf, scan } from './scan.ts';

type Chunk = { label: string; value: Buffer };

const stillThere = (): TokenError => new TokenError('destroy', 'the object is still there');

/** Puts records on a token and takes them off, so that a crash at any call leaves each one whole or absent. */
export class RecordWriter {
  inventory = new Inventory();
  readonly #session: Session;
  readonly #onScan: () => void;
  /** The login that the inventory's handles belong to; none, when the inventory is in doubt. */
  #login: number | undefined;

  constructor(session: Session, onScan: () => void) {
    this.#session = session;
    this.#onScan = onScan;
  }

  /** Runs `work` alone, on an inventory that can be trusted. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#session.exclusively(async () => {
      try {
        if (this.#login !== this.#session.logins) await this.scan(this.#login === undefined);
        return await work();
      } catch (error) {
        if (error instanceof TokenError) this.#login = undefined;
        throw error;
      }
    });
  }

  async scan(deep: boolean): Promise<void> {
    const handlesHold = this.#login === this.#session.logins && this.#session.profile.retiresHandles;
    this.#login = undefined;
    const previous = this.inventory;
    this.inventory = await scan(this.#session, { previous, handlesHold, deep });
    this.#login = this.#session.logins;
    if (this.inventory !== previous) this.#onScan();
  }

  /** Resolves once the whole record has been read back from the token itself. On failure, it takes back what it can. */
  async add(record: SecretRecord, salt: string, group: string): Promise<void> {
    const bytes = encodeRecord(record);
    const size = this.#session.profile.limits.objectBytes;
    const count = Math.ceil(bytes.length / size);
    const name = recordLabel(salt, group, record.head.path, record.head.version, count);
    const chunks = Array.from({ length: count }, (_, at) => ({
      label: `${name}.${at}`,
      value: bytes.subarray(at * size, (at + 1) * size),
    }));
    try {
      // The first chunk commits the record, so the rest must be certain before it is created.
      const rest = await this.#create(chunks.slice(1));
      const first = await this.#create(chunks.slice(0, 1));
      if (this.#session.hidesLostWrites) return;
      for (const object of [...first, ...rest]) this.inventory.addObject(object);
      this.inventory.addRecord(storedVersionOf(record, [...first, ...rest]));
    } catch (error) {
      await this.#takeBack(record.head.path, name).catch((later: unknown) => {
        throw error instanceof TokenError ? error : later;
      });
      if (!failedWith(error, ...this.#session.profile.fullCodes) && !isFault(error, 'NoRoom')) throw error;
      throw new Fault('NoRoom', 'it did not keep the write');
    }
  }

  /** Destroys objects in order, the first for certain before any other. */
  async remove(path: string, wanted: TokenObject[]): Promise<void> {
    const objects = wanted.filter(({ stuck }) => !stuck);
    for (const object of objects) {
      if (!this.#session.profile.retiresHandles) {
        const [stored] = await this.#session.describe([object.handle]);
        if (stored && stored.label !== object.label)
          throw new TokenError('destroy', 'another program changed the token');
      }
      await this.#session.destroy(object.handle);
      const [left] = await this.#session.describe([object.handle]);
      if (left?.label === object.label) throw stillThere();
    }
    this.inventory.remove(path, objects);
  }

  /**
   * The same, where the objects must not come back: a caching module may show a lost destruction only once it has been
   * initialised again. That voids every object that the caller holds.
   */
  async removeForCertain(path: string, objects: TokenObject[]): Promise<void> {
    await this.remove(path, objects);
    if (!this.#session.hidesLostWrites || objects.every(({ stuck }) => stuck)) return;
    await this.#session.dropCache();
    await this.scan(false);
    const labels = new Set(objects.filter(({ stuck }) => !stuck).map(({ label }) => label));
    if ([...this.inventory.objects.values()].some(({ label }) => labels.has(label))) throw stillThere();
  }

  async #create(chunks: Chunk[]): Promise<TokenObject[]> {
    if (chunks.length === 0) return [];
    let handles: string[] = [];
    for (const { label, value } of chunks) handles.push(await this.#session.create(label, value));
    if (this.#session.hidesLostWrites) {
      await this.#session.dropCache();
      await this.scan(false);
      const byLabel = new Map([...this.inventory.objects.values()].map(({ label, handle }) => [label, handle]));
      handles = chunks.flatMap(({ label }) => byLabel.get(label) ?? []);
    }
    const [described, values] = [await this.#session.describe(handles), await this.#session.values(handles)];
    return chunks.map(({ label, value }, at) => {
      const [handle, object, read] = [handles[at], described[at], values[at]];
      if (handle && object?.label === label && Buffer.isBuffer(read) && read.equals(value))
        return { ...object, handle, bytes: value.length };
      // A full smart card can report success.
      throw this.#session.hidesLostWrites
        ? new Fault('NoRoom', '')
        : new TokenError('create', 'the object does not read back');
    });
  }

  /** Goes by label: a handle from a failed creation may be another object's. */
  async #takeBack(path: string, name: string): Promise<void> {
    await this.#session.dropCache();
    await this.scan(false);
    const objects = [...this.inventory.objects.values()].filter(({ label }) => label.startsWith(`${name}.`));
    await this.remove(
      path,
      objects.toSorted((a, b) => Number(b.label === `${name}.0`) - Number(a.label === `${name}.0`)),
    );
    this.#onScan();
  }
}
