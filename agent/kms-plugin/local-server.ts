import type { Server } from 'node:http';
import express, { type Router } from 'express';
import { Fault, HTTP_STATUS, parse } from '../../api/fault.ts';
import type { LocalCall } from '../../api/wire/kms-calls.ts';
import { answerFaults, newApp, serverOf } from '../../platform/http/server.ts';
import { listenAt } from './socket.ts';

export const answering = <In, Out>(call: LocalCall<In, Out>, answer: (input: In) => Promise<Out>): Router =>
  express.Router().post(call.route, express.json({ limit: '2mb' }), async (request, response) => {
    response.json(await answer(parse(call.input, request.body, 'the request')));
  });

export function serveCalls(path: string, answers: Router[]): Promise<Server> {
  const app = newApp().use(answers);
  app.use(() => {
    throw new Fault('NotFound', `${path} has no such call; its process may be of an older release`);
  });
  app.use(answerFaults((fault, response) => response.status(HTTP_STATUS[fault.outcome]).json(fault)));
  return listenAt(serverOf(app), path);
}
