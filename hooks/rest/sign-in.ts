import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { HSM_SIGN_INS } from '../../api/kube/resource.ts';
import { digestOf, signInName, SignInSpec, type UserInfo } from '../../api/wire/sign-in.ts';
import { Job } from '../../platform/jobs/job.ts';
import type { Kube } from '../../platform/kube/client.ts';

const SWEEP_MS = 30_000;
const SignIn = z.object({ metadata: ObjectMeta, spec: SignInSpec });

/** Without its policy, an HSMSignIn could name anyone. So each is believed only while a forged one is refused. */
async function requirePolicy(kube: Kube, namespace: string): Promise<void> {
  const user = { username: 'forged' };
  const forged = { metadata: { namespace, name: signInName(user.username, 0) }, spec: { user, digest: digestOf('') } };
  const outcome = await kube.create(HSM_SIGN_INS, forged, 'dryRun').catch((error: unknown) => Fault.from(error));
  if (outcome instanceof Fault && outcome.reason !== 'Forbidden') throw outcome;
  if (outcome instanceof Fault && outcome.message.includes("ValidatingAdmissionPolicy 'hsm-secrets-sign-in'")) return;
  const fix = "apply the operator's manifests again";
  throw new Fault(
    'KubernetesFailed',
    `nobody can sign in, since the policy hsm-secrets-sign-in is not in force; ${fix}`,
  );
}

/** Uses up an HSMSignIn, and resolves to the user who created it. */
export async function redeem(kube: Kube, namespace: string, name: string, secret: string): Promise<UserInfo> {
  const refusal = new Fault('Unauthenticated', `there is no such HSMSignIn in namespace ${namespace}; check -n`);
  const found = await kube.get(HSM_SIGN_INS, { namespace, name }, SignIn);
  if (found?.spec.digest !== digestOf(secret)) throw refusal;
  await requirePolicy(kube, namespace);
  await kube.delete(HSM_SIGN_INS, found.metadata, found.metadata.resourceVersion).catch((error: unknown) => {
    throw isFault(error, 'NotFound', 'Conflict') ? refusal : error;
  });
  return found.spec.user;
}

/** Deletes each HSMSignIn that two sweeps have seen, which takes no clock. */
export function sweepSignIns(kube: Kube, namespace: string): Job {
  let seen = new Set<string>();
  return new Job('deleting sign-ins that were not used', SWEEP_MS, async () => {
    const all = (await kube.list(HSM_SIGN_INS, z.object({ metadata: ObjectMeta }), { namespace })).map(
      ({ metadata }) => metadata,
    );
    const stale = all.filter(({ uid }) => seen.has(uid));
    seen = new Set(all.map(({ uid }) => uid));
    await Promise.allSettled(stale.map((metadata) => kube.delete(HSM_SIGN_INS, metadata, metadata.resourceVersion)));
  });
}
