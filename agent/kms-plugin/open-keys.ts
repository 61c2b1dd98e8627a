import { Fault } from '../../api/fault.ts';
import type { KeyId } from '../../api/wire/kms-node.ts';
import { Kek } from './kek.ts';
import type { KeyFile } from './key-files.ts';

/** Every key that this process has opened. None is ever dropped, whatever becomes of its file or of the token. */
export class OpenKeys {
  /** By id, the key that encrypts. */
  readonly writers = new Map<KeyId, Kek>();
  readonly #byKeyId = new Map<string, Kek>();
  readonly #byDigest = new Map<string, Kek>();

  of({ digest, copyOf = '' }: KeyFile): Kek | undefined {
    return this.#byDigest.get(digest) ?? this.#byKeyId.get(copyOf);
  }

  add({ id, digest }: KeyFile, bytes: Buffer): void {
    const kek = new Kek(id, bytes);
    this.#byDigest.set(digest, kek);
    this.#byKeyId.set(kek.keyId, kek);
  }

  /** The file in keys/ says which key of an id encrypts, as it does on every other node. Without it, any will do. */
  chooseWriters(files: KeyFile[]): void {
    for (const file of files) {
      const kek = this.of(file);
      if (kek && (!file.copyOf || !this.writers.has(file.id))) this.writers.set(file.id, kek);
    }
  }

  decrypt(keyId: string, ciphertext: Buffer): Buffer {
    const kek = this.#byKeyId.get(keyId);
    if (kek) return kek.decrypt(ciphertext);
    const name = /^\d{1,15}-[0-9a-f]{32}$/.test(keyId) ? keyId : 'of another plugin';
    const fix = "copy its file from another node's kept/ folder, or from a backup of it, into this node's";
    throw new Fault('NotFound', `this node has not opened the key ${name}; ${fix}`);
  }
}
