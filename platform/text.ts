import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Fault } from '../api/fault.ts';

/** Text as editors and PowerShell save it, with any line ending. The call is the Encoding Standard's "decode". */
export function textOf(bytes: Buffer, path: string): string {
  const text = legacyHookDecode(bytes);
  // That call replaces what it cannot decode, which would silently change a value.
  const isDamaged = text.includes('\0') || (text.includes('\uFFFD') && !isUtf8(bytes));
  if (!isDamaged) return text.replaceAll(/\r\n?/g, '\n');
  throw new Fault(
    'InvalidInput',
    `${path} is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8`,
  );
}
