import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import type { SecureContext } from 'node:tls';
import { codeOf } from '../../api/fault.ts';

export interface Exchange extends RequestOptions {
  body?: string;
  secureContext?: SecureContext;
}

/** Sends a request, and resolves once the answer's headers have arrived. */
export async function send(
  url: URL,
  { body, ...options }: Exchange,
  onRequest?: (request: ClientRequest) => void,
): Promise<IncomingMessage> {
  const request = (url.protocol === 'https:' ? https : http).request(url, options);
  onRequest?.(request);
  try {
    return await new Promise<IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', reject);
      if (body !== undefined) request.setHeader('content-length', Buffer.byteLength(body));
      request.end(body);
    });
  } catch (error) {
    // The server may have closed an idle connection just as it was reused.
    const stale = request.reusedSocket && codeOf(error) === 'ECONNRESET' && (options.method ?? 'GET') === 'GET';
    if (!stale) throw error;
    return send(url, { body, ...options }, onRequest);
  }
}

export interface Reply {
  status: number;
  headers: IncomingMessage['headers'];
  body: string;
}

const textOf = (response: IncomingMessage): Promise<string> =>
  new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
    response.on('end', () => resolve(Buffer.concat(chunks).toString()));
  });

/** A request and its whole answer. Unlike `AbortSignal.timeout`, `timeoutMs` leaves no timer behind. */
export async function exchange(url: URL, options: Exchange, timeoutMs?: number): Promise<Reply> {
  let underWay: ClientRequest | IncomingMessage | undefined;
  const giveUp = (): unknown => underWay?.destroy(Object.assign(new Error('timed out'), { code: 'ABORT_ERR' }));
  const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs).unref();
  try {
    const response = await send(url, options, (request) => (underWay = request));
    underWay = response;
    return { status: response.statusCode ?? 0, headers: response.headers, body: await textOf(response) };
  } finally {
    clearTimeout(timer);
  }
}

/** The lines of a streamed answer. A last line without its newline was cut short, and is dropped. */
export async function* linesOf(response: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const lines = String(chunk).split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield* lines;
  }
}

export const networkCause = (error: unknown): string => (codeOf(error) === 'ABORT_ERR' ? 'timed out' : codeOf(error));
