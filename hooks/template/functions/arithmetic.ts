import { checkItems } from '../budget.ts';
import { type Call, type Func, type Library, takes, takesAtLeast } from '../call.ts';
import { fail } from '../failure.ts';
import { show } from '../format/print.ts';
import { fitsInt64, parseInteger, parseReal } from '../numbers.ts';
import { integerOf, List, Sized, type Value } from '../value.ts';

const LEAST = -(2n ** 63n);
const wrapped = (value: bigint): bigint => BigInt.asIntN(64, value);

/** Sprig's lenient conversion: what is not a number is 0. A float out of range converts as it does on amd64. */
export function toInteger(value: Value): bigint {
  if (typeof value === 'boolean') return BigInt(value);
  if (typeof value === 'number') return Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : LEAST;
  if (typeof value !== 'string') return wrapped(integerOf(value) ?? 0n);
  const integer = parseInteger(value.replace(/\.0+$/, '')) ?? 0n;
  return fitsInt64(integer) ? integer : 0n;
}

function toFloat(value: Value): number {
  if (typeof value === 'number' || typeof value === 'boolean') return Number(value);
  return typeof value === 'string' ? (parseReal(value) ?? 0) : Number(integerOf(value) ?? 0);
}

/** The arguments, with the parsing of those that are strings paid for. */
const operands = (call: Call): Value[] =>
  call.from(0, (at) => (typeof call.any(at) === 'string' ? call.scanned(at, 6) : call.any(at)));

function fold(least: number, most: number, combine: (a: bigint, b: bigint) => bigint): Func {
  const run = (call: Call): Value => {
    const [first = 0n, ...others] = operands(call).map(toInteger);
    call.budget.spend(4 * others.length);
    return new Sized(others.reduce((a, b) => wrapped(combine(a, b)), first));
  };
  return { least, most, run };
}

const extreme = (pick: (a: number, b: number) => number): Func =>
  takesAtLeast(1, (call) =>
    operands(call)
      .map(toFloat)
      .reduce((a, b) => pick(a, b)),
  );

const convert = (change: (value: Value) => Value): Func => takes(1, (call) => change(operands(call)[0] ?? null));
const divisor = (value: bigint): bigint => value || fail('division by zero');
const max = fold(1, Infinity, (a, b) => (a > b ? a : b));

function steps(call: Call, start: number, stop: number, step: number): bigint[] {
  if (![start, stop, step].every(Number.isSafeInteger)) fail('the bounds are too large');
  const length = step === 0 ? 0 : Math.max(Math.ceil((stop - start) / step), 0);
  checkItems(length);
  call.budget.spend(length * 4);
  return Array.from({ length }, (_, at) => BigInt(start + at * step));
}

function seq(call: Call): string {
  const bounds = call.from(0, (at) => call.int(at));
  const end = bounds.at(-1);
  if (end === undefined || bounds.length > 3) return '';
  const [start = 1, step] = bounds.slice(0, -1);
  const direction = end < start ? -1 : 1;
  return steps(call, start, end + direction, step ?? direction).join(' ');
}

export const arithmetic: Library = {
  add: fold(0, Infinity, (a, b) => a + b),
  add1: convert((value) => new Sized(wrapped(toInteger(value) + 1n))),
  sub: fold(2, 2, (a, b) => a - b),
  mul: fold(1, Infinity, (a, b) => a * b),
  div: fold(2, 2, (a, b) => a / divisor(b)),
  mod: fold(2, 2, (a, b) => a % divisor(b)),
  max,
  biggest: max,
  min: fold(1, Infinity, (a, b) => (a < b ? a : b)),
  maxf: extreme(Math.max),
  minf: extreme(Math.min),
  floor: convert((value) => Math.floor(toFloat(value))),
  ceil: convert((value) => Math.ceil(toFloat(value))),
  round: takesAtLeast(2, (call) => {
    const [threshold = 0.5] = call.from(2, (at) => call.float(at));
    const scale = call.int(1) < 0 ? 1 / 10 ** -call.int(1) : 10 ** call.int(1);
    const scaled = scale * toFloat(operands(call)[0] ?? null);
    return (scaled % 1 >= threshold ? Math.ceil(scaled) : Math.floor(scaled)) / scale;
  }),
  int: convert(toInteger),
  int64: convert((value) => new Sized(toInteger(value))),
  float64: convert(toFloat),
  atoi: takes(1, (call) => {
    const [, sign, digits = '0'] = /^([+-]?)(\d+)$/.exec(call.scanned(0)) ?? [];
    const value = BigInt(digits.replace(/^0+/, '').slice(0, 20)) * (sign === '-' ? -1n : 1n);
    return fitsInt64(value) ? value : value < 0 ? LEAST : ~LEAST;
  }),
  toDecimal: takes(1, (call) => {
    const [, sign = '', digits = '0'] = /^([+-]?)([0-7]+)$/.exec(show(call.any(0), call.budget)) ?? [];
    return new Sized(toInteger(`${sign}0o${digits}`));
  }),
  until: takes(1, (call) => new List(steps(call, 0, call.int(0), call.int(0) < 0 ? -1 : 1), 'int')),
  untilStep: takes(3, (call) => new List(steps(call, call.int(0), call.int(1), call.int(2)), 'int')),
  seq: takesAtLeast(0, seq),
};
