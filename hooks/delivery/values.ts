import { Fault } from '../../api/fault.ts';
import type { DeliverySpec } from '../../api/kinds/delivery.ts';
import { type SecretData, sortedEntries } from '../../api/secret.ts';
import { renderFairly } from '../template/offload.ts';
import type { Input, Rendering } from '../template/render.ts';
import { membersIn, rewritten } from './reshape.ts';
import type { SourceRead, SourceSecret } from './snapshot.ts';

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

/** One stored secret's keys, under their final names. */
function selectedFrom(source: SourceRead['source'], { path, data }: SourceSecret): Selected[] {
  const { keys, decode, spread, rename, rewrite } = source;
  const entries = sortedEntries(data)
    .filter(([key]) => keys?.includes(key) ?? true)
    .flatMap(([key, stored]) => {
      const what = path ? `key "${key}" of "${path}"` : `the sealed key "${key}"`;
      const bytes = Buffer.from(decoded(stored, own(decode, key) ?? own(decode, '*'), what), 'base64');
      if (!spread?.includes(key)) return [{ given: key, bytes, what }];
      return membersIn(bytes, what).map(([given, value]) => ({ given, bytes: value, what: `a member of ${what}` }));
    });
  const names = rewritten(
    entries.map(({ given }) => own(rename, given) ?? given),
    rewrite,
  );
  return entries.map((entry, at) => ({ ...entry, key: prefixOf(source, path) + names[at], path }));
}

/** One source's keys. Two values under one name are an error, since nothing says which is meant. */
function valuesOf({ source, secrets }: SourceRead): Value[] {
  const { glob, keys = [], decode, spread = [], rename, optional, generate } = source;
  const selected = secrets.flatMap((secret) => selectedFrom(source, secret));
  const taken = new Map<string, Selected>();
  for (const value of selected) {
    const rival = taken.get(value.key);
    if (rival && !rival.bytes.equals(value.bytes))
      throw new Fault(
        'InvalidSecret',
        `${rival.what} and ${value.what} would both be "${value.key}"; use ${glob ? 'prefixWithPath' : 'rename'}`,
      );
    taken.set(value.key, value);
  }
  const named = [
    ...keys,
    ...spread,
    ...Object.keys({ ...rename, ...generate, ...decode }).filter((key) => key !== '*'),
  ];
  const missing = named.find(
    (key) => !secrets.some(({ data }) => Object.hasOwn(data, key)) && !selected.some(({ given }) => given === key),
  );
  if (missing !== undefined && !optional) {
    const origin = source.path ?? glob;
    throw new Fault(
      'KeyNotFound',
      `${origin === undefined ? 'the sealed source' : `"${origin}"`} has no key "${missing}"; store it, or make the source optional`,
    );
  }
  return [...taken.values()];
}

interface Selected extends Value {
  /** Its name before `rename`. */
  given: string;
  /** Names it in a message. */
  what: string;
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

/** By name, the text keys of the ConfigMaps that `template.from` names and that exist. */
export type ConfigMaps = ReadonlyMap<string, Record<string, string>>;

interface Surroundings {
  /** Makes salted functions repeatable. */
  seed: Buffer;
  dialect?: Dialect;
  configMaps?: ConfigMaps | undefined;
}

/** A spec's templates, in the order in which they override each other. */
function layersOf(
  { from = [], data = {} }: NonNullable<DeliverySpec['template']>,
  configMaps: ConfigMaps | undefined,
): { templates: Record<string, string>; spread?: boolean | undefined }[] {
  const layers = from.map(({ configMap: name, keys, spread, text = '' }) => {
    if (name === undefined) return { templates: { text }, spread: true };
    const all = configMaps?.get(name);
    const missing = all ? keys?.find((key) => !Object.hasOwn(all, key)) : '';
    if (!all || missing !== undefined)
      throw new Fault(
        'TemplateFailed',
        all ? `ConfigMap ${name} has no key "${missing}"; add it` : `there is no ConfigMap ${name}; create it`,
      );
    return { templates: Object.fromEntries(sortedEntries(all).filter(([key]) => keys?.includes(key) ?? true)), spread };
  });
  return [...layers, { templates: data }];
}

/** The data to deliver. Of two sources with one key the later wins. */
export function dataOf(
  reads: SourceRead[],
  template: DeliverySpec['template'],
  { seed, dialect, configMaps }: Surroundings,
): SecretData {
  const values = reads.flatMap(valuesOf);
  const dot = Object.fromEntries(values.map((value) => [value.key, dialect?.dotOf(value) ?? value.bytes]));
  const rendered = (template ? layersOf(template, configMaps) : []).flatMap(({ templates, spread }) => {
    const outputs = Object.entries(renderFairly(templates, { values: dot, seed, zero: dialect?.zero }));
    return spread ? outputs.flatMap(([key, bytes]) => membersIn(bytes, `the output of template "${key}"`)) : outputs;
  });
  return Object.fromEntries([
    ...(!template || template.includeAll ? values : []).map(({ key, bytes }) => [key, bytes.toString('base64')]),
    ...rendered.map(([key, bytes]) => [key, bytes.toString('base64')]),
  ]);
}
