import { createHash } from 'node:crypto';
import { decodeJwt } from 'jose/jwt/decode';
import { LRUCache } from 'lru-cache';
import { Fault, isFault } from '../../api/fault.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { within } from '../../platform/schedule.ts';
import { invalidToken, PATIENCE_MS, tokenVerifier } from './token-verifier.ts';

/** With the age of the cluster's keys, this bounds how long a withdrawn key's tokens work. */
const RECHECK_MS = 30_000;

export interface Trust {
  audience: string;
  subjects: string[];
}

function claimsOf(token: string): ReturnType<typeof decodeJwt> {
  try {
    return decodeJwt(token);
  } catch {
    throw invalidToken();
  }
}

/** Admits the service-account tokens of `subjects`. One that was admitted stays so while the API server is down. */
export function callerCheck(
  kube: Pick<Kube, 'request'>,
  { audience, subjects }: Trust,
  now = Date.now,
): (token: string | undefined) => Promise<void> {
  const verify = tokenVerifier(kube, audience, now);
  const accepted = new LRUCache<string, { checkedAt: number; recheck?: Promise<void> }>({ max: 64 });

  function recheck(key: string, token: string): Promise<void> {
    const verdict = verify(token).then(
      () => undefined,
      (error: unknown) => {
        if (isFault(error, 'KubernetesFailed')) return;
        accepted.delete(key);
        throw error;
      },
    );
    return within(2 * PATIENCE_MS, verdict, () => undefined);
  }

  return async (token) => {
    if (!token) throw new Fault('Unauthenticated', 'a bearer token is required');
    const key = createHash('sha256').update(token).digest('hex');
    const known = accepted.get(key);
    if (known) {
      if (now() - known.checkedAt > RECHECK_MS) [known.checkedAt, known.recheck] = [now(), recheck(key, token)];
      return known.recheck;
    }
    const { aud, exp } = claimsOf(token);
    // The claims are not proven yet, but a token that is meant for someone else is not worth a request.
    if (![aud].flat().includes(audience) || typeof exp !== 'number') throw invalidToken();
    if (!subjects.includes(await verify(token)))
      throw new Fault('Forbidden', "only the operator and this pool's agents may call");
    accepted.set(key, { checkedAt: now() }, { ttl: Math.max(1, Math.floor(exp * 1000 - now())) });
  };
}
