import { JWKSNoMatchingKey } from 'jose/errors';
import { createLocalJWKSet } from 'jose/jwks/local';
import { jwtVerify, type JWTVerifyGetKey } from 'jose/jwt/verify';
import pLimit from 'p-limit';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { pathOf, TOKEN_REVIEWS } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { within } from '../../platform/schedule.ts';

const KeySet = z.object({ keys: z.array(z.looseObject({ kty: z.string() })) });
const Review = z.object({
  status: z.object({
    authenticated: z.boolean().default(false),
    audiences: z.array(z.string()).default([]),
    user: z.object({ username: z.string().default('') }).prefault({}),
  }),
});

/** Older keys are fetched again, since the cluster may have withdrawn one. */
const KEYS_MS = 30_000;
/** A stranger's token with an unknown key id must not become a request to the API server each time. */
const REFETCH_MS = 10_000;
/** How long a call waits for the API server, when what it said earlier will do. */
export const PATIENCE_MS = 1000;

type Keys = JWTVerifyGetKey | 'unpublished';

export const invalidToken = (): Fault => new Fault('Unauthenticated', 'the token is not valid for this pool');

/** Gives the cluster's public keys, no older than `maxAgeMs` unless the API server is away. */
function keyCache(kube: Pick<Kube, 'request'>, now: () => number): (maxAgeMs: number) => Promise<Keys> {
  let last: Keys | undefined;
  let latest: { at: number; keys: Promise<Keys> } | undefined;

  async function fetchKeys(): Promise<Keys> {
    try {
      last = createLocalJWKSet(await kube.request('GET', '/openid/v1/jwks', KeySet));
    } catch (error) {
      // The API server has this route only if its issuer is an https URL, and an administrator may close it.
      if (isFault(error, 'NotFound', 'Forbidden')) last = 'unpublished';
      if (last) return last;
      latest = undefined;
      throw error;
    }
    return last;
  }

  return async (maxAgeMs) => {
    if (!latest || now() - latest.at > maxAgeMs) {
      const before = last;
      latest = { at: now(), keys: before ? within(PATIENCE_MS, fetchKeys(), () => before) : fetchKeys() };
    }
    const keys = await latest.keys;
    // An answer may have come after the wait for it was given up.
    return last ?? keys;
  };
}

/**
 * Gives the account that a token proves. It checks the signature against the cluster's public keys, which needs no
 * API server once they are known. Only where the cluster publishes none does it ask for a TokenReview.
 */
export function tokenVerifier(
  kube: Pick<Kube, 'request'>,
  audience: string,
  now: () => number,
): (token: string) => Promise<string> {
  const keysOf = keyCache(kube, now);
  const limit = pLimit(2);

  async function review(token: string): Promise<string> {
    const body = {
      apiVersion: TOKEN_REVIEWS.apiVersion,
      kind: TOKEN_REVIEWS.kind,
      spec: { token, audiences: [audience] },
    };
    const { status } = await kube.request('POST', pathOf(TOKEN_REVIEWS), Review, body).catch((error: unknown) => {
      if (!isFault(error, 'Forbidden')) throw error;
      throw new Fault(
        'KubernetesFailed',
        'the API server gives this agent no keys at /openid/v1/jwks, and it may not review tokens; add the group system:serviceaccounts:NAMESPACE, for the namespace of the HSMDevice, to ClusterRoleBinding hsm-secrets-token-review',
      );
    });
    if (status.authenticated && status.audiences.includes(audience)) return status.user.username;
    throw invalidToken();
  }

  async function verify(token: string, maxAgeMs: number): Promise<string> {
    const keys = await keysOf(maxAgeMs);
    if (keys === 'unpublished') return limit(review, token);
    try {
      const { payload } = await jwtVerify(token, keys, { audience, requiredClaims: ['exp'], clockTolerance: 60 });
      return payload.sub ?? '';
    } catch (error) {
      if (error instanceof JWKSNoMatchingKey && maxAgeMs > REFETCH_MS) return verify(token, REFETCH_MS);
      throw invalidToken();
    }
  }

  return (token) => verify(token, KEYS_MS);
}
