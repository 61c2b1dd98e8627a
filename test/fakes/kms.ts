// A FAKE of a server that speaks Infisical's API. test/servers compares its answers with a real one's. Events, `hides`
// for one key and the routes of v4 are from later servers' source, and have not been compared.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import express from 'express';

export const PROJECT = { id: 'project-1', slug: 'web-shop' };
const refuse = (response, statusCode, error, message = error) =>
  response.status(statusCode).json({ reqId: 'req-1', statusCode, error, message });

export class FakeKms {
  /** `{environment, secretPath, secretKey, secretValue}` each. */
  secrets = [];
  /** `environment:path` each. A folder outlasts its keys. */
  folders = new Set(['prod:/', 'dev:/']);
  /** Whether the identity's role leaves out a folder, or one key of it. */
  hides = (_place) => false;
  /** The version of the routes that it has. */
  routes = 'v3';
  /** By `environment:path`, the folders that it imports. */
  imports = new Map();
  /** By method, a test of the login's body. */
  logins = {};
  serviceToken;
  serviceScopes = [{ environment: 'prod', secretPath: '/' }];
  lifetime = { expiresIn: 7200, accessTokenMaxTTL: 86_400 };
  /** By route (`login`, `renew`, `list`, `events`, ...), a handler that answers in its place. */
  trouble = {};
  calls = [];
  tokens = new Map();
  streams = new Set();

  async start(tls) {
    const app = express().use(express.json()).set('etag', false);
    const route = (method, path, name, handler, version) =>
      app[method](`/api${path}`, (request, response, next) => {
        if (version && version !== this.routes) return next();
        const call = { name, at: Date.now(), headers: request.headers, query: request.query, body: request.body };
        this.calls.push(call);
        response.on('close', () => (call.status = response.statusCode));
        if (this.trouble[name]) return this.trouble[name](request, response);
        return ['login', 'renew', 'revoke', 'service-token'].includes(name) || this.#admits(request, response)
          ? handler.call(this, request, response)
          : undefined;
      });
    route('post', '/v1/auth/token/renew', 'renew', this.#renew);
    route('post', '/v1/auth/token/revoke', 'revoke', this.#revoke);
    route('post', '/v1/auth/:method/login', 'login', this.#login);
    route('get', '/v2/service-token', 'service-token', this.#describe);
    route('get', '/v2/workspace/:slug', 'project', this.#project, 'v3');
    route('get', '/v1/projects/slug/:slug', 'project', this.#project, 'v4');
    route('get', '/v3/secrets/raw{/:name}', 'list', this.#list, 'v3');
    route('get', '/v4/secrets{/:name}', 'list', this.#list, 'v4');
    route('post', '/v1/events/subscribe/project-events', 'events', this.#subscribe);
    app.use(({ method, url }, response) => refuse(response, 404, 'Not Found', `Route ${method}:${url} not found`));
    this.server = (tls ? createTlsServer(tls, app) : createServer(app)).listen(0, '127.0.0.1');
    await once(this.server, 'listening');
    this.origin = `${tls ? 'https' : 'http'}://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  stop() {
    this.server.close();
    this.server.closeAllConnections();
  }

  named = (name) => this.calls.filter((call) => call.name === name);

  /** Sets keys of a folder, or with `undefined` deletes them, and tells the streams. */
  set(secretPath, values, { environment = 'prod', ...more } = {}) {
    for (let path = secretPath; path; path = path.replace(/\/[^/]*$/, '')) this.folders.add(`${environment}:${path}`);
    for (const [secretKey, secretValue] of Object.entries(values)) {
      const place = { environment, secretPath, secretKey };
      this.secrets = this.secrets.filter((each) => Object.entries(place).some(([field, is]) => each[field] !== is));
      if (secretValue !== undefined) this.secrets.push({ id: randomUUID(), ...place, secretValue, ...more });
      const event = secretValue === undefined ? 'secret:delete' : 'secret:update';
      const data = JSON.stringify({ projectType: 'secret-manager', data: { eventType: event, payload: [place] } });
      const wants = ({ event: name, conditions: { environmentSlug, secretPath: glob } }) =>
        name === event &&
        environmentSlug === environment &&
        (glob.endsWith('/**') ? `${secretPath}/`.startsWith(glob.slice(0, -2)) : glob === secretPath);
      for (const { response, register } of this.streams)
        if (register.some(wants)) response.write(`id: ${Date.now()}\nevent: ${event}\ndata: ${data}\n\n`);
    }
  }

  /** Renames a folder of `prod` that has no folder in it. */
  rename(from, to) {
    this.folders.delete(`prod:${from}`);
    this.folders.add(`prod:${to}`);
    for (const each of this.secrets) if (each.environment === 'prod' && each.secretPath === from) each.secretPath = to;
  }

  cutStreams() {
    for (const { response } of this.streams) response.destroy();
  }

  #admits({ headers }, response) {
    const token = headers.authorization?.replace('Bearer ', '');
    if (token && (token === this.serviceToken || this.tokens.get(token)?.until > Date.now())) return true;
    if (this.tokens.get(token)?.revoked) refuse(response, 401, 'UnauthorizedError', 'No identity access token found');
    else refuse(response, 403, 'TokenError', 'Your token has expired.');
    return false;
  }

  #issue(response, accessToken, born) {
    this.tokens.set(accessToken, { born, until: Date.now() + 1000 * this.lifetime.expiresIn });
    response.json({ accessToken, ...this.lifetime, tokenType: 'Bearer' });
  }

  async #login({ params, body }, response) {
    if (await this.logins[params.method]?.(body)) this.#issue(response, randomUUID(), Date.now());
    else refuse(response, 401, 'UnauthorizedError', 'Invalid credentials');
  }

  #renew({ body: { accessToken } }, response) {
    const { born, until } = this.tokens.get(accessToken) ?? {};
    const { expiresIn, accessTokenMaxTTL } = this.lifetime;
    if (until > Date.now() && Date.now() + 1000 * expiresIn <= born + 1000 * accessTokenMaxTTL)
      this.#issue(response, accessToken, born);
    else refuse(response, 401, 'UnauthorizedError', 'The token has reached its maximum lifetime');
  }

  #revoke({ body: { accessToken } }, response) {
    this.tokens.set(accessToken, { revoked: true });
    response.json({ message: 'Successfully revoked access token' });
  }

  #describe({ headers }, response) {
    if (this.serviceToken && headers.authorization === `Bearer ${this.serviceToken.split('.', 3).join('.')}`)
      response.json({ workspace: PROJECT.id, scopes: this.serviceScopes });
    else refuse(response, 401, 'UnauthorizedError');
  }

  #project({ params }, response) {
    if (params.slug.length < 5) refuse(response, 401, 'ValidationFailure', [{ code: 'too_small' }]);
    else if (params.slug === PROJECT.slug)
      response.json({ ...PROJECT, name: 'Shop', orgId: 'org-1', environments: [] });
    else refuse(response, 500, 'Failed to find project by slug', 'Something went wrong');
  }

  #list({ params: { name }, query, headers }, response) {
    const [projectId, withImports] =
      this.routes === 'v4' ? [query.projectId, query.includeImports] : [query.workspaceId, query.include_imports];
    const pinned = headers.authorization === `Bearer ${this.serviceToken}` && this.serviceScopes.length === 1;
    const { environment, secretPath = '/' } = pinned ? this.serviceScopes[0] : query;
    const { recursive } = query;
    if (projectId !== PROJECT.id || (recursive !== 'true' && this.hides({ environment, secretPath, secretKey: name })))
      return refuse(response, 403, 'PermissionDenied');
    if (name && !this.folders.has(`${environment}:${secretPath}`))
      return refuse(response, 404, 'Create secret', 'Folder not found for the given environment slug & secret path');
    const within = (env, path, deep) =>
      this.secrets
        .filter((each) => each.environment === env && !this.hides(each))
        .filter((each) => each.secretPath === path || (deep && each.secretPath.startsWith(path.replace(/\/?$/, '/'))))
        .map((each) => ({
          workspace: PROJECT.id,
          version: 1,
          type: 'shared',
          secretValueHidden: false,
          tags: [],
          ...each,
        }));
    const secrets = within(environment, secretPath, recursive === 'true');
    const imports = (withImports === 'true' ? (this.imports.get(`${environment}:${secretPath}`) ?? []) : [])
      .filter((path) => this.folders.has(`${environment}:${path}`) && !this.hides({ environment, secretPath: path }))
      .map((path) => ({
        secretPath: path,
        environment,
        folderId: 'folder-1',
        secrets: within(environment, path).map(({ secretPath: _own, ...each }) => each),
      }));
    if (name) {
      const secret = [...imports.flatMap((each) => each.secrets), ...secrets].findLast(
        ({ secretKey }) => secretKey === name,
      );
      return secret ? response.json({ secret }) : refuse(response, 404, 'NotFound', 'Secret not found');
    }
    const etag = `"${createHash('sha256')
      .update(JSON.stringify([secrets, imports]))
      .digest('hex')}"`;
    if (headers['if-none-match'] === etag) return response.status(304).end();
    return response.set('etag', etag).json({ secrets, imports });
  }

  #subscribe({ body: { register } }, response) {
    const stream = { response, register };
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('event: ping\n\n');
    const pings = setInterval(() => response.write('event: ping\n\n'), 15_000);
    this.streams.add(stream);
    response.on('close', () => (clearInterval(pings), this.streams.delete(stream)));
  }
}

/** Ways for a route to fail. */
export const TROUBLE = {
  tokenError: (_request, response) => refuse(response, 403, 'TokenError'),
  denied: (_request, response) => refuse(response, 403, 'PermissionDenied'),
  limited: (seconds) => (_request, response) =>
    refuse(response.set('retry-after', `${seconds}`), 429, 'RateLimitExceeded'),
  limitedAs500: (_request, response) =>
    refuse(response.set({ 'retry-after': '60', 'x-ratelimit-remaining': '0' }), 500, 'InternalServerError'),
  broken: (message) => (_request, response) => refuse(response, 500, 'InternalServerError', message),
  plan: (_request, response) => refuse(response, 400, 'BadRequest', 'Events are not available on your current plan.'),
  hang: () => undefined,
  html: (text) => (_request, response) => response.type('html').send(`<!doctype html><p>${text}</p>`),
  oversized: (_request, response) => response.json({ secrets: [], padding: 'x'.repeat(9 * 2 ** 20) }),
  cut: (_request, response) => response.writeHead(200).write('{"secrets":[', () => response.destroy()),
};
