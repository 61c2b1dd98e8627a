import * as z from 'zod';
import { Fault, parse } from '../../api/fault.ts';
import { SecretData } from '../../api/secret.ts';
import type { Change, Written } from '../../api/wire/agent.ts';
import { checksumOf, secretReplyOf } from '../../api/wire/replies.ts';
import type { DeleteReply, WriteReply } from '../../api/wire/rest.ts';
import type { BodyOf } from '../../api/wire/routes.ts';
import type { Call, Handlers } from './call.ts';

export type SecretRoute =
  | 'list'
  | 'read'
  | 'metadata'
  | 'checksum'
  | 'history'
  | 'create'
  | 'replace'
  | 'merge'
  | 'rollback'
  | 'delete'
  | 'deleteKey';

const [Text, Prefix] = [z.string(), z.string().optional()];
const Version = z
  .string()
  .regex(/^\d{1,15}$/, 'not a version')
  .transform(Number)
  .optional();

function dataOf({ data = {}, binaryData }: BodyOf<'replace'>): SecretData {
  const text = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return parse(SecretData, { ...Object.fromEntries(text), ...binaryData }, 'the request');
}

/** Whoever has every path writes for everybody, so their writes take the turn of the namespace that the path names. */
function enqueue(
  { pool, device, caller, reach, path, isWaiting }: Call,
  change: Change,
  ifVersion?: number,
): Promise<Written> {
  const turn = reach.isWhole ? /^[^/]+(?=\/)/.exec(path)?.[0] : reach.namespaceFor(path);
  const writer = { namespace: turn ?? device.metadata.namespace, isWaiting };
  return pool.writes.write({ path, change, ifVersion, author: { name: caller.username } }, writer);
}

async function write(call: Call<{ ifVersion?: number }>, change: Change): Promise<WriteReply> {
  const { holders: _holders, ...written } = await enqueue(call, change, call.body.ifVersion);
  return { path: call.path, ...written };
}

const replace = (call: Call<BodyOf<'replace'>>): Promise<WriteReply> =>
  write(call, { kind: 'replace', data: dataOf(call.body), metadata: call.body.metadata ?? undefined });

async function remove(call: Call, change: Change): Promise<DeleteReply> {
  const { pool, path, query, partial } = call;
  const ifVersion = parse(Version, query['ifVersion'], 'ifVersion');
  const { holders, ...written } = await enqueue(call, change, ifVersion);
  const deviceResults = Object.fromEntries(holders.map((serial) => [serial, { success: true, error: '' }]));
  const warnings = pool.state.view.missing.map(
    ({ serial }) => `token ${serial} is away, and hears of the deletion when it returns`,
  );
  if (warnings.length > 0) partial();
  return { path, ...written, devices: holders.length, deviceResults, ...(warnings.length > 0 && { warnings }) };
}

export const SECRET_HANDLERS: Handlers<SecretRoute> = {
  async list({ pool, reach, query }) {
    const prefix = parse(Prefix, query['prefix'], 'prefix');
    const { paths, expiring, quorate } = await pool.call('list', {});
    const isListed = (path: string): boolean => path.startsWith(prefix ?? '') && reach.namespaceFor(path) !== undefined;
    const secrets = paths.filter(isListed);
    return { secrets, count: secrets.length, prefix, expiring: expiring.filter(({ path }) => isListed(path)), quorate };
  },
  read: async ({ pool, path, query }) =>
    secretReplyOf(await pool.call('read', { path, version: parse(Version, query['version'], 'version') })),
  async metadata({ pool, path }) {
    const { head, metadata } = (await pool.call('read', { path })).record;
    const labels = {
      ...metadata.labels,
      'sync.timestamp': head.writtenAt.replace(/\.\d+Z$/, 'Z'),
      'sync.version': `${head.version}`,
    };
    return { path, metadata: { ...metadata, labels } };
  },
  checksum: async ({ pool, path }) => ({ path, checksum: checksumOf((await pool.call('read', { path })).record.data) }),
  history: ({ pool, path }) => pool.call('history', { path }),

  create: replace,
  replace,
  merge(call) {
    const { unset, mustExist, metadata } = call.body;
    const set = dataOf(call.body);
    // Removing the last key deletes the secret, which takes another right.
    if (Object.keys(set).length === 0)
      throw new Fault('InvalidInput', 'a merge needs at least one key; to remove keys alone, use DELETE');
    return write(call, { kind: 'merge', set, unset, mustExist, metadata: metadata ?? undefined });
  },
  rollback: (call) => write(call, { kind: 'rollback', to: call.body.to }),
  delete: (call) => remove(call, { kind: 'delete' }),
  async deleteKey(call) {
    const key = parse(Text, call.params['key'], 'the key');
    return { key, ...(await remove(call, { kind: 'merge', set: {}, unset: [key], mustExist: true })) };
  },
};
