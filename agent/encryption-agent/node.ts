import { Fault } from '../../api/fault.ts';
import { CONFIG_KEY, KEPT_KEYS, type Loaded, type NodeReport, sealedIn } from '../../api/wire/encryption.ts';
import { type ConfigFile, parseFile, restoreMark } from '../../api/wire/encryption-file.ts';
import { bodyOf, rulesIn } from '../../api/wire/encryption-providers.ts';
import { idsIn, type Rules } from '../../api/wire/encryption-rules.ts';
import { follows, refusalOf } from './guard.ts';
import { withKeptKeys } from './kept-keys.ts';

export type FileName = 'config' | 'restore' | number;

/** A node's folder. A number names a key's envelope. A write is whole or absent, whatever crashes. */
export interface Folder {
  read(name: FileName): Buffer | undefined;
  write(name: FileName, bytes: Buffer): void;
  keyIds(): number[];
  removeKey(id: number): void;
}

export interface Surroundings {
  /** The configuration Secret's data. */
  given: Record<string, string>;
  server: Loaded | Fault;
  /** The ids of the keys that the plugin serves. */
  open: number[];
}

function readable(bytes: Buffer | undefined): ConfigFile | undefined {
  try {
    return bytes && parseFile(bytes, CONFIG_KEY);
  } catch {
    return undefined;
  }
}

/** Notes a file's keys for a restored etcd, and gives all that are noted. */
function keep(folder: Folder, file: ConfigFile): Rules {
  const before = folder.read('restore')?.toString();
  const earlier = before ? rulesIn(before, 'restore.yaml') : file.rules;
  if (before?.startsWith(restoreMark(file))) return earlier;
  const rules = withKeptKeys(file.rules, earlier);
  folder.write('restore', Buffer.from(restoreMark(file) + bodyOf(rules)));
  return rules;
}

function update(folder: Folder, { given, server, open }: Surroundings): Fault | undefined {
  // An envelope is never replaced: data may have been written with the one that is here.
  const envelopes = sealedIn(given);
  for (const [id, sealed] of envelopes) if (!folder.read(id)) folder.write(id, Buffer.from(sealed, 'base64'));

  const bytes = folder.read('config');
  const [current, next] = [readable(bytes), readable(Buffer.from(given[CONFIG_KEY] ?? '', 'base64'))];
  // A file that cannot be read could hold the only copy of a key.
  if (!next || (bytes && !current)) return undefined;
  const view = { current, server: server instanceof Fault ? undefined : server, open };
  if (current?.hash !== next.hash) {
    if (!follows(next, view)) return undefined;
    const refusal = refusalOf(next, view);
    if (refusal) return refusal;
    if (current) keep(folder, current);
    folder.write('config', next.bytes);
  }
  const kept = idsIn(keep(folder, next));
  // The second bound holds even if restore.yaml was lost.
  const oldest = Math.min(...kept, Math.max(0, ...kept) - KEPT_KEYS - 1);
  for (const id of folder.keyIds()) if (id < oldest && !envelopes.has(id)) folder.removeKey(id);
  return undefined;
}

/** Brings the folder up to date where that is safe, and says what it then holds. */
export function tend(folder: Folder, surroundings: Surroundings): NodeReport {
  const { server, open } = surroundings;
  let fault: Fault | undefined;
  try {
    fault = update(folder, surroundings);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    fault = new Fault('ConfigurationRefused', `${error.message}; repair that on the node`);
  }
  const keys = folder
    .keyIds()
    .map((id) => ({ id, sealed: folder.read(id)?.toString('base64') ?? '', open: open.includes(id) }));
  return {
    file: folder.read('config')?.toString('base64'),
    keys,
    server: server instanceof Fault ? undefined : server,
    fault: (fault ?? (server instanceof Fault ? server : undefined))?.toJSON(),
  };
}
