import { Fault, isFault } from '../../../api/fault.ts';
import { Backoff } from '../../../platform/jobs/backoff.ts';
import { QuotaExceeded } from './quota.ts';

/** For every method. One that can lock an account is also held back by `Lockouts`. */
export const REFUSAL_BACKOFF = { firstMs: 2000, longestMs: 300_000 };
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Grant {
  token: string;
  /** Its lifetime. Zero is for ever. */
  seconds: number;
  renewable: boolean;
}

interface Issuer {
  login: () => Promise<Grant>;
  renew: (grant: Grant) => Promise<Grant>;
  /** Never fails. Absent if the token is the user's own, and not from a login. */
  revoke?: ((token: string) => Promise<void>) | undefined;
}

const running = new Set<SharedLogin>();

/** Revokes every token of this process, which is about to end. */
export const endLogins = (): Promise<unknown> => Promise.all([...running].map((login) => login.end()));

/** One login, for all who share an identity. It is renewed when two thirds of its time are over. */
export class SharedLogin {
  /** Why the last login failed, if it did. */
  failure: Fault | undefined;
  readonly #issuer: Issuer;
  readonly #refusals = new Backoff(REFUSAL_BACKOFF);
  #held: (Grant & { until: number }) | undefined;
  #login: Promise<string> | undefined;
  #notBefore = 0;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(issuer: Issuer) {
    this.#issuer = issuer;
    running.add(this);
  }

  /** Revokes the token, and logs in no more. */
  async end(): Promise<void> {
    running.delete(this);
    this.#stopped = true;
    clearTimeout(this.#timer);
    const held = this.#held;
    this.#held = undefined;
    if (held) await this.#issuer.revoke?.(held.token);
  }

  /** Runs `work`, and once more after a new login if it fails with TokenExpired. */
  async use<T>(work: (token: string, again: boolean) => Promise<T>): Promise<T> {
    const token = await this.#token();
    try {
      return await work(token, false);
    } catch (error) {
      if (!isFault(error, 'TokenExpired')) throw error;
      if (this.#held?.token === token) this.#held.until = 0;
      return work(await this.#token(), true);
    }
  }

  async #token(): Promise<string> {
    return this.#held && Date.now() < this.#held.until ? this.#held.token : this.#logIn();
  }

  #logIn(): Promise<string> {
    if (this.#stopped) return Promise.reject(new Fault('Superseded', 'this login is no longer used'));
    if (this.failure && Date.now() < this.#notBefore) return Promise.reject(this.failure);
    const replaced = this.#held;
    this.#login ??= this.#take(this.#issuer.login)
      .then((token) => {
        // A call that is still using the old token is repeated by `use`.
        if (replaced && replaced.token !== token) void this.#issuer.revoke?.(replaced.token);
        return token;
      })
      .catch((error: unknown) => {
        this.failure = Fault.from(error);
        if (this.failure.reason === 'AuthenticationFailed') this.#notBefore = Date.now() + this.#refusals.next();
        if (this.failure instanceof QuotaExceeded) this.#notBefore = this.failure.notBefore;
        throw this.failure;
      })
      .finally(() => (this.#login = undefined));
    return this.#login;
  }

  async #take(issue: () => Promise<Grant>): Promise<string> {
    const asked = Date.now();
    const grant = await issue();
    const ms = 1000 * grant.seconds;
    this.#held = { ...grant, until: ms ? asked + 0.95 * ms : Infinity };
    this.failure = undefined;
    this.#refusals.reset();
    clearTimeout(this.#timer);
    if (this.#stopped) void this.end();
    else if (ms)
      this.#timer = setTimeout(() => void this.#extend(grant), Math.min(LONGEST_TIMER_MS, (2 * ms) / 3)).unref();
    return grant.token;
  }

  /**
   * If both renewing and logging in fail, the old token is used until it expires. The next caller then gets the fault.
   */
  async #extend(grant: Grant): Promise<void> {
    const renewed = grant.renewable && (await this.#take(() => this.#issuer.renew(grant)).catch(() => undefined));
    if (!renewed && !this.#stopped) await this.#logIn().catch(() => undefined);
  }
}
