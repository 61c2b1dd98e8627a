import type { Server } from 'node:http';
import express from 'express';
import { Fault, HTTP_STATUS, parse } from '../../api/fault.ts';
import {
  CALL_ROUTE,
  type CallName,
  CALLS,
  type Handlers,
  isCallName,
  KNOWS_FORMAT,
  type Out,
  WATCH_ROUTE,
} from '../../api/wire/agent.ts';
import type { Certified } from '../../platform/http/certificate.ts';
import { answerFaults, bearerOf, newApp, sendJson, serverOf } from '../../platform/http/server.ts';
import type { Feed } from './feed.ts';

const BODY_BYTES = 128 * 1024 * 1024;

export interface AgentServerOptions {
  certified: Certified;
  checkCaller: (token: string | undefined) => Promise<void>;
  handlers: Handlers<CallName>;
  feed: Feed;
}

function dispatch<N extends CallName>(handlers: Handlers<CallName>, name: N, body: unknown): Promise<Out<N>> {
  return handlers[name](parse(CALLS[name].input, body, 'the request'));
}

export function agentServer({ certified: { cert, key }, checkCaller, handlers, feed }: AgentServerOptions): Server {
  const app = newApp();
  app.use((request, _response, next) => checkCaller(bearerOf(request)).then(() => next()));
  app.get(WATCH_ROUTE, ({ url }, response) =>
    feed.subscribe(response.type('application/x-ndjson'), !url.includes(KNOWS_FORMAT)),
  );
  app.post(`${CALL_ROUTE}/:name`, express.json({ limit: BODY_BYTES }), async (request, response) => {
    const { name } = request.params;
    if (!isCallName(name)) throw new Fault('NotFound', 'this agent has no such call; it may be of an older release');
    sendJson(response, await dispatch(handlers, name, request.body));
  });
  app.use(answerFaults((fault, response) => response.status(HTTP_STATUS[fault.outcome]).json(fault)));
  return serverOf(app, { cert, key, minVersion: 'TLSv1.3', noDelay: true });
}
