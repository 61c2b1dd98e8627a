import { Agent as HttpAgent, type IncomingMessage } from 'node:http';
import { Agent } from 'node:https';
import { createSecureContext, rootCertificates } from 'node:tls';
import pLimit from 'p-limit';
import type { z } from 'zod';
import { codeOf, Fault, parseJson } from '../../../api/fault.ts';
import { type Reply, send } from '../../../platform/http/client.ts';
import type { Guard } from './guard.ts';

export const SERVER_LIMITS = { seconds: 10, replyBytes: 8 * 1024 * 1024, redirects: 1, calls: 16 };
const LONGEST_RETRY_AFTER = 3600;

export interface Endpoint {
  url: string;
  /** PEM. With `systemRoots` it is trusted beside the system's, and otherwise alone. */
  ca?: string;
  systemRoots?: boolean;
  serverName?: string;
  cert?: string;
  key?: string;
  /** The operator runs this server itself, and took its address from the Pod. It needs no grant. */
  own?: boolean;
}

export interface Call {
  method?: 'GET' | 'POST';
  /** Added to the endpoint's URL. Whatever a user wrote in it has been through `segmentsOf`. */
  path: string;
  headers?: Record<string, string | undefined>;
  json?: object;
  mostBytes?: number;
  /** A 429 is an answer, and not a request to wait. */
  any429?: boolean;
}

/** A user's text as part of a path. A URL would resolve "." and "..", however they are escaped. */
export function segmentsOf(...names: string[]): string {
  if (names.some((name) => /^\.{0,2}$/.test(name)))
    throw new Fault('InvalidInput', 'a name in a path cannot be empty, "." or ".."');
  return names.map(encodeURIComponent).join('/');
}

/** A server's URL as a user wrote it, without a slash at its end. It is not quoted, since it may hold a password. */
export function baseUrlOf(text: string, field: string): string {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !(url.username || url.password || url.search || url.hash))
    return url.origin + url.pathname.replace(/\/+$/, '');
  throw new Fault('InvalidInput', `${field} must be an https or http URL, with no user name, password or query`);
}

function secondsToWait(header: string | undefined): number {
  const seconds = /^\d+$/.test(header ?? '') ? Number(header) : (Date.parse(header ?? '') - Date.now()) / 1000;
  return Math.min(LONGEST_RETRY_AFTER, Number.isNaN(seconds) ? 60 : Math.max(1, seconds));
}

/** Someone else's HTTP server, behind the guard. Nothing that it sends is ever quoted: that could be a value. */
export class Server {
  readonly origin: string;
  /** Until then it has asked not to be called. */
  notBefore = 0;
  readonly #endpoint: Endpoint;
  readonly #guard: Guard;
  readonly #count: (outcome: string) => void;
  readonly #agents: Record<string, HttpAgent>;
  readonly #limit = pLimit(SERVER_LIMITS.calls);
  readonly #stopped = new AbortController();

  constructor(endpoint: Endpoint, guard: Guard, count: (outcome: string) => void = () => undefined) {
    const { url, ca, systemRoots, cert, key } = endpoint;
    this.origin = new URL(url).origin;
    this.#endpoint = endpoint;
    this.#guard = guard;
    this.#count = count;
    // Idle connections are dropped before a server would, since a POST on one that is closing cannot be repeated.
    const pooling = { keepAlive: true, timeout: 4000 };
    try {
      const trusted = ca && [...(systemRoots ? rootCertificates : []), ca];
      const secureContext = createSecureContext({ ca: trusted || undefined, cert, key, minVersion: 'TLSv1.2' });
      this.#agents = { 'http:': new HttpAgent(pooling), 'https:': new Agent({ ...pooling, secureContext }) };
    } catch {
      throw new Fault('CredentialMissing', 'the client certificate and its key are not PEM, or are not a pair');
    }
  }

  stop(): void {
    this.#stopped.abort();
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  /** The whole answer, whatever its status. */
  call(call: Call): Promise<Reply> {
    return this.#limit(async () => {
      const signal = AbortSignal.timeout(SERVER_LIMITS.seconds * 1000);
      const response = await this.open(call, signal);
      return this.read(response, signal, call.mostBytes);
    });
  }

  /** Resolves once the answer's headers are there. */
  async open(call: Call, signal: AbortSignal): Promise<IncomingMessage> {
    if (Date.now() < this.notBefore) throw this.#limited();
    const response = await this.#follow(call, signal).catch((error: unknown) => {
      const fault = this.#faultOf(error, signal);
      this.#count(fault.reason);
      throw fault;
    });
    this.#count(`${response.statusCode}`);
    if (response.statusCode !== 429 || call.any429) return response;
    response.destroy();
    this.notBefore = Date.now() + 1000 * secondsToWait(response.headers['retry-after']) + 1500 * Math.random();
    throw this.#limited();
  }

  async read(response: IncomingMessage, signal: AbortSignal, mostBytes = SERVER_LIMITS.replyBytes): Promise<Reply> {
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of response) {
        chunks.push(Buffer.from(chunk));
        size += Buffer.byteLength(chunk);
        if (size > mostBytes)
          throw new Fault('ReplyTooLarge', `${this.origin} sent over ${mostBytes / 2 ** 20} MiB; ask it for less`);
      }
    } catch (error) {
      if (error instanceof Fault || signal.aborted) throw this.#faultOf(error, signal);
      throw new Fault('ReplyCut', `${this.origin} hung up in the middle of its reply; it is asked again`);
    }
    return { status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks).toString() };
  }

  /** The body of a reply that should be JSON of this shape. */
  json<T>(schema: z.ZodType<T>, { body }: Reply): T {
    try {
      return parseJson(schema, body, 'the reply');
    } catch {
      const what = /^\s*</.test(body) ? 'HTML' : 'something other than the JSON expected';
      throw new Fault('ReplyMalformed', `${this.origin} sent ${what}; check the URL, and any proxy before the server`);
    }
  }

  /** The fault for a status that has no meaning of its own. */
  unexpected({ status }: Reply, doing: string): Fault {
    const cause = `${this.origin} answered ${status} when asked to ${doing}`;
    return status >= 500
      ? new Fault('ServerFailed', `${cause}; it is asked again`)
      : new Fault('RequestRefused', `${cause}; check the URL and the spec`);
  }

  late(): Fault {
    return new Fault('ServerTimeout', `${this.origin} did not answer in ${SERVER_LIMITS.seconds} s; it is asked again`);
  }

  async #follow({ method = 'GET', path, headers, json }: Call, signal: AbortSignal): Promise<IncomingMessage> {
    const { url: base, serverName, own } = this.#endpoint;
    const all = { accept: 'application/json', 'user-agent': 'k8-operator', 'content-type': json && 'application/json' };
    const sent = Object.entries({ ...all, ...headers }).filter(([, value]) => value !== undefined);
    let url = new URL(base + path);
    for (let redirects = 0; ; redirects++) {
      this.#stopped.signal.throwIfAborted();
      const response = await send(url, {
        method,
        headers: Object.fromEntries(sent),
        body: json && JSON.stringify(json),
        agent: this.#agents[url.protocol],
        lookup: own && url.origin === this.origin ? undefined : await this.#guard(url),
        ...(serverName && { servername: serverName }),
        signal,
      });
      const [statusCode, location] = [response.statusCode ?? 0, response.headers.location];
      if (!location || ![307, 308, ...(method === 'GET' ? [301, 302] : [])].includes(statusCode)) return response;
      response.destroy();
      // The request carries a credential.
      const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
      if (!next || redirects === SERVER_LIMITS.redirects || (next.protocol !== 'https:' && next.origin !== url.origin))
        throw new Fault('RequestRefused', `${this.origin} redirects twice, or to plain HTTP; name the server itself`);
      url = next;
    }
  }

  #limited(): Fault {
    return new Fault('RateLimited', `${this.origin} answered 429; it is left alone for as long as it asked`);
  }

  #faultOf(error: unknown, signal: AbortSignal): Fault {
    if (error instanceof Fault) return error;
    const code = codeOf(error);
    if (signal.aborted) return this.late();
    if (code === 'ERR_INVALID_CHAR')
      return new Fault('CredentialMissing', 'the token has a character that no token has; store it again');
    if (/CERT|SIGNATURE|ISSUER|^ERR_(TLS|SSL)|^EPROTO$/.test(code))
      return new Fault('ServerUntrusted', `TLS to ${this.origin} failed (${code}); check its CA and its name`);
    return new Fault('ServerUnreachable', `cannot reach ${this.origin} (${code}); it is tried again`);
  }
}
