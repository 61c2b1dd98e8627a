import * as z from 'zod';
import { Path } from '../secret.ts';
import { deliverySpec } from './delivery.ts';
import { cel, Name } from './kind.ts';
import { LEAST_SECONDS } from './polled.ts';

const PART = '[^/*\\x00-\\x1f]+';
export const VaultPath = z
  .string()
  .max(512)
  .regex(new RegExp(`^${PART}(/${PART})*$`), 'a path is names between single slashes, without "*"');

export const PollSeconds = z.int32().min(LEAST_SECONDS).optional();

const ValueRef = z
  .object({
    name: Name.optional().describe('A Secret in this namespace.'),
    hsmPath: Path.optional().describe('A path on the tokens, instead of a Secret.'),
    deviceRef: deliverySpec.deviceRef,
    key: z.string().min(1).describe('The key that holds the value.'),
  })
  .meta(cel({ rule: 'has(self.name) != has(self.hsmPath)', message: 'give name or hsmPath' }));
export type ValueRef = z.infer<typeof ValueRef>;

export const VaultAuth = z
  .object({
    method: z.enum(['token', 'approle', 'cert', 'kubernetes']).describe('`token`, `approle`, `cert` or `kubernetes`.'),
    mount: VaultPath.optional().describe("Where the method is mounted. The default is the method's name."),
    tokenRef: ValueRef.optional().describe('A Vault token. It is renewed for as long as the server allows.'),
    approle: z
      .object({
        roleIdRef: ValueRef.describe('The role id.'),
        secretIdRef: ValueRef.optional().describe('The secret id.'),
      })
      .optional()
      .describe('Log in with an AppRole.'),
    cert: z
      .object({
        certRef: ValueRef.describe('The certificate, in PEM.'),
        keyRef: ValueRef.describe('The private key, in PEM.'),
        role: z.string().optional().describe('The role. The default is any that matches.'),
      })
      .optional()
      .describe('Log in with a TLS client certificate.'),
    kubernetes: z
      .object({
        role: z.string().min(1).describe('The role.'),
        serviceAccountName: Name.describe(
          'A ServiceAccount in this namespace. The fences must list it in `serviceAccounts`.',
        ),
        audiences: z
          .array(z.string())
          .optional()
          .describe("The ServiceAccount token's audiences. The default is the API server."),
      })
      .optional()
      .describe('Log in with a ServiceAccount token.'),
  })
  .meta(
    cel({
      rule: "{'token': has(self.tokenRef), 'approle': has(self.approle), 'cert': has(self.cert), 'kubernetes': has(self.kubernetes)}[self.method]",
      message: 'give the block that method names: tokenRef, approle, cert or kubernetes',
    }),
  );
export type VaultAuth = z.infer<typeof VaultAuth>;
