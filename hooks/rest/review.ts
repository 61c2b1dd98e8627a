// What the API server is asked about a token or a user.
import * as z from 'zod';
import { pathOf, type Resource, SUBJECT_ACCESS_REVIEWS, TOKEN_REVIEWS } from '../../api/kube/resource.ts';
import { accountSubject, type ObjectName } from '../../api/names.ts';
import { UserInfo } from '../../api/wire/sign-in.ts';
import type { Kube } from '../../platform/kube/client.ts';

const Reviewed = z.object({
  status: z.object({ authenticated: z.boolean().optional(), user: UserInfo.optional().catch(undefined) }),
});
const Judged = z.object({ status: z.object({ allowed: z.boolean() }) });

export const userOfAccount = (account: ObjectName): UserInfo => ({
  username: accountSubject(account),
  groups: ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.namespace}`],
});

function ask<T>(kube: Pick<Kube, 'request'>, review: Resource, schema: z.ZodType<T>, spec: object): Promise<T> {
  return kube.request('POST', pathOf(review), schema, { apiVersion: review.apiVersion, kind: review.kind, spec });
}

/** Nothing, for a token that is not valid. */
export async function userOf(kube: Pick<Kube, 'request'>, token: string): Promise<UserInfo | undefined> {
  const { status } = await ask(kube, TOKEN_REVIEWS, Reviewed, { token });
  return status.authenticated ? status.user : undefined;
}

/** Whether RBAC lets this user do this. The answer is never kept, so a binding that is removed counts no longer. */
export async function isAllowed(
  kube: Pick<Kube, 'request'>,
  { username: user, ...more }: UserInfo,
  resourceAttributes: Record<string, string>,
): Promise<boolean> {
  return (await ask(kube, SUBJECT_ACCESS_REVIEWS, Judged, { user, ...more, resourceAttributes })).status.allowed;
}
