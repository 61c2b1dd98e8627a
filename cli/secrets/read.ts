import { isUtf8 } from 'node:buffer';
import { Fault } from '../../api/fault.ts';
import { tokenStatusOf } from '../../api/wire/replies.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import { counted, emit, isForPeople, print, table, warnUnlessQuorate } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { poolTable } from '../backend/table.ts';

/** As in a ConfigMap: text in `data`, and anything else in `binaryData`, in base64. */
function decoded(data: SecretReply['data']): { data: Record<string, string>; binaryData?: Record<string, string> } {
  const text: [string, string][] = [];
  const binary: [string, string][] = [];
  for (const [key, value] of Object.entries(data)) {
    const bytes = Buffer.from(value, 'base64');
    if (isUtf8(bytes)) text.push([key, bytes.toString()]);
    else binary.push([key, value]);
  }
  return { data: Object.fromEntries(text), ...(binary.length > 0 && { binaryData: Object.fromEntries(binary) }) };
}

async function printValue(globals: Globals, { path, data }: SecretReply, key: string, raw: boolean): Promise<void> {
  if (!Object.hasOwn(data, key))
    throw new Fault('NotFound', `"${path}" has no key "${key}"; its keys are ${Object.keys(data).join(', ')}`);
  const bytes = Buffer.from(data[key] ?? '', 'base64');
  if (raw || isForPeople(globals)) return emit(raw || !isUtf8(bytes) ? bytes : `${bytes.toString()}\n`);
  if (!isUtf8(bytes))
    throw new Fault('InvalidInput', `"${key}" is not text; use --raw, or leave out --key to get it in base64`);
  await print(globals, { [key]: bytes.toString() }, '');
}

function summaryOf({ path, version, writtenAt, metadata, data, deviceCount }: SecretReply): string {
  const sizes = Object.entries(data).map(([key, value]) => [key, Buffer.byteLength(value, 'base64')]);
  const heading = `${path}: version ${version}${writtenAt && `, written ${writtenAt}`}, on ${counted(deviceCount, 'token')}`;
  return [heading, ...(metadata.description ? [metadata.description] : []), '', table(['KEY', 'BYTES'], sizes)].join(
    '\n',
  );
}

export async function get(globals: Globals, path: string, key: string | undefined, raw: boolean): Promise<void> {
  if (raw && key === undefined) throw new Fault('InvalidInput', '--raw needs --key');
  const secret = await withPool(globals, (pool) => pool.read(path));
  warnUnlessQuorate(secret);
  if (key !== undefined) await printValue(globals, secret, key, raw);
  else await print(globals, { ...secret, ...decoded(secret.data) }, summaryOf(secret));
}

export function list(globals: Globals, showDevices: boolean): Promise<void> {
  return withPool(globals, async (pool) => {
    const [{ secrets, count, quorate }, status] = [await pool.list(), await pool.tokens()];
    warnUnlessQuorate({ quorate });
    const text = [...secrets, ...(showDevices ? ['', poolTable(status)] : [])].join('\n');
    await print(globals, { count, secrets, deviceStatus: tokenStatusOf(status) }, text);
  });
}

export async function history(globals: Globals, path: string): Promise<void> {
  const revisions = await withPool(globals, (pool) => pool.history(path));
  const rows = revisions.map(({ revision, state, writtenAt }) => [revision, state, writtenAt]);
  await print(globals, { path, revisions }, table(['VERSION', 'STATE', 'WRITTEN'], rows));
}
