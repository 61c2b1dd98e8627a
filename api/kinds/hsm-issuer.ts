import * as z from 'zod';
import { DURATION, millisecondsOf } from '../duration.ts';
import { HSM_ISSUERS } from '../kube/resource.ts';
import { GROUP } from '../names.ts';
import { LabelSelector } from './cluster-hsm-secret.ts';
import { deliverySpec, deliveryStatus } from './delivery.ts';
import { commonStatus, type Kind, Name, objectOf, READY_COLUMNS, Timestamp } from './kind.ts';

/** The longest that any certificate lasts. */
export const MAX_CERTIFICATE_MS = millisecondsOf('398d');
export const ISSUER_DEFAULTS = { maxDuration: '90d', rootDuration: '3650d', trustDelay: '24h' } as const;

export const USAGES = ['digital signature', 'key encipherment', 'key agreement', 'server auth', 'client auth'] as const;
export type Usage = (typeof USAGES)[number];

/** What a CertificateSigningRequest's `signerName` is, before the issuer's name. */
export const SIGNER_PREFIX = `${GROUP}/issuer.`;

const LABEL = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
export const HOST_PATTERN = `${LABEL}(\\.${LABEL})*`;

const Duration = z.string().regex(DURATION, 'a duration is like 30d, 12h or 1h30m');
const listOf = (item: z.ZodString): z.ZodOptional<z.ZodArray<z.ZodString>> => z.array(item.max(253)).max(32).optional();

const Rule = z.object({
  dnsNames: listOf(z.string().regex(new RegExp(`^(\\*{1,2}\\.)?${HOST_PATTERN}$`))).describe(
    'Names in lower case. `*.lab.example` is any one label under that name, and `**.lab.example` any number.',
  ),
  ipRanges: listOf(z.string().meta({ format: 'cidr' })).describe('Addresses, such as `10.0.0.0/24`.'),
  uris: listOf(z.string().regex(new RegExp(`^[a-z][a-z0-9+.-]*://${HOST_PATTERN}(/[A-Za-z0-9._*-]+)*$`))).describe(
    'URIs, such as `spiffe://lab.example/ns/shop/**`. In the path, `*` matches within one segment, and `**` across segments.',
  ),
  commonNames: listOf(z.string()).describe("Common names besides the certificate's own DNS names and addresses."),
  namespaces: listOf(z.string()).describe(
    'Whose requests it covers: CertificateRequests in these namespaces, and their ServiceAccounts. `*` is a wildcard.',
  ),
  users: listOf(z.string()).describe(
    'Who else may make a CertificateSigningRequest. With neither this nor `namespaces`, it covers every approved request.',
  ),
  usages: z.array(z.enum(USAGES)).max(USAGES.length).optional().describe('What may be asked for. The default is all.'),
  maxDuration: Duration.optional().describe('The longest certificate. The default is `90d`, and the limit `398d`.'),
});
export type Rule = z.infer<typeof Rule>;

const Pem = z.string().max(16_384);

const HSMIssuerSpec = z.object({
  commonName: z.string().min(1).max(64).describe("The common name of each token's root."),
  allow: z.array(Rule).min(1).max(32).describe('What may be signed. One rule must cover the whole of a request.'),
  bundle: z
    .object({
      namespaceSelector: LabelSelector.describe('The namespaces to deliver to. `{}` matches all.'),
      configMapName: Name.optional().describe("The default is this object's name, with `-ca`."),
    })
    .optional()
    .describe('Deliver `status.caBundle` as the key `ca.crt` of a ConfigMap.'),
  rootDuration: Duration.optional().describe('How long a root lasts. The default is `3650d`.'),
  trustDelay: Duration.optional().describe(
    'How long a later root is in the bundle before it signs. The default is `24h`.',
  ),
  offlineRoot: z
    .object({
      certificate: Pem.describe('Your root, in PEM. It is the bundle.'),
      intermediates: z.array(Pem).max(32).optional().describe('What it has signed for each of `status.requests`.'),
    })
    .optional()
    .describe("Have your own root certify the tokens' keys, in place of roots of their own."),
  deviceRef: deliverySpec.deviceRef,
});
export type HSMIssuerSpec = z.infer<typeof HSMIssuerSpec>;

const token = {
  serialNumber: z.string().describe("The token's serial number."),
  keyId: z.string().describe('The subject key identifier of its signing key, in hexadecimal.'),
};

const Root = z.object({
  ...token,
  tokenId: z.string().describe("The token's id in its pool."),
  tokenKey: z.string().optional().describe("Internal: the fingerprint of the token's own key, by which it is revoked."),
  id: z.string().describe("The certificate's serial number."),
  certificate: z.string().describe('The certificate, in PEM.'),
  notAfter: Timestamp.describe('When it ends.'),
  publishedAt: Timestamp.optional().describe(
    'When it joined the bundle. One of the first bundle has none, and signs at once.',
  ),
  leftAt: Timestamp.optional().describe(
    'When its token left the pool. It stays while a certificate of its may be in use.',
  ),
});
export type Root = z.infer<typeof Root>;

const HSMIssuerStatus = z.object({
  ...commonStatus,
  observedSource: deliveryStatus.observedSource,
  caBundle: z.string().optional().describe('What clients trust, in PEM.'),
  roots: z.array(Root).optional().describe('The roots, or under `offlineRoot` the intermediates.'),
  requests: z
    .array(z.object({ ...token, request: z.string().describe('A PKCS#10 request, in PEM.') }))
    .optional()
    .describe('Under `offlineRoot`: what to sign for each token that is present.'),
  withdrawn: z
    .array(z.object({ ...token, at: Timestamp.describe('When it was withdrawn.') }))
    .optional()
    .describe('The keys of revoked tokens.'),
  reissue: z.array(z.string()).optional().describe('The first 100 certificates that a withdrawn key signed.'),
});
export type HSMIssuerStatus = z.infer<typeof HSMIssuerStatus>;

export const HSMIssuer = objectOf(HSMIssuerSpec, HSMIssuerStatus);
export type HSMIssuer = z.infer<typeof HSMIssuer>;

export const trustedFrom = ({ spec }: HSMIssuer, { publishedAt }: Root): number =>
  publishedAt ? Date.parse(publishedAt) + millisecondsOf(spec.trustDelay ?? ISSUER_DEFAULTS.trustDelay) : 0;

export const maySign = (issuer: HSMIssuer, root: Root, now: Date): boolean =>
  trustedFrom(issuer, root) <= now.getTime() && now.getTime() < Date.parse(root.notAfter);

export const HSM_ISSUER_KIND: Kind = {
  resource: HSM_ISSUERS,
  scope: 'Cluster',
  shortName: 'hsmiss',
  description: 'A certificate authority whose keys never leave the tokens.',
  spec: HSMIssuerSpec,
  status: HSMIssuerStatus,
  rules: [{ rule: 'has(self.spec)', message: 'give a spec' }],
  columns: [{ name: 'Common Name', type: 'string', jsonPath: '.spec.commonName' }, ...READY_COLUMNS],
};
