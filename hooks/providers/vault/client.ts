import { randomUUID } from 'node:crypto';
import { Fault } from '../../../api/fault.ts';
import { VaultLogin, VaultToken } from '../../../api/wire/vault.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { type Call, segmentsOf, type Server } from '../access/server.ts';
import type { Lockable } from '../access/lockout.ts';
import { type Grant, SharedLogin } from '../access/login.ts';

/** A login, whose body is made afresh each time, or a token. */
export type Credential = { mount: string; body: () => Promise<object>; lockable?: Lockable } | { token: string };

export const apiPath = (path: string): string => `/v1/${segmentsOf(...path.split('/'))}`;

/** What these statuses mean from Vault or OpenBao. None is the spec's fault. */
const MEMBER_TROUBLE = new Map([
  [412, 'is a standby that has not caught up with the active member; it is asked again'],
  [474, 'is a standby that cannot reach the active member; repair the cluster, or name the active member'],
  [530, 'has been removed from its cluster; name a member that is in it'],
]);

export function requireMember({ origin }: Server, { status }: Reply): void {
  const trouble = MEMBER_TROUBLE.get(status);
  if (trouble) throw new Fault('ServerFailed', `${origin} ${trouble}`);
}

/** One identity at a Vault or OpenBao server. */
export class VaultClient {
  readonly server: Server;
  readonly #login: SharedLogin;
  readonly #credential: Credential;
  readonly namespace: string | undefined;
  readonly #caller = randomUUID();

  constructor(server: Server, credential: Credential, namespace: string | undefined) {
    this.server = server;
    this.#credential = credential;
    this.namespace = namespace;
    const revoke = (token: string): Promise<void> =>
      server.farewell(this.#withHeaders({ method: 'POST', path: '/v1/auth/token/revoke-self', json: {} }, token));
    this.#login = new SharedLogin({
      login: () => this.#logIn(),
      renew: (grant) => this.#renew(grant),
      revoke: 'token' in credential ? undefined : revoke,
    });
  }

  stop(): void {
    void this.#login.end();
  }

  /**
   * A bad token and a policy's denial both get a 403. A bad token fails here, so a 403 that is returned is a denial.
   */
  call(call: Call): Promise<Reply> {
    return this.#login.use(async (token, again) => {
      const reply = await this.#send(call, token);
      if (reply.status === 403 && !again) await this.#lookUp(token);
      return reply;
    });
  }

  /** Fails unless the server knows the token. */
  async verify(): Promise<void> {
    await this.#login.use(async (token, again) => (again ? undefined : this.#lookUp(token)));
  }

  refusal(reply: Reply, doing: string): Fault {
    if (reply.status !== 403) return this.server.unexpected(reply, doing);
    return new Fault(
      'PermissionDenied',
      `${this.server.origin} does not let the identity ${doing}; add that to its policy`,
    );
  }

  #withHeaders(call: Call, token: string | undefined): Call {
    const headers = { 'x-vault-token': token, 'x-vault-namespace': this.namespace, 'x-vault-request': 'true' };
    return { ...call, headers, caller: this.#caller };
  }

  async #send(call: Call, token?: string, lockable?: Lockable): Promise<Reply> {
    const whole = this.#withHeaders(call, token);
    const reply = await (token ? this.server.call(whole) : this.server.logIn(whole, lockable));
    requireMember(this.server, reply);
    if (reply.status === 503 && / is sealed/.test(reply.body))
      throw new Fault('Sealed', `${this.server.origin} is sealed; unseal it`);
    return reply;
  }

  async #lookUp(token: string): Promise<Grant> {
    const reply = await this.#send({ path: '/v1/auth/token/lookup-self' }, token);
    if (reply.status === 403) {
      // Only the default policy lets a token look itself up. This route needs no policy, and refuses a bad token.
      const known = await this.#send({ path: '/v1/sys/internal/ui/mounts' }, token);
      if (known.status === 200) return { token, seconds: 0, renewable: false };
      if (known.status !== 403) throw this.refusal(known, 'look up the token');
      throw new Fault(
        'TokenExpired',
        `${this.server.origin} does not know the token: it has expired or was revoked; store a new one`,
      );
    }
    if (reply.status !== 200) throw this.refusal(reply, 'look up the token');
    const { ttl, renewable } = this.server.json(VaultToken, reply).data;
    return { token, seconds: Math.max(0, ttl), renewable };
  }

  async #logIn(): Promise<Grant> {
    const credential = this.#credential;
    if ('token' in credential) return this.#lookUp(credential.token);
    const path = `auth/${credential.mount}/login`;
    const reply = await this.#send(
      { method: 'POST', path: apiPath(path), json: await credential.body() },
      undefined,
      credential.lockable,
    );
    if (![400, 401, 403, 404].includes(reply.status)) return this.#grantIn(reply);
    const cause = `${this.server.origin} refused the login at ${path} (${reply.status})`;
    throw new Fault('AuthenticationFailed', `${cause}; check the credential, the role and the mount`);
  }

  /** At its maximum lifetime a token is still renewed, for a shorter time. After that only a login helps. */
  async #renew({ token, seconds }: Grant): Promise<Grant> {
    const grant = this.#grantIn(
      await this.#send({ method: 'POST', path: '/v1/auth/token/renew-self', json: {} }, token),
    );
    return { ...grant, seconds: Math.max(1, grant.seconds), renewable: grant.renewable && grant.seconds >= seconds };
  }

  #grantIn(reply: Reply): Grant {
    if (reply.status !== 200) throw this.refusal(reply, 'log in');
    const { client_token: token, lease_duration: seconds, renewable } = this.server.json(VaultLogin, reply).auth;
    return { token, seconds, renewable };
  }
}
