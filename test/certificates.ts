import { X509CertificateGenerator } from '../platform/x509.ts';

const DAY_MS = 86_400_000;

/** A self-signed certificate in PEM, which ends half a day after this many days. */
export async function endingIn(days) {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const [notBefore, notAfter] = [-400, days + 0.5].map((from) => new Date(Date.now() + from * DAY_MS));
  const made = await X509CertificateGenerator.createSelfSigned({
    name: 'CN=a',
    notBefore,
    notAfter,
    signingAlgorithm,
    keys,
  });
  return `${made.toString('pem')}\n`;
}
