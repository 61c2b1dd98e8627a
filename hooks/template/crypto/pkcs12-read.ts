import { createDecipheriv, createHmac, pbkdf2Sync } from 'node:crypto';
import type { Budget } from '../budget.ts';
import { type Bytes, toBuffer } from '../bytes.ts';
import { discreetly, fail } from '../failure.ts';
import { Element, OID } from './asn1.ts';
import { bmpOf, derive, type Stretch } from './pkcs12-kdf.ts';
import { decryptRc2 } from './rc2.ts';

const STEPS_PER_PBKDF2_ROUND = 16;
const STEPS_PER_PKCS12_ROUND = 50;
const STEPS_PER_BAG = 500;

const KEY_BAG = '1.2.840.113549.1.12.10.1.1';
const PBMAC1 = '1.2.840.113549.1.5.14';
const TRIPLE_DES = '1.2.840.113549.1.12.1.3';
/** The two beside 3DES are RC2. */
const LEGACY_KEY_BYTES = new Map([
  [TRIPLE_DES, 24],
  ['1.2.840.113549.1.12.1.5', 16],
  ['1.2.840.113549.1.12.1.6', 5],
]);
const AES_KEY_BYTES = new Map([
  ['2.16.840.1.101.3.4.1.2', 16],
  ['2.16.840.1.101.3.4.1.22', 24],
  [OID.aes256, 32],
]);
const DIGESTS = new Map([
  ['1.3.14.3.2.26', 'sha1'],
  [OID.sha256, 'sha256'],
  ['2.16.840.1.101.3.4.2.2', 'sha384'],
  ['2.16.840.1.101.3.4.2.3', 'sha512'],
]);
const HMACS = new Map([
  ['1.2.840.113549.2.7', 'sha1'],
  [OID.hmacSha256, 'sha256'],
  ['1.2.840.113549.2.10', 'sha384'],
  ['1.2.840.113549.2.11', 'sha512'],
]);

export interface Contents {
  keys: Buffer[];
  certificates: Buffer[];
}

const unsupported = (): never => fail('the file uses an algorithm that is not supported');

/** Opens one file. Its iteration counts are the sender's choice, so each is paid for before it is run. */
class Opening {
  readonly #password: Buffer;
  readonly #budget: Budget;
  #bmp: Buffer;

  constructor(password: Bytes, budget: Budget) {
    this.#password = toBuffer(password);
    this.#bmp = bmpOf(password);
    this.#budget = budget;
  }

  #pbkdf2(algorithm: Element, length: number): Buffer {
    if (algorithm.at(0).oid !== OID.pbkdf2 || length > 64) unsupported();
    const parameters = algorithm.at(1);
    const prf = [parameters.optional(2), parameters.optional(3)].find((each) => each?.isSequence);
    const digest = prf ? (HMACS.get(prf.at(0).oid) ?? unsupported()) : 'sha1';
    const iterations = parameters.at(1).count;
    const blocks = digest === 'sha256' ? length / 32 : length / 16;
    this.#budget.spend(1000 + this.#password.length);
    this.#budget.stretch(iterations * STEPS_PER_PBKDF2_ROUND * Math.max(blocks, 1));
    return pbkdf2Sync(this.#password, parameters.at(0).content, iterations, length, digest);
  }

  #derive(purpose: 'key' | 'iv' | 'mac', stretch: Stretch, length?: number): Buffer {
    const blocks = Math.ceil((length ?? 20) / 20);
    this.#budget.spend(1000 + this.#bmp.length);
    this.#budget.stretch(stretch.iterations * STEPS_PER_PKCS12_ROUND * blocks);
    return derive(purpose, this.#bmp, stretch, length);
  }

  #isAuthentic(macData: Element, safe: Buffer): boolean {
    const algorithm = macData.at(0, 0);
    const matches = (digest: string, key: Buffer): boolean =>
      createHmac(digest, key).update(safe).digest().equals(macData.at(0, 1).content);
    if (algorithm.at(0).oid === PBMAC1) {
      const key = this.#pbkdf2(algorithm.at(1, 0), algorithm.at(1, 0, 1, 2).count);
      return matches(HMACS.get(algorithm.at(1, 1, 0).oid) ?? unsupported(), key);
    }
    const digest = DIGESTS.get(algorithm.at(0).oid) ?? unsupported();
    return matches(
      digest,
      this.#derive('mac', { digest, salt: macData.at(1).content, iterations: macData.optional(2)?.count ?? 1 }),
    );
  }

  verify(macData: Element, safe: Buffer): void {
    if (this.#isAuthentic(macData, safe)) return;
    // Some writers give an empty password no terminator.
    this.#bmp = Buffer.alloc(0);
    if (this.#password.length > 0 || !this.#isAuthentic(macData, safe))
      fail('the password is wrong, or the file is damaged');
  }

  decrypt(algorithm: Element, sealed: Buffer): Buffer {
    const [{ oid }, parameters] = [algorithm.at(0), algorithm.at(1)];
    const open = (cipher: string, key: Buffer, iv: Buffer): Buffer => {
      const decipher = createDecipheriv(cipher, key, iv);
      return Buffer.concat([decipher.update(sealed), decipher.final()]);
    };
    if (oid === OID.pbes2) {
      const length = AES_KEY_BYTES.get(parameters.at(1, 0).oid) ?? unsupported();
      return open(`aes-${length * 8}-cbc`, this.#pbkdf2(parameters.at(0), length), parameters.at(1, 1).content);
    }
    const length = LEGACY_KEY_BYTES.get(oid) ?? unsupported();
    const stretch = { digest: 'sha1', salt: parameters.at(0).content, iterations: parameters.at(1).count };
    const [key, iv] = [this.#derive('key', stretch, length), this.#derive('iv', stretch, 8)];
    this.#budget.spend(sealed.length * 10);
    return oid === TRIPLE_DES ? open('des-ede3-cbc', key, iv) : decryptRc2(key, iv, sealed);
  }
}

function bagsOf(section: Element, opening: Opening): Generator<Element> {
  const [{ oid }, content] = [section.at(0), section.at(1, 0)];
  if (oid === OID.data) return new Element(content.content).children();
  if (oid !== OID.encryptedData) unsupported();
  return new Element(opening.decrypt(content.at(1, 1), content.at(1, 2).content)).children();
}

function contentsOf(file: Bytes, password: Bytes, budget: Budget): Contents {
  return discreetly('the file is damaged, or the password is wrong', () => {
    const opening = new Opening(password, budget);
    const pfx = new Element(toBuffer(file));
    const [safe, macData] = [pfx.at(1, 1, 0).content, pfx.optional(2)];
    if (macData) opening.verify(macData, safe);
    else if (password !== '') fail('the file has no password');
    const contents: Contents = { keys: [], certificates: [] };
    for (const section of new Element(safe).children()) {
      budget.spend(STEPS_PER_BAG);
      for (const bag of bagsOf(section, opening)) {
        budget.spend(STEPS_PER_BAG);
        const [{ oid }, content] = [bag.at(0), bag.at(1, 0)];
        if (oid === OID.certBag) contents.certificates.push(content.at(1, 0).content);
        else if (oid === KEY_BAG) contents.keys.push(content.whole);
        else if (oid === OID.shroudedKeyBag) contents.keys.push(opening.decrypt(content.at(0), content.at(1).content));
      }
    }
    return contents;
  });
}

/** A file's key and its certificates are asked for apart, so one rendering opens each file once. */
const opened = new WeakMap<Budget, Map<Bytes, Contents>>();

export function readPkcs12(file: Bytes, password: Bytes, budget: Budget): Contents {
  const [known, id] = [opened.get(budget) ?? new Map<Bytes, Contents>(), `${password.length}:${password}${file}`];
  const contents = known.get(id) ?? contentsOf(file, password, budget);
  opened.set(budget, known.set(id, contents));
  return contents;
}
