import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { isForeignTo, type Member, type Membership, newestRoster, type Roster } from '../../api/roster.ts';
import { digestOf, type Ledger } from './ledger.ts';

const KEPT = 32;

const TokenPinRecord = z.object({
  id: z.string(),
  /** What the token is known by before login. */
  ledgerKey: z.string(),
  /** A digest of the PIN that it accepted last. */
  pin: z.string(),
  /** Rises with each new PIN, so that an agent can tell a restored record from another node's newer one. */
  revision: z.int(),
});
type TokenPinRecord = z.infer<typeof TokenPinRecord>;

export const PinRecords = z.object({
  salt: z.string(),
  tokens: z.array(TokenPinRecord),
  /** Digests of PINs that were replaced on a token. */
  retired: z.array(z.string()),
});
export type PinRecords = z.infer<typeof PinRecords>;

export interface PinRecordStore {
  current(): { roster?: Roster | undefined };
  /** As last seen. */
  pinRecords(): PinRecords | undefined;
  /** Atomic: `change` is given the newest state, and may be called again. */
  updatePinRecords(change: (records: PinRecords | undefined) => PinRecords): Promise<void>;
}

/** What identifies a token before login. Tokens may share all of it. */
export interface TokenNames {
  ledgerKey: string;
  serials: string[];
}

/** A PIN that a token has accepted, with the revision at which this agent saw it on record, if it has. */
export interface AcceptedPin {
  pin: string;
  revision?: number;
}

/** `closed` is the serial number of a token that was not offered the PIN. */
export function retiredPinFault(source: string, closed?: string): Fault {
  const cause = `${source} holds a PIN that a rotation replaced, as after a sync from Git or a restore of etcd`;
  const retry = closed ? `, or if token ${closed} does have this one, run \`kubectl hsm pin retry ${closed}\`` : '';
  return new Fault('PinMismatch', `${cause}; put the newest PIN there${retry}`);
}

/** Which PIN each member of the pool has, and which PINs the pool has given up. */
export class PoolPins {
  readonly #store: PinRecordStore;
  readonly #ledger: Ledger;

  constructor(store: PinRecordStore, ledger: Ledger) {
    this.#store = store;
    this.#ledger = ledger;
  }

  /** Not so in a new cluster, or after the state Secret was lost, until a token opens. */
  get knowsMembers(): boolean {
    return this.#members().length > 0;
  }

  /** The token's own roster counts too, since the cluster's may be from a backup. */
  isMember(membership: Membership): boolean {
    const roster = newestRoster(this.#store.current().roster, [membership]) ?? membership.roster;
    return roster?.members.some(({ id }) => id === membership.id) ?? false;
  }

  /** Until the cluster has a pool, a token that has one may be another cluster's. */
  isForeign({ roster }: Membership): boolean {
    return isForeignTo(this.#store.current().roster, roster);
  }

  /** The members that a token may be, before it is logged in to. */
  membersNamed({ ledgerKey, serials }: TokenNames): Member[] {
    return this.#members().filter(
      ({ id, serial }) => serials.includes(serial) || this.#recordOf(id)?.ledgerKey === ledgerKey,
    );
  }

  /** Nothing, for a token that no agent of this cluster has recorded. */
  has(id: string, pin: string): boolean | undefined {
    const record = this.#recordOf(id);
    return record && record.pin === this.#digest(pin);
  }

  revisionOf(id: string): number {
    return this.#recordOf(id)?.revision ?? 0;
  }

  isHeld(pin: string): boolean {
    return this.#members().some(({ id }) => this.has(id, pin));
  }

  /** It was replaced on a token, and a member has another. If all members are back on it, it is the pool's again. */
  isRetired(pin: string): boolean {
    const { retired = [] } = this.#store.pinRecords() ?? {};
    if (retired.length === 0 || !retired.includes(this.#digest(pin))) return false;
    return this.#members().some(({ id }) => this.has(id, pin) === false);
  }

  /** The ids of the members that are not known to have this PIN. The ledger must agree: it is written first. */
  lacking(pin: string): string[] {
    const sure = this.#memberRecords().filter(
      ({ id, ledgerKey }) => this.has(id, pin) && this.#ledger.peek(ledgerKey).accepted === digestOf(pin, ledgerKey),
    );
    return this.#members().flatMap(({ id }) => (sure.some((record) => record.id === id) ? [] : id));
  }

  /** Records a token's PIN and retires the one before, unless the record is newer than `accepted`. */
  record(id: string, ledgerKey: string, accepted: AcceptedPin): Promise<void> {
    return this.#store.updatePinRecords((stored) => {
      const records = stored ?? { salt: randomBytes(16).toString('base64url'), tokens: [], retired: [] };
      const pin = digestOf(accepted.pin, records.salt);
      const before = records.tokens.find((token) => token.id === id);
      if (before && (before.pin === pin || before.revision >= (accepted.revision ?? Infinity))) return records;
      const revision = accepted.revision ?? (before?.revision ?? 0) + 1;
      // Records of former members go first.
      const isListed = (token: TokenPinRecord): number => Number(this.#members().some((one) => one.id === token.id));
      const others = records.tokens.filter((token) => token !== before).toSorted((a, b) => isListed(a) - isListed(b));
      const retired = before
        ? [...records.retired.filter((other) => other !== pin && other !== before.pin), before.pin]
        : records.retired;
      return {
        salt: records.salt,
        tokens: [...others, { id, ledgerKey, pin, revision }].slice(-KEPT),
        retired: retired.slice(-KEPT),
      };
    });
  }

  #members(): Member[] {
    return this.#store.current().roster?.members ?? [];
  }

  #memberRecords(): TokenPinRecord[] {
    return this.#members().flatMap(({ id }) => this.#recordOf(id) ?? []);
  }

  #recordOf(id: string): TokenPinRecord | undefined {
    return this.#store.pinRecords()?.tokens.find((token) => token.id === id);
  }

  #digest(pin: string): string {
    return digestOf(pin, this.#store.pinRecords()?.salt ?? '');
  }
}
