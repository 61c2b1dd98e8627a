import { createRequire } from 'node:module';
import type * as Asn1 from 'asn1js';
import { fail } from '../failure.ts';

const load: (name: 'asn1js') => typeof Asn1 = createRequire(import.meta.url);
/** Only templates with keys need the library, so it is loaded at the first use. */
export const asn1 = (): typeof Asn1 => load('asn1js');

const malformed = (): never => fail('the data is not DER of the expected form');

/**
 * An element whose children are decoded when asked for. The library would decode a whole tree at once, with an object
 * for each byte of an identifier: a tenant's file of 700 KB could then take 280 MiB.
 */
export class Element {
  readonly isSequence: boolean;
  readonly content: Buffer;
  readonly whole: Buffer;

  constructor(bytes: Buffer) {
    const { idBlock, lenBlock } = new (asn1().BaseBlock)();
    const afterTag = idBlock.fromBER(bytes, 0, bytes.length);
    const start = afterTag < 0 ? afterTag : lenBlock.fromBER(bytes, afterTag, bytes.length - afterTag);
    if (start < 0 || lenBlock.isIndefiniteForm || start + lenBlock.length > bytes.length) malformed();
    this.isSequence = idBlock.tagClass === 1 && idBlock.tagNumber === 16;
    this.whole = bytes.subarray(0, start + lenBlock.length);
    this.content = this.whole.subarray(start);
  }

  *children(): Generator<Element> {
    for (let rest = this.content; rest.length > 0;) {
      const child = new Element(rest);
      yield child;
      rest = rest.subarray(child.whole.length);
    }
  }

  optional(index: number): Element | undefined {
    let at = 0;
    for (const child of this.children()) if (at++ === index) return child;
    return undefined;
  }

  at(...path: number[]): Element {
    return path.reduce<Element>((parent, index) => parent.optional(index) ?? malformed(), this);
  }

  #as<T>(type: new () => T): T {
    const { result, offset } = asn1().fromBER(this.whole, { maxContentLength: 64 });
    return offset >= 0 && result instanceof type ? result : malformed();
  }

  get oid(): string {
    return this.#as(asn1().ObjectIdentifier).getValue();
  }

  get count(): number {
    const count = Number(this.#as(asn1().Integer).toBigInt());
    return count >= 0 ? count : malformed();
  }
}

/** What a PKCS#12 file is both read and written with, from RFC 7292 and RFC 8018. */
export const OID = {
  data: '1.2.840.113549.1.7.1',
  encryptedData: '1.2.840.113549.1.7.6',
  shroudedKeyBag: '1.2.840.113549.1.12.10.1.2',
  certBag: '1.2.840.113549.1.12.10.1.3',
  pbkdf2: '1.2.840.113549.1.5.12',
  pbes2: '1.2.840.113549.1.5.13',
  hmacSha256: '1.2.840.113549.2.9',
  sha256: '2.16.840.1.101.3.4.2.1',
  aes256: '2.16.840.1.101.3.4.1.42',
} as const;
