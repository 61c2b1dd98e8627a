import { hash } from 'node:crypto';
import { type Bytes, toText } from '../bytes.ts';

const PURPOSES = { key: 1, iv: 2, mac: 3 };

export interface Stretch {
  digest: string;
  salt: Buffer;
  iterations: number;
}

/** PKCS#12 spells a password in big-endian UTF-16, with a terminator. */
export const bmpOf = (password: Bytes): Buffer => Buffer.from(`${toText(password)}\0`, 'utf16le').swap16();

/** The derivation of RFC 7292, appendix B. Without a length, it gives one digest's worth. */
export function derive(purpose: keyof typeof PURPOSES, password: Buffer, stretch: Stretch, length?: number): Buffer {
  const { digest, salt, iterations } = stretch;
  const size = digest === 'sha384' || digest === 'sha512' ? 128 : 64;
  const filled = (bytes: Buffer): Buffer =>
    bytes.length > 0 ? Buffer.alloc(Math.ceil(bytes.length / size) * size, bytes) : bytes;
  const input = Buffer.concat([Buffer.alloc(size, PURPOSES[purpose]), filled(salt), filled(password)]);
  let output = Buffer.alloc(0);
  for (;;) {
    let block = hash(digest, input, 'buffer');
    for (let round = 1; round < iterations; round++) block = hash(digest, block, 'buffer');
    output = Buffer.concat([output, block]);
    if (output.length >= (length ?? 0)) return output.subarray(0, length);
    const addend = Buffer.alloc(size, block);
    for (let start = size; start < input.length; start += size) {
      for (let at = size - 1, carry = 1; at >= 0; at--, carry >>= 8) {
        carry += input.readUInt8(start + at) + addend.readUInt8(at);
        input[start + at] = carry & 0xff;
      }
    }
  }
}
