import { createHash } from 'node:crypto';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { Head, type SecretRecord } from '../../api/record.ts';
import { Metadata, sortedEntries } from '../../api/secret.ts';

// Format 1: "HSMS", the byte 1, the header's length (4 bytes, big-endian), the header as JSON, the values in the
// header's order, and the SHA-256 of all that.
const MAGIC = Buffer.from('HSMS\x01', 'latin1');
const HEADER_AT = MAGIC.length + 4;
const CHECKSUM_BYTES = 32;

const Header = Head.omit({ damaged: true, expires: true }).extend({
  metadata: Metadata,
  keys: z.array(z.tuple([z.string(), z.int().min(0)])),
});

const sha256 = (bytes: Buffer): Buffer => createHash('sha256').update(bytes).digest();

export function encodeRecord({ head, metadata, data }: SecretRecord): Buffer {
  const values = sortedEntries(data).map(([key, value]) => [key, Buffer.from(value, 'base64')] as const);
  const keys = values.map(([key, value]) => [key, value.length]);
  const header = Buffer.from(JSON.stringify(Header.parse({ ...head, metadata, keys })));
  const length = Buffer.alloc(4);
  length.writeUInt32BE(header.length);
  const body = Buffer.concat([MAGIC, length, header, ...values.map(([, value]) => value)]);
  return Buffer.concat([body, sha256(body)]);
}

/** Gives the whole record, or fails with RecordDamaged. */
export function decodeRecord(bytes: Buffer): SecretRecord {
  const damaged = (why: string): Fault => new Fault('RecordDamaged', `a record is damaged: ${why}`);
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  if (body.length < HEADER_AT || !sha256(body).equals(bytes.subarray(body.length)))
    throw damaged('its checksum is wrong');
  if (!body.subarray(0, MAGIC.length).equals(MAGIC)) throw damaged('its format is unknown');
  let at = HEADER_AT + body.readUInt32BE(MAGIC.length);
  let header: z.infer<typeof Header>;
  try {
    header = Header.parse(JSON.parse(body.toString('utf8', HEADER_AT, at)));
  } catch {
    throw damaged('its header is malformed');
  }
  const { metadata, keys, ...head } = header;
  const data = Object.fromEntries(keys.map(([key, length]) => [key, body.toString('base64', at, (at += length))]));
  if (at !== body.length) throw damaged('its length is wrong');
  if (Object.keys(data).length < keys.length) throw damaged('it has a key twice');
  return { head, metadata, data };
}

/** The path that a damaged record seems to have. The tag in its label says whether that is right. */
export const claimedPath = (bytes: Buffer): string | undefined =>
  /"path":"([^"]{1,256})"/.exec(bytes.toString('latin1', 0, 512))?.[1];
