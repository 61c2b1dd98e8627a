import { Fault } from '../../api/fault.ts';
import { keyOf } from '../../api/names.ts';
import type { PathUser, UsageReply } from '../../api/wire/rest.ts';
import type { Pool } from '../backend/pool.ts';
import { withPool } from '../backend/with-pool.ts';
import { counted, print, table } from '../output.ts';
import type { Globals } from '../plugin.ts';

export async function requireUsage(pool: Pool, path?: string): Promise<UsageReply> {
  const usage = await pool.usage(path);
  if (!usage) throw new Fault('InvalidInput', 'only a cluster knows what uses a path; leave out --module');
  return usage;
}

const objectOf = (user: PathUser): string => `${user.kind} ${user.namespace ? keyOf(user) : user.name}`;
const elsewhere = ({ length }: unknown[]): string[] =>
  length > 0 ? [`${counted(length, 'object')} in namespaces that you have no binding in`] : [];

/** A line for each object that uses a path, or with `key` that key of it. */
export function linesOf({ users, hidden }: UsageReply, key?: string): string[] {
  const takes = ({ keys }: { keys?: string[] | undefined }): boolean =>
    key === undefined || (keys?.includes(key) ?? true);
  const lines = users.filter(takes).map((user) => {
    const readers = user.workloads?.length ? `, and through it ${user.workloads.join(', ')}` : '';
    return `${objectOf(user)} (${user.glob ?? user.path})${readers}`;
  });
  return [...new Set(lines), ...elsewhere(hidden.filter(takes))].map((line) => `  ${line}`);
}

export async function showUsers(globals: Globals, path: string): Promise<void> {
  const usage = await withPool(globals, (pool) => requireUsage(pool, path));
  const rows = usage.users.map((user) => [
    objectOf(user),
    user.reason,
    user.keys?.join() ?? 'all',
    user.workloads?.join(', '),
  ]);
  const lines = [
    ...(rows.length > 0 ? [table(['OBJECT', 'STATE', 'KEYS', 'WORKLOADS'], rows)] : []),
    ...elsewhere(usage.hidden),
  ];
  await print(globals, { path, ...usage }, lines.join('\n') || `nothing uses ${path}`);
}
