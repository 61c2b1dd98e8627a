import { resolve } from 'node:path';
import { InvalidArgumentError, Option } from '@commander-js/extra-typings';
import type * as node from '../../api/wire/kms-node.ts';

// Importing these would load zod for every command's help. The types hold them equal.
export const DEFAULT_ENCRYPTION_DIR: typeof node.DEFAULT_ENCRYPTION_DIR = '/var/lib/hsm-secrets/encryption';
export const DEFAULT_PIN_FILE: typeof node.DEFAULT_PIN_FILE = '/var/lib/hsm-secrets/token/pin';

/** Linux allows a socket's path 107 bytes, and this leaves room for the name of any key's. */
const MAX_DIR_BYTES = 90;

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
