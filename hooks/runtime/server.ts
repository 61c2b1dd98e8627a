import { createHash, timingSafeEqual } from 'node:crypto';
import express, { type Express } from 'express';
import { Fault, HTTP_STATUS } from '../../api/fault.ts';
import { answerFaults, bearerOf, isConnected, newApp, sendJson } from '../../platform/http/server.ts';
import { logFault } from '../../platform/log.ts';
import { GAVE_UP, type Metrics } from '../metrics/metrics.ts';
import type { Hook } from './hook.ts';

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();
export const sameText = (a: string, b: string): boolean => timingSafeEqual(sha256(a), sha256(b));

/** What Metacontroller calls. Whoever can call a hook can read any secret, so every request needs the token. */
export function hookApp(byName: ReadonlyMap<string, Hook>, token: string, metrics: Pick<Metrics, 'timeHook'>): Express {
  const app = newApp();
  const wanted = sha256(token);
  // Before the token is checked, so that an engine with an outdated one counts as failing.
  app.post('/hooks/:name/sync', (request, response, next) => {
    const stop = byName.has(request.params.name) ? metrics.timeHook(request.params.name) : undefined;
    response.on('close', () => stop?.(response.writableEnded ? response.statusCode : GAVE_UP));
    next();
  });
  app.use((request, _response, next) => {
    if (timingSafeEqual(sha256(bearerOf(request) ?? ''), wanted)) return next();
    throw new Fault('Unauthenticated', 'the hook token is required');
  });
  app.post('/hooks/:name/:step', express.json({ limit: '32mb' }), async (request, response, next) => {
    const [hook, { step }] = [byName.get(request.params.name), request.params];
    if (hook && step === 'customize') return sendJson(response, hook.customize(request.body));
    if (!hook || step !== 'sync') return next();
    const answer = await hook
      .sync(request.body, () => isConnected(request))
      .catch((error: unknown) => {
        throw logFault(error, 'a hook failed', { hook: hook.name });
      });
    if (answer.code === 200) return sendJson(response, answer.body);
    return void response.writeHead(429, { 'retry-after': `${answer.retryAfter}`, 'content-length': 0 }).end();
  });
  // Metacontroller copies the body of a failure into an Event, so it holds the reason alone.
  app.use(
    answerFaults((fault, response) => response.status(HTTP_STATUS[fault.outcome]).type('text').send(fault.reason)),
  );
  return app;
}
