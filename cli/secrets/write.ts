import { Fault, isFault } from '../../api/fault.ts';
import type { Change } from '../../api/wire/agent.ts';
import { ask } from '../input/prompt.ts';
import { dataOf, type Sources, valuesOf } from '../input/values.ts';
import { hsmSecretFor } from '../manifest.ts';
import { print, warn } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { describeWrite, store, type Storing } from './store.ts';
import { linesOf } from './usage.ts';

export async function storeValues(
  globals: Globals,
  path: string,
  options: Sources & Storing & { manifest: boolean },
): Promise<void> {
  if (options.mustExist && options.replace)
    throw new Fault('InvalidInput', 'update merges; to replace a secret, use create --replace');
  const manifest = options.manifest ? hsmSecretFor(path, globals) : undefined;
  await store(globals, path, await valuesOf(options), options, manifest);
}

export async function remove(
  globals: Globals,
  path: string,
  { key, force, ifVersion }: { key?: string; force: boolean; ifVersion?: number },
): Promise<void> {
  if (key === '') throw new Fault('InvalidInput', '--key is empty');
  const what = key === undefined ? path : `key ${key} of ${path}`;
  const change: Change =
    key === undefined ? { kind: 'delete' } : { kind: 'merge', set: {}, unset: [key], mustExist: true };
  // Direct mode knows no users, and must not hold the token while it waits for an answer.
  const usage = globals.module ? undefined : await withPool(globals, (pool) => pool.usage(path)).catch(unknownUsage);
  const users = usage ? linesOf(usage, key) : [];
  if (users.length > 0) warn([`deleting ${what} breaks:`, ...users].join('\n'));
  if (!force && (await ask(`To delete ${what}, type its path: `))?.trim() !== path) {
    throw new Fault('InvalidInput', 'that is not the path, so nothing was deleted; --force skips the question');
  }
  const reply = await withPool(globals, (pool) => pool.write({ path, change, ifVersion }));
  if (!reply.changed) throw new Fault('PathNotFound', `there is no secret at "${path}"`);
  await print(globals, reply, `${what} is deleted`);
}

/** A role of one's own may allow a deletion, and no listing. */
function unknownUsage(error: unknown): undefined {
  if (!isFault(error, 'Forbidden')) throw error;
}

export function renameKey(globals: Globals, path: string, from: string, to: string): Promise<void> {
  return withPool(globals, async (pool) => {
    const { data, version } = await pool.read(path);
    if (!Object.hasOwn(data, from)) throw new Fault('NotFound', `"${path}" has no key "${from}"`);
    if (Object.hasOwn(data, to)) throw new Fault('Conflict', `"${path}" has a key "${to}" already; delete that first`);
    const change: Change = {
      kind: 'merge',
      set: dataOf([[to, Buffer.from(data[from] ?? '', 'base64')]]),
      unset: [from],
      mustExist: true,
    };
    const reply = await pool.write({ path, change, ifVersion: version || undefined });
    await print(globals, reply, describeWrite(reply, `has ${to} in place of ${from}`));
  });
}

export async function rollBack(globals: Globals, path: string, to?: string, ifVersion?: number): Promise<void> {
  const reply = await withPool(globals, (pool) => pool.write({ path, change: { kind: 'rollback', to }, ifVersion }));
  await print(globals, reply, describeWrite(reply, 'is rolled back'));
}
