import { checkItems } from '../budget.ts';
import type { Bytes } from '../bytes.ts';
import { type Call, type Func, type Library, takes, takesAtLeast } from '../call.ts';
import { fail } from '../failure.ts';
import { joined, show } from '../format/print.ts';
import { ANY, deepEqual, isTrue, List, type Value } from '../value.ts';
import { toInteger } from './arithmetic.ts';
import { position } from './builtins.ts';

const includes = (items: Value[], wanted: Value, { budget }: Call): boolean =>
  items.some((item) => deepEqual(wanted, item, budget));

function stringsOf(call: Call, at: number): Bytes[] {
  const items = call.any(at) instanceof List ? call.items(at) : [call.any(at)];
  return items.filter((item) => item !== null).map((item) => show(item, call.budget));
}

/** Sprig's `slice` takes only lists and hides Go's, which takes strings. This one is both. */
function slice(call: Call): Value {
  const [from, start = 0n, end] = call.values;
  if (typeof from === 'string') {
    if (call.values.length > 3) fail('a string takes at most two positions');
    const stop = end === undefined ? from.length : position(end, from.length);
    return from.slice(position(start, stop), stop);
  }
  const items = call.items(0);
  if (items.length === 0) return null;
  const stop = end === undefined ? items.length : position(toInteger(end), items.length);
  return new List(items.slice(position(toInteger(start), stop), stop), call.list(0).element);
}

function sortAlpha(call: Call): List {
  const from = call.any(0);
  const items = from === null ? ['<nil>'] : stringsOf(call, 0);
  for (const item of items) call.budget.spend(Math.log2(items.length + 1) * (1 + item.length / 64));
  if (!(from instanceof List) || from.element !== 'string') return new List(items.toSorted(), 'string');
  // Sprig sorts a list of strings in place, which a variable that holds the list shows.
  for (const [at, item] of items.toSorted().entries()) from.items[at] = item;
  return from;
}

const part = (start: number, end?: number): Func =>
  takes(1, (call) => new List(call.items(0).slice(start, end), ANY, call.list(0).items.length === 0));

const list = takesAtLeast(0, ({ values }) => new List(values));
const append = takes(2, (call) => new List([...call.items(0), call.any(1)]));

/** Each of these also has a `must` form, and both fail alike. */
export const checkedLists: Library = {
  append,
  push: append,
  prepend: takes(2, (call) => new List([call.any(1), ...call.items(0)])),
  first: takes(1, (call) => call.list(0).items[0] ?? null),
  last: takes(1, (call) => call.list(0).items.at(-1) ?? null),
  rest: part(1),
  initial: part(0, -1),
  reverse: takes(1, (call) => new List(call.items(0).toReversed())),
  compact: takes(1, (call) => new List(call.items(0).filter(isTrue))),
  uniq: takes(1, (call) => {
    const kept: Value[] = [];
    for (const item of call.items(0)) if (!includes(kept, item, call)) kept.push(item);
    return new List(kept);
  }),
  without: takesAtLeast(1, (call) => {
    const unwanted = call.values.slice(1);
    return new List(call.items(0).filter((item) => !includes(unwanted, item, call)));
  }),
  has: takes(2, (call) => call.any(1) !== null && includes(call.items(1), call.any(0), call)),
  slice: takesAtLeast(1, slice),
  chunk: takes(2, (call) => {
    const [size, items] = [call.int(0), call.items(1)];
    if (size < 1) fail('the size must be positive');
    call.budget.spend(items.length * 3);
    const chunks = Array.from(
      { length: Math.ceil(items.length / size) },
      (_, at) => new List(items.slice(at * size, (at + 1) * size)),
    );
    return new List(chunks, `[]${ANY}`);
  }),
};

export const lists: Library = {
  list,
  tuple: list,
  concat: takesAtLeast(0, (call) => {
    const parts = call.from(0, (at) => call.items(at));
    const length = parts.reduce((sum, items) => sum + items.length, 0);
    checkItems(length);
    call.budget.spend(length * 2);
    return new List(parts.flat(), ANY, length === 0);
  }),
  join: takes(2, (call) => joined(stringsOf(call, 1), call.string(0), call.budget, (item) => item)),
  sortAlpha: takes(1, sortAlpha),
  toString: takes(1, (call) => show(call.any(0), call.budget)),
  toStrings: takes(1, (call) => {
    const from = call.any(0);
    return from instanceof List && from.element === 'string' ? from : new List(stringsOf(call, 0), 'string');
  }),
};
