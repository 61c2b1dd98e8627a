import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Fault } from '../../api/fault.ts';
import { configPath, keptFolder, type KeyId, keyIdOf, keysFolder, socketPath } from '../../api/wire/kms-node.ts';
import { makeFolder, namesIn, readWhole, writeWhole } from '../../platform/whole-file.ts';

const MAX_FILE_BYTES = 1024 * 1024;
const KEPT_NAME = /^(([1-9]\d{0,14})-[0-9a-f]{32})\.[0-9a-f]+\.age$/;

export interface KeyFile {
  id: KeyId;
  path: string;
  bytes: Buffer;
  digest: string;
  /** Of a kept copy: the key_id of the key in it. */
  copyOf?: string;
}

export interface KeyFiles {
  /** Those in keys/ come first. */
  files: KeyFile[];
  /** By path. */
  unreadable: Map<string, Fault>;
}

/**
 * The files whose keys stored data may need: all in keys/, and the kept copies of each id that has a file there or a
 * provider in the configuration. A copy of any other id is of a key that was pruned.
 */
export function listKeyFiles(dir: string): KeyFiles {
  const unreadable = new Map<string, Fault>();
  function tried<T>(path: string, read: (path: string) => T): T | undefined {
    try {
      return read(path);
    } catch (error) {
      unreadable.set(path, Fault.from(error));
      return undefined;
    }
  }
  const bytesAt = (path: string): Buffer | undefined => tried(path, () => readWhole(path, MAX_FILE_BYTES));
  function fileOf(id: KeyId, path: string, copyOf?: string): KeyFile[] {
    const bytes = bytesAt(path);
    if (!bytes) return [];
    return [{ id, path, bytes, copyOf, digest: createHash('sha256').update(`${id} `).update(bytes).digest('hex') }];
  }

  const names = tried(keysFolder(dir), namesIn) ?? [];
  const current = names.flatMap((name) => {
    const id = keyIdOf(name);
    return id ? fileOf(id, join(keysFolder(dir), name)) : [];
  });
  const config = bytesAt(configPath(dir));
  const isNeeded = (id: KeyId): boolean =>
    !config?.length || names.some((name) => keyIdOf(name) === id) || config.includes(socketPath('', id));
  const kept = (tried(keptFolder(dir), namesIn) ?? []).flatMap((name) => {
    const [, keyId, id] = KEPT_NAME.exec(name) ?? [];
    return keyId && isNeeded(Number(id)) ? fileOf(Number(id), join(keptFolder(dir), name), keyId) : [];
  });
  return { files: [...current, ...kept], unreadable };
}

const keptName = (keyId: string, digest: string): string => `${keyId}.${digest.slice(0, 12)}.age`;

/** Whether this is a kept copy that still has the bytes that opened. */
export const isIntactCopy = ({ path, copyOf, digest }: KeyFile): boolean =>
  copyOf !== undefined && basename(path) === keptName(copyOf, digest);

/** Copies a file that has opened, still sealed. One key may be sealed again to others, so each form is kept. */
export function keepCopy(dir: string, { bytes, digest }: KeyFile, keyId: string): void {
  const path = join(keptFolder(dir), keptName(keyId, digest));
  if (existsSync(path)) return;
  makeFolder(keptFolder(dir));
  writeWhole(path, bytes);
}
