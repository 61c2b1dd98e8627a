import { Fault, isFault } from '../../api/fault.ts';
import type { Handle, Slot } from '../pkcs11/types.ts';
import type { Module } from '../pkcs11/module.ts';
import { failedWith, TokenError } from '../pkcs11/operation.ts';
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

/** The only way that a user PIN reaches a token. */
export class LoginGuard {
  /** The PIN that the token has accepted since it was found. */
  proven: string | undefined;
  readonly #options: LoginGuardOptions;
  /** An outcome that the ledger has not taken yet. */
  #unrecorded: ((logins: Logins) => Logins) | undefined;
  #permit: Permit | undefined;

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

  async login(slot: Slot, session: Handle): Promise<void> {
    const { module, pins } = this.#options;
    const permit = this.#permit;
    this.#permit = undefined;
    let failure: unknown;
    for (const pin of permit ? [pins().current] : this.#candidates()) {
      try {
        const send = (): Promise<string> => module.call('login', session, 'user', pin).then(() => pin);
        return await this.#offer(slot, { pin, send, permit });
      } catch (error) {
        if (!isFault(error, 'PinRefused')) throw error;
        failure ??= error;
      }
    }
    throw failure;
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

  /** The PIN that the token took last goes first, so a token that missed a rotation loses no try. */
  #candidates(): string[] {
    const { proven } = this;
    let pins: Pins;
    try {
      pins = this.#options.pins();
    } catch (error) {
      if (proven === undefined) throw error;
      return [proven];
    }
    const { current, previous } = pins;
    if (previous === undefined) return [...new Set([proven ?? current, current])];
    const logins = this.#options.ledger.peek(this.#options.key);
    // Another node may have changed a network HSM's PIN since this one logged in.
    if (hasRotated(logins, this.#digest(current), this.#options.id())) return [...new Set([current, previous])];
    const first = proven ?? (logins.accepted === this.#digest(previous) ? previous : current);
    return [...new Set([first, current, previous])];
  }

  async #offer(slot: Slot, offer: Offer): Promise<void> {
    const { ledger, key, place, serial, pins } = this.#options;
    const { pin, send, next } = offer;
    const rule = lengthRule(slot, pin);
    if (rule)
      throw new Fault('PinRefused', `the PIN was not offered: token ${serial} ${rule}; correct ${pins().source}`);
    await this.#flush();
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
      this.proven = await send();
    } catch (error) {
      throw await this.#failed(attempt, error);
    }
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
      const fix = `check ${this.#options.pins().source}, then run \`kubectl hsm pin retry ${serial}\``;
      throw new Fault('PinRefused', `token ${serial} was given a wrong PIN elsewhere, which may be this one; ${fix}`);
    }
    return attemptOf(logins, occasion);
  }

  async #failed(attempt: Attempt, error: unknown): Promise<Fault> {
    this.proven = undefined;
    const failure: Attempt = { ...attempt, outcome: failedWith(error, ...REFUSALS) ? 'refused' : 'unexplained' };
    await this.#record((logins) => withAttempt(logins, failure));
    return failure.outcome === 'unexplained' && error instanceof TokenError ? error : this.#refusal(failure);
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

  #refusal({ outcome }: Attempt): Fault {
    const { serial, pins } = this.#options;
    const what =
      outcome === 'refused' ? `token ${serial} refused the PIN` : `a login to token ${serial} ended without an answer`;
    const fix = `correct ${pins().source}, or if that is right, run \`kubectl hsm pin retry ${serial}\``;
    return new Fault('PinRefused', `${what}, so that PIN is not offered again; ${fix}`);
  }

  #digest(pin: string): string {
    return digestOf(pin, this.#options.key);
  }
}
