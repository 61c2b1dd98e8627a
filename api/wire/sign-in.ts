// How a person proves who they are without showing the hooks their credential: they create an HSMSignIn, which the
// policy hsm-secrets-sign-in admits only under their own name, and then show the secret behind its digest.
import { hash } from 'node:crypto';
import * as z from 'zod';

/** As the API server has authenticated someone. */
export const UserInfo = z.object({
  username: z.string(),
  uid: z.string().optional(),
  groups: z.array(z.string()).optional(),
  extra: z.record(z.string(), z.array(z.string())).optional(),
});
export type UserInfo = z.infer<typeof UserInfo>;

export const SignInSpec = z.object({ user: UserInfo, digest: z.string() });

/** How many HSMSignIns one user can have at a time, so that nobody can fill etcd with them. */
export const SIGN_IN_SLOTS = 16;

export const signInName = (username: string, slot: number): string =>
  `u${username
    .replaceAll(/[^A-Za-z0-9]/g, '')
    .toLowerCase()
    .slice(0, 200)}-${slot.toString(16)}`;

export const digestOf = (secret: string): string => hash('sha256', secret);

export const PersonRequest = z.object({ name: z.string().regex(/^u[a-z0-9]{0,200}-[0-9a-f]$/), secret: z.string() });
