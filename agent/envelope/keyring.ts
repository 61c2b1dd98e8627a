import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import { Fault } from '../../api/fault.ts';
import { SealedIdentity } from '../../api/wire/agent.ts';
import { age, MAX_RECIPIENTS, type Openers, parseContent, seal, unseal } from '../../platform/envelope.ts';
import type { Session } from '../pkcs11/session.ts';
import type { Store } from '../store/store.ts';
import { SystemRecord } from '../store/system-record.ts';
import type { World } from '../world.ts';
import { recipientOf, tokenIdentity } from './token-identity.ts';

/** A key pair is two objects, and on a smart card about this much with its descriptors. */
const KEY_PAIR_BYTES = 1536;
const KEY_ATTEMPTS = 3;

export async function openIdentities(sealed: string, identities: Openers): Promise<string[]> {
  const text = await unseal('identities', Buffer.from(sealed, 'base64'), identities);
  // Each is a recipient of the pool's backups.
  return parseContent(z.array(z.string()), text, "the backup's identities", MAX_RECIPIENTS);
}

/** A token's own key, and the pool's identities sealed to it. Identities are only ever added. */
export class Keyring {
  readonly #session: Session;
  readonly #store: Store;
  readonly #held: SystemRecord<SealedIdentity[]>;
  readonly #queue = pLimit(1);
  #points: Buffer[] = [];
  #proven = false;
  /** The identities, opened once for as long as the token is. */
  #unsealed: { of: string; identities: Promise<string[]> } | undefined;
  #failures = 0;
  /** Nothing, where the token has no key of ours, or cannot use it. */
  recipient: string | undefined;

  constructor(session: Session, store: Store, world: World) {
    this.#session = session;
    this.#store = store;
    this.#held = new SystemRecord(store, '/identities', z.array(SealedIdentity), world);
  }

  /** The recipients of the pool identities that this token holds. */
  get identities(): string[] {
    return (this.#held.value ?? []).map(({ recipient }) => recipient);
  }

  async load(): Promise<void> {
    const session = this.#session;
    const points = await session.exclusively(() => session.module.call('envelopeKeys', session.handle));
    this.#points = points.toSorted((a, b) => a.compare(b));
    const [first] = this.#points;
    this.recipient = first && this.#failures < KEY_ATTEMPTS ? recipientOf(first) : undefined;
  }

  /**
   * Makes the token's key, and proves that the token can open an envelope with it. After a few failures it gives up:
   * a token that is full, or has no P-256 or no ECDH, still keeps secrets.
   */
  async ensureKey(): Promise<void> {
    if (this.#proven || this.#failures === KEY_ATTEMPTS || (this.recipient && this.identities.length > 0)) return;
    if (!this.recipient && this.#store.shortage({ bytes: KEY_PAIR_BYTES, mayUseReserve: false })) return;
    try {
      await this.load();
      if (!this.recipient) await this.#generate();
      await unseal('identity', await seal('identity', '', [this.#ownRecipient()]), this.#ownKeys());
      this.#proven = true;
    } catch (error) {
      if (++this.#failures === KEY_ATTEMPTS) this.recipient = undefined;
      throw error;
    }
  }

  async createIdentity(): Promise<void> {
    await this.adopt([await (await age()).generateIdentity()]);
  }

  adopt(identities: string[]): Promise<void> {
    return this.#queue(async () => {
      const sealed = await sealEach(identities, this.#ownRecipient());
      const added = sealed.filter(({ recipient }) => !this.identities.includes(recipient));
      if (added.length === 0) return;
      // Others will seal to whatever this token lists.
      await this.#open(added);
      await this.#held.set([...(this.#held.value ?? []), ...added]);
    });
  }

  /** Takes identities that a peer sealed to this token. */
  async accept(shared: SealedIdentity[]): Promise<void> {
    await this.adopt(await this.#open(shared));
  }

  async shareWith(recipient: string): Promise<SealedIdentity[]> {
    return sealEach(await this.#open(this.#held.value ?? []), recipient);
  }

  /** Everything that this token can open an envelope with. */
  async openers(): Promise<Openers> {
    const of = this.identities.join();
    if (this.#unsealed?.of !== of) {
      this.#unsealed = { of, identities: this.#open(this.#held.value ?? []) };
      this.#unsealed.identities.catch(() => (this.#unsealed = undefined));
    }
    return [...(await this.#unsealed.identities), ...this.#ownKeys()];
  }

  async exportTo(recipients: string[]): Promise<string | undefined> {
    const identities = await this.#open(this.#held.value ?? []);
    if (identities.length === 0) return undefined;
    return (await seal('identities', JSON.stringify(identities), recipients)).toString('base64');
  }

  async #generate(): Promise<void> {
    const session = this.#session;
    await session.exclusively(() => session.module.call('generateEnvelopeKey', session.handle, randomBytes(8)));
    await this.#store.rescan();
    await this.load();
  }

  #ownRecipient(): string {
    if (this.recipient) return this.recipient;
    throw new Fault(
      'TokenFailed',
      `token ${this.#session.slot.serial} has no envelope key; it is full, or cannot do ECDH on P-256`,
    );
  }

  #ownKeys(): Openers {
    const session = this.#session;
    return this.#points.map((point) =>
      tokenIdentity(point, (other) =>
        session.exclusively(() => session.module.call('agree', session.handle, point, other)),
      ),
    );
  }

  #open(held: SealedIdentity[]): Promise<string[]> {
    return Promise.all(held.map(({ sealed }) => unseal('identity', Buffer.from(sealed, 'base64'), this.#ownKeys())));
  }
}

async function sealEach(identities: string[], to: string): Promise<SealedIdentity[]> {
  const { identityToRecipient } = await age();
  return Promise.all(
    [...new Set(identities)].map(async (identity) => ({
      recipient: await identityToRecipient(identity).catch(() => {
        throw new Fault('InvalidInput', 'an identity is not an age key');
      }),
      sealed: (await seal('identity', identity, [to])).toString('base64'),
    })),
  );
}
