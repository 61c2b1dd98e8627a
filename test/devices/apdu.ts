// ISO 7816 commands and answers, as a SmartCard-HSM uses them.
export const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
export const twoBytes = (number) => Buffer.of(number >> 8, number);

export const APPLET = hex('E82B0601040181C31F0201');
export const INS = {
  verify: 0x20,
  changePin: 0x24,
  resetPin: 0x2c,
  generateKeyPair: 0x46,
  initialise: 0x50,
  keyDomain: 0x52,
  enumerate: 0x58,
  decipher: 0x62,
  select: 0xa4,
  read: 0xb1,
  getResponse: 0xc0,
  update: 0xd7,
  delete: 0xe4,
};
export const SW = {
  ok: 0x9000,
  endOfFile: 0x6282,
  triesLeft: 0x63c0,
  memoryFailure: 0x6581,
  wrongLength: 0x6700,
  denied: 0x6982,
  locked: 0x6983,
  dataInvalid: 0x6984,
  noFile: 0x6a82,
  full: 0x6a84,
  noData: 0x6a88,
  wrongParameters: 0x6b00,
  unknown: 0x6d00,
};
/** The first byte of a file's id says what it holds. OpenSC keeps a private data object as a value and a descriptor. */
export const FILES = { keyDescriptor: 0xc4, descriptor: 0xc9, key: 0xcc, value: 0xcd, certificate: 0xce };

export function tlv(tag, ...parts) {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = value;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length];
  return Buffer.concat([hex(tag), Buffer.from(size), value]);
}

/** The values in a run of tags, by tag. */
export function fields(bytes) {
  const found = {};
  for (let at = 0; at < bytes.length;) {
    const tag = bytes.toString('hex', at, (at += (bytes[at] & 0x1f) === 0x1f ? 2 : 1));
    const first = bytes[at++];
    const length = first < 128 ? first : bytes.readUIntBE(at, first & 3);
    if (first >= 128) at += first & 3;
    found[tag] = bytes.subarray(at, (at += length));
  }
  return found;
}

/** `wanted` is how many bytes of answer the command asks for, and `file` is its two parameters as a file's id. */
export function parseCommand(bytes) {
  const [, ins, p1, p2] = bytes;
  const body = bytes.subarray(4);
  const width = body.length >= 3 && body[0] === 0 ? 2 : 1;
  const start = width === 2 ? 3 : 1;
  const length = body.length > start ? body.readUIntBE(start - width, width) : 0;
  const le = body.subarray(length > 0 ? start + length : start - width);
  const wanted = (le.length > 0 && le.readUIntBE(0, le.length)) || 256 ** width;
  return { ins, p1, p2, file: (p1 << 8) + p2, data: body.subarray(start, start + length), wanted };
}

/** A command with extended lengths. `parameters` is both of its parameter bytes. */
export const command = (ins, parameters, data = Buffer.alloc(0), wanted = 0) =>
  Buffer.concat([
    Buffer.of(0, ins, parameters >> 8, parameters, 0),
    ...(data.length > 0 ? [twoBytes(data.length), data] : []),
    twoBytes(wanted),
  ]);

export const selectApplet = () => command(INS.select, 0x0400, APPLET);
export const logIn = (pin) => command(INS.verify, 0x81, Buffer.from(pin));
export const readFile = (file, offset = 0, wanted = 0) => command(INS.read, file, tlv('54', twoBytes(offset)), wanted);
export const writeFile = (file, bytes, offset = 0) =>
  command(INS.update, file, Buffer.concat([tlv('54', twoBytes(offset)), tlv('53', bytes)]));

export const parseAnswer = (bytes) => ({ data: bytes.subarray(0, -2), status: bytes.readUInt16BE(bytes.length - 2) });
