import pLimit from 'p-limit';
import { codeOf, Fault } from '../../../api/fault.ts';
import { fileCause } from '../../../platform/file-system.ts';
import { log } from '../../../platform/log.ts';
import { TokenError } from '../../pkcs11/operation.ts';
import { APPLICATION, type DataObject, type Handle, type Value } from '../../pkcs11/types.ts';
import type { DataKey } from '../data-key.ts';
import type { Medium } from '../medium.ts';
import type { Checkpoints } from './checkpoints.ts';
import type { Folder } from './folder.ts';
import { Journal, startOf } from './journal.ts';

const JOURNAL = 'journal';
/** An object's file is `SEQUENCE.LABEL`, by the journal's line that adds it. The name is also its handle. */
const OBJECT_FILE = /^(\d{1,15})\.(hsms2\.[\w.-]+)$/;
/** The journal is written afresh once it has this many more changes than files. */
const SLACK = 1000;
const FULL_CODES = ['ENOSPC', 'EDQUOT'];

const sequenceIn = (name: string): number => Number(OBJECT_FILE.exec(name)?.[1] ?? 0);

export interface DiskOptions {
  folder: Folder;
  dataKey: DataKey;
  /** The token that the data key came from. */
  token: Pick<Medium, 'slot' | 'check'>;
  checkpoints: Checkpoints | undefined;
  newId: () => string;
}

/** A store's objects as files on a node. Encryption shows a file that was altered, and the journal one that is missing. */
export class Disk implements Medium {
  readonly profile = {
    limits: { objects: Infinity, bytes: Infinity, objectBytes: 4 * 1024 * 1024 },
    caches: false,
    retiresHandles: true,
    fullCodes: [],
  };
  readonly slot: Medium['slot'];
  readonly logins = 0;
  readonly hidesLostWrites = false;
  readonly wasWritten = false;
  readonly showsOtherWriters = true;
  readonly folder: Folder;
  readonly dataKey: DataKey;
  /** Why the folder may lack writes. While this is set, it takes none. */
  doubt: string | undefined;
  readonly #options: DiskOptions;
  readonly #queue = pLimit(1);
  #journal: Journal;
  #stamp: string | undefined;
  /** Files that the journal does not list. They are never read, and go at the first write. */
  #unlisted: string[] = [];

  constructor(options: DiskOptions) {
    this.#options = options;
    this.folder = options.folder;
    this.dataKey = options.dataKey;
    this.slot = { serial: options.token.slot.serial };
    this.#journal = new Journal(options.dataKey);
  }

  /** Reads the journal, and judges the folder by it. It writes nothing. */
  open(): Promise<void> {
    return this.#io('read', async () => {
      const [journal, { checkpoints }] = [this.#journal, this.#options];
      this.#stamp = this.folder.stampOf(JOURNAL);
      const [bytes] = await this.folder.read([JOURNAL]);
      const present = this.folder.names().filter((name) => OBJECT_FILE.test(name));
      const isIntact = bytes ? journal.read(bytes) : present.length === 0;
      const later = present.filter((name) => sequenceIn(name) > journal.sequence);
      // A crash can leave the file of the next line, and no later one.
      if (!isIntact) this.doubt = 'its journal is missing or altered';
      else if (later.some((name) => sequenceIn(name) > journal.sequence + 1))
        this.doubt = 'its journal was put back to an earlier copy';
      else if (journal.sequence < (checkpoints?.sequenceOf(journal.disk) ?? 0))
        this.doubt = 'it was put back to an earlier copy';
      if (this.doubt) journal.files = new Set([...present.filter((name) => journal.files.has(name)), ...later]);
      else if (bytes) checkpoints?.note(journal.disk, journal.sequence);
      this.#unlisted = present.filter((name) => !journal.files.has(name));
      if (this.#unlisted.length > 0)
        log.warn(
          { folder: this.folder.path, files: this.#unlisted.slice(0, 8) },
          'ignoring files that were put back, or left by a crash',
        );
    });
  }

  /** On a person's word, takes the files as they are. */
  accept(): Promise<void> {
    return this.exclusively(async () => {
      if (!this.doubt) return;
      const { disk, files, sequence } = this.#journal;
      const known = Math.max(sequence, this.#options.checkpoints?.sequenceOf(disk) ?? 0);
      const last = [...files].reduce((most, name) => Math.max(most, sequenceIn(name)), known);
      await this.#io('write', () => this.#rewrite(disk || this.#options.newId(), last + 1));
      this.doubt = undefined;
    });
  }

  /** Removes the folder. */
  erase(): Promise<void> {
    return this.#io('write', () => this.folder.removeAll());
  }

  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue(work);
  }

  /** Nothing is read once the token is gone. A write asks nothing of the token. */
  async check(forWrite = false): Promise<void> {
    if (!forWrite) await this.#options.token.check();
    await this.exclusively(() => this.confirm());
  }

  confirm(): Promise<void> {
    return this.#io('read', async () => {
      if (this.folder.stampOf(JOURNAL) === this.#stamp) return;
      throw new Fault('NoToken', `something else has changed ${this.folder.path}, so it is opened again`);
    });
  }

  async dropCache(): Promise<void> {}

  async find(what: 'data' | 'keys'): Promise<Handle[]> {
    return what === 'data' ? [...this.#journal.files] : [];
  }

  async describe(objects: Handle[]): Promise<(DataObject | null)[]> {
    return objects.map((name) =>
      this.#journal.files.has(name) ? { label: name.slice(name.indexOf('.') + 1), application: APPLICATION } : null,
    );
  }

  /** A listed file that is missing or empty is damage, and never a write that was cut short. */
  values(objects: Handle[]): Promise<Value[]> {
    return this.#io('read', async () =>
      (await this.folder.read(objects)).map((bytes) => (bytes?.length ? bytes : 'unreadable')),
    );
  }

  create(label: string, value: Buffer): Promise<Handle> {
    return this.#changing(async () => {
      const name = `${this.#journal.sequence + 1}.${label}`;
      if (!OBJECT_FILE.test(name)) throw new Fault('Internal', 'only encrypted objects are written to a disk');
      this.#unlisted.push(name);
      await this.folder.create(name, value);
      await this.#append(`+${name}`);
      return name;
    });
  }

  destroy(name: Handle): Promise<void> {
    return this.#changing(async () => {
      await this.#append(`-${name}`);
      await this.folder.remove(name);
    });
  }

  async #changing<T>(work: () => Promise<T>): Promise<T> {
    if (this.doubt) throw new TokenError('create', 'CKR_TOKEN_WRITE_PROTECTED', false, this.doubt);
    await this.confirm();
    return this.#io('write', async () => {
      const { disk, sequence, files, changes, length } = this.#journal;
      for (const name of this.#unlisted.splice(0)) if (!files.has(name)) await this.folder.remove(name);
      if (length === 0) await this.#rewrite(this.#options.newId(), 0);
      else if (changes > files.size + SLACK) {
        // A full disk must still take a deletion.
        await this.#rewrite(disk, sequence).catch((error: unknown) => {
          if (!FULL_CODES.includes(codeOf(error))) throw error;
        });
      }
      return work();
    });
  }

  /** After any failure but a full disk, the line may be there or not. The stale stamp then has the folder opened again. */
  async #append(text: string): Promise<void> {
    const journal = this.#journal;
    await this.folder.append(JOURNAL, journal.length, journal.lineOf(text)).catch(async (error: unknown) => {
      if (!FULL_CODES.includes(codeOf(error))) this.#stamp = 'unknown';
      else await this.folder.append(JOURNAL, journal.length, Buffer.alloc(0));
      throw error;
    });
    journal.apply(text);
    this.#written();
  }

  async #rewrite(disk: string, sequence: number): Promise<void> {
    const [next, text] = [new Journal(this.dataKey), startOf(disk, sequence, this.#journal.files)];
    await this.folder.replace(JOURNAL, next.lineOf(text));
    next.apply(text);
    this.#journal = next;
    this.#written();
  }

  #written(): void {
    this.#stamp = this.folder.stampOf(JOURNAL);
    this.#options.checkpoints?.note(this.#journal.disk, this.#journal.sequence);
  }

  async #io<T>(doing: 'read' | 'write', work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof Fault) throw error;
      const reason = FULL_CODES.includes(codeOf(error)) ? 'NoRoom' : 'TokenFailed';
      throw new Fault(reason, `cannot ${doing} ${this.folder.path}: ${fileCause(error)}; repair the node's disk`);
    }
  }
}
