import { createHash } from 'node:crypto';
import { JWKSNoMatchingKey } from 'jose/errors';
import { createLocalJWKSet } from 'jose/jwks/local';
import { jwtVerify, type JWTVerifyGetKey } from 'jose/jwt/verify';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { Fault } from '../../api/fault.ts';
import type { Kube } from '../../platform/kube/client.ts';

const KeySet = z.object({ keys: z.array(z.looseObject({ kty: z.string() })) });
/** A stranger's token with an unknown key id must not become a request to the API server each time. */
const REFETCH_MS = 10_000;

export interface Trust {
  audience: string;
  subjects: string[];
}

/**
 * Checks service-account tokens against the cluster's public keys, which every account may read. So an agent needs no
 * right to review tokens, and goes on serving while the API server is down.
 */
export function callerCheck(
  kube: Pick<Kube, 'request'>,
  { audience, subjects }: Trust,
): (token: string | undefined) => Promise<void> {
  const accepted = new LRUCache<string, true>({ max: 64 });
  let keys: { at: number; set: Promise<JWTVerifyGetKey> } | undefined;

  function keySet(refresh: boolean): Promise<JWTVerifyGetKey> {
    if (!keys || (refresh && Date.now() - keys.at > REFETCH_MS)) {
      const previous = keys;
      const set = kube.request('GET', '/openid/v1/jwks', KeySet).then(createLocalJWKSet);
      keys = { at: Date.now(), set };
      set.catch(() => (keys = previous));
    }
    return keys.set;
  }

  const keyFor: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (
        await keySet(false)
      )(header, token);
    } catch (error) {
      if (!(error instanceof JWKSNoMatchingKey)) throw error;
      return (await keySet(true))(header, token);
    }
  };

  return async (token) => {
    if (!token) throw new Fault('Unauthenticated', 'a bearer token is required');
    const key = createHash('sha256').update(token).digest('hex');
    if (accepted.has(key)) return;
    const { payload } = await jwtVerify(token, keyFor, { audience, requiredClaims: ['exp'], clockTolerance: 60 }).catch(
      (error: unknown) => {
        throw error instanceof Fault ? error : new Fault('Unauthenticated', 'the token is not valid for this pool');
      },
    );
    if (!subjects.includes(payload.sub ?? ''))
      throw new Fault('Forbidden', "only the operator and this pool's agents may call");
    accepted.set(key, true, { ttl: Math.max(1, (payload.exp ?? 0) * 1000 - Date.now()) });
  };
}
