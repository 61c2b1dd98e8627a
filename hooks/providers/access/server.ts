import type { IncomingMessage } from 'node:http';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import pLimit from 'p-limit';
import type { z } from 'zod';
import { Fault, parseJson } from '../../../api/fault.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { ExternalClient, RequestFailure } from '../../../platform/http/external-client.ts';
import type { Guard } from './guard.ts';

export const USUAL_RETRY_AFTER = 60;
export const SERVER_LIMITS = { seconds: 10, replyBytes: 8 * 1024 * 1024, redirects: 1, calls: 16 };
export const LONGEST_RETRY_AFTER = 3600;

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
  /** Treat a 429 as an ordinary reply, not as a request to wait. */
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
  return Math.min(LONGEST_RETRY_AFTER, Number.isNaN(seconds) ? USUAL_RETRY_AFTER : Math.max(1, seconds));
}

function secureContextOf({ ca, systemRoots, cert, key }: Endpoint): SecureContext {
  try {
    const trusted = ca && [...(systemRoots ? rootCertificates : []), ca];
    return createSecureContext({ ca: trusted || undefined, cert, key, minVersion: 'TLSv1.2' });
  } catch {
    throw new Fault('CredentialMissing', 'the client certificate and its key are not PEM, or are not a pair');
  }
}

/** An outside HTTP server, reached through the guard. A fault never quotes a reply, which could hold a value. */
export class Server {
  readonly origin: string;
  /** The time before which the server has asked not to be called. */
  notBefore = 0;
  readonly #url: string;
  readonly #client: ExternalClient;
  readonly #count: (outcome: string) => void;
  readonly #limit = pLimit(SERVER_LIMITS.calls);

  constructor(endpoint: Endpoint, guard: Guard, count: (outcome: string) => void = () => undefined) {
    const { url, serverName, own } = endpoint;
    this.origin = new URL(url).origin;
    this.#url = url;
    this.#count = count;
    this.#client = new ExternalClient({
      tls: { secureContext: secureContextOf(endpoint), ...(serverName && { servername: serverName }) },
      keepAlive: true,
      redirects: SERVER_LIMITS.redirects,
      guard: async (to) => (own && to.origin === this.origin ? undefined : guard(to)),
    });
  }

  stop(): void {
    this.#client.stop();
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
    const { method = 'GET', path, json } = call;
    const usual = {
      accept: 'application/json',
      'user-agent': 'k8-operator',
      'content-type': json && 'application/json',
    };
    const request = { method, headers: { ...usual, ...call.headers }, json, signal };
    const response = await this.#client.open(new URL(this.#url + path), request).catch((error: unknown) => {
      const fault = this.#faultOf(error);
      this.#count(fault.reason);
      throw fault;
    });
    this.#count(`${response.statusCode}`);
    if (response.statusCode !== 429 || call.any429) return response;
    response.destroy();
    this.notBefore = Date.now() + 1000 * secondsToWait(response.headers['retry-after']) + 1500 * Math.random();
    throw this.#limited();
  }

  read(response: IncomingMessage, signal: AbortSignal, mostBytes = SERVER_LIMITS.replyBytes): Promise<Reply> {
    return this.#client.read(response, signal, mostBytes).catch((error: unknown) => {
      throw this.#faultOf(error, mostBytes);
    });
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

  #limited(): Fault {
    return new Fault('RateLimited', `${this.origin} answered 429; it is left alone for as long as it asked`);
  }

  #faultOf(error: unknown, mostBytes = SERVER_LIMITS.replyBytes): Fault {
    if (!(error instanceof RequestFailure)) return Fault.from(error);
    const { origin } = this;
    switch (error.kind) {
      case 'timeout':
        return this.late();
      case 'invalidHeader':
        return new Fault('CredentialMissing', 'the token has a character that no token has; store it again');
      case 'certificate':
      case 'handshake':
        return new Fault('ServerUntrusted', `TLS to ${origin} failed (${error.code}); check its CA and its name`);
      case 'redirect':
        return new Fault('RequestRefused', `${origin} redirects twice, or to plain HTTP; name the server itself`);
      case 'tooLarge':
        return new Fault('ReplyTooLarge', `${origin} sent over ${mostBytes / 2 ** 20} MiB; ask it for less`);
      case 'cut':
        return new Fault('ReplyCut', `${origin} hung up in the middle of its reply; it is asked again`);
      default:
        return new Fault('ServerUnreachable', `cannot reach ${origin} (${error.code}); it is tried again`);
    }
  }
}
