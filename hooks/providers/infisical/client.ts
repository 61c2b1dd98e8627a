import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { attempt, Fault, parseJson } from '../../../api/fault.ts';
import type { KmsScope } from '../../../api/kinds/kms-secret.ts';
import { KmsError, KmsList, KmsLogin, KmsOne, KmsProject, KmsServiceToken } from '../../../api/wire/kms.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { type Call, segmentsOf, type Server } from '../access/server.ts';
import type { Lockable } from '../access/lockout.ts';
import { type Grant, SharedLogin } from '../access/login.ts';
import { quoted } from './entries.ts';

const EVENTS = ['secret:create', 'secret:update', 'secret:delete', 'secret:import-mutation'];
const SLUG_MS = 30 * 60_000;

/** A machine identity's login, whose body is made afresh each time, or a service token. */
export type Credential = { route: string; body: () => Promise<object>; lockable?: Lockable } | { serviceToken: string };

/** Later servers deprecate the first of these, and earlier ones lack the second. */
const ROUTES = {
  v3: {
    secrets: '/v3/secrets/raw',
    project: '/v2/workspace',
    projectField: 'workspaceId',
    importsField: 'include_imports',
  },
  v4: {
    secrets: '/v4/secrets',
    project: '/v1/projects/slug',
    projectField: 'projectId',
    importsField: 'includeImports',
  },
};
type Routes = typeof ROUTES.v3;

const GLOB = /[*?]|\[.*\]|\{.*\}|\(.*\)/;

export interface KeyPlace {
  environment: string;
  path: string;
  key: string;
}

export const folderPathOf = (path: string): string => `/${path.split('/').filter(Boolean).join('/')}`;
const bearer = (token: string): Call['headers'] => ({ authorization: `Bearer ${token}` });

function errorIn({ body }: Reply): { error: string; message: string } | undefined {
  const error = attempt(() => parseJson(KmsError, body, 'the reply'));
  return error instanceof Fault || !error.error ? undefined : error;
}

/** Earlier servers also answer 401 to a request that they find invalid. */
const isExpiry = (reply: Reply): boolean =>
  reply.status === 401
    ? errorIn(reply)?.error !== 'ValidationFailure'
    : reply.status === 403 && errorIn(reply)?.error === 'TokenError';

/** A 404 from the router, or from another program, and not about a project, a folder or a key. */
const lacksRoute = (reply: Reply): boolean =>
  reply.status === 404 && (errorIn(reply)?.message.startsWith('Route ') ?? true);

/** One identity at a server that speaks Infisical's API. */
export class KmsClient {
  readonly server: Server;
  readonly login: SharedLogin;
  readonly usesServiceToken: boolean;
  readonly #projects = new LRUCache<string, string>({ max: 1000, ttl: SLUG_MS });
  readonly #caller = randomUUID();
  #serviceToken: KmsServiceToken | undefined;
  #routes: Routes = ROUTES.v3;
  #loggedInAt = 0;

  constructor(server: Server, credential: Credential) {
    this.server = server;
    this.usesServiceToken = 'serviceToken' in credential;
    const revoke = (accessToken: string): Promise<void> =>
      server.farewell({ method: 'POST', path: '/v1/auth/token/revoke', json: { accessToken }, caller: this.#caller });
    this.login = new SharedLogin({
      login: () => this.#logIn(credential),
      renew: ({ token }) => this.#grant({ path: '/v1/auth/token/renew', json: { accessToken: token } }),
      revoke: this.usesServiceToken ? undefined : revoke,
    });
  }

  stop(): void {
    void this.login.end();
  }

  /** Gives nothing if the reply still has this ETag. */
  list(scope: KmsScope, etag?: string): Promise<{ list: KmsList; etag: string | undefined } | undefined> {
    const { envSlug, secretsPath, secretName } = scope;
    return this.login.use(async (token) => {
      this.#requireOwnScope(scope);
      const reply = await this.#secrets(scope, true, token, etag);
      if (reply.status === 304) return undefined;
      if (reply.status === 200)
        return { list: this.server.json(secretName ? KmsOne : KmsList, reply), etag: reply.headers.etag };
      // The slug may name another project by now.
      this.#projects.delete(scope.projectSlug ?? '');
      throw this.#refusal(reply, `read ${secretName ? `"${secretName}" in ` : ''}"${secretsPath}" of "${envSlug}"`);
    });
  }

  /** Asks for one key of a folder in the scope's project. The two kinds of 404 differ only in their messages. */
  lookFor(
    scope: KmsScope,
    { environment, path, key }: KeyPlace,
  ): Promise<'exists' | 'no key' | 'no folder' | 'denied'> {
    return this.login.use(async (token) => {
      const reply = await this.#secrets(
        { ...scope, envSlug: environment, secretsPath: path, secretName: key },
        false,
        token,
      );
      if (reply.status === 200) return (this.server.json(KmsOne, reply), 'exists');
      const fault = this.#refusal(reply, `read ${quoted(key)} in ${quoted(path)}`);
      if (fault.reason === 'PermissionDenied') return 'denied';
      if (fault.reason !== 'PathNotFound') throw fault;
      return errorIn(reply)?.message.startsWith('Secret ') ? 'no key' : 'no folder';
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

  #get(path: string, token: string, etag?: string): Promise<Reply> {
    return this.server.call({ path, headers: { ...bearer(token), 'if-none-match': etag }, caller: this.#caller });
  }

  /** Tries the other version of the routes if the server lacks these, and remembers the one that it has. */
  async #getRouted(pathIn: (routes: Routes) => string, token: string, etag?: string): Promise<Reply> {
    const other = this.#routes === ROUTES.v3 ? ROUTES.v4 : ROUTES.v3;
    const reply = await this.#get(pathIn(this.#routes), token, etag);
    if (!lacksRoute(reply)) return reply;
    const second = await this.#get(pathIn(other), token, etag);
    if (lacksRoute(second)) return reply;
    this.#routes = other;
    return second;
  }

  /** Reads the scope, or with `secretName` one key of it. */
  async #secrets(scope: KmsScope, withImports: boolean, token: string, etag?: string): Promise<Reply> {
    const { envSlug, secretsPath, secretName, recursive } = scope;
    const projectId = await this.#projectOf(scope, token);
    const pathIn = ({ secrets, projectField, importsField }: Routes): string => {
      const query = new URLSearchParams({
        [projectField]: projectId,
        environment: envSlug,
        secretPath: secretsPath,
        expandSecretReferences: `${withImports}`,
        [importsField]: `${withImports}`,
        ...(secretName ? { type: 'shared' } : { recursive: `${recursive === true}` }),
      });
      return `${secrets}${secretName ? `/${segmentsOf(secretName)}` : ''}?${query.toString()}`;
    };
    return this.#getRouted(pathIn, token, etag);
  }

  /** The server answers a service token that has one scope, and no glob, from that scope whatever is asked for. */
  #requireOwnScope({ envSlug, secretsPath }: KmsScope): void {
    const [only, another] = this.#serviceToken?.scopes ?? [];
    if (!only || another || GLOB.test(only.secretPath)) return;
    if (only.environment === envSlug && folderPathOf(only.secretPath) === secretsPath) return;
    const cause = `the service token reads only ${quoted(only.secretPath)} of ${quoted(only.environment)}`;
    throw new Fault(
      'PermissionDenied',
      `${cause}; name that in secretsScope, or use a token for "${secretsPath}" of "${envSlug}"`,
    );
  }

  async #logIn(credential: Credential): Promise<Grant> {
    if ('route' in credential) {
      const json = await credential.body();
      this.#loggedInAt = Date.now();
      return this.#grant({ path: `/v1/auth/${credential.route}/login`, json }, credential.lockable);
    }
    const token = credential.serviceToken;
    const reply = await this.#get('/v2/service-token', token.split('.', 3).join('.'));
    this.#serviceToken = this.server.json(KmsServiceToken, this.#accepted(reply));
    return { token, seconds: 0, renewable: false };
  }

  async #grant(call: Call, lockable?: Lockable): Promise<Grant> {
    const reply = this.#accepted(await this.server.logIn({ method: 'POST', caller: this.#caller, ...call }, lockable));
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
    if (lacksRoute(reply)) {
      const cause = `${this.server.origin} does not have Infisical's login route`;
      throw new Fault(
        'RequestRefused',
        `${cause}; set hostAPI to a server with that API, which Hanzo's newer one lacks`,
      );
    }
    if (![400, 401, 403, 404, 422].includes(reply.status)) throw this.server.unexpected(reply, 'log in');
    this.server.json(KmsError, reply);
    throw new Fault(
      'AuthenticationFailed',
      `${this.server.origin} refused the login (${reply.status}); check the credential`,
    );
  }

  async #projectOf({ projectId, projectSlug }: KmsScope, token: string): Promise<string> {
    if (!projectSlug) return projectId || (this.#serviceToken?.workspace ?? '');
    const known = this.#projects.get(projectSlug);
    if (known) return known;
    const reply = await this.#getRouted(({ project }) => `${project}/${segmentsOf(projectSlug)}`, token);
    // Earlier servers answer 500 to a slug that they do not know.
    if (errorIn(reply)?.error === 'Failed to find project by slug')
      throw this.#refusal({ ...reply, status: 404 }, `find the project "${projectSlug}"`);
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
    if (errorIn(reply)?.error === 'ValidationFailure')
      return new Fault(
        'RequestRefused',
        `${origin} finds the request to ${doing} invalid; check secretsScope, or use projectId if the slug is under five characters`,
      );
    if (lacksRoute(reply) || (reply.status !== 403 && reply.status !== 404))
      return this.server.unexpected(reply, doing);
    this.server.json(KmsError, reply);
    return reply.status === 403
      ? new Fault('PermissionDenied', `${origin} does not let the identity ${doing}; grant it there`)
      : new Fault('PathNotFound', `${origin} found nothing when asked to ${doing}; check secretsScope`);
  }
}
