import { Fault, isFault } from '../../api/fault.ts';
import type { DataObject, Handle, Slot, Value } from './types.ts';
import type { Module } from './module.ts';
import { TokenError } from './operation.ts';
import type { Profile } from './profile.ts';
import { stableName } from './reader-name.ts';

const BATCH = 32;
/** The harder steps of recovery cost the module's other tokens their logins, so a broken token gets them this seldom. */
const FAILURES_PER_ROUND = 32;

/** Tells one slot from its module's others, across a fresh initialisation, which may renumber them. */
export const slotKey = ({ description, serial, reader }: Slot): string =>
  // pcscd ends a reader's name with its number, and SoftHSM with the slot's.
  `${reader ? stableName(reader) : description.replace(/( [0-9A-F]{2} [0-9A-F]{2}| ID 0x[0-9a-f]+)$/, '')}|${serial}`;

/** Each slot by a name of its own. Slots that look alike are numbered in the module's order. */
export function slotsByKey(slots: Slot[]): Map<string, Slot> {
  const named = new Map<string, Slot>();
  for (const slot of slots) {
    let key = slotKey(slot);
    while (named.has(key)) key += '+';
    named.set(key, slot);
  }
  return named;
}

/** Logs in on an open session. It decides whether a try may be spent. */
export type Login = (slot: Slot, session: Handle) => Promise<void>;

/** One logged-in token. After a failure it recovers by a new login, then a fresh initialisation, then a new process. */
export class Session {
  readonly module: Module;
  readonly profile: Profile;
  slot: Slot;
  handle: Handle = '';
  /** Rises with each login, since that voids every object's handle. */
  logins = 0;
  readonly #key: string;
  readonly #login: Login;
  #generation = -1;
  /** Failures since work last succeeded. */
  #failures = 0;
  #mustRecover = false;

  constructor(module: Module, key: string, slot: Slot, profile: Profile, login: Login) {
    this.module = module;
    this.#key = key;
    this.slot = slot;
    this.profile = profile;
    this.#login = login;
  }

  /** Runs `work` alone and logged in. Every method below is called from inside it. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#attempt(async () => {
      const result = await work();
      this.#failures = 0;
      return result;
    });
  }

  /**
   * Fails unless the token is there and logged in, after every step of recovery has been tried. Its success does not
   * end a run of failures: a wedged module may take a login, and nothing else.
   */
  async check(): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#attempt(() => this.confirm());
      } catch (error) {
        const recoverable = error instanceof TokenError ? attempt < 3 : isFault(error, 'NoToken') && attempt < 2;
        if (!recoverable) throw error;
      }
    }
  }

  /** The token's slot as the module lists it now. It needs no login. */
  async locate(): Promise<Slot> {
    const slot = slotsByKey(await this.module.call('slots')).get(this.#key);
    if (!slot) throw new Fault('NoToken', `token ${this.slot.serial} is gone; plug it in again`);
    this.slot = slot;
    return slot;
  }

  close(): Promise<void> {
    return this.module.exclusively(() => this.#disconnect()).catch(() => undefined);
  }

  confirm(): Promise<void> {
    return this.module.call('confirm', this.slot.handle, this.handle);
  }

  /** Whether only a fresh initialisation shows that the token has kept a write. */
  get hidesLostWrites(): boolean {
    return this.profile.caches && !this.slot.verified;
  }

  get isConnected(): boolean {
    return this.#generation === this.module.generation;
  }

  get wasWritten(): boolean {
    return this.module.changed;
  }

  /** Makes the next reads show what is on the token itself. */
  async dropCache(): Promise<void> {
    if (this.profile.caches && (await this.module.refresh())) await this.#connect();
  }

  find(what: 'data' | 'keys'): Promise<Handle[]> {
    return this.module.call('find', this.handle, what);
  }

  describe(objects: Handle[]): Promise<(DataObject | null)[]> {
    return this.#read(objects, 8 * BATCH, (batch) => this.module.call('describe', this.handle, batch));
  }

  values(objects: Handle[]): Promise<Value[]> {
    return this.#read(objects, BATCH, (batch) => this.module.call('values', this.handle, batch));
  }

  create(label: string, value: Buffer): Promise<Handle> {
    return this.module.call('create', this.handle, label, value);
  }

  destroy(object: Handle): Promise<void> {
    return this.module.call('destroy', this.handle, object);
  }

  /** A token that has been pulled out says that its objects are gone. So "gone" is confirmed, and asked again. */
  async #read<T>(
    objects: Handle[],
    size: number,
    read: (batch: Handle[]) => Promise<(T | null)[]>,
  ): Promise<(T | null)[]> {
    const results: (T | null)[] = [];
    for (let at = 0; at < objects.length; at += size) {
      const batch = objects.slice(at, at + size);
      let answers = await read(batch);
      if (answers.some((answer) => answer === null || answer === 'unreadable')) {
        await this.confirm();
        answers = await read(batch);
        await this.confirm();
      }
      results.push(...answers);
    }
    return results;
  }

  #attempt<T>(work: () => Promise<T>): Promise<T> {
    return this.module.exclusively(async () => {
      try {
        if (this.#mustRecover) await this.#recover();
        await this.#connect();
        return await work();
      } catch (error) {
        this.#mustRecover = error instanceof TokenError || isFault(error, 'NoToken');
        if (this.#mustRecover) this.#failures++;
        throw error;
      }
    });
  }

  async #recover(): Promise<void> {
    this.#mustRecover = false;
    await this.#disconnect();
    // A verified card has its module to itself, and is read again before its one login.
    if (this.slot.verified || this.#failures % FAILURES_PER_ROUND === 2) await this.module.reinitialise();
    if (this.#failures % FAILURES_PER_ROUND === 3) await this.module.restart();
  }

  async #connect(): Promise<void> {
    if (this.isConnected) return;
    const slot = await this.locate();
    this.handle = await this.module.call('open', slot.handle);
    this.#generation = this.module.generation;
    this.logins++;
    try {
      await this.#login(slot, this.handle);
    } catch (error) {
      await this.#disconnect();
      throw error;
    }
  }

  /** Closing a token's last session logs out of it. */
  async #disconnect(): Promise<void> {
    const open = this.isConnected;
    this.#generation = -1;
    if (open) await this.module.call('close', this.handle).catch(() => undefined);
  }
}
