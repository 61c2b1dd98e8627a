import * as base32 from '@exodus/bytes/base32.js';
import { type Bytes, fromBuffer, toBuffer } from '../bytes.ts';

/** The decoded bytes, or the offset at which Go reports the input to be corrupt. */
export type Decoded = Bytes | number;

export const toBase64 = (bytes: Bytes): Bytes => toBuffer(bytes).toString('base64');

/** Padded standard base64, in which only line breaks are ignored. */
export function fromBase64(text: Bytes): Decoded {
  const stop = text.search(/[^A-Za-z0-9+/\r\n]|$/);
  const digits = text.slice(0, stop).replace(/[\r\n]+/g, '');
  const over = digits.length % 4;
  const afterBreaks = (at: number): number => at + text.slice(at).search(/[^\r\n]|$/);
  if (stop < text.length) {
    if (text[stop] !== '=' || over < 2) return stop;
    let at = afterBreaks(stop + 1);
    if (over === 2) {
      if (text[at] !== '=') return at === text.length ? at : at - 1;
      at = afterBreaks(at + 1);
    }
    if (at < text.length) return at;
  } else if (over > 0) return stop - over;
  return fromBuffer(Buffer.from(digits, 'base64'));
}

export const toBase32 = (bytes: Bytes): Bytes => base32.toBase32(toBuffer(bytes), { padding: true });

export function fromBase32(input: Bytes): Decoded {
  const text = input.replace(/[\r\n]+/g, '');
  const stop = text.search(/[^A-Z2-7]|$/);
  const over = stop % 8;
  if (stop < text.length) {
    if (text[stop] !== '=' || over < 2 || text.length - stop > 8) return stop;
    const padding = text.slice(stop, stop + 8 - over);
    if (padding.length < 8 - over) return text.length;
    if (/[^=]/.test(padding)) return stop + padding.search(/[^=]/) - 1;
    if (over === 3 || over === 6) return stop;
  } else if (over > 0) return stop - over;
  // Go ignores the bits that fill no byte, and the library refuses them. A last group that is full has none.
  const bytes = base32.fromBase32(text.slice(0, stop).padEnd(Math.ceil(stop / 8) * 8, 'A'));
  return fromBuffer(Buffer.from(bytes)).slice(0, Math.floor((stop * 5) / 8));
}
