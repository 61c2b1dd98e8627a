import { type Budget, Builder, deeper } from '../budget.ts';
import type { Bytes } from '../bytes.ts';
import {
  ANY,
  type Collection,
  Complex,
  Dict,
  isCollection,
  List,
  Sized,
  Struct,
  typeOf,
  type Value,
} from '../value.ts';
import { type Directive, formatInteger, formatReal, formatString, pad } from './scalar.ts';

type Scalar = Exclude<Value, Collection | null>;

function formatScalar(value: Scalar, directive: Directive, budget: Budget): Bytes | undefined {
  const { verb, goSyntax, width, precision } = directive;
  budget.spend(14 + ((width ?? 0) + (precision ?? 0)) / 8);
  if (typeof value === 'string') {
    const isPlain = (verb === 's' || verb === 'v') && !goSyntax && !width && precision === undefined;
    if (!isPlain) budget.spend(value.length * 2);
    return formatString(value, directive);
  }
  if (typeof value === 'boolean') return verb === 't' || verb === 'v' ? pad(String(value), directive) : undefined;
  if (typeof value === 'bigint') return formatInteger(value, directive);
  if (value instanceof Sized) {
    return formatInteger(
      value.value,
      goSyntax && value.type !== 'int64' ? { ...directive, verb: 'x', sharp: true } : directive,
    );
  }
  budget.spend(verb === 'v' && precision === undefined ? 30 : 600);
  if (!(value instanceof Complex)) return formatReal(value, directive);
  const real = formatReal(value.real, directive);
  return real && `(${real}${formatReal(value.imaginary, { ...directive, plus: true })}i)`;
}

function writeCollection(out: Builder, value: Collection, directive: Directive, depth: number): void {
  const { goSyntax, fieldNames } = directive;
  if (goSyntax && value instanceof List && value.isNil) return out.add(`${typeOf(value)}(nil)`);
  out.budget.spend(60);
  let count = 0;
  const separate = (): void => out.add(count++ === 0 ? '' : goSyntax ? ', ' : ' ');
  const write = (item: Value): void => {
    if (item === null) out.add(goSyntax ? `${ANY}(nil)` : '<nil>');
    else writeValue(out, item, directive, deeper(depth));
  };
  if (goSyntax) out.add(`${typeOf(value)}{`);
  else out.add(value instanceof List ? '[' : value instanceof Dict ? 'map[' : '{');
  if (value instanceof List) {
    for (const item of value.items) {
      separate();
      write(item);
    }
  } else {
    for (const [key, item] of value instanceof Dict ? value.sorted(out.budget) : value.fields) {
      separate();
      if (value instanceof Dict) {
        write(key);
        out.add(':');
      } else if (goSyntax || fieldNames) out.add(`${key}:`);
      write(item);
    }
  }
  out.add(goSyntax || value instanceof Struct ? '}' : ']');
}

/** Writes a value as Go's fmt does, with its `%!d(string=x)` for a verb that does not suit. */
export function writeValue(out: Builder, value: Value, directive: Directive, depth = 0): void {
  const { verb } = directive;
  if (verb === 'T' && value === null) return out.add(pad('<nil>', directive));
  if (verb === 'T') return out.add(formatString(typeOf(value), { ...directive, verb: 's' }) ?? '');
  if (value === null) return out.add(verb === 'v' ? pad('<nil>', directive) : `%!${verb}(<nil>)`);
  if (!isCollection(value)) {
    const text = formatScalar(value, directive, out.budget);
    if (text !== undefined) return out.add(text);
  } else if (verb !== 'p' && verb !== 'w') return writeCollection(out, value, directive, depth);
  out.add(`%!${verb}(${typeOf(value)}=`);
  writeValue(out, value, { ...directive, verb: 'v' }, depth);
  out.add(')');
}

/** A value as `%v` prints it. */
export function show(value: Value, budget: Budget): Bytes {
  if (typeof value === 'string') return value;
  const out = new Builder(budget);
  writeValue(out, value, { verb: 'v' });
  return out.text;
}

/** Values as `print` joins them: with a space only between two that are not strings. */
export function showAll(values: Value[], budget: Budget): Bytes {
  const out = new Builder(budget);
  for (const [at, value] of values.entries()) {
    if (at > 0 && typeof value !== 'string' && typeof values[at - 1] !== 'string') out.add(' ');
    out.add(show(value, budget));
  }
  return out.text;
}

export function joined<T>(items: T[], separator: Bytes, budget: Budget, toBytes: (item: T) => Bytes): Bytes {
  const out = new Builder(budget);
  for (const [at, item] of items.entries()) out.add(at > 0 ? separator + toBytes(item) : toBytes(item));
  return out.text;
}
