import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '../x509.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;

export interface Certified {
  cert: string;
  key: string;
  fingerprint: string;
}

export interface CertificateRequest {
  subject: string;
  hosts?: string[];
  /** Without an issuer the certificate signs itself, and can issue others. */
  issuer?: Pick<Certified, 'cert' | 'key'>;
}

export async function certify({ subject, hosts = [], issuer }: CertificateRequest): Promise<Certified> {
  const { subtle } = webcrypto;
  const keys = await subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const names = hosts.map((value) => ({ type: isIP(value) ? x509.IP : x509.DNS, value }) as const);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subject : subject,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 3650 * DAY_MS),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: issuer
      ? await subtle.importKey('pkcs8', x509.PemConverter.decodeFirst(issuer.key), ALGORITHM, false, ['sign'])
      : keys.privateKey,
    extensions: [
      new x509.BasicConstraintsExtension(!issuer, undefined, true),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  const cert = `${certificate.toString('pem')}\n`;
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert, key, fingerprint: new X509Certificate(cert).fingerprint256 };
}
