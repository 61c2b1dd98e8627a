import { Fault } from '../../api/fault.ts';
import type { DeliverySpec } from '../../api/kinds/delivery.ts';
import { type SecretData, sortedEntries } from '../../api/secret.ts';
import { renderFairly } from '../template/offload.ts';
import type { Input, Rendering } from '../template/render.ts';
import type { SourceRead } from './snapshot.ts';

const ENCODINGS = { base64: /^[\w+/-]*={0,2}$/, hex: /^[0-9a-fA-F]*$/ };
const own = <T>(map: Record<string, T> | undefined, key: string): T | undefined =>
  map && Object.hasOwn(map, key) ? map[key] : undefined;

function decoded(value: string, encoding: keyof typeof ENCODINGS | undefined, what: string): string {
  if (!encoding) return value;
  const text = atob(value).replaceAll(/\s/g, '');
  const whole = encoding === 'hex' ? text.length % 2 === 0 : text.replace(/=+$/, '').length % 4 !== 1;
  if (!whole || !ENCODINGS[encoding].test(text))
    throw new Fault('InvalidSecret', `${what} is not ${encoding}; correct it, or the source's decode`);
  return Buffer.from(text, encoding).toString('base64');
}

function prefixOf({ glob, prefix = '', prefixWithPath }: SourceRead['source'], path: string | undefined): string {
  if (!prefixWithPath || !glob || !path) return prefix;
  return `${prefix}${path.slice(glob.lastIndexOf('/', glob.indexOf('*')) + 1).replaceAll('/', '_')}_`;
}

/** Undoes a source's prefix, renames and decoding, for the keys of `delivered` that could have come from `path`. */
export function unselected(source: SourceRead['source'], path: string, delivered: SecretData): SecretData {
  const { decode, rename = {} } = source;
  const prefix = prefixOf(source, path);
  const entries = Object.entries(delivered).filter(([name]) => name.startsWith(prefix));
  return Object.fromEntries(
    entries.map(([name, value]) => {
      const renamed = name.slice(prefix.length);
      const key = Object.keys(rename).find((from) => rename[from] === renamed) ?? renamed;
      const encoding = own(decode, key) ?? own(decode, '*');
      return [key, encoding ? btoa(Buffer.from(value, 'base64').toString(encoding)) : value];
    }),
  );
}

/** One source's keys. Two values under one name are an error, since nothing says which is meant. */
function valuesOf({ source, secrets }: SourceRead): Value[] {
  const { glob, keys, decode, rename, optional, generate } = source;
  const taken = new Map<string, { value: string; what: string; path: string | undefined }>();
  for (const { path, data } of secrets) {
    for (const [key, stored] of sortedEntries(data).filter(([name]) => keys?.includes(name) ?? true)) {
      const what = path ? `key "${key}" of "${path}"` : `the sealed key "${key}"`;
      const [name, value] = [
        prefixOf(source, path) + (own(rename, key) ?? key),
        decoded(stored, own(decode, key) ?? own(decode, '*'), what),
      ];
      const rival = taken.get(name);
      if (rival && rival.value !== value)
        throw new Fault(
          'InvalidSecret',
          `${rival.what} and ${what} would both be "${name}"; use ${glob ? 'prefixWithPath' : 'rename'}`,
        );
      taken.set(name, { value, what, path });
    }
  }
  const named = [...(keys ?? []), ...Object.keys({ ...rename, ...generate, ...decode }).filter((key) => key !== '*')];
  const missing = named.find((key) => !secrets.some(({ data }) => Object.hasOwn(data, key)));
  if (missing !== undefined && !optional) {
    const origin = source.path ?? glob;
    throw new Fault(
      'KeyNotFound',
      `${origin === undefined ? 'the sealed source' : `"${origin}"`} has no key "${missing}"; store it, or make the source optional`,
    );
  }
  return [...taken].map(([key, { value, path }]) => ({ key, bytes: Buffer.from(value, 'base64'), path }));
}

interface Value {
  key: string;
  bytes: Buffer;
  /** The path that it was read from. */
  path: string | undefined;
}

/** How templates see the values, where that is not as their bytes. */
export interface Dialect {
  dotOf: (value: Value) => Input;
  /** What a missing key looks like. */
  zero: Rendering['zero'];
}

/** The data to deliver. Of two sources with one key the later wins. `seed` makes salted functions repeatable. */
export function dataOf(
  reads: SourceRead[],
  template: DeliverySpec['template'],
  seed: Buffer,
  dialect?: Dialect,
): SecretData {
  const values = reads.flatMap(valuesOf);
  const dot = Object.fromEntries(values.map((value) => [value.key, dialect?.dotOf(value) ?? value.bytes]));
  const rendered = template && renderFairly(template.data, { values: dot, seed, zero: dialect?.zero });
  return Object.fromEntries([
    ...(!template || template.includeAll ? values : []).map(({ key, bytes }) => [key, bytes.toString('base64')]),
    ...Object.entries(rendered ?? {}).map(([key, bytes]) => [key, bytes.toString('base64')]),
  ]);
}
