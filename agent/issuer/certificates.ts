// Everything that a signing key ever signs is built here, from checked fields.
import { type KeyObject, randomBytes, webcrypto } from 'node:crypto';
import * as x509 from '../../platform/x509.ts';
import { encodeConstraints, type Scope } from './constraints.ts';
import type { Grant } from './rules.ts';
import type { SigningKey } from './signing-key.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const NAME_CONSTRAINTS = '2.5.29.30';
/** For a client whose clock is behind. */
export const BACKDATE_MS = 60_000;
const { digitalSignature, keyEncipherment, keyAgreement, keyCertSign } = x509.KeyUsageFlags;

type Provider = NonNullable<Parameters<typeof x509.X509CertificateGenerator.create>[1]>;

const spkiOf = (key: KeyObject): x509.PublicKey => new x509.PublicKey(key.export({ type: 'spki', format: 'der' }));
const pemOf = (object: { toString(format: 'pem'): string }): string => `${object.toString('pem')}\n`;
/** Positive, and with no leading zero. */
const newSerial = (): string => `4${randomBytes(16).toString('hex').slice(1)}`;

/** The library signs through Web Crypto. It is given the public key, of which it reads only the algorithm. */
async function signerOf(key: SigningKey): Promise<{ standIn: webcrypto.CryptoKey; provider: Provider }> {
  const { subtle } = webcrypto;
  const standIn = await subtle.importKey('spki', spkiOf(key.publicKey).rawData, ALGORITHM, true, ['verify']);
  const sign = (_algorithm: unknown, _key: unknown, data: ArrayBuffer): Promise<ArrayBufferLike> =>
    key.sign(Buffer.from(data)).then((signature) => Uint8Array.from(signature).buffer);
  const provider = { subtle: { sign, exportKey: subtle.exportKey.bind(subtle) } };
  // Given a serial number, the library calls nothing else.
  return { standIn, provider };
}

interface Fields {
  subject: x509.Name;
  issuer: x509.Name;
  publicKey: KeyObject;
  now: number;
  notAfter: number;
  extensions: x509.Extension[];
}

async function certify(key: SigningKey, { publicKey, now, notAfter, ...fields }: Fields): Promise<string> {
  const { standIn: signingKey, provider } = await signerOf(key);
  const validity = { notBefore: new Date(now - BACKDATE_MS), notAfter: new Date(notAfter) };
  const signing = { serialNumber: newSerial(), signingAlgorithm: ALGORITHM, signingKey, publicKey: spkiOf(publicKey) };
  return pemOf(await x509.X509CertificateGenerator.create({ ...fields, ...validity, ...signing }, provider));
}

/** As an object, a value stays text. As a string, the library would read "#" and quotes in it as syntax. */
const nameOf = (...parts: [type: 'OU' | 'CN', text: string][]): x509.Name =>
  new x509.Name(parts.map(([type, text]) => ({ [type]: [{ utf8String: text }] })));

const authorityExtensions = (key: SigningKey): x509.Extension[] => [
  new x509.BasicConstraintsExtension(true, 0, true),
  new x509.KeyUsagesExtension(keyCertSign, true),
  new x509.SubjectKeyIdentifierExtension(key.id),
];

/** Each root has a subject of its own. Of two with one subject, OpenSSL would try only the first. */
export function newRoot(
  key: SigningKey,
  commonName: string,
  scope: Scope,
  now: number,
  durationMs: number,
): Promise<string> {
  const name = nameOf(['OU', randomBytes(8).toString('hex')], ['CN', commonName]);
  const extensions = [
    ...authorityExtensions(key),
    new x509.Extension(NAME_CONSTRAINTS, true, encodeConstraints(scope)),
  ];
  return certify(key, {
    subject: name,
    issuer: name,
    publicKey: key.publicKey,
    now,
    notAfter: now + durationMs,
    extensions,
  });
}

export async function newRequest(key: SigningKey, commonName: string): Promise<string> {
  const { standIn, provider } = await signerOf(key);
  const request = {
    name: nameOf(['OU', key.id.slice(0, 16)], ['CN', commonName]),
    keys: { publicKey: standIn, privateKey: standIn },
    signingAlgorithm: ALGORITHM,
    extensions: authorityExtensions(key),
  };
  return pemOf(await x509.Pkcs10CertificateRequestGenerator.create(request, provider));
}

/** It ends no later than its issuer does. */
export async function newLeaf(key: SigningKey, issuerPem: string, grant: Grant, now: number): Promise<string> {
  const { publicKey, commonName, names, usages, durationMs } = grant;
  const issuer = new x509.X509Certificate(issuerPem);
  const { asymmetricKeyType: type } = publicKey;
  const keyUsages =
    digitalSignature |
    (type === 'rsa' && usages.includes('key encipherment') ? keyEncipherment : 0) |
    (type === 'ec' && usages.includes('key agreement') ? keyAgreement : 0);
  const extended = [
    ...(usages.includes('server auth') ? [x509.ExtendedKeyUsage.serverAuth] : []),
    ...(usages.includes('client auth') ? [x509.ExtendedKeyUsage.clientAuth] : []),
  ];
  return certify(key, {
    subject: commonName === undefined ? nameOf() : nameOf(['CN', commonName]),
    issuer: issuer.subjectName,
    publicKey,
    now,
    notAfter: Math.min(now + durationMs, issuer.notAfter.getTime()),
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      // oxlint-disable-next-line typescript/no-unsafe-enum-assignment -- the enum is a set of flags
      new x509.KeyUsagesExtension(keyUsages, true),
      new x509.ExtendedKeyUsageExtension(extended),
      await x509.SubjectKeyIdentifierExtension.create(spkiOf(publicKey)),
      new x509.AuthorityKeyIdentifierExtension(
        issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId ?? key.id,
      ),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names, commonName === undefined)] : []),
    ],
  });
}
