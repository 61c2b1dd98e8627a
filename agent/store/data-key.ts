import { createCipheriv, createDecipheriv, createHmac, type DecipherGCM, hkdfSync, randomBytes } from 'node:crypto';

const NONCE_BYTES = 12;
export const TAG_BYTES = 16;
/** What encryption adds to an object. */
export const ENCRYPTION_BYTES = NONCE_BYTES + TAG_BYTES;

const derive = (secret: Buffer, use: string): Buffer =>
  Buffer.from(hkdfSync('sha256', secret, '', `hsm-secrets/records/2 ${use}`, 32));

/** The key of one token's records. An encrypted object is a nonce, and AES-256-GCM over its value and its label. */
export class DataKey {
  /** Names the token's key pair that it comes from. */
  readonly id: string;
  readonly #cipherKey: Buffer;
  readonly #macKey: Buffer;

  constructor(id: string, secret: Buffer) {
    this.id = id;
    this.#cipherKey = derive(secret, 'cipher');
    this.#macKey = derive(secret, 'mac');
  }

  encrypt(label: string, value: Buffer): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#cipherKey, nonce).setAAD(Buffer.from(label));
    return Buffer.concat([nonce, cipher.update(value), cipher.final(), cipher.getAuthTag()]);
  }

  /** Nothing, if the object was altered, or has another's label. */
  decrypt(label: string, stored: Buffer): Buffer | undefined {
    if (stored.length < ENCRYPTION_BYTES) return undefined;
    const decipher = this.#decipher(stored).setAAD(Buffer.from(label)).setAuthTag(stored.subarray(-TAG_BYTES));
    const value = decipher.update(stored.subarray(NONCE_BYTES, -TAG_BYTES));
    try {
      decipher.final();
      return value;
    } catch {
      return undefined;
    }
  }

  /** What an altered object seems to hold. It is not authentic, and serves only to name the damaged path. */
  guess(stored: Buffer): Buffer {
    return stored.length > NONCE_BYTES ? this.#decipher(stored).update(stored.subarray(NONCE_BYTES)) : stored;
  }

  mac(text: string): Buffer {
    return createHmac('sha256', this.#macKey).update(text).digest();
  }

  #decipher(stored: Buffer): DecipherGCM {
    const nonce = stored.subarray(0, NONCE_BYTES);
    return createDecipheriv('aes-256-gcm', this.#cipherKey, nonce, { authTagLength: TAG_BYTES });
  }
}
