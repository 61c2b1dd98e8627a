import pLimit from 'p-limit';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { type HeldIdentities, SealedIdentity } from '../../api/wire/agent.ts';
import { age, MAX_RECIPIENTS, type Openers, parseContent, seal, unseal } from '../../platform/envelope.ts';
import type { Store } from '../store/store.ts';
import { SystemRecord } from '../store/system-record.ts';
import type { World } from '../world.ts';
import type { TokenKey } from './token-key.ts';

/** The generation of an identity that nothing is sealed to any more. */
const RETIRED = 'retired';

/** One of the pool's identities, in clear. */
interface Identity {
  secret: string;
  generation?: string | undefined;
}

export async function openIdentities(sealed: string, identities: Openers): Promise<string[]> {
  const text = await unseal('identities', Buffer.from(sealed, 'base64'), identities);
  return parseContent(z.array(z.string()), text, "the backup's identities", MAX_RECIPIENTS);
}

/** The pool's identities, sealed to one token's key. Identities are only ever added. */
export class Keyring {
  readonly #key: TokenKey;
  readonly #store: Store;
  readonly #held: SystemRecord<SealedIdentity[]>;
  readonly #queue = pLimit(1);
  /** The identities, opened once for as long as the token is. */
  #unsealed: { of: string; identities: Promise<Identity[]> } | undefined;

  constructor(key: TokenKey, store: Store, world: World) {
    this.#key = key;
    this.#store = store;
    this.#held = new SystemRecord(store, '/identities', z.array(SealedIdentity), world);
  }

  /** Of the token's own key. */
  get recipient(): string | undefined {
    return this.#key.recipient;
  }

  /** The recipients of the pool identities that this token holds. */
  get identities(): string[] {
    return this.#entries.map(({ recipient }) => recipient);
  }

  get generations(): HeldIdentities['generations'] {
    const named = this.#entries.flatMap(({ recipient, generation }) => (generation ? [[recipient, generation]] : []));
    return named.length > 0 ? Object.fromEntries(named) : undefined;
  }

  get #entries(): SealedIdentity[] {
    return this.#held.value ?? [];
  }

  async ensureKey(): Promise<void> {
    if (!this.recipient || this.#entries.length === 0) await this.#key.ensure(this.#store);
  }

  async createIdentity(generation: string | undefined): Promise<void> {
    await this.#add([{ secret: await (await age()).generateIdentity(), generation }]);
  }

  /** Takes a backup's identities. They only open: a token that was revoked since may have them too. */
  adopt(secrets: string[]): Promise<void> {
    return this.#add(secrets.map((secret) => ({ secret, generation: RETIRED })));
  }

  /** Takes identities that a peer sealed to this token. */
  async accept(shared: SealedIdentity[]): Promise<void> {
    await this.#add(await this.#open(shared.filter(({ recipient }) => !this.identities.includes(recipient))));
  }

  /** Names the first generation as past, or it would pass for the present one in a pool that this token is merged into. */
  retireFirstGeneration(): Promise<void> {
    return this.#queue(async () => {
      if (this.#entries.every(({ generation }) => generation)) return;
      await this.#held.set(this.#entries.map((entry) => ({ ...entry, generation: entry.generation ?? RETIRED })));
    });
  }

  async shareWith(recipient: string): Promise<SealedIdentity[]> {
    return sealEach(await this.#opened(), recipient);
  }

  /** Everything that this token can open an envelope with. */
  async openers(): Promise<Openers> {
    return [...(await this.#opened()).map(({ secret }) => secret), ...this.#key.openers()];
  }

  /** The identities that have these recipients, or with `false` all the others. */
  async openersOf(recipients: string[], wanted: boolean): Promise<Openers> {
    const [opened, all] = [await this.#opened(), this.identities];
    return opened.filter((_, at) => recipients.includes(all[at] ?? '') === wanted).map(({ secret }) => secret);
  }

  async exportTo(recipients: string[]): Promise<string | undefined> {
    const secrets = (await this.#opened()).map(({ secret }) => secret);
    if (secrets.length === 0) return undefined;
    return (await seal('identities', JSON.stringify(secrets), recipients)).toString('base64');
  }

  #add(identities: Identity[]): Promise<void> {
    return this.#queue(async () => {
      const sealed = await sealEach(identities, this.#key.requireRecipient());
      const added = sealed.filter(({ recipient }) => !this.identities.includes(recipient));
      if (added.length === 0) return;
      // Others will seal to whatever this token lists.
      await this.#open(added);
      await this.#held.set([...this.#entries, ...added]);
    });
  }

  #opened(): Promise<Identity[]> {
    const of = JSON.stringify([this.identities, this.generations]);
    if (this.#unsealed?.of !== of) {
      this.#unsealed = { of, identities: this.#open(this.#entries) };
      this.#unsealed.identities.catch(() => (this.#unsealed = undefined));
    }
    return this.#unsealed.identities;
  }

  #open(held: SealedIdentity[]): Promise<Identity[]> {
    return Promise.all(
      held.map(async ({ sealed, generation }) => ({
        secret: await unseal('identity', Buffer.from(sealed, 'base64'), this.#key.openers()),
        generation,
      })),
    );
  }
}

async function sealEach(identities: Identity[], to: string): Promise<SealedIdentity[]> {
  const { identityToRecipient } = await age();
  return Promise.all(
    [...new Map(identities.map((each) => [each.secret, each])).values()].map(async ({ secret, generation }) => ({
      recipient: await identityToRecipient(secret).catch(() => {
        throw new Fault('InvalidInput', 'an identity is not an age key');
      }),
      sealed: (await seal('identity', secret, [to])).toString('base64'),
      generation,
    })),
  );
}
