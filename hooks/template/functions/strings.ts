import { checkBytes, checkItems } from '../budget.ts';
import { type Bytes, characters, fromText, isAscii, isSpace, runeOf } from '../bytes.ts';
import { type Call, type Func, type Library, takes, takesAtLeast } from '../call.ts';
import { fail } from '../failure.ts';
import { joined, show } from '../format/print.ts';
import { quote } from '../format/quote.ts';
import { Dict, List } from '../value.ts';

/** Drops characters from both ends, looking at no more of the string than it drops. */
function trim(bytes: Bytes, call: Call, drops: (character: Bytes) => boolean): Bytes {
  let rest = bytes;
  for (const side of ['start', 'end']) {
    for (;;) {
      call.budget.spend(8);
      const edge = side === 'start' ? characters(rest.slice(0, 4))[0] : characters(rest.slice(-4)).at(-1);
      if (edge === undefined || !drops(edge)) break;
      rest = side === 'start' ? rest.slice(edge.length) : rest.slice(0, -edge.length);
    }
  }
  return rest;
}

/** JavaScript's search can compare most of the needle at each position. */
function haystack(call: Call, at: number, needle: Bytes): Bytes {
  return call.scanned(at, Math.max(needle.length - 200, 4) / 32);
}

function piecesOf(call: Call, at: number, separator: Bytes): Bytes[] {
  const bytes = haystack(call, at, separator);
  const pieces = separator === '' ? characters(call.scanned(at)) : bytes.split(separator);
  call.budget.spend(pieces.length);
  return pieces;
}

function replace(call: Call, at: number, from: Bytes, to: Bytes): Bytes {
  const pieces = from === '' ? ['', ...piecesOf(call, at, from), ''] : piecesOf(call, at, from);
  checkBytes(call.string(at).length + (pieces.length - 1) * (to.length - from.length));
  return pieces.join(to);
}

function repeat(bytes: Bytes, count: number): Bytes {
  if (count < 0) fail('the count is negative');
  checkBytes(bytes.length * count);
  return bytes && bytes.repeat(count);
}

function indent(call: Call): Bytes {
  const margin = repeat(' ', call.int(0));
  return margin + replace(call, 1, '\n', `\n${margin}`);
}

function numbered(pieces: Bytes[], call: Call): Dict {
  checkItems(pieces.length);
  call.budget.spend(pieces.length * 6);
  return new Dict(new Map(pieces.map((piece, at) => [`_${at}`, piece])), 'string');
}

function abbreviate(bytes: Bytes, wanted: number, width: number): Bytes {
  if (width < 4 || bytes.length <= width) return bytes;
  const room = width - 3;
  const start = Math.min(wanted, bytes.length - room);
  if (start <= 4) return `${bytes.slice(0, room)}...`;
  return `...${abbreviate(bytes.slice(start), 0, room)}`;
}

function wrap(call: Call, at: number, separator: Bytes, cutsWords: boolean): Bytes {
  const width = Math.max(call.int(0), 1);
  const lines = [];
  let rest = call.scanned(at);
  while (rest.length > width) {
    let space = rest.startsWith(' ') ? 0 : rest.lastIndexOf(' ', width);
    if (space < 0 && !cutsWords) space = rest.indexOf(' ');
    if (space < 0 && !cutsWords) break;
    if (space !== 0) lines.push(rest.slice(0, space < 0 ? width : space));
    rest = rest.slice(space < 0 ? width : space + 1);
  }
  return joined([...lines, rest], separator || '\n', call.budget, (line) => line);
}

/** The arguments that are not nil, as text, with spaces between. */
function words(dress: (bytes: Bytes, call: Call) => Bytes): Func {
  return takesAtLeast(0, (call) => {
    const present = call.values.filter((value) => value !== null);
    return joined(present, ' ', call.budget, (value) => dress(show(value, call.budget), call));
  });
}

const trimAll = takes(2, (call) => {
  const runes = new Set(characters(call.scanned(0, 4)).map(runeOf));
  return trim(call.string(1), call, (character) => runes.has(runeOf(character)));
});

/** Sprig's `nospace` and `initials` read each byte as a Latin-1 character. */
const LATIN1_SPACES = /[\t-\r \x85\xa0]+/;

export const strings: Library = {
  trim: takes(1, (call) => trim(call.string(0), call, isSpace)),
  trimAll,
  trimall: trimAll,
  trimPrefix: takes(2, (call) =>
    call.string(1).slice(call.string(1).startsWith(call.string(0)) ? call.string(0).length : 0),
  ),
  trimSuffix: takes(2, (call) => {
    const [suffix, bytes] = [call.string(0), call.string(1)];
    return bytes.endsWith(suffix) ? bytes.slice(0, bytes.length - suffix.length) : bytes;
  }),
  contains: takes(2, (call) => haystack(call, 1, call.string(0)).includes(call.string(0))),
  hasPrefix: takes(2, (call) => call.string(1).startsWith(call.string(0))),
  hasSuffix: takes(2, (call) => call.string(1).endsWith(call.string(0))),
  repeat: takes(2, (call) => repeat(call.string(1), call.int(0))),
  replace: takes(3, (call) => replace(call, 2, call.string(0), call.string(1))),
  indent: takes(2, indent),
  nindent: takes(2, (call) => `\n${indent(call)}`),
  trunc: takes(2, (call) =>
    call.int(0) < 0 ? call.string(1).slice(call.int(0)) : call.string(1).slice(0, call.int(0)),
  ),
  substr: takes(3, (call) => {
    const [start, wanted, bytes] = [call.int(0), call.int(1), call.string(2)];
    const end = start >= 0 && (wanted < 0 || wanted > bytes.length) ? bytes.length : wanted;
    if (end < Math.max(start, 0) || end > bytes.length) fail('a position is out of range');
    return bytes.slice(Math.max(start, 0), end);
  }),
  abbrev: takes(2, (call) => abbreviate(call.string(1), 0, call.int(0))),
  abbrevboth: takes(3, (call) => {
    const [start, width, bytes] = [call.int(0), call.int(1), call.string(2)];
    return start > 0 && width < 7 ? bytes : abbreviate(bytes, start, width);
  }),
  wrap: takes(2, (call) => wrap(call, 1, '\n', false)),
  wrapWith: takes(3, (call) => wrap(call, 2, call.string(1), true)),
  nospace: takes(1, (call) => {
    const pieces = call.scanned(0).split(LATIN1_SPACES);
    return pieces.length > 1 ? fromText(pieces.join('')) : call.string(0);
  }),
  initials: takes(1, (call) => {
    const pieces = call.scanned(0).split(LATIN1_SPACES);
    return fromText(pieces.map((word) => word.charAt(0)).join(''));
  }),
  plural: takes(3, (call) => {
    const [one, many] = [call.string(0), call.string(1)];
    return call.int(2) === 1 ? one : many;
  }),
  cat: words((bytes) => bytes),
  squote: words((bytes) => `'${bytes}'`),
  quote: words((bytes, { budget }) => {
    budget.spend(bytes.length * (isAscii(bytes) ? 3 : 5));
    return quote(bytes);
  }),
  splitList: takes(2, (call) => new List(piecesOf(call, 1, call.string(0)), 'string')),
  split: takes(2, (call) => numbered(piecesOf(call, 1, call.string(0)), call)),
  splitn: takes(3, (call) => {
    const [separator, most] = [call.string(0), call.int(1)];
    const pieces = piecesOf(call, 2, separator);
    if (most > 0 && pieces.length > most) pieces.push(pieces.splice(most - 1).join(separator));
    return numbered(most === 0 ? [] : pieces, call);
  }),
};
