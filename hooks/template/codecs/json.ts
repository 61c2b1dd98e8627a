import { randomUUID } from 'node:crypto';
import { type Budget, Builder, deeper } from '../budget.ts';
import { type Bytes, fromText, hex, isStray, MULTIBYTE, repaired, runeOf, toText } from '../bytes.ts';
import { discreetly, fail } from '../failure.ts';
import { Complex, Dict, integerOf, isCollection, List, type Value } from '../value.ts';

export interface JsonStyle {
  pretty?: boolean;
  /** Leaves `<`, `>` and `&` as they are. */
  raw?: boolean;
}

const NOTABLE = new RegExp(`${MULTIBYTE}|[^ -\\x7f]|["\\\\<>&]`, 'g');

function stringOf(bytes: Bytes, { raw }: JsonStyle, budget: Budget): Bytes {
  budget.spend(bytes.length / 4);
  const escaped = bytes.replace(NOTABLE, (character) => {
    budget.spend(4);
    const rune = runeOf(character);
    if (isStray(character) || rune === 0x2028 || rune === 0x2029 || (!raw && '<>&'.includes(character))) {
      return `\\u${hex(rune, 4)}`;
    }
    return rune < 0x80 ? JSON.stringify(character).slice(1, -1) : character;
  });
  return `"${escaped}"`;
}

function write(out: Builder, value: Value, style: JsonStyle, depth: number): void {
  out.budget.spend(4);
  if (typeof value === 'string') return out.add(stringOf(value, style, out.budget));
  if (value === null || (value instanceof List && value.isNil)) return out.add('null');
  if (typeof value === 'boolean') return out.add(String(value));
  if (typeof value === 'number' && Number.isFinite(value)) return out.add(Object.is(value, -0) ? '-0' : String(value));
  if (typeof value === 'number' || value instanceof Complex) fail('JSON has no form for this number');
  if (!isCollection(value)) return out.add(String(integerOf(value)));
  const members =
    value instanceof List ? value.items.entries() : value instanceof Dict ? value.sorted(out.budget) : value.fields;
  const newline = (level: number): Bytes => (style.pretty ? `\n${'  '.repeat(level)}` : '');
  out.budget.spend(30);
  let count = 0;
  out.add(value instanceof List ? '[' : '{');
  for (const [key, item] of members) {
    out.add((count++ > 0 ? ',' : '') + newline(depth + 1));
    if (typeof key === 'string') out.add(stringOf(key, style, out.budget) + (style.pretty ? ': ' : ':'));
    write(out, item, style, deeper(depth));
  }
  out.add((count > 0 ? newline(depth) : '') + (value instanceof List ? ']' : '}'));
}

export function toJson(value: Value, style: JsonStyle, budget: Budget): Bytes {
  const out = new Builder(budget);
  // A failure that is forgiven has still cost an exception.
  budget.spend(300);
  write(out, value, style, 0);
  return out.text;
}

/** Marks a long integer on its way through JSON.parse. No text can guess it. */
const INTEGER = randomUUID();

function valueOf(data: unknown, budget: Budget, depth: number): Value {
  budget.spend(6);
  if (typeof data === 'string') return data.startsWith(INTEGER) ? BigInt(data.slice(INTEGER.length)) : fromText(data);
  if (typeof data === 'number') return Number.isFinite(data) ? data : fail('a number is too large');
  if (typeof data === 'boolean') return data;
  if (typeof data !== 'object' || data === null) return null;
  const inner = (item: unknown): Value => valueOf(item, budget, deeper(depth));
  if (Array.isArray(data)) return new List(data.map(inner));
  return new Dict(new Map(Object.entries(data).map(([key, item]) => [fromText(key), inner(item)])));
}

/** A string, or a number. */
const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Go reads every number as a float64, which prints 40417788 as 4.0417788e+07. Such an integer becomes an int here. */
export function fromJson(bytes: Bytes, budget: Budget): Value {
  budget.spend(600 + bytes.length * 4);
  const text = toText(repaired(bytes));
  const data = discreetly('the text is not JSON', (): unknown => JSON.parse(text));
  if (!/\d{7}/.test(text)) return valueOf(data, budget, 0);
  budget.spend(bytes.length * 4);
  const marked = text.replace(SCALAR, (token) => (/^-?\d{7,308}$/.test(token) ? `"${INTEGER}${token}"` : token));
  return valueOf(JSON.parse(marked), budget, 0);
}
