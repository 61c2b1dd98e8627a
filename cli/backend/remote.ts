import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { codeOf, Fault, parseJson } from '../../api/fault.ts';
import { API_CA } from '../../api/names.ts';
import type { Write } from '../../api/wire/agent.ts';
import { ErrorReply, REST_PREFIX, type WriteReply } from '../../api/wire/rest.ts';
import { type BodyOf, type ReplyOf, type RouteName, ROUTES } from '../../api/wire/routes.ts';
import { exchange, networkCause } from '../../platform/http/client.ts';
import type { Globals } from '../plugin.ts';
import { connect } from './connection.ts';
import type { Pool } from './pool.ts';

/** A large write to a smart card takes minutes. */
const TIMEOUT_MS = { get: 120_000, other: 660_000 };
const RATE_RETRIES = 30;

/** Each goes into the route's path if that names it, and otherwise into the query. */
type Parameters = Record<string, string | number | undefined>;

/** The cluster's pool, through the operator's REST API. */
export async function remotePool(globals: Globals): Promise<Pool> {
  const { tunnel, bearer } = await connect(globals);

  function urlOf(path: string, parameters: Parameters): URL {
    const url = new URL(
      tunnel.url +
        REST_PREFIX +
        path.replaceAll(/:(\w+)/g, (_, name: string) => encodeURIComponent(parameters[name] ?? '')),
    );
    for (const [name, value] of Object.entries<Parameters[string]>({ ...parameters, device: globals.device })) {
      if (value !== undefined && !path.includes(`:${name}`)) url.searchParams.set(name, String(value));
    }
    return url;
  }

  async function ask<N extends RouteName>(
    name: N,
    body: BodyOf<N>,
    parameters: Parameters = {},
    retries = RATE_RETRIES,
  ): Promise<ReplyOf<N>> {
    const { method, path, reply: schema } = ROUTES[name];
    const url = urlOf(path, parameters);
    const reply = await exchange(url, {
      method: method.toUpperCase(),
      ca: tunnel.ca,
      headers: { authorization: `Bearer ${bearer}`, 'content-type': 'application/json' },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(method === 'get' ? TIMEOUT_MS.get : TIMEOUT_MS.other),
    }).catch((error: unknown) => {
      const untrusted = /CERT|SIGNATURE/.test(codeOf(error));
      const unsent = method === 'get' || untrusted || ['ECONNREFUSED', 'ENOTFOUND'].includes(codeOf(error));
      const doubt = unsent ? '' : '; the change may or may not have happened';
      const fix = untrusted ? `; give --server-ca the certificate in ConfigMap ${API_CA}` : '';
      throw (
        tunnel.refusal ??
        new Fault(
          'ServerUnreachable',
          `the operator at ${tunnel.name} does not answer (${networkCause(error)})${doubt}${fix}`,
        )
      );
    });
    if (globals.verbose) console.error(`${method.toUpperCase()} ${url.href}: ${reply.status}`);
    if (reply.status === 429 && retries > 0) return delay(1000).then(() => ask(name, body, parameters, retries - 1));
    const what = `the answer from ${tunnel.name} (status ${reply.status})`;
    if (reply.status === 404 && ROUTES[name].path.startsWith('/hsm/backup/'))
      throw new Fault(
        'Unsupported',
        'the operator or its agents are older than this plugin; finish their upgrade first',
      );
    if (reply.status >= 300) throw Fault.of(parseJson(ErrorReply, reply.body, what).error);
    return parseJson(z.object({ data: schema }), reply.body, what).data;
  }

  function write({ path, change, ifVersion }: Write): Promise<WriteReply> {
    if (change.kind === 'delete') return ask('delete', undefined, { path, ifVersion });
    if (change.kind === 'rollback') return ask('rollback', { to: change.to, ifVersion }, { path });
    const { metadata } = change;
    if (change.kind === 'replace') return ask('replace', { binaryData: change.data, metadata, ifVersion }, { path });
    const { set, unset, mustExist } = change;
    if (Object.keys(set).length === 0 && unset.length === 1)
      return ask('deleteKey', undefined, { path, key: unset[0], ifVersion });
    return ask('merge', { binaryData: set, unset, mustExist, metadata, ifVersion }, { path });
  }

  return {
    read: (path, version) => ask('read', undefined, { path, version }),
    list: () => ask('list', undefined),
    history: async (path) => (await ask('history', undefined, { path })).revisions,
    write,
    tokens: () => ask('pool', undefined),
    rescan: (force) => ask('rescan', { force }),
    changeMembers: (change, serial, force) => ask(change === 'use' ? 'usePool' : `${change}Member`, { serial, force }),
    revoke: (serial) => ask('revokeMember', { serial }),
    resealValue: (input) => ask('resealValue', input),
    takeOverUpstream: () => ask('takeOverUpstream', {}),
    retryPin: (serial, lastTry) => ask('retryPin', { serial, lastTry }),
    unblockPin: (serial, soPin) => ask('unblockPin', { serial, soPin }),
    changePin: (from, to) => ask('changePin', { old_pin: from, new_pin: to }),
    exportIdentities: (recipients) => ask('exportIdentities', { recipients }),
    adoptIdentities: (sealed) => ask('adoptIdentities', { sealed, identities: [] }),
    backupKey: (input) => ask('backupKey', input),
    noteBackup: () => ask('noteBackup', {}),
    restoreNewest: (saved) => ask('restoreNewest', saved),
    restoreEarlier: (saved) => ask('restoreEarlier', saved),
    noteRestore: (note) => ask('noteRestore', note),
    acceptPool: () => ask('acceptPool', {}),
    close: async () => tunnel.close(),
  };
}
