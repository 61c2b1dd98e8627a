import { randomBytes, randomInt } from 'node:crypto';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { HSM_SIGN_INS, pathOf, SELF_SUBJECT_REVIEWS } from '../../api/kube/resource.ts';
import type { BodyOf } from '../../api/wire/routes.ts';
import { digestOf, SIGN_IN_SLOTS, signInName, UserInfo } from '../../api/wire/sign-in.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { pause } from '../../platform/schedule.ts';

/** Longer than the hooks take to sweep away the sign-ins of commands that were killed. */
const PATIENCE_MS = 70_000;
const Review = z.object({ status: z.object({ userInfo: UserInfo }) });

/** Has the API server vouch for the kubeconfig's user, and gives the proof to show the hooks. */
export async function createSignIn(kube: Kube, namespace: string): Promise<BodyOf<'signInPerson'>> {
  const { apiVersion, kind } = SELF_SUBJECT_REVIEWS;
  const { userInfo: user } = (await kube.request('POST', pathOf(SELF_SUBJECT_REVIEWS), Review, { apiVersion, kind }))
    .status;
  const secret = randomBytes(32).toString('base64url');
  const spec = { user, digest: digestOf(secret) };
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(50)) {
    const name = signInName(user.username, randomInt(SIGN_IN_SLOTS));
    const isCreated = await kube
      .create(HSM_SIGN_INS, { metadata: { namespace, name }, spec })
      .catch((error: unknown) => {
        if (!isFault(error, 'Forbidden', 'NotFound')) throw error;
        const fix =
          'check -n, and that the operator is as new as this plugin, with its RoleBinding hsm-secrets-sign-in';
        throw new Fault(
          'Forbidden',
          `${user.username} cannot sign in, in namespace ${namespace}; ${fix} (${error.message})`,
        );
      });
    if (isCreated) return { name, secret };
  }
  throw new Fault('RateLimited', `${user.username} has ${SIGN_IN_SLOTS} sign-ins that the operator has not taken`);
}
