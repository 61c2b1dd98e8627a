import { createECDH, createHash, ECDH, randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { Fault } from '../../api/fault.ts';
import type { Openers } from '../../platform/envelope.ts';
import { TokenError } from '../pkcs11/operation.ts';
import type { Session } from '../pkcs11/session.ts';
import { DataKey } from '../store/data-key.ts';
import type { Demand } from '../store/room.ts';
import type { Store } from '../store/store.ts';
import { recipientOf, tokenIdentity } from './token-identity.ts';

/** A key pair is two objects, and on a smart card about this much with its descriptors. */
export const KEY_PAIR: Demand = { objects: 2, bytes: 1536, mayUseReserve: false };
const ATTEMPTS = 3;

/**
 * The point whose x is this hash. Nobody knows its discrete logarithm, so only a token's private key gives its ECDH with
 * it. A key in an envelope would not do: anyone can seal a key of their own to a token, and put that on its disk.
 */
const DATA_KEY_POINT = Buffer.from(
  String(
    ECDH.convertKey(
      Buffer.concat([Buffer.of(2), createHash('sha256').update('hsm-secrets/records/2 point 2').digest()]),
      'prime256v1',
      undefined,
      'hex',
      'uncompressed',
    ),
  ),
  'hex',
);

interface Pair {
  point: Buffer;
  /** Only for a key that was adopted. */
  label: string | undefined;
  fingerprint: string;
  /** Once it has been asked for. */
  recipient?: string;
}

const pairOf = (point: Buffer, label: string | undefined): Pair => ({
  point,
  label,
  fingerprint: createHash('sha256').update(point).digest('base64url').slice(0, 22),
});
const idOf = ({ fingerprint }: Pair): string => fingerprint.slice(0, 11);

/** A token's P-256 key, which never leaves it. `read`, `prove` and `deriveDataKey` run inside the session's lock. */
export class TokenKey {
  /** Why the token has no key that works. */
  obstacle: string | undefined;
  readonly #session: Session;
  /** Two callers at once would each make a key pair. */
  readonly #ensuring = pLimit(1);
  readonly #label: string | undefined;
  /** The first is the token's key. Two nodes that share a token may each have made one. */
  #pairs: Pair[] = [];
  #standing: 'unproven' | 'proven' | 'unusable' = 'unproven';

  /** `label` names a key to adopt, where the token cannot make one. */
  constructor(session: Session, label: string | undefined) {
    this.#session = session;
    this.#label = label;
  }

  /** Nothing, where the token has no key, or cannot use it. */
  get recipient(): string | undefined {
    return this.#own && (this.#own.recipient ??= recipientOf(this.#own.point));
  }

  get fingerprint(): string | undefined {
    return this.#own?.fingerprint;
  }

  get dataKeyId(): string | undefined {
    return this.#own && idOf(this.#own);
  }

  get #own(): Pair | undefined {
    return this.#standing === 'unusable' ? undefined : this.#pairs[0];
  }

  /** Reads the key afresh, and forgets any failure. */
  load(): Promise<void> {
    [this.#standing, this.obstacle] = ['unproven', undefined];
    return this.#session.exclusively(() => this.read());
  }

  async read(): Promise<void> {
    const { module, handle } = this.#session;
    const search = async (label?: string): Promise<Pair[]> =>
      (await module.call('publicKeys', handle, label))
        .toSorted((a, b) => a.compare(b))
        .map((point) => pairOf(point, label));
    const searchAll = async (): Promise<Pair[]> => [
      ...(await search()),
      ...(this.#label ? await search(this.#label) : []),
    ];
    let pairs = await searchAll();
    // A search can come back short without an error.
    if (pairs.length === 0) {
      pairs = await searchAll();
      await this.#session.confirm();
    }
    this.#pairs = pairs;
  }

  /** Whether the token has the private half of the key that it shows. Anyone can copy a public key to a token. */
  async prove(): Promise<boolean> {
    const [pair, challenge] = [this.#pairs[0], createECDH('prime256v1')];
    if (!pair) return false;
    return (await this.#agree(pair, challenge.generateKeys())).equals(challenge.computeSecret(pair.point));
  }

  /** The data key with this id, or else that of the token's key. It costs one ECDH. */
  async deriveDataKey(id?: string): Promise<DataKey | undefined> {
    if (!this.#pairs.some((each) => idOf(each) === id)) await this.read();
    const pair = this.#pairs.find((each) => id === undefined || idOf(each) === id);
    return pair && new DataKey(idOf(pair), await this.#agree(pair, DATA_KEY_POINT));
  }

  /** The data key for a store that has none yet. Nothing can check it later, so the token must give it twice. */
  newDataKey(): Promise<DataKey> {
    return this.#session.exclusively(async () => {
      const [first, second] = [await this.deriveDataKey(), await this.deriveDataKey()];
      if (first && second?.mac('').equals(first.mac(''))) return first;
      throw new TokenError('agree', 'it gave two results');
    });
  }

  /**
   * Makes the token's key if it has none, and sees that it works. A token that is full, or has no P-256 or no ECDH, is
   * left with an `obstacle`, and still keeps secrets. `store` is what the token itself holds.
   */
  ensure(store: Store): Promise<void> {
    return this.#ensuring(() => this.#ensure(store));
  }

  async #ensure(store: Store): Promise<void> {
    if (this.#standing !== 'unproven' || (this.#own && store.inventory.dataKey)) return;
    this.obstacle = this.#own ? undefined : this.#whyNotGenerate(store);
    for (let attempt = 1; !this.obstacle; attempt++) {
      try {
        await this.#session.exclusively(() => this.read());
        if (!this.#own) await this.#generate(store);
        if (!(await this.#session.exclusively(() => this.prove())))
          throw new TokenError('agree', 'CKR_FUNCTION_FAILED');
        this.#standing = 'proven';
        return;
      } catch (error) {
        if (!(error instanceof TokenError && error.code.startsWith('CKR_'))) throw error;
        // A token that has been pulled out fails in the same ways.
        await this.#session.check();
        if (attempt < ATTEMPTS) continue;
        this.#standing = 'unusable';
        this.obstacle = `it cannot make a P-256 key, or do ECDH with one (${error.code})`;
      }
    }
  }

  /** For envelopes that are sealed to the token itself. */
  openers(): Openers {
    return this.#pairs.map((pair) =>
      tokenIdentity(pair.point, (other) => this.#session.exclusively(() => this.#agree(pair, other))),
    );
  }

  requireRecipient(): string {
    if (this.recipient) return this.recipient;
    const cause = this.obstacle ?? 'it is full, or cannot do ECDH on P-256';
    throw new Fault('TokenFailed', `token ${this.#session.slot.serial} has no key of its own: ${cause}`);
  }

  #whyNotGenerate(store: Store): string | undefined {
    if (store.system('/identities'))
      return "its key pair is gone, and a new one would not open the pool's identities; initialise it again, and let the pool fill it";
    const isFull = store.shortage(KEY_PAIR);
    return isFull && 'it has no room for a key pair; delete a secret';
  }

  async #generate(store: Store): Promise<void> {
    const session = this.#session;
    await session.exclusively(() => session.module.call('generateKeyPair', session.handle, randomBytes(8)));
    await store.rescan();
    await session.exclusively(() => this.read());
  }

  #agree({ point, label }: Pair, other: Buffer): Promise<Buffer> {
    return this.#session.module.call('agree', this.#session.handle, point, other, label);
  }
}
