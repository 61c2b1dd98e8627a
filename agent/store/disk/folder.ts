import { constants, readFileSync, statSync } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { codeOf } from '../../../api/fault.ts';
import { namesIn } from '../../../platform/whole-file.ts';

/** One member's files. What has been written when a call resolves survives a power cut. A removal may be undone by one. */
export interface Folder {
  readonly path: string;
  /** None, if the folder does not exist. */
  names(): string[];
  /** Nothing for a file that does not exist. */
  read(names: string[]): Promise<(Buffer | undefined)[]>;
  /** Changes when the file is replaced, or its length changes. */
  stampOf(name: string): string | undefined;
  /** A crash may leave a part of it. */
  create(name: string, bytes: Buffer): Promise<void>;
  /** Whole or not at all. It makes the folder if need be. */
  replace(name: string, bytes: Buffer): Promise<void>;
  /** Makes `bytes` the end of a file, from `offset` on. A crash may leave a part of them. */
  append(name: string, offset: number, bytes: Buffer): Promise<void>;
  remove(name: string): Promise<void>;
  removeAll(): Promise<void>;
}

/** The folder with this name among a node's records. */
export type Folders = (name: string) => Folder;

/** Unlike `a`, this makes no file. */
const APPEND = constants.O_WRONLY | constants.O_APPEND;

async function flushed(path: string, flags: 'r' | number, change?: (file: FileHandle) => Promise<void>): Promise<void> {
  const file = await open(path, flags);
  try {
    await change?.(file);
    await file.sync();
  } finally {
    await file.close();
  }
}

function readIfPresent(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export const foldersIn =
  (root: string): Folders =>
  (folder) => {
    const path = join(root, folder);
    const write = (name: string, bytes: Buffer): Promise<void> =>
      writeFile(join(path, name), bytes, { mode: 0o600, flush: true });
    return {
      path,
      names: () => namesIn(path),
      async read(names) {
        // Small files are read many times faster without the thread pool. Other work gets a turn between batches.
        await turn();
        return names.map((name) => readIfPresent(join(path, name)));
      },
      stampOf(name) {
        const stats = statSync(join(path, name), { throwIfNoEntry: false });
        return stats && `${stats.ino} ${stats.size}`;
      },
      create: (name, bytes) => write(name, bytes).then(() => flushed(path, 'r')),
      async replace(name, bytes) {
        if (await mkdir(path, { recursive: true, mode: 0o700 }))
          for (const parent of [root, dirname(root)]) await flushed(parent, 'r');
        await write(`${name}.partial`, bytes);
        await rename(join(path, `${name}.partial`), join(path, name));
        await flushed(path, 'r');
      },
      append: (name, offset, bytes) =>
        flushed(join(path, name), APPEND, (file) => file.truncate(offset).then(() => file.appendFile(bytes))),
      remove: (name) => rm(join(path, name), { force: true }),
      removeAll: () => rm(path, { recursive: true, force: true }),
    };
  };
