import { type Bytes, hex, isPrintable, MULTIBYTE, runeOf } from '../bytes.ts';
import { type Call, type Func, type Library, takes, takesAtLeast } from '../call.ts';
import { cite, fail } from '../failure.ts';
import { joined, show, showAll } from '../format/print.ts';
import { printf } from '../format/printf.ts';
import { deepEqual, Dict, integerOf, isTrue, kindOf, List, Sized, Struct, type Value } from '../value.ts';

function equal(a: Value, b: Value, call: Call): boolean {
  const isNil = (value: Value): boolean => value === null || (value instanceof List && value.isNil);
  if (a === null || b === null) return isNil(a) && isNil(b);
  if (integerOf(a) !== undefined && integerOf(b) !== undefined) return integerOf(a) === integerOf(b);
  if (kindOf(a) !== kindOf(b)) fail('the arguments have different types');
  if (isNil(a) || isNil(b)) return isNil(a) && isNil(b);
  if (a instanceof List || a instanceof Dict) fail('lists and dicts are compared with deepEqual');
  return deepEqual(a, b, call.budget);
}

function less(call: Call): boolean {
  const [a, b] = [call.any(0), call.any(1)];
  const [x, y] = [integerOf(a), integerOf(b)];
  if (x !== undefined && y !== undefined) return x < y;
  if (typeof a === 'string' && typeof b === 'string') return a < b;
  if (typeof a === 'number' && typeof b === 'number') return a < b;
  return fail('the arguments must be two strings, two integers or two floats');
}

const atMost = (call: Call): boolean => less(call) || equal(call.any(0), call.any(1), call);

export function position(value: Value, last: number): number {
  const at = integerOf(value) ?? fail('a position must be an integer');
  return at >= 0 && at <= last ? Number(at) : fail('a position is out of range');
}

function indexOnce(from: Value, call: Call, at: number): Value {
  if (typeof from === 'string')
    return new Sized(BigInt(from.charCodeAt(position(call.any(at), from.length - 1))), 'uint8');
  if (from instanceof List) return from.items[position(call.any(at), from.items.length - 1)] ?? null;
  if (!(from instanceof Dict)) fail('only a string, a list or a dict can be indexed');
  const found = from.entries.has(call.string(at)) ? from.entries.get(call.string(at)) : from.zero;
  if (found !== undefined) return found;
  // Go gives a zero value here, which would deliver "<no value>" as a password.
  const key = call.literal(at);
  return fail(`${key === undefined ? 'a computed key' : `key ${cite(key)}`} is missing; read an optional key with get`);
}

function escaper(pattern: RegExp, escape: (character: Bytes) => Bytes): Func {
  return takesAtLeast(0, ({ values, budget }) => {
    const shown = values.map((value) => value ?? '<no value>');
    const text = showAll(shown, budget);
    budget.spend(text.length * 3);
    return text.replace(pattern, escape);
  });
}

const HTML = new Map(
  Object.entries({ '"': '&#34;', "'": '&#39;', '&': '&amp;', '<': '&lt;', '>': '&gt;', '\0': '\xef\xbf\xbd' }),
);

function escapeJs(character: Bytes): Bytes {
  if ('\\\'"'.includes(character)) return `\\${character}`;
  const rune = runeOf(character);
  return rune >= 0x80 && isPrintable(rune) ? character : `\\u${hex(rune, 4).toUpperCase()}`;
}

/** The evaluator stops at the argument that decides `and` or `or`, so a call that gets this far gives its last. */
const lastArgument = takesAtLeast(1, ({ values }) => values.at(-1) ?? null);

export const builtins: Library = {
  and: lastArgument,
  or: lastArgument,
  not: takes(1, (call) => !isTrue(call.any(0))),
  eq: takesAtLeast(2, (call) => call.values.slice(1).some((other) => equal(call.any(0), other, call))),
  ne: takes(2, (call) => !equal(call.any(0), call.any(1), call)),
  lt: takes(2, less),
  le: takes(2, atMost),
  gt: takes(2, (call) => !atMost(call)),
  ge: takes(2, (call) => !less(call)),
  len: takes(1, (call) => {
    const value = call.any(0);
    if (typeof value === 'string') return BigInt(value.length);
    if (value instanceof List) return BigInt(value.items.length);
    if (value instanceof Dict) return BigInt(value.entries.size);
    return fail(value instanceof Struct ? 'a struct has no length' : 'only a string, a list or a dict has a length');
  }),
  index: takesAtLeast(1, (call) => {
    let value: Value = call.any(0) ?? fail('nil cannot be indexed');
    for (let at = 1; at < call.values.length; at++) value = indexOnce(value, call, at);
    return value;
  }),
  call: takesAtLeast(1, () => fail('no value here is a function')),
  print: takesAtLeast(0, ({ values, budget }) => showAll(values, budget)),
  println: takesAtLeast(0, ({ values, budget }) => `${joined(values, ' ', budget, (value) => show(value, budget))}\n`),
  printf: takesAtLeast(1, (call) => printf(call.scanned(0, 1), call.values.slice(1), call.budget)),
  html: escaper(new RegExp(`[${[...HTML.keys()].join('')}]`, 'g'), (character) => HTML.get(character) ?? character),
  js: escaper(new RegExp(`${MULTIBYTE}|[^ -\\xff]|[\\\\'"<>&=]`, 'g'), escapeJs),
  urlquery: escaper(/[^\w.~-]/g, (byte) => (byte === ' ' ? '+' : `%${hex(byte.charCodeAt(0), 2).toUpperCase()}`)),
};
