import {
  accessSync,
  constants,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { flush } from '../../platform/file-system.ts';
import { whileLocked } from './folder-lock.ts';
import { noteNewFiles } from './new-files.ts';
import { ExplainedError } from './order.ts';
import { explaining, requireWritable, TOKEN_FILE } from './softhsm-config.ts';

/** Room for the token's file, and a copy of it. */
const LOGIN_BYTES = 16 * 1024;
/** One call creates at most a key pair. */
const FILES_PER_CALL = 2;

const isObject = (name: string): boolean => name.endsWith('.object') && name !== TOKEN_FILE;

/**
 * One SoftHSM token's files. SoftHSM never calls fsync, skips an object whose file it cannot read, and at each login
 * truncates and rewrites the one file without which the token is lost.
 */
export class TokenFolder {
  readonly #path: string;
  readonly #file: string;
  readonly #copy: string;

  constructor(path: string) {
    this.#path = path;
    this.#file = join(path, TOKEN_FILE);
    this.#copy = join(path, 'token.before-login');
  }

  hasSerial(serial: string): boolean {
    return whileLocked(this.#path, () => readFileSync(this.#file).includes(serial));
  }

  repair(): void {
    whileLocked(this.#path, () => this.#repair());
  }

  /** Runs a call that rewrites the token's file, with a copy of that file on the disk. */
  rewriting<T>(call: () => T): T {
    return whileLocked(this.#path, () => {
      this.#repair();
      try {
        explaining('write', this.#copy, () => {
          writeFileSync(this.#copy, readFileSync(this.#file), { mode: 0o600, flush: true });
          flush(this.#path);
        });
        return call();
      } finally {
        this.#repair();
      }
    });
  }

  /** Comes before a login, so that a folder at fault is never taken for a PIN at fault. */
  requireWritable(): void {
    for (const path of [this.#path, this.#file]) requireWritable(path);
    const { blocks, bfree, bavail, bsize } = statfsSync(this.#path);
    if (blocks > 0 && (process.getuid?.() === 0 ? bfree : bavail) * bsize < LOGIN_BYTES)
      throw new ExplainedError(`SoftHSM cannot write ${this.#path}: the disk is full; free some space on it`);
  }

  requireReadable(): void {
    for (const file of this.#list()) {
      const path = `${this.#path}/${file}`;
      try {
        accessSync(path, constants.R_OK);
      } catch {
        // Another process may have destroyed the object since it was listed.
        explaining('read', path, () => statSync(path, { throwIfNoEntry: false }) && accessSync(path, constants.R_OK));
      }
    }
  }

  /** Flushes what a process may have written just before it was killed, since this one will build on it. */
  flushNewest(): void {
    const files = this.#list().map((file) => {
      return { file, at: statSync(`${this.#path}/${file}`, { throwIfNoEntry: false })?.mtimeMs ?? 0 };
    });
    const newest = files.toSorted((a, b) => b.at - a.at).slice(0, FILES_PER_CALL);
    this.flush(newest.map(({ file }) => file));
  }

  /** Runs a call that creates objects, and puts them on the disk. */
  creating<T>(call: () => T): T {
    const created = explaining('read', this.#path, () => noteNewFiles(this.#path));
    const result = call();
    this.flush(created().filter(isObject));
    return result;
  }

  /** Puts these files, and the folder's own list of files, on the disk. */
  flush(files: string[]): void {
    for (const path of [...files.map((file) => join(this.#path, file)), this.#path])
      explaining('flush', path, () => flush(path), 'check the disk');
  }

  /** Undoes a rewrite that was cut short. The file never shrinks, so a shorter one is incomplete. */
  #repair(): void {
    if (!existsSync(this.#copy)) return;
    explaining('repair', this.#file, () => {
      const copy = readFileSync(this.#copy);
      if (statSync(this.#file).size < copy.length) writeFileSync(this.#file, copy);
      flush(this.#file);
      rmSync(this.#copy);
    });
  }

  #list(): string[] {
    return explaining('read', this.#path, () => readdirSync(this.#path)).filter(isObject);
  }
}
