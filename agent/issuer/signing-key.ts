import { createPublicKey, hash, type KeyObject, randomBytes, verify } from 'node:crypto';
import { Fault } from '../../api/fault.ts';
import type { Opened } from '../discovery/token.ts';
import { KEY_PAIR } from '../envelope/token-key.ts';
import { TokenError } from '../pkcs11/operation.ts';
import type { Session } from '../pkcs11/session.ts';

const SPKI_PREFIX = Buffer.from('3059301306072a8648ce3d020106082a8648ce3d030107034200', 'hex');

/** One issuer's P-256 key on one token. It is never copied, and never destroyed. */
export class SigningKey {
  readonly publicKey: KeyObject;
  /** As RFC 5280 derives it. */
  readonly id: string;
  readonly #session: Session;
  readonly #label: string;
  readonly #point: Buffer;

  constructor(session: Session, label: string, point: Buffer) {
    [this.#session, this.#label, this.#point] = [session, label, point];
    this.publicKey = createPublicKey({ key: Buffer.concat([SPKI_PREFIX, point]), format: 'der', type: 'spki' });
    this.id = hash('sha1', point);
  }

  /** A wrong signature can give a key away, so none leaves here. */
  async sign(data: Buffer): Promise<Buffer> {
    const session = this.#session;
    const signature = await session.exclusively(() =>
      session.module.call('sign', session.handle, this.#label, this.#point, hash('sha256', data, 'buffer')),
    );
    if (verify('sha256', data, { key: this.publicKey, dsaEncoding: 'ieee-p1363' }, signature)) return signature;
    throw new TokenError('sign', 'its signature is wrong');
  }
}

/** Two nodes that share a token may each have made one, so `id` says which is meant. */
export async function findKey(
  session: Session,
  label: string,
  id: string | undefined,
): Promise<SigningKey | undefined> {
  const points = await session.exclusively(async () => {
    const found = await session.module.call('publicKeys', session.handle, label);
    // A token that has been pulled out finds nothing, without any error.
    if (found.length === 0) await session.confirm();
    return found.toSorted((a, b) => a.compare(b));
  });
  return points.map((point) => new SigningKey(session, label, point)).find((key) => key.id === (id ?? key.id));
}

export async function generateKey({ session, storage: { tokenStore } }: Opened, label: string): Promise<SigningKey> {
  const { serial } = session.slot;
  if (tokenStore.shortage(KEY_PAIR))
    throw new Fault('NoRoom', `token ${serial} has no room for a key pair; delete a secret`);
  await session.exclusively(() => session.module.call('generateKeyPair', session.handle, randomBytes(8), label));
  await tokenStore.rescan();
  const key = await findKey(session, label, undefined);
  if (!key) throw new Fault('TokenFailed', `token ${serial} does not show the key that it made; replug it`);
  return key;
}
