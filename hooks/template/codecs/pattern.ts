import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { type Budget, deeper } from '../budget.ts';
import { type Bytes, characters, isAscii, repaired, toBuffer, toText } from '../bytes.ts';
import { discreetly, Excess, fail } from '../failure.ts';

const load: (name: 're2js') => typeof Re2 = createRequire(import.meta.url);
const INVALID = 'the pattern is not a regular expression in RE2 syntax';
export const LONGEST_PATTERN = 4096;
export const LARGEST_PROGRAM = 20_000;
const PIECE =
  /\\Q[^]*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\[^]|\[\^?\]?(?:\[:\^?\w+:\]|\\[^]|[^\]\\])*\]|\{(\d+)(?:,(\d*))?\}|[^]/g;

/** Roughly how many instructions the pattern has once its counted repeats are written out. */
function expandedSize(pattern: Bytes): number {
  const outer: number[] = [];
  let [size, last] = [0, 0];
  for (const [piece, least, most] of pattern.matchAll(PIECE)) {
    if (least) {
      // A count over 1000 is a syntax error, which the parser reports.
      const grown = (last + 1) * Math.min(Math.max(Number(least), Number(most ?? 0), 1), 1000);
      [size, last] = [size - last + grown, grown];
    } else if (piece === '(') {
      deeper(outer.length);
      outer.push(size);
      [size, last] = [0, 0];
    } else if (piece === ')') {
      // A group of flags, such as (?i), leaves what came before it open to a repeat.
      const before = outer.pop() ?? 0;
      last = size + 2 + (size <= 6 ? before : 0);
      size += before + 2;
    } else {
      const length = piece.startsWith('\\Q') ? piece.length : 1;
      [size, last] = [size + length, '*+?'.includes(piece) || length > 1 ? last + length : 1];
    }
  }
  return outer.reduce((sum, each) => sum + each, size);
}

function compile(pattern: Bytes, budget: Budget): Re2.RE2JS {
  if (pattern.length > LONGEST_PATTERN) throw new Excess(`the pattern is longer than ${LONGEST_PATTERN} bytes`);
  budget.spend(2000 + pattern.length * 100);
  const size = expandedSize(pattern);
  if (size > LARGEST_PROGRAM) throw new Excess('the pattern repeats too much');
  const count = (piece: RegExp): number => pattern.match(piece)?.length ?? 0;
  // Ignoring case, the parser visits each character of a range.
  const foldedRanges = /\(\?[a-zA-Z]*i/.test(pattern) ? count(/-(\\x\{|[\x80-\xff])/g) : 0;
  budget.spend(size * (100 + count(/\\p/gi) * 200) + count(/\\p/gi) * 50_000 + foldedRanges * 1_000_000);
  if (!isAscii(pattern) && repaired(pattern) !== pattern) fail(INVALID);
  return discreetly(INVALID, () => load('re2js').RE2JS.compile(toText(pattern)));
}

/** Kept for one rendering only, since the engine's own caches would make its cost depend on earlier ones. */
const compiled = new WeakMap<Budget, Map<Bytes, Re2.RE2JS>>();

export interface Match {
  start: number;
  end: number;
  /** A group by number or name, until the next match is sought. One that does not exist is empty. */
  group: (name: string) => Bytes;
}

/**
 * The successive matches, as Go finds them. One search is linear, but each may read to the end of the text,
 * so the engine is given bytes that charge for being read.
 */
export function* matchesOf(pattern: Bytes, text: Bytes, budget: Budget): Generator<Match> {
  const known = compiled.get(budget) ?? new Map<Bytes, Re2.RE2JS>();
  const regexp = known.get(pattern) ?? compile(pattern, budget);
  compiled.set(budget, known.set(pattern, regexp));
  const stepsPerByte = regexp.programSize() * (0.5 + regexp.groupCount() / 32);
  let reached = -1;
  const restart = (from: number): void => {
    reached = from - 1;
    budget.spend(120 + stepsPerByte);
  };
  const bytes = toBuffer(text);
  const metered = new Proxy<number[]>([], {
    get(array, property): unknown {
      const at = typeof property === 'string' ? Number(property) : NaN;
      if (Number.isNaN(at)) return property === 'length' ? bytes.length : Reflect.get(array, property);
      budget.spend(8 + Math.max(at - reached, 0) * stepsPerByte);
      reached = Math.max(at, reached);
      return bytes[at];
    },
    has: () => true,
  });
  const matcher = regexp.matcher(metered);
  const names = new Map(Object.entries(regexp.namedGroups()));
  for (let [from, previous] = [0, -1]; from <= text.length;) {
    restart(from);
    if (!matcher.find(from)) return;
    const [start, end] = [matcher.start(), matcher.end()];
    const group = (name: string): Bytes => {
      const index = /^(0|[1-9]\d*)$/.test(name) ? Number(name) : names.get(name);
      if (index === undefined || index > regexp.groupCount()) return '';
      reached = start - 1;
      return matcher.start(index) < 0 ? '' : text.slice(matcher.start(index), matcher.end(index));
    };
    if (end > start || start !== previous) yield { start, end, group };
    previous = end;
    from = end > start ? end : end + (characters(text.slice(end, end + 4))[0]?.length ?? 1);
  }
}
