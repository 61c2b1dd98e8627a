import { createPrivateKey, createPublicKey, privateDecrypt } from 'node:crypto';
import * as z from 'zod';
import type { Budget } from '../budget.ts';
import { type Bytes, fromBuffer, toBuffer, toText } from '../bytes.ts';
import { discreetly, fail } from '../failure.ts';
import { Element } from './asn1.ts';
import { readPem } from './pem.ts';

const STEPS_PER_KEY = 80_000;
const NOT_A_KEY = 'the key is not an RSA, EC, Ed25519 or X25519 private key';
/** RSA, EC, X25519 and Ed25519. Merely loading a DSA or DH key can take OpenSSL minutes. */
const KEY_ALGORITHMS = new Set(['1.2.840.113549.1.1.1', '1.2.840.10045.2.1', '1.3.101.110', '1.3.101.112']);
const FORMS = new Map(
  Object.entries({ 'PRIVATE KEY': 'pkcs8', 'RSA PRIVATE KEY': 'pkcs1', 'EC PRIVATE KEY': 'sec1' } as const),
);

export function toPkcs8(key: Buffer, type: 'pkcs8' | 'pkcs1' | 'sec1', budget: Budget): Buffer {
  budget.spend(STEPS_PER_KEY);
  // OpenSSL also finds PKCS#8 where another form was announced, so the shape decides what is checked.
  const algorithm = new Element(key).at(1);
  if (algorithm.isSequence && !KEY_ALGORITHMS.has(algorithm.at(0).oid)) fail(NOT_A_KEY);
  return discreetly(NOT_A_KEY, () =>
    createPrivateKey({ key, type, format: 'der' }).export({ type: 'pkcs8', format: 'der' }),
  );
}

/** The first private key of a PEM text, as PKCS#8. */
export function readPrivateKey(pem: Bytes, budget: Budget): Buffer {
  for (const { type, headers, content } of readPem(pem).blocks) {
    const form = FORMS.get(type);
    if (form && headers.length === 0) return toPkcs8(content, form, budget);
  }
  return fail('the text holds no unencrypted PEM private key');
}

const OAEP_HASHES = new Map(Object.entries({ None: 'sha256', SHA1: 'sha1', SHA256: 'sha256', SHA512: 'sha512' }));

export function decryptOaep(hash: Bytes, sealed: Bytes, pem: Bytes, budget: Budget): Bytes {
  const oaepHash = OAEP_HASHES.get(hash) ?? fail('the hash is "SHA1", "SHA256", "SHA512" or "None"');
  const key = createPrivateKey({ key: readPrivateKey(pem, budget), type: 'pkcs8', format: 'der' });
  const bits = key.asymmetricKeyDetails?.modulusLength ?? fail('the key is not an RSA key');
  budget.spend(STEPS_PER_KEY * (bits / 2048) ** 3);
  return discreetly('the data was not encrypted to this key with this hash', () =>
    fromBuffer(privateDecrypt({ key, oaepHash }, toBuffer(sealed))),
  );
}

export function jwkToPem(json: Bytes, half: 'public' | 'private', budget: Budget): Bytes {
  budget.spend(STEPS_PER_KEY);
  return discreetly(`the text is not a JWK with a ${half} key`, () => {
    const input = { key: z.looseObject({ kty: z.string() }).parse(JSON.parse(toText(json))), format: 'jwk' } as const;
    const key = half === 'public' ? createPublicKey(input) : createPrivateKey(input);
    return key.export({ type: half === 'public' ? 'spki' : 'pkcs8', format: 'pem' }).toString();
  });
}
