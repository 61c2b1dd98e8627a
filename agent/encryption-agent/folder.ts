import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { restorePath } from '../../api/wire/encryption.ts';
import { configPath, keyIdOf, keyPath, keysFolder } from '../../api/wire/kms-node.ts';
import { fileFault, makeFolder, namesIn, readWhole, writeWhole } from '../../platform/whole-file.ts';
import type { FileName, Folder } from './node.ts';

/** The reports of all nodes share one Secret, so no node may fill it. */
const MAX_BYTES = 128 * 1024;

export function folderAt(dir: string): Folder {
  const pathOf = (name: FileName): string =>
    name === 'config' ? configPath(dir) : name === 'restore' ? restorePath(dir) : keyPath(dir, name);
  return {
    read: (name) => readWhole(pathOf(name), MAX_BYTES),
    write(name, bytes) {
      makeFolder(dirname(pathOf(name)));
      writeWhole(pathOf(name), bytes);
    },
    keyIds: () =>
      namesIn(keysFolder(dir))
        .flatMap((name) => keyIdOf(name) ?? [])
        .toSorted((a, b) => a - b),
    removeKey(id) {
      try {
        rmSync(pathOf(id), { force: true });
      } catch (error) {
        throw fileFault('remove', pathOf(id), error);
      }
    },
  };
}
