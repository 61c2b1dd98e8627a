import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { Fault, isFault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import { compareRosters, isForeignTo, Membership } from '../../api/roster.ts';
import type { Handlers, In, TokenCall } from '../../api/wire/agent.ts';
import { isUnwritable } from '../pkcs11/operation.ts';
import { encodeRecord } from '../store/record.ts';
import type { Storage } from '../store/storage.ts';
import type { Store } from '../store/store.ts';
import { SystemRecord } from '../store/system-record.ts';
import type { World } from '../world.ts';
import { superseded } from './quorum.ts';
import { TwinCheck } from './twin-check.ts';

/** One token's side of the pool's protocol. It keeps the token's membership, and refuses writes from an older epoch. */
export class TokenReplica {
  readonly store: Store;
  readonly twinCheck: TwinCheck;
  readonly #storage: Storage;
  readonly #record: SystemRecord<Membership>;
  readonly #world: World;
  readonly #queue = pLimit(1);
  /** Stands in for the record on a token with no room for one. Such a token can be read, and be a pool by itself. */
  #unwritten: Membership | undefined;
  #last: Membership = { id: '', epoch: 0, floor: 0 };

  /** `storage` has been opened. */
  constructor(storage: Storage, world: World) {
    const { store } = storage;
    this.store = store;
    this.#storage = storage;
    this.#world = world;
    this.#record = new SystemRecord(store, '/token', Membership, world);
    this.twinCheck = new TwinCheck(storage, () => this.membership, world);
    store.useSalt(this.membership.id);
  }

  get membership(): Membership {
    this.#last = this.#unwritten ?? this.#record.value ?? this.#last;
    return this.#last;
  }

  /** Gives the token an id, if it has none. */
  identify(serial: string): Promise<void> {
    return this.#queue(async () => {
      if (!this.membership.id) await this.store.rescan();
      if (this.membership.id) return this.store.useSalt(this.membership.id);
      try {
        await this.#record.set({ id: this.#world.newId(), epoch: 0, floor: 0 });
        // Another node may be doing the same to a network HSM. Once both have, the records' order decides.
        await this.#world.grace();
        await this.store.rescan();
      } catch (error) {
        if (!isUnwritable(error)) throw error;
        this.#unwritten = {
          id: createHash('sha256').update(serial).digest('base64url').slice(0, 11),
          epoch: 0,
          floor: 0,
        };
      }
      this.store.useSalt(this.membership.id);
    });
  }

  readonly calls: Handlers<Exclude<TokenCall, 'shareIdentities'>> = {
    inspect: async ({ path, writeBytes: bytes, deleting }) => {
      await this.store.confirm(bytes !== undefined);
      if (bytes !== undefined) await this.#queue(() => this.store.rescanIfCheap());
      const noRoom = bytes ? this.#shortage(path, bytes, deleting) : undefined;
      return { versions: this.store.versions(path), membership: this.membership, noRoom };
    },
    catalog: async () => {
      await this.store.confirm();
      return { heads: [...this.store.heads.values()] };
    },
    fetch: ({ path, id }) => this.store.fetch(path, id),
    put: ({ record, epoch, asHistory }) => this.#fenced(epoch, () => this.#put(record, asHistory)),
    purge: ({ tombstones, epoch }) =>
      this.#fenced(epoch, async () => {
        for (const tombstone of tombstones) await this.store.purge(tombstone);
      }),
    probe: (input) => this.twinCheck.answer(input),
    advance: (input) => this.#queue(() => this.#advance(input)),
  };

  /** A deletion always fits where there is something to delete: at worst, it takes that version's room. */
  #shortage(path: string, bytes: number, deleting = false): string | undefined {
    return deleting && this.store.heads.has(path) ? undefined : this.store.shortage({ bytes, mayUseReserve: false });
  }

  /** Any other tombstone must leave the reserve alone, or the token could not record the epoch that collects it. */
  async #put(record: SecretRecord, asHistory?: boolean): Promise<void> {
    const { path, deleted } = record.head;
    const noRoom = deleted && this.#shortage(path, encodeRecord(record).length, true);
    if (noRoom) throw new Fault('NoRoom', noRoom);
    await this.store.put(record, asHistory);
  }

  #fenced(epoch: number, work: () => Promise<void>): Promise<Record<string, never>> {
    return this.#queue(async () => {
      if (epoch < this.membership.epoch) throw superseded();
      await work();
      return {};
    });
  }

  async #advance({ token, epoch, claim, roster, floor = 0, adopt }: In<'advance'>): Promise<Membership> {
    // A new primary must know what an earlier one wrote to this token from another node.
    if (claim || !this.membership.roster) await this.store.rescan();
    const held = this.membership;
    if (held.id !== token) throw superseded();
    // A roster that is merely out of date must not replace the token's. Only `adopt` takes a token out of a fork.
    const samePool = adopt ? !isForeignTo(roster, held.roster) : held.roster?.pool === roster.pool;
    if (epoch < held.epoch + (claim ? 1 : 0) || (held.roster && !samePool && !adopt)) throw superseded();
    const next = {
      id: held.id,
      epoch,
      floor: Math.max(held.floor, floor),
      roster: samePool && held.roster && compareRosters(held.roster, roster) >= 0 ? held.roster : roster,
    };
    // Before the token can take any write of this pool's.
    if (next.roster.format === 2) await this.#storage.encrypt();
    if (epoch === held.epoch && next.floor === held.floor && next.roster === held.roster) return held;
    try {
      await this.#record.set(next);
      this.#unwritten = undefined;
    } catch (error) {
      const alone = next.roster.members.every(({ id }) => id === held.id);
      if (!isUnwritable(error)) throw error;
      if (!alone)
        throw isFault(error, 'NoRoom') ? error : new Fault('NoRoom', 'a write-protected token cannot be mirrored');
      this.#unwritten = next;
    }
    return this.membership;
  }
}
