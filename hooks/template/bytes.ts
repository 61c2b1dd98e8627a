import { isUtf8 } from 'node:buffer';

/** A Go string: any bytes, held one to a UTF-16 code unit, so that lengths, offsets and order are Go's. */
export type Bytes = string;

const REPLACEMENT = 0xfffd;

export const toBuffer = (bytes: Bytes): Buffer => Buffer.from(bytes, 'latin1');
export const fromBuffer = (buffer: Buffer): Bytes => buffer.toString('latin1');
export const isAscii = (text: string): boolean => !/[\x80-\uffff]/.test(text);
export const fromText = (text: string): Bytes => (isAscii(text) ? text : fromBuffer(Buffer.from(text)));
export const toText = (bytes: Bytes): string => (isAscii(bytes) ? bytes : toBuffer(bytes).toString());
export const hex = (code: number, digits: number): string => code.toString(16).padStart(digits, '0');

/** One well-formed UTF-8 sequence of several bytes, as the source of a regular expression. */
export const MULTIBYTE =
  '[\\xc2-\\xdf][\\x80-\\xbf]|(?:\\xe0[\\xa0-\\xbf]|[\\xe1-\\xec\\xee\\xef][\\x80-\\xbf]|\\xed[\\x80-\\x9f])[\\x80-\\xbf]|' +
  '(?:\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3][\\x80-\\xbf]|\\xf4[\\x80-\\x8f])[\\x80-\\xbf]{2}';

const CHARACTER = new RegExp(`${MULTIBYTE}|[^]`, 'g');

/** Splits as Go ranges over a string: each byte that is not part of valid UTF-8 stands alone. */
export const characters = (bytes: Bytes): Bytes[] =>
  isAscii(bytes) ? bytes.split('') : (bytes.match(CHARACTER) ?? []);

export const isStray = (character: Bytes): boolean => character.length === 1 && character >= '\x80';

export function runeOf(character: Bytes): number {
  if (character.length === 1) return isStray(character) ? REPLACEMENT : character.charCodeAt(0);
  let rune = character.charCodeAt(0) & (0xff >> (character.length + 1));
  for (let at = 1; at < character.length; at++) rune = (rune << 6) | (character.charCodeAt(at) & 0x3f);
  return rune;
}

export const isRune = (code: number): boolean => code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);

export function fromRune(code: number): Bytes {
  const rune = isRune(code) ? code : REPLACEMENT;
  const tail = (shift: number): number => 0x80 | ((rune >> shift) & 0x3f);
  if (rune < 0x80) return String.fromCharCode(rune);
  if (rune < 0x800) return String.fromCharCode(0xc0 | (rune >> 6), tail(0));
  if (rune < 0x10000) return String.fromCharCode(0xe0 | (rune >> 12), tail(6), tail(0));
  return String.fromCharCode(0xf0 | (rune >> 18), tail(12), tail(6), tail(0));
}

/** One character as JavaScript text, for tests of its Unicode properties. */
const glyphOf = (character: Bytes): string => String.fromCodePoint(runeOf(character));

export const isPrintable = (rune: number): boolean =>
  rune < 0x80 ? rune >= 0x20 && rune < 0x7f : /[\p{L}\p{M}\p{N}\p{P}\p{S}]/u.test(String.fromCodePoint(rune));

export const isSpace = (character: Bytes): boolean => /\p{White_Space}/u.test(glyphOf(character));

/** Valid UTF-8, with U+FFFD for each stray byte. Node's decoder would give one for a whole cut-off sequence. */
export const repaired = (bytes: Bytes): Bytes =>
  isUtf8(toBuffer(bytes)) ? bytes : bytes.replace(CHARACTER, (each) => (isStray(each) ? fromRune(REPLACEMENT) : each));
