import { type Budget, checkItems, deeper } from '../budget.ts';
import type { Bytes } from '../bytes.ts';
import { type Call, type Func, type Library, takes, takesAtLeast } from '../call.ts';
import { fail } from '../failure.ts';
import { show } from '../format/print.ts';
import { Dict, isTrue, List, type Value } from '../value.ts';

function put(dict: Dict, key: Bytes, value: Value, budget: Budget): Dict {
  // V8 hashes a very long string by its length alone, so such keys are compared one by one.
  budget.spend(4 + (key.length / 64) * (key.length > 16_000 ? dict.entries.size + 1 : 1));
  checkItems(dict.entries.set(key, value).size);
  return dict;
}

function mergeInto(target: Dict, source: Dict, overwrites: boolean, budget: Budget, depth: number): void {
  for (const [key, value] of source.entries) {
    budget.spend(4 + key.length / 64);
    const present = target.entries.get(key) ?? null;
    if (value instanceof Dict && present instanceof Dict) {
      mergeInto(present, value, overwrites, budget, deeper(depth));
      if (isTrue(present)) continue;
    }
    if (overwrites || (value !== null && !isTrue(present))) put(target, key, value, budget);
  }
}

const merger = (overwrites: boolean): Func =>
  takesAtLeast(1, (call) => {
    const target = call.dict(0);
    for (const source of call.from(1, (at) => call.dict(at))) mergeInto(target, source, overwrites, call.budget, 0);
    return target;
  });

function copy(value: Value, budget: Budget, depth: number): Value {
  budget.spend(12);
  if (value instanceof List) {
    const items = value.items.map((item) => copy(item, budget, deeper(depth)));
    return new List(items, value.element, value.isNil);
  }
  if (!(value instanceof Dict)) return value;
  const dict = new Dict(new Map(), value.element);
  for (const [key, item] of value.entries) put(dict, key, copy(item, budget, deeper(depth)), budget);
  return dict;
}

const filter = (keepsNamed: boolean): Func =>
  takesAtLeast(1, (call) => {
    const named = new Set(call.from(1, (at) => call.string(at)));
    const dict = new Dict();
    for (const [key, value] of call.dict(0).entries) {
      call.budget.spend(1 + key.length / 64);
      if (named.has(key) === keepsNamed) put(dict, key, value, call.budget);
    }
    return dict;
  });

function dig(call: Call): Value {
  const last = call.values.length - 1;
  const keys = call.values.slice(0, -2).map((_, at) => call.string(at));
  let value = call.any(last);
  for (const key of keys) {
    if (!(value instanceof Dict) || value.element === 'string')
      fail('the path leads through something that is not a dict');
    const next = value.entries.get(key);
    if (next === undefined) return call.any(last - 1);
    value = next;
  }
  return value;
}

/** Each of these also has a `must` form, and both fail alike. */
export const checkedDicts: Library = {
  merge: merger(false),
  mergeOverwrite: merger(true),
  deepCopy: takes(1, (call) => copy(call.any(0) ?? fail('nil cannot be copied'), call.budget, 0)),
};

export const dicts: Library = {
  dict: takesAtLeast(0, ({ values, budget }) => {
    const dict = new Dict();
    for (let at = 0; at < values.length; at += 2) {
      const [key = null, value = ''] = values.slice(at, at + 2);
      put(dict, show(key, budget), value, budget);
    }
    return dict;
  }),
  get: takes(2, (call) => {
    const value = call.dict(0).entries.get(call.string(1));
    return value === undefined ? '' : value;
  }),
  set: takes(3, (call) =>
    put(call.any(0) === null ? fail('nil is not a dict') : call.dict(0), call.string(1), call.any(2), call.budget),
  ),
  unset: takes(2, (call) => {
    call.dict(0).entries.delete(call.string(1));
    return call.dict(0);
  }),
  hasKey: takes(2, (call) => call.dict(0).entries.has(call.string(1))),
  dig: takesAtLeast(3, dig),
  pluck: takesAtLeast(1, (call) => {
    const key = call.scanned(0, call.values.length / 64);
    return new List(call.from(1, (at) => call.dict(at).entries.get(key)).filter((value) => value !== undefined));
  }),
  pick: filter(true),
  omit: filter(false),
  // Go's order is random, which would rewrite the Secret at every sync.
  keys: takesAtLeast(0, (call) => {
    const entries = call.from(0, (at) => call.dict(at).sorted(call.budget)).flat();
    return new List(
      entries.map(([key]) => key),
      'string',
    );
  }),
  values: takes(1, (call) => {
    const entries = call.dict(0).sorted(call.budget);
    return new List(entries.map(([, value]) => value));
  }),
};
