import { isUtf8 } from 'node:buffer';
import { Fault } from '../../api/fault.ts';
import { tokenStatusOf } from '../../api/wire/replies.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import { authorOf } from '../../hooks/entry/author.ts';
import { counted, emit, isForPeople, print, table, warnUnlessQuorate } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { poolTable } from '../backend/table.ts';
import { requireUsage } from './usage.ts';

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

function summaryOf({ path, version, writtenAt, author, metadata, data, deviceCount }: SecretReply): string {
  const sizes = Object.entries(data).map(([key, value]) => [key, Buffer.byteLength(value, 'base64')]);
  const heading = `${path}: version ${version}${writtenAt && `, written ${writtenAt}`}${author ? ` by ${authorOf(author)}` : ''}, on ${counted(deviceCount, 'token')}`;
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

interface Listing {
  showDevices?: boolean;
  unused?: boolean;
  /** In milliseconds from now. */
  expiring?: number;
}

export function list(globals: Globals, { showDevices, unused, expiring: within }: Listing): Promise<void> {
  return withPool(globals, async (pool) => {
    const [listing, status] = [await pool.list(), await pool.tokens()];
    warnUnlessQuorate(listing);
    const { users = [], hidden = [] } = unused ? await requireUsage(pool) : {};
    const used = new Set([...users, ...hidden].map(({ path }) => path));
    const expiring =
      within === undefined
        ? undefined
        : listing.expiring
            .filter(({ path, at }) => Date.parse(at) <= Date.now() + within && !used.has(path))
            .toSorted((a, b) => a.at.localeCompare(b.at));
    const secrets = expiring?.map(({ path }) => path) ?? listing.secrets.filter((path) => !used.has(path));
    const rows = expiring?.map(({ path, key, at }) => [path, key, at, daysUntil(at)]);
    const lines = rows?.length ? [table(['PATH', 'KEY', 'ENDS', 'DAYS LEFT'], rows)] : secrets;
    const text = [...lines, ...(showDevices ? ['', poolTable(status)] : [])].join('\n');
    await print(globals, { count: secrets.length, secrets, expiring, deviceStatus: tokenStatusOf(status) }, text);
  });
}

const daysUntil = (at: string): number => Math.floor((Date.parse(at) - Date.now()) / 86_400_000);

export async function history(globals: Globals, path: string): Promise<void> {
  const revisions = await withPool(globals, (pool) => pool.history(path));
  const rows = revisions.map(({ revision, state, writtenAt, author }) => [
    revision,
    state,
    writtenAt,
    authorOf(author),
  ]);
  await print(globals, { path, revisions }, table(['VERSION', 'STATE', 'WRITTEN', 'AUTHOR'], rows));
}
