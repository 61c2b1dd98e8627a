// Serves the page on this machine, and passes its calls on under the person's name. The browser never has their session.
import { randomBytes } from 'node:crypto';
import express, { type Express } from 'express';
import open from 'open';
import * as z from 'zod';
import { Fault, isFault } from '../api/fault.ts';
import { REST_PREFIX, SignInRequest } from '../api/wire/rest.ts';
import { REST_LIMITS, ROUTES } from '../api/wire/routes.ts';
import { digestOf } from '../api/wire/sign-in.ts';
import { answerFailure, webRouter } from '../hooks/entry/web.ts';
import type { Reply } from '../platform/http/client.ts';
import { answerFaults, bearerOf, listen, newApp, serverOf } from '../platform/http/server.ts';
import { terminated } from '../platform/schedule.ts';
import { type RestClient, restClient } from './backend/rest-client.ts';
import { emit, warn } from './output.ts';
import type { Globals } from './plugin.ts';

/** After this, the page asks for a new link. */
const SESSION_MS = 12 * 3_600_000;
const newSecret = (): string => randomBytes(32).toString('base64url');

/** A tunnel leads to one Pod, so it is made again once that has gone. */
function reconnecting(first: RestClient, globals: Globals): RestClient['send'] {
  let current: Promise<RestClient> | undefined = Promise.resolve(first);
  return async (...request) => {
    const used = (current ??= restClient(globals));
    try {
      return await (await used).send(...request);
    } catch (error) {
      if (current === used) current = undefined;
      used.then(({ close }) => close(), String);
      // A 401 would have the page ask for a token, and it is the terminal that must sign in again.
      throw isFault(error, 'Unauthenticated') ? new Fault('ServerUnreachable', error.message) : error;
    }
  };
}

/** `redeem` uses up the code in a link. */
function pageApp(user: string, send: RestClient['send'], redeem: (code: string) => boolean): Express {
  const [app, sessions] = [newApp(), new Map<string, number>()];
  app.use(({ headers: { host = '' } }, response, next) => {
    response.set('cache-control', 'no-store');
    // Another site can point its own name at this machine.
    if (!/^(127\.0\.0\.1|localhost):\d+$/.test(host)) throw new Fault('Forbidden', 'use the address that was printed');
    next();
  });
  app.use(webRouter());
  app.post(REST_PREFIX + ROUTES.signIn.path, express.json(), (request, response) => {
    if (!redeem(SignInRequest.safeParse(request.body).data?.k8s_token ?? ''))
      throw new Fault('Unauthenticated', 'this link has been used; open the newest one that `kubectl hsm web` printed');
    const [token, end] = [newSecret(), Date.now() + SESSION_MS];
    sessions.set(digestOf(token), end);
    response.json({ token, user, expires_at: new Date(end).toISOString(), token_type: 'Bearer' });
  });
  app.use(`${REST_PREFIX}/hsm`, (request, _response, next) => {
    if (Date.now() < (sessions.get(digestOf(bearerOf(request) ?? '')) ?? 0)) return next();
    throw new Fault('Unauthenticated', 'the session has ended');
  });
  const text = express.text({ limit: REST_LIMITS.bodyBytes, type: () => true });
  app.use(`${REST_PREFIX}/hsm`, text, async ({ method, originalUrl, body }, response) => {
    const reply: Reply = await send(method, originalUrl, z.string().optional().parse(body) || undefined);
    response.status(reply.status).type('json').send(reply.body);
  });
  app.use(answerFaults(answerFailure));
  return app;
}

export async function web(globals: Globals, options: { open: boolean; port: number }): Promise<void> {
  if (globals.module) throw new Fault('InvalidInput', 'the page needs a cluster; leave out --module');
  const client = await restClient(globals);
  const { user } = await client.ask('devices', undefined);
  // A link passes through a command line, which other users can see. So it works once, and is then replaced.
  let code = newSecret();
  const link = (): string => {
    const { port } = z.object({ port: z.int() }).parse(server.address());
    const fragment = new URLSearchParams({ ...(globals.device && { device: globals.device }), code });
    return `http://127.0.0.1:${port}/web/#${fragment.toString()}`;
  };
  function redeem(given: string): boolean {
    if (digestOf(given) !== digestOf(code)) return false;
    code = newSecret();
    void emit(`The page is open. For another tab: ${link()}\n`);
    return true;
  }
  const app = pageApp(user, reconnecting(client, globals), redeem);
  const server = await listen(serverOf(app), `127.0.0.1:${options.port}`);
  await emit(`Serving the page as ${user}, until Ctrl-C: ${link()}\n`);
  if (options.open) await open(link()).catch(() => warn('no browser starts; open that link yourself'));
  await terminated();
}
