import { createCipheriv, createHmac, hash, pbkdf2Sync } from 'node:crypto';
import type { BaseBlock as Block } from 'asn1js';
import { type Bytes, toBuffer } from '../bytes.ts';
import { asn1, OID } from './asn1.ts';
import { bmpOf, derive } from './pkcs12-kdf.ts';
import type { Salts } from './salted.ts';

const ITERATIONS = 2048;
const X509_CERTIFICATE = '1.2.840.113549.1.9.22.1';
const LOCAL_KEY_ID = '1.2.840.113549.1.9.21';
const FRIENDLY_NAME = '1.2.840.113549.1.9.20';
const JAVA_TRUSTED_FOR = '2.16.840.1.113894.746875.1.1';
const ANY_USAGE = '2.5.29.37.0';
const CONTEXT_0 = { tagClass: 3, tagNumber: 0 };

const sequence = (...value: Block[]): Block => new (asn1().Sequence)({ value });
const set = (...value: Block[]): Block => new (asn1().Set)({ value });
const explicit = (block: Block): Block => new (asn1().Constructed)({ idBlock: CONTEXT_0, value: [block] });
const octets = (valueHex: Buffer): Block => new (asn1().OctetString)({ valueHex });
const integer = (value: number): Block => new (asn1().Integer)({ value });
const encoded = (block: Block): Buffer => Buffer.from(block.toBER());
/** A sequence that starts with an object identifier, as algorithms, attributes and bags do. */
const identified = (value: string, ...parts: Block[]): Block =>
  sequence(new (asn1().ObjectIdentifier)({ value }), ...parts);
const wrapped = (oid: string, content: Buffer): Block => identified(oid, explicit(octets(content)));

function encrypt(plain: Buffer, password: Bytes, salt: Buffer, iv: Buffer): { algorithm: Block; sealed: Buffer } {
  const cipher = createCipheriv('aes-256-cbc', pbkdf2Sync(toBuffer(password), salt, ITERATIONS, 32, 'sha256'), iv);
  const prf = identified(OID.hmacSha256, new (asn1().Null)());
  const derivation = identified(OID.pbkdf2, sequence(octets(salt), integer(ITERATIONS), prf));
  return {
    algorithm: identified(OID.pbes2, sequence(derivation, identified(OID.aes256, octets(iv)))),
    sealed: Buffer.concat([cipher.update(plain), cipher.final()]),
  };
}

const certificateBag = (certificate: Buffer, ...attributes: Block[]): Block =>
  identified(
    OID.certBag,
    explicit(wrapped(X509_CERTIFICATE, certificate)),
    ...(attributes.length > 0 ? [set(...attributes)] : []),
  );

/** AES-256-CBC under PBKDF2, and an HMAC-SHA-256. */
function fileOf(certificateBags: Block[], keySections: Block[], password: Bytes, salts: Salts): Buffer {
  const { Null, Primitive } = asn1();
  const chain = encrypt(encoded(sequence(...certificateBags)), password, salts('chain salt'), salts('chain iv'));
  const sealedChain = new Primitive({ idBlock: CONTEXT_0, valueHex: chain.sealed });
  const chainContent = sequence(integer(0), identified(OID.data, chain.algorithm, sealedChain));
  const safe = encoded(sequence(identified(OID.encryptedData, explicit(chainContent)), ...keySections));
  const salt = salts('mac salt');
  const macKey = derive('mac', bmpOf(password), { digest: 'sha256', salt, iterations: ITERATIONS });
  const mac = sequence(identified(OID.sha256, new Null()), octets(createHmac('sha256', macKey).update(safe).digest()));
  return encoded(sequence(integer(3), wrapped(OID.data, safe), sequence(mac, octets(salt), integer(ITERATIONS))));
}

/** A file with a PKCS#8 key and its certificates, the leaf first. */
export function writePkcs12(key: Buffer, certificates: Buffer[], password: Bytes, salts: Salts): Buffer {
  const pairing = identified(LOCAL_KEY_ID, set(octets(hash('sha1', certificates[0] ?? '', 'buffer'))));
  const bags = certificates.map((certificate, at) => certificateBag(certificate, ...(at === 0 ? [pairing] : [])));
  const { algorithm, sealed } = encrypt(key, password, salts('key salt'), salts('key iv'));
  const keyBag = identified(OID.shroudedKeyBag, explicit(sequence(algorithm, octets(sealed))), set(pairing));
  return fileOf(bags, [wrapped(OID.data, encoded(sequence(keyBag)))], password, salts);
}

/** Java trusts a certificate only if it has Oracle's attribute, and keeps one certificate for each name. */
export function writeTruststore(certificates: Buffer[], password: Bytes, salts: Salts): Buffer {
  const { BmpString, ObjectIdentifier } = asn1();
  const bags = certificates.map((certificate) =>
    certificateBag(
      certificate,
      identified(JAVA_TRUSTED_FOR, set(new ObjectIdentifier({ value: ANY_USAGE }))),
      identified(FRIENDLY_NAME, set(new BmpString({ value: hash('sha256', certificate).slice(0, 16) }))),
    ),
  );
  return fileOf(bags, [], password, salts);
}
