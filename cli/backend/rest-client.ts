import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import { codeOf, Fault, parseJson } from '../../api/fault.ts';
import { API_CA } from '../../api/names.ts';
import { ErrorReply, REST_PREFIX, SignInReply } from '../../api/wire/rest.ts';
import { type BodyOf, type ReplyOf, type RouteName, ROUTES } from '../../api/wire/routes.ts';
import { exchange, networkCause, type Reply } from '../../platform/http/client.ts';
import type { Globals } from '../plugin.ts';
import { connect } from './connection.ts';

/** A large write to a smart card takes minutes. */
const TIMEOUT_MS = { GET: 120_000, other: 660_000 };
const RATE_RETRIES = 30;

/** Each goes into the route's path if that names it, and otherwise into the query. */
type Parameters = Record<string, string | number | undefined>;

export interface RestClient {
  ask: <N extends RouteName>(name: N, body: BodyOf<N>, parameters?: Parameters) => Promise<ReplyOf<N>>;
  /** Any request, under the caller's name. `target` is a path with its query. */
  send: (method: string, target: string, body?: string) => Promise<Reply>;
  close: () => void;
}

function targetOf(path: string, parameters: Parameters): string {
  const query = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined || path.includes(`:${name}`) ? [] : [`${name}=${encodeURIComponent(value)}`],
  );
  const filled = path.replaceAll(/:(\w+)/g, (_, name: string) => encodeURIComponent(parameters[name] ?? ''));
  return `${REST_PREFIX}${filled}${query.length > 0 ? '?' : ''}${query.join('&')}`;
}

/** The operator's REST API. It signs in at the first request, and again when its session has ended. */
export async function restClient(globals: Globals): Promise<RestClient> {
  const { tunnel, credential } = await connect(globals);
  let session: Promise<string> | undefined;

  function unreachable(error: unknown, changes: boolean): Fault {
    const untrusted = /CERT|SIGNATURE/.test(codeOf(error));
    const unsent = !changes || untrusted || ['ECONNREFUSED', 'ENOTFOUND'].includes(codeOf(error));
    const doubt = unsent ? '' : '; the change may or may not have happened';
    const fix = untrusted ? `; give --server-ca the certificate in ConfigMap ${API_CA}` : '';
    const message = `the operator at ${tunnel.name} does not answer (${networkCause(error)})${doubt}${fix}`;
    return tunnel.refusal ?? new Fault('ServerUnreachable', message);
  }

  async function sendAs(bearer: string | undefined, method: string, target: string, body?: string): Promise<Reply> {
    const url = new URL(tunnel.url + target);
    const headers = { ...(bearer && { authorization: `Bearer ${bearer}` }), 'content-type': 'application/json' };
    for (let retries = RATE_RETRIES; ; retries--) {
      const ms = method === 'GET' ? TIMEOUT_MS.GET : TIMEOUT_MS.other;
      const reply = await exchange(url, { method, ca: tunnel.ca, headers, body }, ms).catch((error: unknown) => {
        throw unreachable(error, method !== 'GET' && bearer !== undefined);
      });
      if (globals.verbose) console.error(`${method} ${url.href}: ${reply.status}`);
      if (reply.status !== 429 || retries === 0) return reply;
      await delay(1000);
    }
  }

  function resultOf<T>({ status, body }: Reply, schema: z.ZodType<T>): T {
    const what = `the answer from ${tunnel.name} (status ${status})`;
    if (status >= 300) throw Fault.of(parseJson(ErrorReply, body, what).error);
    return parseJson(schema, body, what);
  }

  async function signIn(): Promise<string> {
    const proof = await credential();
    if (typeof proof === 'string') return proof;
    const target = REST_PREFIX + ROUTES.signInPerson.path;
    return resultOf(await sendAs(undefined, 'POST', target, JSON.stringify(proof)), SignInReply).token;
  }

  async function send(method: string, target: string, body?: string): Promise<Reply> {
    for (let isNew = !session; ; isNew = true) {
      const used = (session ??= signIn());
      const end = (): void => void (session = session === used ? undefined : session);
      used.catch(end);
      const reply = await sendAs(await used, method, target, body);
      if (reply.status === 401) end();
      if (reply.status !== 401 || isNew) return reply;
    }
  }

  return {
    async ask(name, body, parameters = {}) {
      const { method, path, reply: schema } = ROUTES[name];
      const target = targetOf(path, { ...parameters, device: globals.device });
      const reply = await send(method.toUpperCase(), target, body === undefined ? undefined : JSON.stringify(body));
      if (reply.status === 404 && path.startsWith('/hsm/backup/'))
        throw new Fault(
          'Unsupported',
          'the operator or its agents are older than this plugin; finish their upgrade first',
        );
      return resultOf(reply, z.object({ data: schema })).data;
    },
    send,
    close: () => tunnel.close(),
  };
}
