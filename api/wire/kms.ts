// What is read of the replies of a server that speaks Infisical's API.
import * as z from 'zod';

export const KmsLogin = z.object({
  accessToken: z.string().min(1),
  expiresIn: z.number().min(0).default(0),
  accessTokenMaxTTL: z.number().min(0).default(0),
});

export const KmsServiceToken = z.object({
  workspace: z.string().min(1),
  scopes: z.array(z.object({ environment: z.string(), secretPath: z.string() })).default([]),
});
export type KmsServiceToken = z.infer<typeof KmsServiceToken>;
export const KmsProject = z.object({ id: z.string().min(1) });
export const KmsError = z.object({ error: z.string().default(''), message: z.string().catch('') });

const Entry = z.object({
  secretKey: z.string(),
  secretValue: z.string(),
  secretValueHidden: z.boolean().nullish(),
  secretPath: z.string().nullish(),
});

export const KmsList = z.object({
  secrets: z.array(Entry),
  imports: z
    .array(z.object({ environment: z.string().nullish(), secretPath: z.string().nullish(), secrets: z.array(Entry) }))
    .nullish(),
});
export type KmsList = z.infer<typeof KmsList>;

export const KmsOne = z.object({ secret: Entry }).transform(({ secret }): KmsList => ({ secrets: [secret] }));
