// Servers lock an account after a few failed logins, for everyone who uses it. This keeps the operator below that count.
import { LRUCache } from 'lru-cache';
import pLimit, { type LimitFunction } from 'p-limit';
import { Fault } from '../../../api/fault.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import type { Refusals, RefusedLogins } from './refused-logins.ts';

interface LockoutPolicy {
  /** This many failures lock the account, if each comes within `resetSeconds` of the last. */
  threshold: number;
  resetSeconds: number;
  /** The status of a failure that the server counts. */
  status: number;
}

/** The servers' defaults. A directory's policy is not known, so LDAP's is a strict one. */
export const LOCKOUT = {
  universalAuth: { threshold: 3, resetSeconds: 30, status: 401 },
  ldap: { threshold: 3, resetSeconds: 1800, status: 401 },
  appRole: { threshold: 5, resetSeconds: 900, status: 400 },
} satisfies Record<string, LockoutPolicy>;

/** The least time between two tries of a refused credential. */
const RETRY_MS = 30_000;
/** Vault counts in whole seconds. */
const MARGIN_MS = 2000;

/** What a server locks, such as a client id, whichever secret is sent with it. */
export interface Lockable {
  account: string;
  policy: LockoutPolicy;
}

interface Account extends Refusals {
  oneAtATime: LimitFunction;
  /** By a credential's fingerprint, how its last login went. */
  outcomes: LRUCache<string, Reply | 'accepted'>;
}

/** Failed logins by account. It outlives a login, since a changed credential or CA does not reset a server's count. */
export class Lockouts {
  readonly #accounts = new LRUCache<string, Account>({ max: 10_000 });
  readonly #stored: Pick<RefusedLogins, 'read' | 'write'> | undefined;
  readonly #now: () => number;

  constructor(stored?: Pick<RefusedLogins, 'read' | 'write'>, now = Date.now) {
    this.#stored = stored;
    this.#now = now;
  }

  /**
   * Sends a login, unless its failure could lock the account. A refused credential then gets its last reply again. It
   * may use under half of the count, which leaves room for a corrected credential and for a restart.
   */
  attempt(origin: string, lockable: Lockable, credential: object, send: () => Promise<Reply>): Promise<Reply> {
    const { threshold, resetSeconds, status } = lockable.policy;
    const name = fingerprintOf(origin, lockable.account);
    const [account, key] = [this.#account(name), fingerprintOf(credential)];
    return account.oneAtATime(async () => {
      // An earlier process, or another replica, may have been refused since.
      const stored = await this.#stored?.read(name);
      if (stored && stored.failedAt > account.failedAt) Object.assign(account, stored);
      const before = account.failures;
      const [last, sinceMs] = [account.outcomes.get(key), this.#now() - account.failedAt];
      if (sinceMs > 1000 * resetSeconds + MARGIN_MS) account.failures = 0;
      if (typeof last === 'object' && (account.failures + 1 > threshold / 2 || sinceMs < RETRY_MS)) return last;
      if (last === undefined && account.failures + 1 >= threshold) {
        const cause = `${origin} has refused ${account.failures} logins to this account, and one more would lock it`;
        throw new Fault('AuthenticationFailed', `${cause}; this credential is tried ${resetSeconds} s after the last`);
      }
      const reply = await send();
      if (reply.status === 200) {
        account.outcomes.set(key, 'accepted');
        account.failures = 0;
      } else if (reply.status === status) {
        account.outcomes.set(key, reply);
        [account.failures, account.failedAt] = [account.failures + 1, this.#now()];
      }
      if (reply.status === status || account.failures !== before) await this.#stored?.write(name, account);
      return reply;
    });
  }

  #account(key: string): Account {
    const account = this.#accounts.get(key) ?? {
      oneAtATime: pLimit(1),
      failures: 0,
      failedAt: -Infinity,
      outcomes: new LRUCache({ max: 64 }),
    };
    this.#accounts.set(key, account);
    return account;
  }
}
