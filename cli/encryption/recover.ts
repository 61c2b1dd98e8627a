import { Kek, listKeyFiles, openKeyFile } from '../../agent/entry/node.ts';
import { Fault } from '../../api/fault.ts';
import { SUPPLY_KEYS } from '../../api/wire/kms-calls.ts';
import { keysFolder } from '../../api/wire/kms-node.ts';
import type { Openers } from '../../platform/envelope.ts';
import { identitiesIn } from '../input/identities.ts';
import { directPin } from '../input/pin.ts';
import { counted, print, warn } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { findToken } from '../backend/direct-token.ts';
import { askPlugin } from './control.ts';

interface Opened {
  keys: { id: number; digest: string; key: string }[];
  waiting: { path: string; message: string }[];
}

export interface RecoverOptions {
  dir: string;
  identity?: string;
  dryRun: boolean;
}

async function withTokenKeys<T>(library: string, globals: Globals, work: (keys: Openers) => Promise<T>): Promise<T> {
  const pins = await directPin(globals.pinFile);
  const { token, close } = await findToken(library, globals.token, () => pins);
  try {
    await token.tend(false);
    return await work((await token.opened?.keyring.openers()) ?? []);
  } finally {
    await close();
  }
}

async function openAll(dir: string, openers: Openers): Promise<Opened> {
  const { files, unreadable } = listKeyFiles(dir);
  const opened: Opened = { keys: [], waiting: [...unreadable].map(([path, { message }]) => ({ path, message })) };
  const keyIds = new Set<string>();
  const failed: { path: string; message: string; of: string }[] = [];
  for (const { id, path, bytes, digest, copyOf = '' } of files) {
    if (keyIds.has(copyOf)) continue;
    try {
      const key = await openKeyFile(id, bytes, openers);
      keyIds.add(new Kek(id, key).keyId);
      opened.keys.push({ id, digest, key: key.toString('base64') });
    } catch (error) {
      failed.push({ path, message: Fault.from(error).message, of: copyOf });
    }
  }
  // Of several copies of one key, one is enough.
  opened.waiting.push(...failed.filter(({ of }) => !keyIds.has(of)).map(({ path, message }) => ({ path, message })));
  return opened;
}

/** Opens a node's key files with a recovery key or a token, and hands the keys to its plugin. It writes nothing. */
export async function recover({ dir, identity, dryRun }: RecoverOptions, globals: Globals): Promise<void> {
  const { module: library } = globals;
  const { files, unreadable } = listKeyFiles(dir);
  if (files.length === 0) {
    const fix = "check --dir, or copy the folder from another control-plane node, or from the node's backup";
    throw [...unreadable.values()][0] ?? new Fault('NotFound', `${keysFolder(dir)} has no key file; ${fix}`);
  }
  if (dryRun && !identity && !library) throw new Fault('InvalidInput', '--dry-run needs --identity or --module');
  // No PIN is offered for nothing.
  const before = dryRun ? undefined : await askPlugin(dir, SUPPLY_KEYS, { keys: [] });

  const given = identity === undefined ? [] : await identitiesIn(identity);
  let opened: Opened = { keys: [], waiting: [] };
  if (library) opened = await withTokenKeys(library, globals, (keys) => openAll(dir, [...given, ...keys]));
  else if (identity) opened = await openAll(dir, given);

  const ids = [...new Set(opened.keys.map(({ id }) => id))].toSorted((a, b) => a - b);
  const state = before && (await askPlugin(dir, SUPPLY_KEYS, opened));
  // Why this command could not open a file is newer than why the plugin could not.
  const waiting = (state ?? opened).waiting.map(
    ({ path, message }) => opened.waiting.find((own) => own.path === path) ?? { path, message },
  );
  const listed = (keys: number[]): string =>
    keys.length > 0 ? `key${keys[1] ? 's' : ''} ${keys.join(', ')}` : 'no key';
  const text = state ? `The plugin serves ${listed(state.serving)}.` : `It opens ${listed(ids)}. Nothing was changed.`;
  await print(globals, { dryRun, opened: ids, serving: state?.serving, waiting }, text);

  for (const { path, message } of waiting) warn(`${path}: ${message}`);
  if (waiting.length > 0) {
    const fix = `give ${identity || library ? 'another' : 'a'} recovery key with --identity, or a token with --module`;
    throw new Fault('InvalidInput', `${counted(waiting.length, 'file')} did not open; ${fix}`);
  }
  if (before && before.waiting.length > 0 && ids.length > 0)
    warn(
      "the keys are only in the plugin's memory; until a token on this node opens them, each restart needs this again",
    );
}
