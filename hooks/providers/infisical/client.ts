import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { Fault } from '../../../api/fault.ts';
import type { KmsScope } from '../../../api/kinds/kms-secret.ts';
import { KmsError, KmsList, KmsLogin, KmsOne, KmsProject, KmsServiceToken } from '../../../api/wire/kms.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { type Call, segmentsOf, type Server } from '../access/server.ts';
import { type Grant, SharedLogin } from '../access/login.ts';
import { type Entry, entriesOf } from './entries.ts';

const EVENTS = ['secret:create', 'secret:update', 'secret:delete', 'secret:import-mutation'];
const SLUG_MS = 30 * 60_000;

/** A machine identity's login, whose body is made afresh each time, or a service token. */
export type Credential = { route: string; body: () => Promise<object> } | { serviceToken: string };

export interface Listing {
  entries: Entry[];
  etag: string | undefined;
}

const bearer = (token: string): Call['headers'] => ({ authorization: `Bearer ${token}` });
const isExpiry = ({ status, body }: Reply): boolean =>
  status === 401 || (status === 403 && body.includes('"TokenError"'));

/** One identity at a server that speaks Infisical's API. */
export class KmsClient {
  readonly server: Server;
  readonly login: SharedLogin;
  readonly #projects = new LRUCache<string, string>({ max: 1000, ttl: SLUG_MS });
  /** A service token's project. */
  #workspace = '';
  #loggedInAt = 0;

  constructor(server: Server, credential: Credential) {
    this.server = server;
    this.login = new SharedLogin({
      login: () => this.#logIn(credential),
      renew: ({ token }) => this.#grant({ path: '/v1/auth/token/renew', json: { accessToken: token } }),
    });
  }

  stop(): void {
    this.login.stop();
  }

  list(scope: KmsScope, last: Listing | undefined): Promise<Listing> {
    const { envSlug, secretsPath, secretName, recursive } = scope;
    return this.login.use(async (token) => {
      const query = new URLSearchParams({
        workspaceId: await this.#projectOf(scope, token),
        environment: envSlug,
        secretPath: secretsPath,
        expandSecretReferences: 'true',
        include_imports: 'true',
        ...(secretName ? { type: 'shared' } : { recursive: `${recursive === true}` }),
      });
      const reply = await this.server.call({
        path: `/v3/secrets/raw${secretName ? `/${segmentsOf(secretName)}` : ''}?${query.toString()}`,
        headers: { ...bearer(token), 'if-none-match': last?.etag },
      });
      if (reply.status === 304 && last) return last;
      if (reply.status === 200)
        return { entries: entriesOf(this.server.json(secretName ? KmsOne : KmsList, reply)), etag: reply.headers.etag };
      // The slug may name another project by now.
      this.#projects.delete(scope.projectSlug ?? '');
      throw this.#refusal(reply, `read ${secretName ? `"${secretName}" in ` : ''}"${secretsPath}" of "${envSlug}"`);
    });
  }

  /** The open event stream of a scope. */
  subscribe(scope: KmsScope, lastEventId: string | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const secretPath = scope.recursive ? `${scope.secretsPath.replace(/\/$/, '')}/**` : scope.secretsPath;
    const register = EVENTS.map((event) => ({ event, conditions: { environmentSlug: scope.envSlug, secretPath } }));
    return this.login.use(async (token) => {
      const response = await this.server.open(
        {
          method: 'POST',
          path: '/v1/events/subscribe/project-events',
          headers: { ...bearer(token), accept: 'text/event-stream', 'last-event-id': lastEventId },
          json: { projectId: await this.#projectOf(scope, token), register },
          // Here a 429 means that the project has too many streams, which is no reason to stop polling.
          any429: true,
        },
        signal,
      );
      if (response.statusCode === 200 && response.headers['content-type']?.startsWith('text/event-stream'))
        return response;
      const reply = await this.server.read(response, signal, 2 ** 20);
      if (isExpiry(reply) || reply.status >= 500) throw this.#refusal(reply, 'stream events');
      const cause = reply.body.includes('not available on your current plan')
        ? 'its plan has no event subscriptions'
        : `it answered ${reply.status}; the identity needs the right to subscribe, and a project has few streams`;
      throw new Fault('StreamRefused', `${this.server.origin} refuses to stream events: ${cause}`);
    });
  }

  async #logIn(credential: Credential): Promise<Grant> {
    if ('route' in credential) {
      const json = await credential.body();
      this.#loggedInAt = Date.now();
      return this.#grant({ path: `/v1/auth/${credential.route}/login`, json });
    }
    const token = credential.serviceToken;
    const reply = await this.server.call({ path: '/v2/service-token', headers: bearer(token.split('.', 3).join('.')) });
    this.#workspace = this.server.json(KmsServiceToken, this.#accepted(reply)).workspace;
    return { token, seconds: 0, renewable: false };
  }

  async #grant(call: Call): Promise<Grant> {
    const reply = this.#accepted(await this.server.call({ method: 'POST', ...call }));
    const { accessToken, expiresIn, accessTokenMaxTTL } = this.server.json(KmsLogin, reply);
    const left = accessTokenMaxTTL ? accessTokenMaxTTL - (Date.now() - this.#loggedInAt) / 1000 : Infinity;
    // A renewal is worth asking for only if the next token can live its whole time.
    return {
      token: accessToken,
      seconds: expiresIn && Math.max(1, Math.min(expiresIn, left)),
      renewable: left >= 2 * expiresIn,
    };
  }

  #accepted(reply: Reply): Reply {
    if (reply.status === 200) return reply;
    if (![400, 401, 403, 404, 422].includes(reply.status)) throw this.server.unexpected(reply, 'log in');
    this.server.json(KmsError, reply);
    throw new Fault(
      'AuthenticationFailed',
      `${this.server.origin} refused the login (${reply.status}); check the credential`,
    );
  }

  async #projectOf({ projectId, projectSlug }: KmsScope, token: string): Promise<string> {
    if (!projectSlug) return projectId || this.#workspace;
    const known = this.#projects.get(projectSlug);
    if (known) return known;
    const reply = await this.server.call({ path: `/v2/workspace/${segmentsOf(projectSlug)}`, headers: bearer(token) });
    if (reply.status !== 200) throw this.#refusal(reply, `find the project "${projectSlug}"`);
    const { id } = this.server.json(KmsProject, reply);
    this.#projects.set(projectSlug, id);
    return id;
  }

  #refusal(reply: Reply, doing: string): Fault {
    const { origin } = this.server;
    if (isExpiry(reply))
      return new Fault(
        'TokenExpired',
        `${origin} refuses even a new token; check the identity's lifetimes and use limits`,
      );
    if (reply.status !== 403 && reply.status !== 404) return this.server.unexpected(reply, doing);
    this.server.json(KmsError, reply);
    return reply.status === 403
      ? new Fault('PermissionDenied', `${origin} does not let the identity ${doing}; grant it there`)
      : new Fault('PathNotFound', `${origin} found nothing when asked to ${doing}; check secretsScope`);
  }
}
