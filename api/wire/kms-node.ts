import { join } from 'node:path';
import * as z from 'zod';

/** A key-encryption key is this many random bytes, sealed with the purpose `kek` and its id as the scope. */
export const KEK_BYTES = 32;

export const KeyId = z.int().positive();
export type KeyId = z.infer<typeof KeyId>;

/** The EncryptionConfiguration. */
export const configPath = (dir: string): string => join(dir, 'config.yaml');

export const keysFolder = (dir: string): string => join(dir, 'keys');
/** A binary age file. It is written under another name and renamed, so that the plugin never sees half of one. */
export const keyPath = (dir: string, id: KeyId): string => join(keysFolder(dir), `${id}.age`);

/** The id of a file in the keys folder. It is nothing for any other file, such as one that is being written. */
export const keyIdOf = (fileName: string): KeyId | undefined =>
  KeyId.safeParse(Number(/^([1-9]\d*)\.age$/.exec(fileName)?.[1])).data;

export const socketsFolder = (dir: string): string => join(dir, 'run');
/** The plugin listens here only once it has opened the key, so an API server cannot load a key that its node lacks. */
export const socketPath = (dir: string, id: KeyId): string => join(socketsFolder(dir), `kms-${id}.sock`);
export const socketEndpoint = (dir: string, id: KeyId): string => `unix://${socketPath(dir, id)}`;

/** Where `kubectl hsm` reaches the plugin of its own node. */
export const controlPath = (dir: string): string => join(socketsFolder(dir), 'control.sock');
/** The plugin's own copies of the key files that it has opened. */
export const keptFolder = (dir: string): string => join(dir, 'kept');
