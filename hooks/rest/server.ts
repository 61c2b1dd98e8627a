import { promisify } from 'node:util';
import express, { type Express, type Request, type Response } from 'express';
import { Fault, isFault, parse } from '../../api/fault.ts';
import type { HSMDevice } from '../../api/kinds/hsm-device.ts';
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
import { isPrivate } from '../../platform/http/optional-tls.ts';
import { answerFaults, bearerOf, isConnected, newApp } from '../../platform/http/server.ts';
import { log } from '../../platform/log.ts';
import { version } from '../../platform/package.ts';
import { rateLimit } from '../runtime/rate.ts';
import { deviceRefOf, requireGrant } from '../providers/hsm/access.ts';
import type { Pools } from '../providers/hsm/pools.ts';
import { webRouter } from '../web/router.ts';
import type { GuardedRoute, Handlers } from './call.ts';
import type { Caller, Callers } from './caller.ts';
import { answerFailure } from './failure.ts';
import { poolReplyOf } from './pool-routes.ts';

async function bodyOf<N extends RouteName>(name: N, request: Request, response: Response): Promise<BodyOf<N>> {
  const { body, bodyBytes: limit = REST_LIMITS.bodyBytes } = ROUTES[name];
  await promisify(express.json({ limit, type: () => true }))(request, response);
  return parse(body, request.body ?? {}, 'the request');
}

export function restApp(handlers: Handlers<GuardedRoute>, pools: Pools, callers: Callers): Express {
  const app = newApp();
  const codesOf = new WeakMap<Response, Codes | undefined>();
  const countRequest = rateLimit(REST_LIMITS.requests, 'requests');

  function serve<N extends RouteName>(
    name: N,
    handle: (request: Request, response: Response) => Promise<ReplyOf<N>>,
  ): void {
    const { method, path, status = 200, message, codes } = ROUTES[name];
    app[method](REST_PREFIX + path, async (request, response) => {
      codesOf.set(response.status(status), codes);
      const data = await handle(request, response);
      response.json(message ? { success: true, message, data } : data);
    });
  }

  async function identify(request: Request): Promise<Caller> {
    const token = bearerOf(request);
    if (!token) throw new Fault('Unauthenticated', "a ServiceAccount's token is required, as a bearer token");
    const caller = await callers.identify(token, request.ip ?? '');
    countRequest(caller.user);
    return caller;
  }

  /** Those of `devices` on which the caller has the right. There is at least one. */
  async function permitted(caller: Caller, right: Right, devices: HSMDevice[]): Promise<HSMDevice[]> {
    const verdicts = await Promise.allSettled(
      devices.map(({ metadata }) => callers.authorize(caller, right, metadata)),
    );
    const refusals = verdicts.flatMap((verdict): unknown[] => (verdict.status === 'rejected' ? [verdict.reason] : []));
    const failure = refusals.find((refusal) => !isFault(refusal, 'Forbidden'));
    if (failure || refusals.length === devices.length) throw failure ?? refusals[0];
    return devices.filter((_, at) => verdicts[at]?.status === 'fulfilled');
  }

  // oxlint-disable-next-line typescript/no-unnecessary-type-parameters -- it ties a route's body to its handler
  function guard<N extends GuardedRoute>(name: N, right: Right): void {
    const route = ROUTES[name];
    serve(name, async (request, response) => {
      const caller = await identify(request);
      const audit = { user: caller.user, action: name, device: '', path: '' };
      response.on('close', () => log.info({ ...audit, status: response.statusCode }, 'request'));

      const named = deviceRefOf(request.query['device'], 'device');
      const candidates = route.anyDevice && pools.active.length > 0 ? pools.active : [pools.choose(named).device];
      audit.device = candidates.map(({ metadata }) => keyOf(metadata)).join();
      const hasPath = route.path.includes(':path');
      audit.path = Path.safeParse(request.params['path']).data ?? '';
      const devices = await permitted(caller, right, candidates);
      const { device, client: pool } = pools.choose(devices[0]?.metadata);
      if (hasPath) {
        requireGrant(device, caller.namespace, parse(Path, request.params['path'], 'the path'), right !== 'get');
      } else if (right === 'administer' && caller.namespace !== device.metadata.namespace) {
        // A backup holds every path, and a PIN guards them all.
        throw new Fault(
          'Forbidden',
          `only an account in namespace ${device.metadata.namespace} may administer this pool`,
        );
      }

      const { params, query } = request;
      const body = await bodyOf(name, request, response);
      return handlers[name]({
        caller,
        device,
        devices,
        pool,
        path: audit.path,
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
    callers.exchange((await bodyOf('signIn', request, response)).k8s_token, request.ip ?? ''),
  );
  for (const name of ROUTE_NAMES) {
    const { right } = ROUTES[name];
    if (name !== 'health' && name !== 'signIn' && right !== 'none') guard(name, right);
  }

  app.use(async (request) => {
    await identify(request);
    throw new Fault('NotFound', 'there is no such route; write a slash in a path as %2F');
  });
  app.use(answerFaults((fault, response) => answerFailure(fault, response, codesOf.get(response))));
  return app;
}
