import { Fault } from '../../api/fault.ts';
import { type Approval, hasRevoked, isApproved, type Remembered } from '../../api/roster.ts';
import type { TokenKey } from '../envelope/token-key.ts';
import type { Session } from '../pkcs11/session.ts';

/**
 * Keeps a token closed unless its pool has approved it, once that pool has revoked any. Its serial number decides
 * whether it is offered the PIN, and its key whether anything on it is read.
 */
export class Admission {
  /** Set while a person's approval is being carried out. */
  isExamining = false;
  readonly #session: Session;
  readonly #key: TokenKey;
  readonly #serial: string;
  readonly #remembered: () => Remembered | undefined;
  /** What the token has proven, and in which login. Another token may have taken its place since. */
  #proof: { login: number; shown: string | undefined; key: string | undefined; isFinal: boolean } | undefined;

  constructor(session: Session, key: TokenKey, serial: string, remembered: () => Remembered | undefined) {
    this.#session = session;
    this.#key = key;
    this.#serial = serial;
    this.#remembered = remembered;
  }

  /** The key that the pool is told of. */
  get key(): string | undefined {
    const shown = this.#key.fingerprint;
    return this.#proof && this.#proof.shown === shown ? this.#proof.key : shown;
  }

  /** Fails if the token must not be offered the PIN. It asks nothing of the token. */
  requireInvited(): void {
    const { roster } = this.#remembered() ?? {};
    if (!hasRevoked(roster) || this.isExamining) return;
    const { serial, moduleSerial } = this.#session.slot;
    const isNamed = (each: Pick<Approval, 'serial'>): boolean =>
      [this.#serial, serial, moduleSerial].includes(each.serial);
    const key = this.#proof?.key;
    if (roster.approved?.some(isNamed) && (!this.#proof?.isFinal || isApproved(roster, key))) return;
    const isRevoked = roster.revoked.some((each) => (key && each.key ? each.key === key : isNamed(each)));
    const approve = `\`kubectl hsm pool add ${this.#serial}\``;
    throw isRevoked
      ? new Fault(
          'Revoked',
          `token ${this.#serial} was revoked; if it is safely back, initialise it again, and run ${approve}`,
        )
      : new Fault('NotApproved', `the pool has revoked a token, so token ${this.#serial} joins only after ${approve}`);
  }

  /** Whether `requireProven` has anything to ask. A cluster with no pool yet may be about to take on one that has revoked. */
  get needsProof(): boolean {
    const remembered = this.#remembered();
    if (!remembered || (remembered.roster && !hasRevoked(remembered.roster))) return false;
    const proof = this.#proof;
    if (proof?.login !== this.#session.logins || proof.shown !== this.#key.fingerprint) return true;
    return !proof.isFinal && hasRevoked(remembered.roster);
  }

  /** Runs inside the session's lock, after a login. */
  async requireProven(): Promise<void> {
    if (!this.needsProof) return;
    const isStrict = hasRevoked(this.#remembered()?.roster);
    await this.#key.read();
    // A token without ECDH may still found a pool.
    const isProven = await this.#key.prove().catch((error: unknown) => isStrict && Promise.reject(error));
    const shown = this.#key.fingerprint;
    this.#proof = {
      login: this.#session.logins,
      shown,
      key: isProven ? shown : undefined,
      isFinal: isProven || isStrict,
    };
    this.requireInvited();
  }
}
