import { Agent as HttpAgent, type IncomingMessage } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { LookupFunction } from 'node:net';
import { codeOf, Fault } from '../../api/fault.ts';
import { type Exchange, type Reply, send } from './client.ts';

export type FailureKind =
  'timeout' | 'certificate' | 'handshake' | 'invalidHeader' | 'unreachable' | 'redirect' | 'cut' | 'tooLarge';

/** Why there is no reply. It holds nothing that the server sent. Each caller turns it into a Fault with its own fix. */
export class RequestFailure extends Error {
  constructor(
    readonly kind: FailureKind,
    /** Node's own, such as ECONNREFUSED. */
    readonly code: string = kind,
  ) {
    super(kind);
  }
}

export interface ExternalOptions {
  tls: Pick<Exchange, 'secureContext' | 'ca' | 'servername' | 'rejectUnauthorized'>;
  keepAlive?: boolean;
  /** How many redirects to follow. Without it, a redirect is an answer like any other. */
  redirects?: number;
  /** Asked before each request, and each redirect. It may refuse with a Fault, or pin the host's addresses. */
  guard?: (url: URL) => Promise<LookupFunction | undefined>;
}

export interface ExternalRequest {
  method: string;
  headers: Record<string, string | undefined>;
  json?: object;
  signal: AbortSignal;
}

function kindOf(code: string): FailureKind {
  if (code === 'ERR_INVALID_CHAR') return 'invalidHeader';
  if (/CERT|SIGNATURE|ISSUER/.test(code)) return 'certificate';
  return /^ERR_(TLS|SSL)|^EPROTO$/.test(code) ? 'handshake' : 'unreachable';
}

function failureOf(error: unknown, signal: AbortSignal, kind = kindOf(codeOf(error))): Error {
  if (error instanceof Fault || error instanceof RequestFailure) return error;
  return new RequestFailure(signal.aborted ? 'timeout' : kind, codeOf(error));
}

/** HTTP to a server that is not part of this project, and so is trusted with neither our time nor our memory. */
export class ExternalClient {
  readonly #options: ExternalOptions;
  readonly #agents: Record<string, HttpAgent> = {};
  readonly #stopped = new AbortController();

  constructor(options: ExternalOptions) {
    this.#options = options;
    // Idle connections are dropped before a server would, since a POST on one that is closing cannot be repeated.
    const pooling = { keepAlive: true, timeout: 4000 };
    if (options.keepAlive) this.#agents = { 'http:': new HttpAgent(pooling), 'https:': new HttpsAgent(pooling) };
  }

  stop(): void {
    this.#stopped.abort();
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  /** Resolves once the answer's headers are there. Fails with a RequestFailure, or with the guard's Fault. */
  open(url: URL, request: ExternalRequest): Promise<IncomingMessage> {
    return this.#follow(url, request, this.#options.redirects).catch((error: unknown) => {
      throw failureOf(error, request.signal);
    });
  }

  /** The rest of an answer. Fails with a RequestFailure. */
  async read(response: IncomingMessage, signal: AbortSignal, mostBytes: number): Promise<Reply> {
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of response) {
        chunks.push(Buffer.from(chunk));
        size += Buffer.byteLength(chunk);
        if (size > mostBytes) throw new RequestFailure('tooLarge');
      }
    } catch (error) {
      throw failureOf(error, signal, 'cut');
    }
    return { status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks).toString() };
  }

  async #follow(url: URL, request: ExternalRequest, redirectsLeft: number | undefined): Promise<IncomingMessage> {
    const { method, headers, json, signal } = request;
    this.#stopped.signal.throwIfAborted();
    const response = await send(url, {
      ...this.#options.tls,
      method,
      headers: Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined)),
      body: json && JSON.stringify(json),
      agent: this.#agents[url.protocol] ?? false,
      lookup: await this.#options.guard?.(url),
      signal,
    });
    const { location } = response.headers;
    const redirecting = [307, 308, ...(method === 'GET' ? [301, 302] : [])].includes(response.statusCode ?? 0);
    if (!location || !redirecting || redirectsLeft === undefined) return response;
    response.destroy();
    // The request carries a credential.
    const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (!next || redirectsLeft === 0 || (next.protocol !== 'https:' && next.origin !== url.origin))
      throw new RequestFailure('redirect');
    return this.#follow(next, request, redirectsLeft - 1);
  }
}
