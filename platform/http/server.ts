import { once } from 'node:events';
import { createServer, IncomingMessage, type Server, ServerResponse } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import { setImmediate as nextTurn } from 'node:timers/promises';
import express, { type ErrorRequestHandler, type Express, type Request, type Response } from 'express';
import { codeOf, Fault } from '../../api/fault.ts';
import { logFault } from '../log.ts';

export function newApp(): Express {
  return express().disable('x-powered-by').disable('etag');
}

/**
 * express changes the prototype of each request and response, which slows all of Node's code that touches them. So they
 * are made with the prototypes that it will give them.
 */
export function serverOf(app: Express, tls?: ServerOptions): Server {
  class Incoming extends IncomingMessage {}
  class Outgoing<R extends IncomingMessage> extends ServerResponse<R> {}
  Object.setPrototypeOf(Incoming.prototype, app.request);
  Object.setPrototypeOf(Outgoing.prototype, app.response);
  Object.assign(app, { request: Incoming.prototype, response: Outgoing.prototype });
  const classes = { IncomingMessage: Incoming, ServerResponse: Outgoing };
  return tls ? createTlsServer({ ...tls, ...classes }, app) : createServer(classes, app);
}

export function bearerOf(request: Request): string | undefined {
  return /^Bearer (\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
}

/** Whether the caller is still there. After a stall of this process, a hang-up may be among the input still to be read. */
export async function isConnected({ socket }: IncomingMessage): Promise<boolean> {
  // The first turn may end before any more input is read.
  await nextTurn();
  await nextTurn();
  return socket.readable;
}

/** For the busiest routes: express's own `json` parses and rebuilds the content type, and writes in two pieces. */
export function sendJson(response: Response, body: unknown): void {
  const text = JSON.stringify(body);
  response.writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) }).end(text);
}

/** The body parser's errors are the caller's mistakes, and can quote the body. */
export function faultOf(error: unknown): Fault {
  if (error instanceof Error && 'type' in error && error.type === 'entity.too.large' && 'limit' in error) {
    return new Fault('InvalidInput', `the request is larger than ${Number(error.limit)} bytes`);
  }
  if (error instanceof Error && 'status' in error && Number(error.status) < 500) {
    return new Fault('InvalidInput', 'the request is not a well-formed URL with a JSON body');
  }
  return error instanceof Fault ? error : logFault(error, 'a request failed');
}

/** Replaces express's own error page, which quotes the request's body. */
export function answerFaults(answer: (fault: Fault, response: Response) => void): ErrorRequestHandler {
  return (error, _request, response, _next) => {
    if (response.headersSent) response.destroy();
    else answer(faultOf(error), response);
  };
}

/** Listens on `HOST:PORT` or `:PORT`. */
export async function listen(server: Server, address: string): Promise<Server> {
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(address) ?? [];
  if (port === undefined) throw new Fault('InvalidInput', `"${address}" is not an address; write HOST:PORT or :PORT`);
  // Go's clients keep a connection idle for 90 s. Closing it sooner can cut off a request.
  server.keepAliveTimeout = 120_000;
  await once(server.listen(Number(port), host || undefined), 'listening').catch((error: unknown) => {
    throw new Fault('InvalidInput', `cannot listen on ${address}: ${codeOf(error)}`);
  });
  return server;
}

/** Lets requests under way finish, for a few seconds. */
export async function close(server: Server): Promise<void> {
  const cutOff = setTimeout(() => server.closeAllConnections(), 3000);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(cutOff);
}
