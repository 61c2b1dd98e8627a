// The two kinds that ask for a certificate, read into one form.
import * as z from 'zod';
import { SIGNER_PREFIX } from '../kinds/hsm-issuer.ts';
import { GROUP } from '../names.ts';
import type { SigningOrder } from '../wire/issuer.ts';
import { ObjectMeta } from './object.ts';
import { CERTIFICATE_REQUESTS, HSM_ISSUERS, SIGNING_REQUESTS } from './resource.ts';

const Conditions = z
  .array(
    z.looseObject({
      type: z.string(),
      status: z.string(),
      reason: z.string().optional(),
      message: z.string().optional(),
    }),
  )
  .default([]);
const Status = z.object({ conditions: Conditions, certificate: z.string().optional() }).prefault({});
const common = { request: z.string(), usages: z.array(z.string()).default([]) };

export interface SigningRequest {
  kind: string;
  metadata: ObjectMeta;
  /** Absent if it asks another signer. */
  issuer: string | undefined;
  order: SigningOrder;
  conditions: z.infer<typeof Conditions>;
  /** The chain that it was given, in base64. */
  certificate: string | undefined;
}

const SECONDS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 1e-3, us: 1e-6, µs: 1e-6, ns: 1e-9 };

/** Go's form, such as `2160h0m0s`. One that is negative or unreadable gives -1, which no rule allows. */
function secondsOf(duration: string): number {
  const parts = [...duration.matchAll(/([\d.]+)(h|ms|m|s|us|µs|ns)/gy)];
  const seconds = parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS[unit] ?? 0), 0);
  return (parts.map(([part]) => part).join('') === duration && seconds) || -1;
}

export const KubernetesRequest = z
  .object({
    metadata: ObjectMeta,
    spec: z.object({
      ...common,
      signerName: z.string(),
      username: z.string().default(''),
      expirationSeconds: z.number().optional(),
    }),
    status: Status,
  })
  .transform(({ metadata, spec, status }): SigningRequest => ({
    kind: SIGNING_REQUESTS.kind,
    metadata,
    issuer: spec.signerName.startsWith(SIGNER_PREFIX) ? spec.signerName.slice(SIGNER_PREFIX.length) : undefined,
    order: {
      request: atob(spec.request),
      requester: { user: spec.username, namespace: /^system:serviceaccount:([^:]+):[^:]+$/.exec(spec.username)?.[1] },
      usages: spec.usages,
      seconds: spec.expirationSeconds,
    },
    conditions: status.conditions,
    certificate: status.certificate,
  }));

export const CertManagerRequest = z
  .object({
    metadata: ObjectMeta,
    spec: z.object({
      ...common,
      issuerRef: z.object({ name: z.string(), kind: z.string().optional(), group: z.string().optional() }),
      duration: z.string().optional(),
      isCA: z.boolean().optional(),
    }),
    status: Status,
  })
  .transform(({ metadata, spec: { issuerRef, request, usages, duration, isCA }, status }): SigningRequest => ({
    kind: CERTIFICATE_REQUESTS.kind,
    metadata,
    issuer: issuerRef.group === GROUP && issuerRef.kind === HSM_ISSUERS.kind ? issuerRef.name : undefined,
    order: {
      request: atob(request),
      requester: { namespace: metadata.namespace },
      usages,
      seconds: duration === undefined ? undefined : secondsOf(duration),
      isCA,
    },
    conditions: status.conditions,
    certificate: status.certificate,
  }));
