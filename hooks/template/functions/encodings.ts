import { createHash } from 'node:crypto';
import { fromBuffer, toBuffer } from '../bytes.ts';
import { type Func, type Library, takes } from '../call.ts';
import { fromJson, type JsonStyle, toJson } from '../codecs/json.ts';
import { type Decoded, fromBase32, fromBase64, toBase32, toBase64 } from '../codecs/radix.ts';
import { fromYaml, membersOf } from '../codecs/yaml-read.ts';
import { toYaml } from '../codecs/yaml-write.ts';
import { fail, forgiving } from '../failure.ts';
import type { Value } from '../value.ts';

/** Sprig's decoders would give the text of their error as the result, and it would be delivered as a secret. */
const orFail = (decoded: Decoded, encoding: string): string =>
  typeof decoded === 'string' ? decoded : fail(`the text is not padded standard ${encoding}, from byte ${decoded}`);

const lenient = (fallback: Value, { run }: Func): Func => takes(1, (call) => forgiving(fallback, () => run(call)));
const json = (style: JsonStyle): Func => takes(1, (call) => toJson(call.any(0), style, call.budget));
const digest = (algorithm: string): Func =>
  takes(1, (call) => {
    call.budget.spend(60);
    return createHash(algorithm).update(call.string(0), 'latin1').digest('hex');
  });

const b64enc = takes(1, (call) => toBase64(call.string(0)));
const b64dec = takes(1, (call) => orFail(fromBase64(call.scanned(0, 0.5)), 'base64'));

export const encodings: Library = {
  b64enc,
  encodeBase64: b64enc,
  b64dec,
  decodeBase64ToBytes: b64dec,
  b32enc: takes(1, (call) => toBase32(call.scanned(0, 4))),
  b32dec: takes(1, (call) => orFail(fromBase32(call.scanned(0, 4)), 'base32')),
  hexdec: takes(1, (call) => {
    const digits = call.scanned(0, 0.5);
    if (digits.length % 2 > 0 || /[^0-9a-fA-F]/.test(digits)) fail('the text is not pairs of hexadecimal digits');
    return fromBuffer(Buffer.from(digits, 'hex'));
  }),
  toJson: lenient('', json({})),
  toPrettyJson: lenient('', json({ pretty: true })),
  toRawJson: json({ raw: true }),
  mustToJson: json({}),
  mustToPrettyJson: json({ pretty: true }),
  mustToRawJson: json({ raw: true }),
  fromJson: takes(1, (call) => {
    const text = call.string(0);
    return forgiving(null, () => fromJson(text, call.budget));
  }),
  mustFromJson: takes(1, (call) => fromJson(call.string(0), call.budget)),
  toYaml: takes(1, (call) => toYaml(call.any(0), call.budget)),
  fromYaml: takes(1, (call) => fromYaml(call.string(0), call.budget)),
  members: takes(1, (call) => membersOf(call.string(0), call.budget)),
  sha1sum: digest('sha1'),
  sha256sum: digest('sha256'),
  sha512sum: digest('sha512'),
  adler32sum: takes(1, (call) => {
    let [low, high] = [1, 0];
    for (const byte of toBuffer(call.scanned(0, 0.5))) {
      low = (low + byte) % 65521;
      high = (high + low) % 65521;
    }
    return String(high * 65536 + low);
  }),
};
