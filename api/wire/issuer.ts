// The agent's calls for an HSMIssuer. They name the issuer, whose rules the agent reads from the API server itself.
import * as z from 'zod';
import { Name } from '../kinds/kind.ts';

const onToken = { issuer: Name, token: z.string() };

/** `user` is absent for cert-manager, whose requests are its namespace's. */
const Requester = z.object({ namespace: z.string().optional(), user: z.string().optional() });

export const SigningOrder = z.object({
  /** PKCS#10, in PEM. */
  request: z.string(),
  requester: Requester,
  usages: z.array(z.string()),
  seconds: z.number().optional(),
  isCA: z.boolean().optional(),
});
export type SigningOrder = z.infer<typeof SigningOrder>;

export const ISSUER_CALLS = {
  /** Makes the token's key and root if need be. Under an offline root it gives a request, and the matching intermediates. */
  issuerRoots: {
    input: z.object(onToken),
    output: z.object({
      keyId: z.string(),
      roots: z.array(z.object({ id: z.string(), certificate: z.string(), notAfter: z.string() })),
      request: z.string().optional(),
    }),
  },
  /** `roots` are the ids of those that clients trust. */
  issuerSign: {
    input: z.object({ ...onToken, roots: z.array(z.string()), order: SigningOrder }),
    output: z.object({ chain: z.string(), serial: z.string(), names: z.array(z.string()), notAfter: z.string() }),
  },
};
