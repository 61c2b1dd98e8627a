import { size } from './format.ts';

// Values stay in base64 from the reply to the request. Only one that is shown or typed is ever text.

export const bytesOf = (value: string): Uint8Array<ArrayBuffer> =>
  Uint8Array.from(atob(value), (character) => character.charCodeAt(0));

export const valueOf = (bytes: Uint8Array): string =>
  btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));

/** Nothing, unless the value is UTF-8 that can be read on a screen. A byte order mark is kept. */
export function textOf(value: string): string | undefined {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytesOf(value));
    return /[^\P{Cc}\t\r\n]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

type Endings = 'LF' | 'CRLF' | 'mixed';

export function endingsOf(text: string): Endings {
  if (!text.includes('\r')) return 'LF';
  return /[\r\n]/.test(text.replaceAll('\r\n', '')) ? 'mixed' : 'CRLF';
}

/** A textarea gives LF, whatever it was given. */
export const typedValue = (text: string, crlf: boolean): string =>
  valueOf(new TextEncoder().encode(crlf ? text.replaceAll('\n', '\r\n') : text));

export function describe(value: string): string {
  const text = textOf(value);
  const kinds = { LF: 'text', CRLF: 'text, CRLF', mixed: 'text, mixed line endings' };
  return `${size(atob(value).length)}, ${text === undefined ? 'binary' : kinds[endingsOf(text)]}`;
}
