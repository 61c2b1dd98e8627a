// What the API server is asked about a token or an account.
import { z } from 'zod';
import { pathOf, type Resource, SUBJECT_ACCESS_REVIEWS, TOKEN_REVIEWS } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';

const Reviewed = z.object({
  status: z.object({
    authenticated: z.boolean().optional(),
    user: z.object({ username: z.string().optional() }).optional(),
  }),
});
const Judged = z.object({ status: z.object({ allowed: z.boolean() }) });

function ask<T>(kube: Pick<Kube, 'request'>, review: Resource, schema: z.ZodType<T>, spec: object): Promise<T> {
  return kube.request('POST', pathOf(review), schema, { apiVersion: review.apiVersion, kind: review.kind, spec });
}

/** Nothing, for a token that is not valid. */
export async function userOf(kube: Pick<Kube, 'request'>, token: string): Promise<string | undefined> {
  const { status } = await ask(kube, TOKEN_REVIEWS, Reviewed, { token });
  return status.authenticated ? status.user?.username : undefined;
}

/** Whether RBAC lets the ServiceAccount `user` of `namespace` do this. */
export async function isAllowed(
  kube: Pick<Kube, 'request'>,
  { user, namespace }: { user: string; namespace: string },
  resourceAttributes: Record<string, string>,
): Promise<boolean> {
  const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${namespace}`];
  return (await ask(kube, SUBJECT_ACCESS_REVIEWS, Judged, { user, groups, resourceAttributes })).status.allowed;
}
