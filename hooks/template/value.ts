import { type Budget, checkItems, deeper } from './budget.ts';
import type { Bytes } from './bytes.ts';

/** Go's nil, bool, string, int and float64 are null, boolean, Bytes, bigint and number. */
export type Value = null | boolean | Bytes | bigint | number | Sized | Complex | List | Dict | Struct;

/** An integer that is not an `int`. Go does not pass one for the other, and `%T` shows the difference. */
export class Sized {
  constructor(
    readonly value: bigint,
    readonly type: 'int64' | 'uint8' | 'uint64' = 'int64',
  ) {}
}

export class Complex {
  constructor(
    readonly real: number,
    readonly imaginary: number,
  ) {}
}

export const ANY = 'interface {}';

export class List {
  /** A nil slice is empty, and is `null` in JSON. */
  constructor(
    readonly items: Value[],
    readonly element: typeof ANY | 'string' | 'int' | `[]${typeof ANY}` = ANY,
    readonly isNil = false,
  ) {
    checkItems(items.length);
  }
}

export class Dict {
  constructor(
    readonly entries = new Map<Bytes, Value>(),
    readonly element: typeof ANY | 'string' = ANY,
    /** What `index` gives for a key that is missing. With one, `.key` gives an Absent. */
    readonly zero?: Struct,
  ) {
    checkItems(entries.size);
  }

  sorted(budget: Budget): [Bytes, Value][] {
    const rounds = Math.log2(this.entries.size + 2);
    for (const key of this.entries.keys()) budget.spend(rounds * (2 + key.length / 64));
    return [...this.entries].toSorted((a, b) => (a[0] < b[0] ? -1 : 1));
  }
}

export class Struct {
  constructor(readonly fields: Map<Bytes, Bytes>) {}
}

/** A missing key that may be tested and given a default. Any other use fails, where Go would print "<no value>". */
export class Absent extends Struct {
  constructor(readonly complaint: string) {
    super(new Map());
  }
}

export type Collection = List | Dict | Struct;

export const isCollection = (value: Value): value is Collection =>
  value instanceof List || value instanceof Dict || value instanceof Struct;

export function integerOf(value: Value): bigint | undefined {
  if (value instanceof Sized) return value.value;
  return typeof value === 'bigint' ? value : undefined;
}

export function typeOf(value: Value): string {
  if (value === null) return '<nil>';
  if (typeof value === 'string') return 'string';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'number') return 'float64';
  if (value instanceof Sized) return value.type;
  if (value instanceof Complex) return 'complex128';
  if (value instanceof List) return `[]${value.element}`;
  if (value instanceof Dict) return `map[string]${value.element}`;
  return `struct { ${[...value.fields.keys()].map((name) => `${name} string`).join('; ')} }`;
}

export function kindOf(value: Value): string {
  if (value instanceof List) return 'slice';
  if (value instanceof Dict) return 'map';
  if (value instanceof Struct) return 'struct';
  return value === null ? 'invalid' : typeOf(value);
}

export function isTrue(value: Value): boolean {
  if (typeof value === 'number') return value !== 0;
  if (value instanceof Sized) return value.value !== 0n;
  if (value instanceof Complex) return value.real !== 0 || value.imaginary !== 0;
  if (value instanceof List) return value.items.length > 0;
  if (value instanceof Dict) return value.entries.size > 0;
  return Boolean(value) && !(value instanceof Absent);
}

/** Equality of type and content. */
export function deepEqual(a: Value, b: Value, budget: Budget, depth = 0): boolean {
  budget.spend(typeof a === 'string' ? 1 + a.length / 64 : 1);
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object') return false;
  budget.spend(30);
  const same = (x: Value, y: Value | undefined): boolean => y !== undefined && deepEqual(x, y, budget, deeper(depth));
  const sameEntries = (x: ReadonlyMap<Bytes, Value>, y: ReadonlyMap<Bytes, Value>): boolean => {
    if (x.size !== y.size) return false;
    for (const [key, item] of x) if (!same(key, key) || !same(item, y.get(key))) return false;
    return true;
  };
  if (a instanceof Sized && b instanceof Sized) return a.type === b.type && a.value === b.value;
  if (a instanceof Complex && b instanceof Complex) return a.real === b.real && a.imaginary === b.imaginary;
  if (a instanceof Dict && b instanceof Dict) return a.element === b.element && sameEntries(a.entries, b.entries);
  if (a instanceof Struct && b instanceof Struct) return sameEntries(a.fields, b.fields);
  if (!(a instanceof List && b instanceof List) || a.element !== b.element || a.isNil !== b.isNil) return false;
  return a.items.length === b.items.length && a.items.every((item, at) => same(item, b.items[at]));
}
