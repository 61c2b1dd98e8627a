// It imports no library, so that a PKCS#11 worker can use it and still start quickly.
import { closeSync, fsyncSync, openSync } from 'node:fs';
import { codeOf } from '../api/system-error.ts';

const CAUSES: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file or folder',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
  ENOTDIR: 'a part of its path is not a folder',
  EROFS: 'its file system is read-only',
  ENOSPC: 'the disk is full',
};

export const fileCause = (error: unknown): string => CAUSES[codeOf(error)] ?? codeOf(error);

/** Puts files and folders on the disk. */
export function flush(...paths: string[]): void {
  for (const path of paths) {
    try {
      const file = openSync(path, 'r');
      try {
        fsyncSync(file);
      } finally {
        closeSync(file);
      }
    } catch (error) {
      // Some file systems cannot flush a folder, and Windows says EPERM. What cannot be opened is another process's to flush, or is gone.
      if (!['EINVAL', 'ENOTSUP', 'EPERM', 'EACCES', 'ENOENT'].includes(codeOf(error))) throw error;
    }
  }
}
