import { promisify } from 'node:util';
import express, { type Express, type Request, type Response } from 'express';
import * as z from 'zod';
import { Fault, HTTP_STATUS, parse } from '../../api/fault.ts';
import { API_CA, keyOf } from '../../api/names.ts';
import { Path } from '../../api/secret.ts';
import { openApi } from '../../api/wire/openapi.ts';
import { healthOf } from '../../api/wire/replies.ts';
import { REST_PREFIX } from '../../api/wire/rest.ts';
import {
  type BodyOf,
  type Codes,
  type ReplyOf,
  REST_LIMITS,
  type Right,
  ROUTE_NAMES,
  type RouteName,
  ROUTES,
} from '../../api/wire/routes.ts';
import type { UserInfo } from '../../api/wire/sign-in.ts';
import { isPrivate } from '../../platform/http/optional-tls.ts';
import { answerFaults, bearerOf, faultOf, isConnected, newApp } from '../../platform/http/server.ts';
import { version } from '../../platform/package.ts';
import { audit, type Audited } from '../audit.ts';
import { rateLimit } from '../runtime/rate.ts';
import { deviceRefOf } from '../providers/hsm/access.ts';
import type { Pools } from '../providers/hsm/pools.ts';
import { webRouter } from '../web/router.ts';
import type { GuardedRoute, Handlers } from './call.ts';
import type { Callers } from './caller.ts';
import { answerFailure } from './failure.ts';
import { poolReplyOf } from './pool-routes.ts';
import { Reach, type Rights } from './rights.ts';

async function bodyOf<N extends RouteName>(name: N, request: Request, response: Response): Promise<BodyOf<N>> {
  const { body, bodyBytes: limit = REST_LIMITS.bodyBytes } = ROUTES[name];
  await promisify(express.json({ limit, type: () => true }))(request, response);
  return parse(body, request.body ?? {}, 'the request');
}

/** A restore names its path in the body, and every write its version in the reply. */
const Subject = z.object({ path: Path.optional(), version: z.int().optional() }).catch({});

export function restApp(handlers: Handlers<GuardedRoute>, pools: Pools, callers: Callers, rights: Rights): Express {
  const app = newApp();
  const codesOf = new WeakMap<Response, Codes | undefined>();
  const countRequest = rateLimit(REST_LIMITS.requests, 'requests');

  function serve<N extends RouteName>(
    name: N,
    handle: (request: Request, response: Response, line: Audited) => Promise<ReplyOf<N>>,
  ): void {
    const { method, path, status = 200, message, codes, right } = ROUTES[name];
    app[method](REST_PREFIX + path, async (request, response) => {
      codesOf.set(response.status(status), codes);
      const line: Audited = { user: '', action: name, device: '', path: Path.safeParse(request.params['path']).data };
      const data = await handle(request, response, line).catch((error: unknown) => {
        const fault = faultOf(error);
        audit({ ...line, status: HTTP_STATUS[fault.outcome] }, fault);
        throw fault;
      });
      if (right !== 'none') audit({ ...line, status: response.statusCode, version: Subject.parse(data).version });
      response.json(message ? { success: true, message, data } : data);
    });
  }

  async function identify(request: Request): Promise<UserInfo> {
    const token = bearerOf(request);
    if (!token)
      throw new Fault('Unauthenticated', "a session or a ServiceAccount's token is required, as a bearer token");
    return callers.identify(token, request.ip ?? '');
  }

  // oxlint-disable-next-line typescript/no-unnecessary-type-parameters -- it ties a route's body to its handler
  function guard<N extends GuardedRoute>(name: N, right: Right): void {
    const route = ROUTES[name];
    serve(name, async (request, response, line) => {
      const { params, query } = request;
      const caller = await identify(request);
      countRequest((line.user = caller.username));

      const named = deviceRefOf(query['device'], 'device');
      const chosen = pools.choose(route.anyDevice ? pools.active[0]?.metadata : named);
      const candidates = route.anyDevice ? pools.active : [chosen.device];
      line.device = candidates.map(({ metadata }) => keyOf(metadata)).join();
      const reaches = await Promise.all(candidates.map((device) => rights(caller, right, device)));
      const permitted = reaches.filter(({ namespaces }) => namespaces.length > 0);
      const reach = permitted[0] ?? new Reach(chosen.device, caller, right, []);
      reach.require(line.path);
      const path = route.path.includes(':path') ? parse(Path, params['path'], 'the path') : '';

      const body = await bodyOf(name, request, response);
      line.path ??= Subject.parse(body).path;
      return handlers[name]({
        caller,
        reach,
        device: reach.device,
        devices: permitted.map(({ device }) => device),
        pool: pools.choose(reach.device.metadata).client,
        path,
        params,
        query,
        body,
        partial: () => void response.status(206),
        isWaiting: () => isConnected(request),
      });
    });
  }

  app.use(({ socket, path }, response, next) => {
    response.set('cache-control', 'no-store');
    // A port-forward arrives on loopback. The health route takes no token, and gives no value.
    if (isPrivate(socket) || path === REST_PREFIX + ROUTES.health.path) return next();
    const fix = `use https:// with the certificate in ConfigMap ${API_CA}, or a port-forward`;
    throw new Fault('Forbidden', `plain HTTP would show tokens and values to the network; ${fix}`);
  });
  app.use(webRouter());
  let document: object | undefined;
  app.get(`${REST_PREFIX}/openapi.json`, (_request, response) => void response.json((document ??= openApi(version()))));

  serve('health', async () => {
    const states = pools.active.flatMap(({ metadata }) => pools.clientOf(metadata)?.state ?? []);
    return healthOf(
      states.map((state) => poolReplyOf(state, false)),
      new Date(),
    );
  });
  serve('signIn', async (request, response) =>
    callers.signInAccount((await bodyOf('signIn', request, response)).k8s_token, request.ip ?? ''),
  );
  serve('signInPerson', async (request, response) =>
    callers.signInPerson(await bodyOf('signInPerson', request, response)),
  );
  for (const name of ROUTE_NAMES) {
    const { right } = ROUTES[name];
    if (name !== 'health' && name !== 'signIn' && name !== 'signInPerson' && right !== 'none') guard(name, right);
  }

  app.use(async (request) => {
    await identify(request);
    throw new Fault('NotFound', 'there is no such route; write a slash in a path as %2F');
  });
  app.use(answerFaults((fault, response) => answerFailure(fault, response, codesOf.get(response))));
  return app;
}
