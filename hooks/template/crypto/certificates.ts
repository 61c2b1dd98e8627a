import { X509Certificate } from 'node:crypto';
import { SocketAddress } from 'node:net';
import type { Budget } from '../budget.ts';
import type { Bytes } from '../bytes.ts';
import { discreetly } from '../failure.ts';
import { certificateBlocks, writePem } from './pem.ts';

export function parseCertificate(content: Buffer, budget: Budget): X509Certificate {
  budget.spend(15_000 + content.length * 4);
  return discreetly('a certificate is malformed', () => new X509Certificate(content));
}

export const readCertificates = (pem: Bytes, budget: Budget): X509Certificate[] =>
  certificateBlocks(pem).map(({ content }) => parseCertificate(content, budget));

export const writeCertificates = (certificates: X509Certificate[]): Bytes =>
  certificates.map(({ raw }) => writePem('CERTIFICATE', raw)).join('');

const STEPS_PER_SIGNATURE = 20_000;

/** Names only narrow the search: two authorities can have one name, and one key can have several certificates. */
function isSignedBy(certificate: X509Certificate, issuer: X509Certificate, budget: Budget): boolean {
  if (certificate.issuer !== issuer.subject && !certificate.checkIssued(issuer)) return false;
  budget.spend(STEPS_PER_SIGNATURE);
  return discreetly('a certificate has a key of an unknown kind', () => certificate.verify(issuer.publicKey));
}

export const isRoot = (certificate: X509Certificate, budget: Budget): boolean =>
  isSignedBy(certificate, certificate, budget);

/** The leaf, then its issuers, nearest first and roots last. It is undefined unless all lie above one leaf. */
export function inChainOrder(certificates: X509Certificate[], budget: Budget): X509Certificate[] | undefined {
  const distinct = [...new Map(certificates.map((each) => [each.fingerprint256, each])).values()];
  budget.spend(distinct.length ** 2 * 50);
  const issuers = new Map(
    distinct.map((each) => [each, distinct.filter((other) => other !== each && isSignedBy(each, other, budget))]),
  );
  const issuing = new Set([...issuers.values()].flat());
  const chain = new Set(distinct.filter((each) => !issuing.has(each)).slice(0, 1));
  for (const each of chain) for (const issuer of issuers.get(each) ?? []) chain.add(issuer);
  if (chain.size < distinct.length) return undefined;
  const roots = [...chain].filter((each) => isRoot(each, budget));
  return [...[...chain].filter((each) => !roots.includes(each)), ...roots];
}

const SAN_ORDER = ['DNS', 'IP Address', 'email', 'URI'];
/** Node writes a name that has a comma or a quote as a JSON string. */
const SAN = /([^:,]+):("(?:[^"\\]|\\.)*"|[^,]*)(?:, |$)/g;

/** The subject's alternative names, by kind. */
export function alternativeNames({ subjectAltName = '' }: X509Certificate): string[] {
  const names = [...subjectAltName.matchAll(SAN)].map(([, kind, written = '']) => {
    const name = written.startsWith('"') ? String(JSON.parse(written)) : written;
    const isIpv6 = kind === 'IP Address' && name.includes(':');
    return { kind, name: isIpv6 ? new SocketAddress({ address: name, family: 'ipv6' }).address : name };
  });
  return SAN_ORDER.flatMap((wanted) => names.flatMap(({ kind, name }) => (kind === wanted ? name : [])));
}
