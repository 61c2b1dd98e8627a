import { X509Certificate } from 'node:crypto';
import type { Expiry } from '../../api/record.ts';
import type { SecretData } from '../../api/secret.ts';

/** A value with more certificates is a bundle of roots, some of which always end soon. */
export const LONGEST_CHAIN = 10;
const PEM = /-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----/g;

function endsIn(value: string): number[] {
  const bytes = Buffer.from(value, 'base64');
  // A certificate in DER is a sequence with a length of two bytes.
  const isDer = bytes[0] === 0x30 && bytes[1] === 0x82;
  const certificates = isDer ? [bytes] : (bytes.toString('latin1').match(PEM) ?? []);
  return (certificates.length > LONGEST_CHAIN ? [] : certificates).flatMap((certificate) => {
    try {
      return Date.parse(new X509Certificate(certificate).validTo) || [];
    } catch {
      return [];
    }
  });
}

/** The certificate that ends first among a secret's values. */
export function expiryOf(data: SecretData): Expiry | undefined {
  const ends = Object.entries(data).flatMap(([key, value]) => endsIn(value).map((at) => ({ key, at })));
  const [first] = ends.toSorted((a, b) => a.at - b.at);
  return first && { key: first.key, at: new Date(first.at).toISOString() };
}
