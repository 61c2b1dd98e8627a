import { attempt, Fault, isFault } from '../../api/fault.ts';
import type { PinState } from '../../api/kinds/hsm-pool.ts';
import type { Membership } from '../../api/roster.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import type { Session } from '../pkcs11/session.ts';
import { type LoginGuard, outsiderFault, type Pins } from './login-guard.ts';
import { type AcceptedPin, type PoolPins, retiredPinFault } from './pool-pins.ts';

const ROTATION_ATTEMPTS = 3;

const CLOSED_STATES: Partial<Record<string, PinState>> = {
  PinRefused: 'Refused',
  PinFinalTry: 'FinalTry',
  PinLocked: 'Locked',
};

export interface PinContext {
  /** Fails with PinMissing. */
  pins: () => Pins;
  /** Absent without a cluster. */
  poolPins?: PoolPins;
  /** The PINs in the KMS plugin's files. */
  pinsOnNode?: () => string[];
  /** It only reads tokens that an agent looks after, and hears nothing of other nodes' logins. */
  guest?: boolean;
  /** Called before a token is given a new PIN. If it throws, the token keeps its PIN for now. */
  beforeRotation?: (from: string, to: string) => void;
}

interface TokenPinOptions {
  serial: string;
  ledgerKey: string;
  guard: LoginGuard;
  session: Session;
  context: PinContext;
}

/** The PIN of an open token: it is kept on record, compared with the PIN Secret, and rotated. */
export class TokenPin {
  /** While this is set, the token may have either PIN of a rotation. */
  isChanging = false;
  readonly #options: TokenPinOptions;
  #accepted: AcceptedPin | undefined;
  /** Attempts to give the token the PIN `to`, and why the last one failed. */
  #rotation: { to: string; attempts: number; message: string } | undefined;
  /** Why a rotation that is due has not begun. */
  #postponed: string | undefined;

  constructor(options: TokenPinOptions) {
    this.#options = options;
  }

  /** `token` is its membership while it is open, and otherwise why it is closed. */
  state(token: Membership | Fault | undefined): Pick<TokenState, 'pin' | 'pinVersion' | 'pinFault' | 'syncError'> {
    const pins = this.#pins();
    const pinVersion = pins?.version;
    if (!token || token instanceof Fault) return { pin: CLOSED_STATES[token?.reason ?? ''] ?? 'Untried', pinVersion };
    const due = this.#rotationDue(token);
    if (due) {
      const stuck = due.to === this.#rotation?.to && this.#rotation.attempts >= ROTATION_ATTEMPTS;
      return { pin: 'Rotating', pinVersion, syncError: stuck ? this.#rotation?.message : this.#postponed };
    }
    // An open token is not asked about a PIN that replaced its own without a rotation.
    const accepted = !pins || pins.current === this.#options.guard.lastAccepted;
    return { pin: accepted ? 'Accepted' : 'Untried', pinVersion, pinFault: this.#secretFault()?.toJSON() };
  }

  /** Only a login shows which token this is. One with a member's serial number may be a forgotten one. */
  async requireMemberIfPinIsOld(membership: Membership): Promise<void> {
    const { guard, session, serial, context } = this.#options;
    const [pin, pool, pins] = [guard.proven, context.poolPins, this.#pins()];
    if (pin === undefined || !pool || pool.isMember(membership)) return;
    if (!pool.isRetired(pin) && (pin !== pins?.previous || pin === pins.current)) return;
    guard.withhold(pin);
    await session.close();
    throw outsiderFault(serial);
  }

  async tend(membership: Membership): Promise<void> {
    // A token stays open while the state Secret cannot be written, but its PIN does not change.
    const failure = await this.#record(membership).catch((error: unknown) => Fault.from(error));
    if (this.#wasChangedElsewhere(membership.id)) {
      this.#accepted = undefined;
      this.#options.guard.expectCurrent();
      await this.#logInAgain();
    }
    const due = this.#rotationDue(membership);
    if (!due || this.#options.context.guest) return;
    const obstacle = failure ?? attempt(() => void this.#options.context.beforeRotation?.(due.from, due.to));
    this.#postponed = obstacle && `token ${this.#options.serial} keeps its old PIN for now: ${obstacle.message}`;
    if (obstacle) return;
    this.isChanging = true;
    try {
      await this.#rotate(due.from, due.to);
    } finally {
      this.isChanging = false;
    }
    await this.#record(membership).catch(() => undefined);
  }

  /** It also repairs a state Secret that was lost, or went back with etcd. */
  async #record(membership: Membership): Promise<undefined> {
    const { guard, ledgerKey, context } = this.#options;
    const [{ id }, pin, pool] = [membership, guard.proven, context.poolPins];
    if (!pool || pin === undefined || pool.isForeign(membership)) return;
    if (this.#accepted?.pin !== pin) this.#accepted = { pin };
    if (!pool.has(id, pin) && pool.revisionOf(id) < (this.#accepted.revision ?? Infinity)) {
      if (this.#accepted.revision !== undefined) await guard.recordAgain();
      await pool.record(id, ledgerKey, this.#accepted);
    }
    if (pool.has(id, pin)) this.#accepted.revision = Math.max(pool.revisionOf(id), this.#accepted.revision ?? 0);
  }

  /** A network HSM's rotation may be over before this node has heard of it. */
  #wasChangedElsewhere(id: string): boolean {
    const [current, pool] = [this.#pins()?.current, this.#options.context.poolPins];
    if (current === undefined || current === this.#accepted?.pin || !pool?.has(id, current)) return false;
    return pool.revisionOf(id) >= (this.#accepted?.revision ?? Infinity);
  }

  /** An open token stays open without its PIN Secret. */
  #pins(): Pins | undefined {
    const pins = attempt(this.#options.context.pins);
    return pins instanceof Fault ? undefined : pins;
  }

  /** Why the PIN Secret would not open the pool again. */
  #secretFault(): Fault | undefined {
    const { guard, serial, context } = this.#options;
    const [pins, pool] = [attempt(context.pins), context.poolPins];
    if (pins instanceof Fault) return pins;
    const isRotating = pins.previous !== undefined && pins.previous !== pins.current && pool?.isHeld(pins.previous);
    if (pool?.isRetired(pins.current) && !isRotating) return retiredPinFault(pins.source);
    if (pins.current === guard.lastAccepted) return undefined;
    const fix = "put the token's PIN back there; to change it, use `kubectl hsm rotate-pin`";
    return new Fault('PinMismatch', `token ${serial} is open, but its PIN is not the one in ${pins.source}; ${fix}`);
  }

  /** Another pool's token keeps its PIN, which its own cluster needs. */
  #rotationDue(membership: Membership): { from: string; to: string } | undefined {
    const { guard, context } = this.#options;
    const { current, previous } = this.#pins() ?? {};
    if (!current || !previous || previous !== guard.lastAccepted || previous === current) return undefined;
    return context.poolPins?.isForeign(membership) ? undefined : { from: previous, to: current };
  }

  /** Only a new login shows which PIN the token has, whether it reported success or failure. */
  async #rotate(from: string, to: string): Promise<void> {
    const { guard, session, serial } = this.#options;
    if (this.#rotation?.to !== to) {
      this.#rotation = { to, attempts: 0, message: `token ${serial} kept its old PIN; use the vendor's own tool` };
    }
    const rotation = this.#rotation;
    if (rotation.attempts >= ROTATION_ATTEMPTS) return;
    try {
      await session.exclusively(() => guard.rotate(session.slot, session.handle, from, to));
      rotation.attempts++;
    } catch (error) {
      const untouched = guard.proven === from;
      if (isFault(error, 'InvalidInput')) {
        this.#rotation = { to, attempts: ROTATION_ATTEMPTS, message: error.message };
        return;
      }
      if (untouched && !isFault(error, 'Superseded')) return;
      if (!untouched) rotation.attempts++;
      rotation.message = `token ${serial} did not change its PIN: ${Fault.from(error).message}`;
    }
    await this.#logInAgain();
    if (guard.proven === to) this.#rotation = undefined;
  }

  async #logInAgain(): Promise<void> {
    await this.#options.session.close();
    await this.#options.session.check();
  }
}
