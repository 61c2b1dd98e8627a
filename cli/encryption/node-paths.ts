import { resolve } from 'node:path';
import { InvalidArgumentError, Option } from '@commander-js/extra-typings';
import { DEFAULT_ENCRYPTION_DIR } from '../../api/names.ts';

/** Linux allows a socket's path 107 bytes, and this leaves room for the name of any key's. */
export const MAX_DIR_BYTES = 90;

function folder(text: string): string {
  const path = resolve(text);
  if (Buffer.byteLength(path) <= MAX_DIR_BYTES) return path;
  throw new InvalidArgumentError(`It holds sockets, so its path has at most ${MAX_DIR_BYTES} bytes.`);
}

export const dirOption = (): Option<'--dir <folder>', undefined, string, string> =>
  new Option('--dir <folder>', "the node's encryption folder, which its API server mounts")
    .argParser(folder)
    .default<string>(DEFAULT_ENCRYPTION_DIR);

export const isInside = (path: string, dir: string): boolean => `${resolve(path)}/`.startsWith(`${resolve(dir)}/`);
