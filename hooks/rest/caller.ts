import { decodeJwt } from 'jose/jwt/decode';
import { SignJWT } from 'jose/jwt/sign';
import { jwtVerify } from 'jose/jwt/verify';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { SERVICE_ACCOUNTS } from '../../api/kube/resource.ts';
import { APP_NAME, CLI_ACCOUNT, keyOf, type ObjectName } from '../../api/names.ts';
import { type BodyOf, type ReplyOf, REST_LIMITS } from '../../api/wire/routes.ts';
import { digestOf, UserInfo } from '../../api/wire/sign-in.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { rateLimit } from '../runtime/rate.ts';
import { userOf, userOfAccount } from './review.ts';
import { redeem } from './sign-in.ts';

/** The plugin renews a person's session by itself, so a change of their groups counts within this time. */
const SESSION_SECONDS = { account: 1800, person: 300 };
/** The kubelet asks for an hour and seven seconds. */
const SHARED_TOKEN_SECONDS = 3607;
/** A session goes in a header, of which Node.js takes 16 KiB in all. */
export const SESSION_CHARACTERS = 15_000;

/** The API server may give a Pod's token a year, and names in `warnafter` the end that was asked for. */
const Lifetime = z.object({
  iat: z.number(),
  exp: z.number(),
  'kubernetes.io': z.object({ warnafter: z.number().optional() }),
});

export function accountOf({ username }: UserInfo): ObjectName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name ? { namespace, name } : undefined;
}

function claimsOf(token: string): { iss?: string } {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

function isShortLived(token: string): boolean {
  const { data } = Lifetime.safeParse(claimsOf(token));
  const end = data?.['kubernetes.io'].warnafter ?? data?.exp ?? 0;
  return end - (data?.iat ?? 0) <= SHARED_TOKEN_SECONDS && Date.now() < 1000 * end;
}

/** Who is calling the REST API. */
export class Callers {
  readonly #kube: Kube;
  readonly #namespace: string;
  readonly #key: Uint8Array;
  /** For as long as the API server itself remembers a token. */
  readonly #reviewed = new LRUCache<string, UserInfo>({ max: 1000, ttl: 10_000 });
  readonly #countReview = rateLimit(REST_LIMITS.reviews, 'new tokens');

  /** `namespace` is the operator's. */
  constructor(kube: Kube, namespace: string, sessionKey: string) {
    this.#kube = kube;
    this.#namespace = namespace;
    this.#key = Buffer.from(sessionKey);
  }

  /** Takes a ServiceAccount's token, or a session. */
  async identify(token: string, address: string): Promise<UserInfo> {
    if (claimsOf(token).iss !== APP_NAME) return this.#review(token, address);
    const verified = await jwtVerify(token, this.#key, { algorithms: ['HS256'], requiredClaims: ['exp'] }).catch(
      () => undefined,
    );
    const { data: user } = UserInfo.safeParse({ ...verified?.payload, username: verified?.payload.sub });
    if (!user) throw new Fault('Unauthenticated', 'the token is not valid, or has expired');
    await this.#requireAccount(user);
    return user;
  }

  async signInAccount(token: string, address: string): Promise<ReplyOf<'signIn'>> {
    return this.#sessionFor(await this.#review(token, address), SESSION_SECONDS.account);
  }

  async signInPerson({ name, secret }: BodyOf<'signInPerson'>): Promise<ReplyOf<'signIn'>> {
    // Every port-forward has the same address.
    this.#countReview(name.slice(0, -2));
    const user = await redeem(this.#kube, this.#namespace, name, secret);
    // This way would not show how long its token lives.
    if (this.#isShared(user))
      throw new Fault(
        'Unauthenticated',
        `${user.username} cannot sign in as a person; give its token with --bearer-file`,
      );
    return this.#sessionFor(user, SESSION_SECONDS.person);
  }

  #isShared({ username }: UserInfo): boolean {
    return username === userOfAccount({ namespace: this.#namespace, name: CLI_ACCOUNT }).username;
  }

  /** A binding outlives the ServiceAccount that it names. A user with no uid is impersonated, and may have none. */
  async #requireAccount(user: UserInfo): Promise<void> {
    const account = user.uid ? accountOf(user) : undefined;
    const found = account && (await this.#kube.get(SERVICE_ACCOUNTS, account, z.object({ metadata: ObjectMeta })));
    if (account && found?.metadata.uid !== user.uid)
      throw new Fault('Unauthenticated', `ServiceAccount ${keyOf(account)} has been deleted`);
  }

  async #sessionFor({ username, ...claims }: UserInfo, seconds: number): Promise<ReplyOf<'signIn'>> {
    const expiry = new Date(Date.now() + seconds * 1000);
    const token = await new SignJWT({ ...claims, namespace: accountOf({ username })?.namespace })
      .setProtectedHeader({ alg: 'HS256' })
      .setIssuer(APP_NAME)
      .setSubject(username)
      .setExpirationTime(expiry)
      .sign(this.#key);
    if (token.length > SESSION_CHARACTERS)
      throw new Fault('InvalidInput', `${username} has too many groups for a session; have the provider send fewer`);
    return { token, user: username, expires_at: expiry.toISOString(), token_type: 'Bearer' };
  }

  async #review(token: string, address: string): Promise<UserInfo> {
    let user = this.#reviewed.get(digestOf(token));
    if (!user) {
      this.#countReview(address);
      user = await userOf(this.#kube, token);
      if (!user || !accountOf(user)) throw new Fault('Unauthenticated', "the token is not a valid ServiceAccount's");
      this.#reviewed.set(digestOf(token), user);
    }
    // Whoever once could create this account's tokens must not keep one after they have left.
    if (this.#isShared(user) && !isShortLived(token))
      throw new Fault('Unauthenticated', `a token of ${user.username} may live for an hour at most; create another`);
    return user;
  }
}
