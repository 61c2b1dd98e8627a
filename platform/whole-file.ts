import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, Fault } from '../api/fault.ts';
import { fileCause, flush } from './file-system.ts';

export const fileFault = (doing: string, path: string, error: unknown): Fault =>
  new Fault('InvalidInput', `cannot ${doing} ${path}: ${fileCause(error)}`);

export const tooLarge = (path: string, limit: number): Fault =>
  new Fault('InvalidInput', `${path} is larger than ${limit} bytes`);

/** A regular file's bytes, or nothing if it does not exist. */
export function readWhole(path: string, limit: number): Buffer | undefined {
  try {
    const stats = statSync(path);
    // Reading a pipe would never end.
    if (!stats.isFile()) throw new Fault('InvalidInput', `${path} is not a regular file`);
    if (stats.size > limit) throw tooLarge(path, limit);
    return readFileSync(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error instanceof Fault ? error : fileFault('read', path, error);
  }
}

/** The names in a folder, or none if it does not exist. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).toSorted();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw fileFault('read', folder, error);
  }
}

/** Makes a folder that only its owner can enter, if there is none. */
export function makeFolder(path: string): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw fileFault('make', path, error);
  }
}

/** Writes a file that only its owner can read, whole or not at all. It is on the disk when this returns. */
export function writeWhole(path: string, content: Buffer | string): void {
  const partial = `${path}.${process.pid}.partial`;
  try {
    // In a container, a process that crashed here had the same id.
    rmSync(partial, { force: true });
    writeFileSync(partial, content, { flag: 'wx', mode: 0o600, flush: true });
    renameSync(partial, path);
    flush(dirname(path));
  } catch (error) {
    rmSync(partial, { force: true });
    throw fileFault('write', path, error);
  }
}
