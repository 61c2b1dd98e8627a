import type { CardConnection } from './pcsc.ts';

/** A file's id is one of these prefixes and a byte. OpenSC keeps a data object as a descriptor and a value. */
export const DESCRIPTOR = 0xc900;
export const PRIVATE_VALUE = 0xcd00;
const PUBLIC_VALUE = 0xcf00;

const OK = 0x9000;
const END_OF_FILE = 0x6282;
/** "Not enough memory", and the "memory failure" that a Pico HSM answers when its flash is full. */
const FULL = [0x6a84, 0x6581];
/** Within the 1,014 bytes that the smallest known reader of a SmartCard-HSM passes on. */
const READ_BYTES = 1000;
const WRITE_BYTES = 240;
/** More than a descriptor takes. */
const DESCRIPTOR_BYTES = 200;

const twoBytes = (number: number): number[] => [number >> 8, number & 0xff];

/** The objects' numbers in a list of files, in the card's order. */
export const objectsIn = (files: number[]): number[] =>
  files.filter((file) => (file & 0xff00) === DESCRIPTOR).map((file) => file & 0xff);

/**
 * The files of a SmartCard-HSM, read past OpenSC, which answers from its own copy. It relies on OpenSC's login, and so
 * never selects the applet: that would log OpenSC out.
 */
export class CardFiles {
  readonly #card: CardConnection;

  constructor(card: CardConnection) {
    this.#card = card;
  }

  /** ENUMERATE OBJECTS. A Pico HSM lists descriptors and keys, and no values. */
  list(): number[] {
    const { data, status } = this.#send([0x80, 0x58, 0, 0, 0, 0, 0]);
    if (status !== OK) throw new Error('CKR_DEVICE_ERROR');
    // A Pico HSM pads a response that would fill a USB packet exactly.
    return Array.from({ length: data.length >> 1 }, (_, at) => data.readUInt16BE(2 * at)).filter(Boolean);
  }

  /** READ BINARY. Nothing, for a file that is missing or that the card will not show. */
  read(file: number): Buffer | undefined {
    let content = Buffer.alloc(0);
    for (;;) {
      const offset = [0x54, 2, ...twoBytes(content.length)];
      const { data, status } = this.#send([0, 0xb1, ...twoBytes(file), 0, 0, 4, ...offset, ...twoBytes(READ_BYTES)]);
      const hasMore = status >> 8 === 0x61 && data.length > 0;
      if (status !== OK && status !== END_OF_FILE && !hasMore) return undefined;
      content = Buffer.concat([content, data]);
      if (!hasMore && data.length !== READ_BYTES) return content;
    }
  }

  /** VERIFY with no PIN, which costs no try. */
  isLoggedIn(): boolean {
    return this.#send([0, 0x20, 0, 0x81]).status === OK;
  }

  /** Deletes what a failed write left of an object. Its descriptor goes first, so that it is never listed half. */
  discard(object: number): void {
    for (const prefix of [DESCRIPTOR, PRIVATE_VALUE, PUBLIC_VALUE])
      this.#send([0, 0xe4, 2, 0, 2, ...twoBytes(prefix + object)]);
  }

  /**
   * Whether the card lacks room for an object of this size, which OpenSC from 0.24 does not pass on. It writes zeros to
   * the value files of an unused object, which no program lists without a descriptor.
   */
  isFull(bytes: number): boolean {
    const used = objectsIn(this.list());
    // OpenSC takes the lowest free number, so this also clears a value that never got its descriptor.
    const unused = Array.from({ length: 256 }, (_, number) => number).find((number) => !used.includes(number));
    if (unused === undefined) return true;
    const full = this.#refuses(PRIVATE_VALUE + unused, bytes) || this.#refuses(PUBLIC_VALUE + unused, DESCRIPTOR_BYTES);
    this.discard(unused);
    return full;
  }

  #refuses(file: number, bytes: number): boolean {
    for (let at = 0; at < bytes; at += WRITE_BYTES) {
      const zeros = Buffer.alloc(Math.min(WRITE_BYTES, bytes - at));
      const body = [0x54, 2, ...twoBytes(at), 0x53, ...(zeros.length < 128 ? [] : [0x81]), zeros.length, ...zeros];
      if (FULL.includes(this.#send([0, 0xd7, ...twoBytes(file), body.length, ...body]).status)) return true;
    }
    return false;
  }

  #send(command: number[]): { data: Buffer; status: number } {
    const response = this.#card.transmit(Buffer.from(command));
    if (!response) throw new Error('CKR_DEVICE_REMOVED');
    return { data: response.subarray(0, -2), status: response.readUInt16BE(response.length - 2) };
  }
}
