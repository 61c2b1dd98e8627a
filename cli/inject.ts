import { isUtf8 } from 'node:buffer';
import { Fault, parse } from '../api/fault.ts';
import { Path, type SecretData } from '../api/secret.ts';
import { textOf } from '../platform/text.ts';
import { type FromBackup, type Reader, withReader } from './backend/reader.ts';
import { MANIFEST_BYTES } from './input/document.ts';
import { readBytes } from './input/file.ts';
import { lineAt } from './input/mistake.ts';
import { emit } from './output.ts';
import type { Globals } from './plugin.ts';

/** A key does not end with a dot here, so that a sentence can. */
const REFERENCE = /\bhsm(?:\+(\w+))?:\/\/([\w./-]*)(?:#([\w.-]*[\w-]))?/g;

const FORMS = new Map<string | undefined, (value: Buffer) => Buffer | undefined>([
  [undefined, (value) => value],
  ['base64', (value) => Buffer.from(value.toString('base64'))],
  ['json', (value) => (isUtf8(value) ? Buffer.from(JSON.stringify(value.toString())) : undefined)],
]);

async function valueFor(read: Reader['read'], [, form, path, key]: RegExpExecArray): Promise<Buffer> {
  const encode = FORMS.get(form);
  if (!encode || key === undefined)
    throw new Fault('InvalidInput', 'write hsm://PATH#KEY, hsm+base64://PATH#KEY or hsm+json://PATH#KEY');
  const data = await read(parse(Path, path, 'the path'));
  if (!Object.hasOwn(data, key)) throw new Fault('KeyNotFound', `"${path}" has no key "${key}"`);
  const value = encode(Buffer.from(data[key] ?? '', 'base64'));
  if (!value) throw new Fault('InvalidInput', `key "${key}" of "${path}" is not text; use hsm+base64://`);
  return value;
}

/** Prints the file with each reference filled, or nothing at all. Every other byte of a UTF-8 file stays as it is. */
export async function inject(
  globals: Globals,
  { filename, ...from }: FromBackup & { filename: string },
): Promise<void> {
  const bytes = await readBytes(filename, MANIFEST_BYTES);
  const text = (bytes.includes(0) ? Buffer.from(textOf(bytes, filename)) : bytes).toString('latin1');
  const references = [...text.matchAll(REFERENCE)];
  if (references.length === 0) throw new Fault('InvalidInput', `${filename} has no reference such as hsm://PATH#KEY`);
  const pieces = await withReader(globals, from, async (reader) => {
    const known = new Map<string, SecretData>();
    const read = async (path: string): Promise<SecretData> =>
      known.get(path) ?? known.set(path, await reader.read(path)).get(path) ?? {};
    const filled: Buffer[] = [];
    let end = 0;
    for (const reference of references) {
      const value = await valueFor(read, reference).catch((error: unknown) => {
        const { reason, message } = Fault.from(error);
        throw new Fault(reason, `${lineAt(filename, text, reference.index)}: ${message}`);
      });
      filled.push(Buffer.from(text.slice(end, reference.index), 'latin1'), value);
      end = reference.index + reference[0].length;
    }
    return [...filled, Buffer.from(text.slice(end), 'latin1')];
  });
  for (const piece of pieces) await emit(piece);
}
