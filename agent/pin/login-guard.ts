import { isDeepStrictEqual } from 'node:util';
import { attempt as tried, Fault, isFault } from '../../api/fault.ts';
import type { Handle, Slot } from '../pkcs11/types.ts';
import type { Module } from '../pkcs11/module.ts';
import { failedWith, TokenError } from '../pkcs11/operation.ts';
import { candidatesOf } from './candidates.ts';
import {
  type Attempt,
  attemptOf,
  blockerOf,
  digestOf,
  hasRotated,
  isUnderWay,
  type Ledger,
  type Logins,
  mayHaveFailedElsewhere,
  type Occasion,
  withAttempt,
  withRotation,
  withSuccess,
} from './ledger.ts';
import { type PoolPins, retiredPinFault } from './pool-pins.ts';

const REFUSALS = ['CKR_PIN_INCORRECT', 'CKR_PIN_LOCKED', 'CKR_PIN_EXPIRED'];

export interface Pins {
  current: string;
  /** During a rotation, the PIN that tokens may still have. */
  previous?: string;
  /** Where the PIN is, for messages. */
  source: string;
  version?: string;
}

export interface LoginGuardOptions {
  module: Module;
  ledger: Ledger;
  /** What identifies the token before login. Tokens may share it. */
  key: string;
  place: string;
  serial: string;
  /** The id that is written on the token. Empty until it has been opened. */
  id: () => string;
  countsTries: boolean;
  /** The ledger lacks other nodes' attempts. */
  alone?: boolean;
  pins: () => Pins;
  pool?: PoolPins;
  pinsOnNode?: () => string[];
  now: () => number;
}

interface Permit {
  lastTry: boolean;
}

interface Offer {
  pin: string;
  /** Resolves to the PIN that the token has afterwards. */
  send: () => Promise<string>;
  permit?: Permit;
  /** The new PIN, in a rotation. */
  next?: string;
}

/** Why the token would not take a PIN of this length, if it would not. */
export function lengthRule({ minPinLength: least, maxPinLength }: Slot, pin: string): string | undefined {
  const length = Buffer.byteLength(pin);
  // A token with no limit reports 0, or every bit set.
  const most = maxPinLength > 0 ? maxPinLength : Infinity;
  return least > most || (length >= least && length <= most) ? undefined : `takes ${least} to ${most} characters`;
}

/** For a token that only an old PIN opens, such as a member that lost its disk during a rotation. */
export function outsiderFault(serial: string): Fault {
  const rotate = '`kubectl hsm --module LIBRARY rotate-pin`';
  const fix = `if it is to join, give it the pool's PIN with ${rotate}, and run \`kubectl hsm pin retry ${serial}\``;
  return new Fault('PinRefused', `token ${serial} has an old PIN, and is not a member; ${fix}`);
}

/** The only way that a user PIN reaches a token. */
export class LoginGuard {
  /** The PIN that the token accepted, until any offer fails. */
  proven: string | undefined;
  /** Only a PIN that the token accepts replaces this one. */
  lastAccepted: string | undefined;
  readonly #options: LoginGuardOptions;
  /** An outcome that the ledger has not taken yet. */
  #unrecorded: ((logins: Logins) => Logins) | undefined;
  #permit: Permit | undefined;
  #expectsCurrent = false;
  readonly #withheld = new Set<string>();
  /** Refusals since the last success, each with the rotation on record then. A restored ledger lacks them. */
  #refusals: { refusal: Attempt; rotated: Logins['rotated'] }[] = [];

  constructor(options: LoginGuardOptions) {
    this.#options = options;
  }

  /** On a person's word, lets a login during `work` offer the current PIN once, whatever is remembered. */
  async permitting(lastTry: boolean, work: () => Promise<void>): Promise<void> {
    this.#permit = { lastTry };
    try {
      await work();
    } finally {
      this.#permit = undefined;
    }
  }

  /** Has the next login begin with the current PIN. */
  expectCurrent(): void {
    this.#expectsCurrent = true;
  }

  /** This PIN opens the token, but must not. */
  withhold(pin: string): void {
    this.#withheld.add(pin);
    this.proven = this.lastAccepted = undefined;
  }

  /** Records the last success in a ledger that has lost it. */
  async recordAgain(): Promise<void> {
    const { place, id } = this.#options;
    const pin = this.proven && this.#digest(this.proven);
    if (pin) await this.#record((logins) => withRotation(logins, { pin, place, token: id() }));
  }

  async login(slot: Slot, session: Handle): Promise<void> {
    const { module, pins, serial } = this.#options;
    const permit = this.#permit;
    this.#permit = undefined;
    const candidates = permit ? [pins().current] : this.#candidates(slot);
    let failure: unknown;
    for (const pin of candidates) {
      try {
        const send = (): Promise<string> => module.call('login', session, 'user', pin).then(() => pin);
        return await this.#offer(slot, { pin, send, permit });
      } catch (error) {
        if (!isFault(error, 'PinRefused')) throw error;
        failure ??= error;
      }
    }
    throw candidates.includes(pins().current) ? failure : retiredPinFault(pins().source, serial);
  }

  /**
   * Changes the token's PIN, which checks the old one as a login does. It fails with Superseded where another node
   * has changed it already, and with InvalidInput where the token will not have the new PIN.
   */
  async rotate(slot: Slot, session: Handle, from: string, to: string): Promise<void> {
    const { module, serial } = this.#options;
    const unusable = (why: string): Fault => new Fault('InvalidInput', `token ${serial} ${why}; choose another PIN`);
    const rule = lengthRule(slot, to);
    if (rule) throw unusable(rule);
    async function send(): Promise<string> {
      try {
        await module.call('setPin', session, from, to);
        return to;
      } catch (error) {
        if (failedWith(error, 'CKR_PIN_INVALID', 'CKR_PIN_LEN_RANGE')) return from;
        throw error;
      }
    }
    await this.#offer(slot, { pin: from, send, next: to });
    if (this.proven !== to) throw unusable('does not allow the new PIN');
  }

  #candidates({ moduleSerial }: Slot): string[] {
    const { ledger, key, serial, id, pool, pinsOnNode } = this.#options;
    const { current, previous } = this.#pins() ?? {};
    const logins = ledger.peek(key);
    // Another node may have changed a network HSM's PIN since this one logged in.
    const rotated = current !== undefined && previous !== undefined && hasRotated(logins, this.#digest(current), id());
    const changedElsewhere = rotated || this.#expectsCurrent;
    return candidatesOf(
      { current, previous, remembered: this.lastAccepted, onNode: pinsOnNode?.() ?? [] },
      { ledgerKey: key, serials: [serial, moduleSerial ?? serial], logins, pool, changedElsewhere },
    ).filter((pin) => !this.#withheld.has(pin) || (pin === current && !pool?.isRetired(pin)));
  }

  async #offer(slot: Slot, offer: Offer): Promise<void> {
    const { ledger, key, place, serial } = this.#options;
    const { pin, send, next } = offer;
    const rule = lengthRule(slot, pin);
    if (rule)
      throw new Fault('PinRefused', `the PIN was not offered: token ${serial} ${rule}; correct ${this.#source()}`);
    await this.#flush();
    await this.#restoreRefusals();
    let attempt = await this.#admit(slot, offer, ledger.peek(key));
    // Some modules need a new login for every write. With a PIN that this process has seen accepted, and that the
    // ledger holds nothing against, only a failure is recorded.
    const unblemished = ledger.peek(key).attempts.every((other) => other.pin !== attempt.pin);
    const routine = next === undefined && this.proven === pin && attempt.proven && unblemished;
    if (!routine) {
      await ledger.update(key, async (logins) =>
        withAttempt(logins, (attempt = await this.#admit(slot, offer, logins))),
      );
    }
    try {
      this.proven = this.lastAccepted = await send();
    } catch (error) {
      throw await this.#failed(attempt, error);
    }
    [this.#refusals, this.#expectsCurrent] = [[], false];
    if (routine) return;
    const success = { pin: this.#digest(this.proven), place, token: this.#options.id() };
    await this.#record((logins) => (success.pin === attempt.pin ? withSuccess : withRotation)(logins, success));
  }

  /** The flags are read after the ledger, so they show every attempt that the ledger calls finished. */
  async #admit(slot: Slot, { pin, permit, next }: Offer, logins: Logins): Promise<Attempt> {
    const { module, place, countsTries, serial } = this.#options;
    if (next !== undefined && hasRotated(logins, this.#digest(next), this.#options.id())) {
      throw new Fault('Superseded', `another node has changed the PIN of token ${serial}`);
    }
    const { tries } = await module.call('slot', slot.handle);
    if (tries === 'locked') {
      throw new Fault('PinLocked', `token ${serial} is locked; unblock it with \`kubectl hsm pin unblock ${serial}\``);
    }
    if (tries === 'final' && !permit?.lastTry) {
      const fix = `check the PIN, then run \`kubectl hsm pin retry ${serial} --last-try\``;
      throw new Fault('PinFinalTry', `token ${serial} has one try left, which only a person may spend; ${fix}`);
    }
    const occasion: Occasion = { pin: this.#digest(pin), place, tries, countsTries, now: this.#options.now() };
    const blocker = permit ? undefined : blockerOf(logins, occasion);
    if (blocker && isUnderWay(blocker, occasion)) {
      throw new Fault('LoginPending', `another node is logging in to token ${serial}; this one waits for the outcome`);
    }
    if (blocker) throw this.#refusal(blocker);
    if (this.#options.alone && !permit && mayHaveFailedElsewhere(logins, occasion)) {
      const fix = `check ${this.#source()}, then run \`kubectl hsm pin retry ${serial}\``;
      throw new Fault('PinRefused', `token ${serial} was given a wrong PIN elsewhere, which may be this one; ${fix}`);
    }
    return attemptOf(logins, occasion);
  }

  async #failed(attempt: Attempt, error: unknown): Promise<Fault> {
    this.proven = undefined;
    const failure: Attempt = { ...attempt, outcome: failedWith(error, ...REFUSALS) ? 'refused' : 'unexplained' };
    if (failedWith(error, 'CKR_PIN_EXPIRED')) failure.expired = true;
    const { rotated } = this.#options.ledger.peek(this.#options.key);
    if (failure.outcome === 'refused') this.#refusals.push({ refusal: failure, rotated });
    await this.#record((logins) => withAttempt(logins, failure));
    return failure.outcome === 'unexplained' && error instanceof TokenError ? error : this.#refusal(failure);
  }

  /** A refusal is void once another node has given the token that PIN. */
  async #restoreRefusals(): Promise<void> {
    const { attempts, rotated } = this.#options.ledger.peek(this.#options.key);
    const lost = this.#refusals
      .filter((own) => rotated?.pin !== own.refusal.pin || isDeepStrictEqual(rotated, own.rotated))
      .map(({ refusal }) => refusal)
      .filter(({ pin, place }) => !attempts.some((other) => other.pin === pin && other.place === place));
    if (lost.length > 0) await this.#record((logins) => lost.reduce(withAttempt, logins));
  }

  /** If the ledger cannot take it now, it does before the next offer. */
  #record(outcome: (logins: Logins) => Logins): Promise<void> {
    this.#unrecorded = outcome;
    return this.#flush();
  }

  async #flush(): Promise<void> {
    const outcome = this.#unrecorded;
    if (outcome) await this.#options.ledger.update(this.#options.key, async (logins) => outcome(logins));
    this.#unrecorded = undefined;
  }

  #refusal({ outcome, expired }: Attempt): Fault {
    const { serial } = this.#options;
    const renew = `set it again with \`kubectl hsm pin unblock ${serial}\``;
    if (expired) return new Fault('PinRefused', `the PIN of token ${serial} has expired; ${renew}`);
    if (outcome === 'refused' && this.#withheld.size > 0) return outsiderFault(serial);
    const what =
      outcome === 'refused' ? `token ${serial} refused the PIN` : `a login to token ${serial} ended without an answer`;
    const fix = `correct ${this.#source()}, or if that is right, run \`kubectl hsm pin retry ${serial}\``;
    return new Fault('PinRefused', `${what}, so that PIN is not offered again; ${fix}`);
  }

  #pins(): Pins | undefined {
    const pins = tried(this.#options.pins);
    return pins instanceof Fault ? undefined : pins;
  }

  #source(): string {
    return this.#pins()?.source ?? 'the PIN Secret';
  }

  #digest(pin: string): string {
    return digestOf(pin, this.#options.key);
  }
}
