import type { IncomingMessage } from 'node:http';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type * as z from 'zod';
import { Fault, parseJson } from '../../../api/fault.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { ExternalClient, RequestFailure } from '../../../platform/http/external-client.ts';
import type { Guard } from './guard.ts';
import { type Lockable, Lockouts } from './lockout.ts';
import { isOverQuota, outlastingQuota, Pacer, QuotaExceeded } from './quota.ts';

export const SERVER_LIMITS = { seconds: 10, replyBytes: 8 * 1024 * 1024, redirects: 1, calls: 16 };
/** A 429 that is over this soon is waited out, and never shows in status. */
const BRIEF_QUOTA_MS = 3000;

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
  /** Who asks. After a 429, one caller's calls to one folder of routes are spaced out. */
  caller?: string;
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
  readonly #url: string;
  readonly #client: ExternalClient;
  readonly #count: (outcome: string) => void;
  readonly #limit = pLimit(SERVER_LIMITS.calls);
  readonly #pacers = new LRUCache<string, Pacer>({ max: 1000 });
  readonly #lockouts: Lockouts;
  readonly #farewells = new Set<Promise<unknown>>();

  constructor(
    endpoint: Endpoint,
    guard: Guard,
    count: (outcome: string) => void = () => undefined,
    lockouts = new Lockouts(),
  ) {
    const { url, serverName, own } = endpoint;
    this.origin = new URL(url).origin;
    this.#url = url;
    this.#count = count;
    this.#lockouts = lockouts;
    this.#client = new ExternalClient({
      tls: { secureContext: secureContextOf(endpoint), ...(serverName && { servername: serverName }) },
      keepAlive: true,
      redirects: SERVER_LIMITS.redirects,
      guard: async (to) => (own && to.origin === this.origin ? undefined : guard(to)),
    });
  }

  stop(): void {
    const end = (): void => {
      this.#client.stop();
      for (const pacer of this.#pacers.values()) pacer.flush();
    };
    if (this.#farewells.size === 0) end();
    else void Promise.all(this.#farewells).then(end);
  }

  /** The whole answer, whatever its status, except that a 429 is a fault. */
  call(call: Call): Promise<Reply> {
    const send = async (): Promise<Reply> => {
      const signal = AbortSignal.timeout(SERVER_LIMITS.seconds * 1000);
      return this.read(await this.open(call, signal), signal, call.mostBytes);
    };
    return outlastingQuota(BRIEF_QUOTA_MS)(() => this.#pacerOf(call).run(call.path, () => this.#limit(send)));
  }

  /** A call with a credential in its body. It is not sent if its failure could lock the account. */
  logIn(call: Call, lockable: Lockable | undefined): Promise<Reply> {
    const send = (): Promise<Reply> => this.call(call);
    return lockable ? this.#lockouts.attempt(this.origin, lockable, call.json ?? {}, send) : send();
  }

  /** A call that `stop` lets finish, such as one that revokes a token. Its failure is ignored. */
  async farewell(call: Call): Promise<void> {
    const sent = this.call(call).catch(() => undefined);
    this.#farewells.add(sent);
    await sent;
    this.#farewells.delete(sent);
  }

  /** Resolves once the answer's headers are there. */
  async open(call: Call, signal: AbortSignal): Promise<IncomingMessage> {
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
    const overQuota = isOverQuota(response);
    if (!overQuota) this.#pacerOf(call).accepted(call.path);
    if (!overQuota || call.any429) return response;
    response.destroy();
    throw new QuotaExceeded(this.origin, this.#pacerOf(call).refused(response.headers['retry-after']));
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
  unexpected({ status }: Pick<Reply, 'status'>, doing: string): Fault {
    const cause = `${this.origin} answered ${status} when asked to ${doing}`;
    return status >= 500
      ? new Fault('ServerFailed', `${cause}; it is asked again`)
      : new Fault('RequestRefused', `${cause}; check the URL and the spec`);
  }

  late(): Fault {
    return new Fault('ServerTimeout', `${this.origin} did not answer in ${SERVER_LIMITS.seconds} s; it is asked again`);
  }

  #pacerOf({ caller, path }: Call): Pacer {
    const key = `${caller} ${path.replace(/\?.*/, '').replace(/[^/]*$/, '')}`;
    const pacer = this.#pacers.get(key) ?? new Pacer();
    this.#pacers.set(key, pacer);
    return pacer;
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
