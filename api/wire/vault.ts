// What is read of the replies of Vault and OpenBao.
import * as z from 'zod';
import { Members } from '../kube/object.ts';

export const VaultHealth = z.object({ initialized: z.boolean(), sealed: z.boolean(), version: z.string().max(64) });

export const VaultLogin = z.object({
  auth: z.object({ client_token: z.string().min(1), lease_duration: z.number().min(0), renewable: z.boolean() }),
});

export const VaultToken = z.object({ data: z.object({ ttl: z.number(), renewable: z.boolean().default(false) }) });

export const VaultMount = z.object({
  data: z.object({
    path: z.string(),
    type: z.string().max(64),
    options: z.object({ version: z.string().optional() }).nullish(),
  }),
});

export const VaultCapabilities = z.object({ data: z.record(z.string(), z.array(z.string())) });
export const VaultList = z.object({ data: z.object({ keys: z.array(z.string()) }) });

export const KvOne = z.object({ data: Members });
export const KvTwo = z.object({
  data: z.object({ data: Members, metadata: z.object({ version: z.int().min(1), created_time: z.string() }) }),
});

/** The four kinds of 404 differ only in their bodies. */
export const VaultAbsence = z.union([
  z.object({ data: z.object({ data: z.null(), metadata: z.object({}) }) }).transform(() => 'deleted' as const),
  z.object({ warnings: z.array(z.string()).min(1) }).transform(() => 'wrong version' as const),
  z.object({ errors: z.array(z.string()) }).transform(({ errors }) => (errors.length > 0 ? 'no mount' : 'absent')),
]);
