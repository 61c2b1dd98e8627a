import { type Budget, Builder, checkBytes, deeper } from '../budget.ts';
import { type Bytes, fromText, hex, repaired, toText } from '../bytes.ts';
import { fail } from '../failure.ts';
import { show } from '../format/print.ts';
import { type Collection, Complex, Dict, isCollection, isTrue, List, Struct, type Value } from '../value.ts';
import { toBase64 } from './radix.ts';
import { isAmbiguous } from './yaml-scalar.ts';

const INDENT = 4;
const LONGEST_SIMPLE_KEY = 128;
const UNPRINTABLE = /[^\t\n -~\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]/;
const ESCAPED = /[^ -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]|["\\]/gu;
const INDICATOR = /^[ #,[\]{}&*!|>'"%@`]|^[-?]( |$)|^---|^\.\.\.|:( |$)| #| $/;
const ESCAPES = new Map(
  Array.from('\0\x07\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029', (glyph, at) => [glyph, '0abtnvfre"\\NLP'[at]]),
);

function doubleQuoted(text: string): Bytes {
  const escaped = text.replace(ESCAPED, (glyph) => {
    const rune = glyph.codePointAt(0) ?? 0;
    const code =
      rune <= 0xff ? `x${hex(rune, 2).toUpperCase()}` : rune <= 0xffff ? `u${hex(rune, 4).toUpperCase()}` : undefined;
    return `\\${ESCAPES.get(glyph) ?? code ?? `U${hex(rune, 8).toUpperCase()}`}`;
  });
  return `"${fromText(escaped)}"`;
}

/** How far a scalar's lines are indented, and by how much more than the key or dash that it belongs to. */
interface Margin {
  indent: number;
  step: number;
}

/** yaml.v3 loses a line break at the start of the string, and in a list states the wrong step. This does neither. */
function block(bytes: Bytes, { indent, step }: Margin): Bytes {
  const lines = bytes.replace(/\n$/, '').split('\n');
  checkBytes(bytes.length + lines.length * indent);
  const chomping = !bytes.endsWith('\n') ? '-' : bytes === '\n' || bytes.endsWith('\n\n') ? '+' : '';
  const body = lines.map((line) => line && ' '.repeat(indent) + line).join('\n');
  return `|${/^[ \n]/.test(bytes) ? step : ''}${chomping}\n${body}`;
}

function stringOf(bytes: Bytes, margin: Margin): Bytes {
  if (repaired(bytes) !== bytes) {
    const digits = toBase64(bytes);
    return `!!binary ${digits.length < 70 ? digits : block(digits.replace(/.{1,70}/g, '$&\n'), margin)}`;
  }
  const text = toText(bytes);
  if (UNPRINTABLE.test(text) || /[\u2028\u2029]/.test(text)) return doubleQuoted(text);
  if (text.includes('\n')) return / (\n|$)/.test(text) ? doubleQuoted(text) : block(bytes, margin);
  if (text.includes('\t') || isAmbiguous(bytes)) return doubleQuoted(text);
  return INDICATOR.test(text) ? `'${bytes.replaceAll("'", "''")}'` : bytes;
}

/** yaml.v3's order of keys, in which runs of digits compare as numbers. */
function compareKeys(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const [x, y] = [a[at], b[at]];
  if (x === undefined || y === undefined) return a.length - b.length;
  let start = at;
  while (/\d/.test(a.charAt(start - 1))) start--;
  const [xIsLetter, yIsLetter] = [/\p{L}/u.test(x), /\p{L}/u.test(y)];
  if (xIsLetter !== yIsLetter) return xIsLetter === start < at ? -1 : 1;
  const digitsOf = (key: string): string => /^\d*/.exec(key.slice(start))?.[0] ?? '';
  const [m, n] = xIsLetter ? ['', ''] : [digitsOf(a), digitsOf(b)];
  return Number(m) - Number(n) || m.length - n.length || (x < y ? -1 : 1);
}

function membersOf(value: Dict | Struct, budget: Budget): [Bytes, Value][] {
  if (value instanceof Struct) return Array.from(value.fields, ([name, field]) => [name.toLowerCase(), field]);
  return value.sorted(budget).toSorted(([a], [b]) => {
    budget.spend(20 + a.length + b.length);
    return compareKeys(toText(a), toText(b));
  });
}

function scalarOf(value: Exclude<Value, Collection>, margin: Margin, budget: Budget): Bytes {
  if (typeof value === 'string') {
    budget.spend(20 + value.length * 4);
    return stringOf(value, margin);
  }
  if (value instanceof Complex) fail('YAML has no form for a complex number');
  if (typeof value === 'number' && !Number.isFinite(value)) return value > 0 ? '.inf' : value < 0 ? '-.inf' : '.nan';
  return value === null ? 'null' : show(value, budget);
}

/** Writes a node whose lines are indented so far. After `key:` a collection starts on a new line; after `- ` it does not. */
function write(out: Builder, value: Value, { indent, step }: Margin, afterKey: boolean, depth: number): void {
  const gap = afterKey ? ' ' : '';
  if (!isCollection(value)) {
    return out.add(gap + scalarOf(value, { indent: indent || INDENT, step }, out.budget));
  }
  let count = 0;
  const newline = (): void => out.add(count++ > 0 || afterKey ? `\n${' '.repeat(indent)}` : '');
  const inner = INDENT * Math.floor(indent / INDENT + 1);
  const margin = { indent: inner, step: inner - indent };
  if (value instanceof List) {
    for (const item of value.items) {
      newline();
      out.add('- ');
      write(out, item, { indent: indent + 2, step: 2 }, false, deeper(depth));
    }
  } else {
    for (const [key, item] of membersOf(value, out.budget)) {
      const isSimple = key.length <= LONGEST_SIMPLE_KEY && !/[\r\n]/.test(key);
      newline();
      out.add((isSimple ? '' : '? ') + scalarOf(key, margin, out.budget));
      if (!isSimple) newline();
      const isBlock = isCollection(item) && isTrue(item);
      out.add(isSimple ? ':' : ':'.padEnd(isBlock ? inner - indent : 2));
      write(out, item, margin, isSimple, deeper(depth));
    }
  }
  if (count === 0) out.add(gap + (value instanceof List ? '[]' : '{}'));
}

/** YAML laid out as gopkg.in/yaml.v3 does it, without the final newline. */
export function toYaml(value: Value, budget: Budget): Bytes {
  const out = new Builder(budget);
  write(out, value, { indent: 0, step: INDENT }, false, 0);
  return out.text;
}
