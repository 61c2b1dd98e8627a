import { createHash } from 'node:crypto';
import { decodeJwt } from 'jose/jwt/decode';
import { SignJWT } from 'jose/jwt/sign';
import { jwtVerify } from 'jose/jwt/verify';
import { LRUCache } from 'lru-cache';
import { Fault } from '../../api/fault.ts';
import { APP_NAME, GROUP, type ObjectName } from '../../api/names.ts';
import { type ReplyOf, REST_LIMITS, type Right } from '../../api/wire/routes.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { rateLimit } from '../runtime/rate.ts';
import { isAllowed, userOf } from './review.ts';

const SESSION_SECONDS = 1800;

export interface Caller {
  user: string;
  /** Its fence is that of this namespace. */
  namespace: string;
}

function callerOf(user: string | undefined): Caller {
  const [, namespace] = /^system:serviceaccount:([^:]+):[^:]+$/.exec(user ?? '') ?? [];
  if (!user || !namespace) throw new Fault('Unauthenticated', "the token is not a valid ServiceAccount's");
  return { user, namespace };
}

function isSession(token: string): boolean {
  try {
    return decodeJwt(token).iss === APP_NAME;
  } catch {
    return false;
  }
}

/** Who is calling the REST API, and whether RBAC lets them. */
export class Callers {
  readonly #kube: Pick<Kube, 'request'>;
  readonly #key: Uint8Array;
  /** For as long as the API server itself remembers a token. */
  readonly #reviewed = new LRUCache<string, Caller>({ max: 1000, ttl: 10_000 });
  readonly #countReview = rateLimit(REST_LIMITS.reviews, 'new tokens');

  constructor(kube: Pick<Kube, 'request'>, sessionKey: string) {
    this.#kube = kube;
    this.#key = Buffer.from(sessionKey);
  }

  /** Takes a ServiceAccount's token, or one from `exchange`. */
  async identify(token: string, address: string): Promise<Caller> {
    if (!isSession(token)) return this.#review(token, address);
    const { payload } = await jwtVerify(token, this.#key, { algorithms: ['HS256'], requiredClaims: ['exp'] }).catch(
      () => {
        throw new Fault('Unauthenticated', 'the token is not valid, or has expired');
      },
    );
    return callerOf(payload.sub);
  }

  async exchange(accountToken: string, address: string): Promise<ReplyOf<'signIn'>> {
    const { user, namespace } = await this.#review(accountToken, address);
    const expiry = new Date(Date.now() + SESSION_SECONDS * 1000);
    const unsigned = new SignJWT({ namespace })
      .setProtectedHeader({ alg: 'HS256' })
      .setIssuer(APP_NAME)
      .setSubject(user);
    return {
      token: await unsigned.setExpirationTime(expiry).sign(this.#key),
      expires_at: expiry.toISOString(),
      token_type: 'Bearer',
    };
  }

  async authorize(caller: Caller, verb: Right, { namespace, name }: ObjectName): Promise<void> {
    const secrets = { group: GROUP, resource: 'hsmdevices', subresource: 'secrets', namespace, name };
    if (await isAllowed(this.#kube, caller, { ...secrets, verb })) return;
    const role = { list: 'reader', get: 'reader', update: 'writer', delete: 'writer', administer: 'admin' }[verb];
    const fix = `bind it to ClusterRole hsm-secrets-${role} in namespace ${namespace}`;
    throw new Fault('Forbidden', `${caller.user} may not ${verb} secrets of HSMDevice ${namespace}/${name}; ${fix}`);
  }

  async #review(token: string, address: string): Promise<Caller> {
    const digest = createHash('sha256').update(token).digest('hex');
    const known = this.#reviewed.get(digest);
    if (known) return known;
    this.#countReview(address);
    const caller = callerOf(await userOf(this.#kube, token));
    this.#reviewed.set(digest, caller);
    return caller;
  }
}
