import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { Fault } from '../../api/fault.ts';
import { KEK_BYTES, type KeyId } from '../../api/wire/kms-node.ts';
import { type Openers, openFor } from '../../platform/envelope.ts';

const VERSION = 1;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** An API server stores no longer ciphertext than 1024 bytes. */
const MAX_PLAINTEXT_BYTES = 1024 - 1 - NONCE_BYTES - TAG_BYTES;

const derive = (key: Buffer, use: string, bytes: number): Buffer =>
  Buffer.from(hkdfSync('sha256', key, '', `hsm-secrets/kms/${VERSION} ${use}`, bytes));

/** The bytes in a key file. */
export async function openKeyFile(id: KeyId, file: Uint8Array, identities: Openers): Promise<Buffer> {
  const key = await openFor('kek', file, identities, [String(id)]);
  if (key?.length === KEK_BYTES) return key;
  throw new Fault('InvalidInput', `the file opens, but is not key ${id}; a key file cannot be renamed`);
}

/** A key-encryption key. Its ciphertext is a version byte, a nonce, and AES-256-GCM over the plaintext and key_id. */
export class Kek {
  readonly id: KeyId;
  /** KMS v2's key_id. An id can come again after an etcd restore, so this also names the bytes. */
  readonly keyId: string;
  readonly #key: Buffer;
  readonly #header = Buffer.of(VERSION);

  constructor(id: KeyId, bytes: Buffer) {
    if (bytes.length !== KEK_BYTES) throw new Fault('InvalidInput', `key ${id} is not ${KEK_BYTES} bytes long`);
    this.id = id;
    this.keyId = `${id}-${derive(bytes, 'id', 16).toString('hex')}`;
    this.#key = derive(bytes, 'wrap', 32);
  }

  encrypt(plaintext: Buffer): Buffer {
    if (plaintext.length > MAX_PLAINTEXT_BYTES)
      throw new Fault('InvalidInput', `the plaintext is longer than ${MAX_PLAINTEXT_BYTES} bytes`);
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce).setAAD(this.#context());
    return Buffer.concat([this.#header, nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  }

  decrypt(ciphertext: Buffer): Buffer {
    if (ciphertext[0] !== VERSION)
      throw new Fault('InvalidInput', 'the ciphertext is not of version 1; a newer release may have written it');
    try {
      const [nonce, rest] = [ciphertext.subarray(1, 1 + NONCE_BYTES), ciphertext.subarray(1 + NONCE_BYTES)];
      const decipher = createDecipheriv('aes-256-gcm', this.#key, nonce, { authTagLength: TAG_BYTES });
      decipher.setAAD(this.#context()).setAuthTag(rest.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(rest.subarray(0, -TAG_BYTES)), decipher.final()]);
    } catch {
      throw new Fault('InvalidInput', `the ciphertext is cut short or altered, or is not from key ${this.keyId}`);
    }
  }

  #context(): Buffer {
    return Buffer.concat([this.#header, Buffer.from(this.keyId)]);
  }
}
