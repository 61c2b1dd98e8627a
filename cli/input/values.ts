import { basename, extname } from 'node:path';
import { Fault, parse } from '../../api/fault.ts';
import { randomPassword } from '../../api/generate.ts';
import { LIMITS, SecretData } from '../../api/secret.ts';
import { parseEnvFile } from './env-file.ts';
import { readBytes, readText } from './file.ts';
import { checkKey, refuseCiphertext } from './mistake.ts';
import { ask } from './prompt.ts';

type Entry = [key: string, value: Buffer | string];
export type Format = 'env' | 'json' | 'yaml';

/** UTF-16 and escapes take more room than the values do. */
export const TEXT_BYTES = 4 * LIMITS.valueBytes;

export interface Sources {
  fromLiteral?: string[];
  fromFile?: string[];
  fromStdin?: string;
  generate?: string[];
  interactive?: boolean;
}

/** A file's format goes by its name, never by a guess at its content. */
export function formatOf(path: string): Format | undefined {
  if (/\.json$/i.test(path)) return 'json';
  if (/\.ya?ml$/i.test(path)) return 'yaml';
  return /^\.env\.|\.env$/i.test(basename(path)) ? 'env' : undefined;
}

export async function entriesIn(path: string, format: Format): Promise<Entry[]> {
  const text = refuseCiphertext(await readText(path, TEXT_BYTES), path);
  if (format === 'env') return parseEnvFile(text, path);
  const { parseYamlFile } = await import('./document.ts');
  if (format === 'yaml') return parseYamlFile(text, path);
  const entries = (await import('./json-file.ts')).parseJsonFile(text, path);
  const members = new Map(entries);
  return members.get('kind') === 'Secret' && members.get('apiVersion') === 'v1'
    ? parseYamlFile(JSON.stringify(JSON.parse(text)), path)
    : entries;
}

function literal(text: string): Entry {
  const at = text.indexOf('=');
  if (at < 1) throw new Fault('InvalidInput', '--from-literal takes KEY=VALUE');
  return [checkKey(text.slice(0, at), () => '--from-literal'), text.slice(at + 1)];
}

function generated(text: string): Entry {
  const [, key, length = '32'] = /^([^=]+)(?:=(\d{1,4}))?$/.exec(text) ?? [];
  if (!key || Number(length) < 8)
    throw new Fault('InvalidInput', '--generate takes KEY, or KEY=LENGTH with a length from 8 to 9999');
  return [key, randomPassword(Number(length))];
}

async function entriesOfFile(argument: string): Promise<Entry[]> {
  const [, key, path = argument] = /^([^=/]+)=(.+)$/s.exec(argument) ?? [];
  if (key !== undefined) return [[key, await readBytes(path, LIMITS.valueBytes)]];
  if (path === '-') throw new Fault('InvalidInput', 'standard input needs a key: --from-file KEY=-');
  const format = formatOf(path);
  // Upstream stores a YAML file whole, such as a kubeconfig. `import` takes one apart.
  if (format === 'env' || format === 'json') return entriesIn(path, format);
  return [[basename(path, extname(path)), await readBytes(path, LIMITS.valueBytes)]];
}

/** A pipe whose first command failed gives nothing, which must not replace a value. */
async function piped(key: string): Promise<Entry> {
  const bytes = await readBytes('-', LIMITS.valueBytes + 2);
  const value = Buffer.from(bytes.toString('latin1').replace(/\r?\n$/, ''), 'latin1');
  if (value.length === 0)
    throw new Fault('InvalidInput', `standard input is empty; for an empty value, use --from-literal ${key}=`);
  return [key, value];
}

async function typedEntries(): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (;;) {
    const key = (await ask('Key (empty to finish): '))?.trim();
    if (!key) return entries;
    const value = await ask(`Value of ${key}: `, true);
    if (value === undefined) throw new Fault('InvalidInput', `the input ended before the value of "${key}"`);
    entries.push([key, value]);
  }
}

export function dataOf(entries: Entry[]): SecretData {
  if (entries.length === 0) throw new Fault('InvalidInput', 'there is no key to store');
  if (entries.length > LIMITS.keys) throw new Fault('InvalidInput', `a secret has at most ${LIMITS.keys} keys`);
  const data = new Map<string, string>();
  for (const [key, value] of entries) {
    if (data.has(key))
      throw new Fault('InvalidInput', `the key "${key}" is given twice; name a file's key with --from-file KEY=FILE`);
    data.set(key, Buffer.from(value).toString('base64'));
  }
  return parse(SecretData, Object.fromEntries(data), 'the secret');
}

/** The keys and values that a command line gives. */
export async function valuesOf(sources: Sources): Promise<SecretData> {
  const { fromLiteral = [], fromFile = [], fromStdin, generate = [], interactive } = sources;
  const readers = [fromStdin, interactive, ...fromFile.map((argument) => argument.endsWith('=-'))].filter(Boolean);
  if (readers.length > 1) throw new Fault('InvalidInput', 'only one flag can read standard input');
  if (readers.length + fromLiteral.length + fromFile.length + generate.length === 0) {
    throw new Fault(
      'InvalidInput',
      'give values with --from-literal, --from-file, --from-stdin, --generate or --interactive',
    );
  }
  let entries = [...fromLiteral.map(literal), ...generate.map(generated)];
  for (const argument of fromFile) entries = entries.concat(await entriesOfFile(argument));
  if (fromStdin) entries.push(await piped(fromStdin));
  if (interactive) entries.push(...(await typedEntries()));
  return dataOf(entries);
}
