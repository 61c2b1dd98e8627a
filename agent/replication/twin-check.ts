import * as z from 'zod';
import { isBehind } from '../../api/record.ts';
import type { Membership } from '../../api/roster.ts';
import type { In, Out, TokenState } from '../../api/wire/agent.ts';
import { delayAfter } from '../../platform/jobs/backoff.ts';
import { idOf, type Replica } from '../../platform/pool/view.ts';
import { isUnwritable } from '../pkcs11/operation.ts';
import type { Disk } from '../store/disk/disk.ts';
import type { Storage } from '../store/storage.ts';
import type { Store } from '../store/store.ts';
import { SystemRecord } from '../store/system-record.ts';
import type { World } from '../world.ts';

/** A clustered network HSM may take a moment to show one node what another wrote. */
const PROPAGATION_MS = 5000;
const RECHECKS = { firstMs: 1000, longestMs: 300_000 };

const Probe = z.object({ nonce: z.string(), duplicate: z.boolean().optional() });

/**
 * Tells a network HSM that is open on several nodes from a copy of a token: both show one id twice. One side writes a
 * random value, and only the same token shows it to the other. A token that turns out to be another is marked as a
 * duplicate, on the token, so that it does not pass for the member when the member is away. A disk that was put back
 * to an earlier state is a copy too.
 */
export class TwinCheck {
  readonly #store: Store;
  readonly #disk: Disk | undefined;
  readonly #record: SystemRecord<z.infer<typeof Probe>>;
  readonly #membership: () => Membership;
  readonly #world: World;
  /** Nothing until an agent has screened the token. Only one that is `announced` is shown to the pool. */
  #standing: 'announced' | 'unproven' | 'duplicate' | undefined;
  #instance: string | undefined;
  #probe: { nonce: string; at: number } | undefined;
  #recheck = { count: 0, at: 0 };

  constructor({ store, disk }: Pick<Storage, 'store' | 'disk'>, membership: () => Membership, world: World) {
    this.#store = store;
    this.#disk = disk;
    this.#membership = membership;
    this.#world = world;
    this.#record = new SystemRecord(store, '/probe', Probe, world);
  }

  get isAnnounced(): boolean {
    return this.#standing === 'announced';
  }

  get isWithheld(): boolean {
    return this.#standing !== undefined && !this.isAnnounced;
  }

  get #isDuplicate(): boolean {
    return this.#standing === 'duplicate';
  }

  /** What it changes in the token's state. Without a membership, a token counts for no agent, of any release. */
  get state(): Partial<TokenState> {
    if (!this.isWithheld) return { instance: this.#instance };
    const { id } = this.#membership();
    if (!this.#isDuplicate) {
      const message = `another open token has the id ${id}, and the two are being compared`;
      return { membership: undefined, fault: { reason: 'LoginPending', message } };
    }
    const add = `\`kubectl hsm pool add ${id}\``;
    const message = this.#disk?.doubt
      ? `the folder ${this.#disk.folder.path} is not used, because ${this.#disk.doubt}; to have it join as a new member, run ${add}`
      : `another token has the same id, so one is a copy, and this one is not used; unplug it, or unplug the other and run ${add}`;
    return { membership: undefined, duplicateOf: id, fault: { reason: 'TokenInUse', message } };
  }

  /** Decides, the first time, whether the pool may see the token. `others` are the tokens that it already sees. */
  screen(others: () => Replica[]): void {
    if (this.#standing) return;
    this.#instance = this.#world.newId();
    const hasTwin = this.#twinsIn(others()).length > 0;
    const isCopy = this.#record.value?.duplicate || this.#disk?.doubt;
    this.#standing = isCopy ? 'duplicate' : hasTwin ? 'unproven' : 'announced';
  }

  /** Compares the token with another of its id. Of two that are announced, the one on the later node does this. */
  async compare(node: string, others: Replica[]): Promise<void> {
    if (this.#disk?.doubt) return;
    const twin = this.#twinsIn(others).find((other) => !this.isAnnounced || other.node < node);
    const now = this.#world.elapsed();
    if (!twin) {
      if (this.#standing === 'unproven') this.#standing = 'announced';
      return;
    }
    if (this.#isDuplicate) {
      if (now < this.#recheck.at) return;
      this.#recheck.at = now + delayAfter(++this.#recheck.count, RECHECKS);
    }
    const token = idOf(twin);
    // A token that has only been moved is still listed at its old place for a moment. That needs no write.
    if (!this.#probe) await twin.calls.probe({ token });
    const probe = await this.#writeProbe();
    const { nonce, heads, floor } = await twin.calls.probe({ token });
    await this.#store.rescan();
    const theirs = new Map(heads.map((head) => [head.path, head]));
    const own = [...this.#store.heads.values()];
    const alike = own.length === theirs.size && own.every(({ path, id }) => theirs.get(path)?.id === id);
    // A token that cannot be written to can only be judged by what it holds.
    if (probe ? nonce === probe.nonce : alike) {
      await this.release();
      this.#instance = twin.state.instance;
      return;
    }
    // A third node's probe may have replaced this one before the twin looked.
    if (this.#isDuplicate || (probe && this.#record.value?.nonce !== probe.nonce)) return;
    if (this.isAnnounced && probe && now - probe.at < PROPAGATION_MS) return;
    // The twin stays the member only if it was there first, and lacks nothing that this token has.
    const isAhead = own.some(
      (head) => isBehind(theirs.get(head.path), head) && (theirs.has(head.path) || head.version > floor),
    );
    if (this.isAnnounced || isAhead) await twin.calls.probe({ token, duplicate: true });
    await this.#markDuplicate();
  }

  async answer({ duplicate }: In<'probe'>): Promise<Out<'probe'>> {
    if (duplicate) await this.#markDuplicate();
    await this.#store.rescan();
    return {
      nonce: this.#record.value?.nonce,
      heads: [...this.#store.heads.values()],
      floor: this.#membership().floor,
    };
  }

  /** Shows the token to the pool, as the one token of its id. */
  async release(): Promise<void> {
    await this.#disk?.accept();
    const held = this.#record.value;
    if (held?.duplicate) await this.#record.set({ nonce: held.nonce });
    this.#standing = 'announced';
    this.#probe = undefined;
    this.#recheck = { count: 0, at: 0 };
  }

  /** An agent of an older release names no instance, and cannot be asked. */
  #twinsIn(others: Replica[]): Replica[] {
    return others
      .filter((other) => idOf(other) === this.#membership().id)
      .filter(({ state: { instance } }) => instance !== undefined && instance !== this.#instance)
      .toSorted((a, b) => (a.node < b.node ? -1 : 1));
  }

  /** Resolves to nothing if the token takes no writes. */
  async #writeProbe(): Promise<{ nonce: string; at: number } | undefined> {
    if (this.#probe && this.#record.value?.nonce === this.#probe.nonce) return this.#probe;
    const nonce = this.#world.newId();
    await this.#store.rescan();
    const written = await this.#write({ ...this.#record.value, nonce });
    return (this.#probe = written ? { nonce, at: this.#world.elapsed() } : undefined);
  }

  async #markDuplicate(): Promise<void> {
    this.#standing = 'duplicate';
    await this.#write({ nonce: this.#record.value?.nonce ?? '', duplicate: true });
  }

  async #write(probe: z.infer<typeof Probe>): Promise<boolean> {
    try {
      await this.#record.set(probe);
      return true;
    } catch (error) {
      if (isUnwritable(error)) return false;
      throw error;
    }
  }
}
