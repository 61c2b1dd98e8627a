// Works on the files' bytes, and not on parsed YAML, so that templates and patches work too, and nothing else changes.
import { chmodSync, realpathSync, statSync } from 'node:fs';
import { Fault, isFault } from '../api/fault.ts';
import { textOf } from '../platform/text.ts';
import { readWhole, writeWhole } from '../platform/whole-file.ts';
import type { Pool } from './backend/pool.ts';
import { lineAt } from './input/mistake.ts';
import { counted, print } from './output.ts';
import type { Globals } from './plugin.ts';

const MAX_FILE_BYTES = 16 * 1024 * 1024;
/** How every age file starts, in base64. */
const START = Buffer.from('age-encryption.org/v1').toString('base64');
const BREAK = String.raw`(?:\r?\n|\\r\\n|\\n)[ \t]*`;
/** A further line counts only if it is base64 to its end, which a YAML key is not. */
const ENVELOPE = new RegExp(
  String.raw`${START}[A-Za-z0-9+/]*(?:${BREAK}[A-Za-z0-9+/]+(?=={0,2}(?:${BREAK}|["']|$)))*={0,2}`,
  'g',
);
/** SOPS keeps its own data key in an armored age file. */
const SOPS_KEY = /\benc"?: *(\|-?|")\s*-----BEGIN AGE ENCRYPTED FILE-----(\s|\\n)*$/;
const ARMOR_WIDTH = 64;

/** The new base64, in lines as wide and as indented as the old. */
function wrappedLike(old: string, base64: string): string {
  const lineBreak = new RegExp(BREAK).exec(old);
  if (!lineBreak) return base64;
  const width = lineBreak.index || ARMOR_WIDTH;
  return (base64.match(new RegExp(`.{1,${width}}`, 'g')) ?? []).join(lineBreak[0]);
}

interface Resealed {
  file: string;
  values: number;
  changed: number;
  bytes: Buffer;
}

async function resealFile(pool: Pool, file: string): Promise<Resealed> {
  const bytes = readWhole(file, MAX_FILE_BYTES);
  if (!bytes) throw new Fault('InvalidInput', `cannot read ${file}: there is no such file`);
  const text = bytes.toString('latin1');
  if (text.includes('\0') && textOf(bytes, file).includes(START))
    throw new Fault('InvalidInput', `${file} is in UTF-16, which cannot be edited in place; save it as UTF-8`);
  const counts = { values: 0, changed: 0 };
  let [result, end] = ['', 0];
  for (const { 0: old, index } of text.matchAll(ENVELOPE)) {
    if (SOPS_KEY.test(text.slice(Math.max(0, index - 200), index))) continue;
    const before = Buffer.from(old.replaceAll(new RegExp(BREAK, 'g'), ''), 'base64').toString('base64');
    const { sealed } = await pool.resealValue({ sealed: before }).catch((error: unknown) => {
      if (!isFault(error, 'InvalidInput')) throw error;
      throw new Fault('SealRefused', `${lineAt(file, text, index)}: ${error.message}; no file was changed`);
    });
    counts.values++;
    if (sealed === before) continue;
    counts.changed++;
    result += text.slice(end, index) + wrappedLike(old, sealed);
    end = index + old.length;
  }
  return { file, ...counts, bytes: Buffer.from(result + text.slice(end), 'latin1') };
}

export async function resealFiles(globals: Globals, pool: Pool, files: string[]): Promise<void> {
  const results: Resealed[] = [];
  for (const file of new Set(files)) results.push(await resealFile(pool, file));
  for (const { file, bytes } of results.filter(({ changed }) => changed > 0)) {
    const target = realpathSync(file);
    const { mode } = statSync(target);
    writeWhole(target, bytes);
    chmodSync(target, mode);
  }
  const lines = results
    .filter(({ values }) => values > 0)
    .map(({ file, values, changed }) => `${file}: ${changed} of ${counted(values, 'value')} sealed again`);
  const report = results.map(({ bytes: _bytes, ...rest }) => rest);
  await print(globals, { files: report }, lines.join('\n') || 'no sealed value was found');
}
