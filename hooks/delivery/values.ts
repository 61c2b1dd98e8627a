import { Fault } from '../../api/fault.ts';
import type { DeliverySpec, Source } from '../../api/kinds/delivery.ts';
import { type SecretData, sortedEntries } from '../../api/secret.ts';
import { type Input, render, type Rendering } from '../template/render.ts';

/** What a source gave, by where it came from: a path, or nothing for sealed values. */
export interface Read {
  source: Source;
  secrets: { path?: string; data: SecretData }[];
}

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

/** One source's keys. Two values under one name are an error, since nothing says which is meant. */
function keysOf({ source, secrets }: Read): Map<string, string> {
  const { glob, keys, decode, rename, prefix = '', prefixWithPath, optional, generate } = source;
  const taken = new Map<string, { value: string; what: string }>();
  for (const { path, data } of secrets) {
    const folder =
      prefixWithPath && glob && path
        ? `${path.slice(glob.lastIndexOf('/', glob.indexOf('*')) + 1).replaceAll('/', '_')}_`
        : '';
    for (const [key, stored] of sortedEntries(data).filter(([name]) => keys?.includes(name) ?? true)) {
      const what = path ? `key "${key}" of "${path}"` : `the sealed key "${key}"`;
      const [name, value] = [
        prefix + folder + (own(rename, key) ?? key),
        decoded(stored, own(decode, key) ?? own(decode, '*'), what),
      ];
      const rival = taken.get(name);
      if (rival && rival.value !== value)
        throw new Fault(
          'InvalidSecret',
          `${rival.what} and ${what} would both be "${name}"; use ${glob ? 'prefixWithPath' : 'rename'}`,
        );
      taken.set(name, { value, what });
    }
  }
  const named = [...(keys ?? []), ...Object.keys({ ...rename, ...generate, ...decode }).filter((key) => key !== '*')];
  const missing = named.find((key) => !secrets.some(({ data }) => Object.hasOwn(data, key)));
  if (missing !== undefined && !optional) {
    throw new Fault(
      'KeyNotFound',
      `${source.sealed ? 'the sealed source' : `"${source.path ?? glob}"`} has no key "${missing}"; store it, or make the source optional`,
    );
  }
  return new Map([...taken].map(([name, { value }]) => [name, value]));
}

/** A source's value, and how a template sees it if not as its bytes. */
export interface Value {
  key: string;
  bytes: Buffer;
  dot?: Input;
}

/** The data to deliver. Of two values with one key the later wins. `seed` salts what is salted. */
export function templated(
  values: Value[],
  template: DeliverySpec['template'],
  setting: Omit<Rendering, 'values'>,
): SecretData {
  const rendered =
    template &&
    render(template.data, {
      values: Object.fromEntries(values.map(({ key, bytes, dot }) => [key, dot ?? bytes])),
      ...setting,
    });
  return Object.fromEntries([
    ...(!template || template.includeAll ? values : []).map(({ key, bytes }) => [key, bytes.toString('base64')]),
    ...Object.entries(rendered ?? {}).map(([key, bytes]) => [key, bytes.toString('base64')]),
  ]);
}

export function dataOf(reads: Read[], template: DeliverySpec['template'], seed: Buffer): SecretData {
  const values = reads.flatMap((read) => [...keysOf(read)]);
  return templated(
    values.map(([key, value]) => ({ key, bytes: Buffer.from(value, 'base64') })),
    template,
    { seed },
  );
}
