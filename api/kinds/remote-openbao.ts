import * as z from 'zod';
import { REMOTE_OPENBAOS } from '../kube/resource.ts';
import { backendStatus } from './backend.ts';
import { type Kind, Name, objectOf, READY_COLUMNS, Timestamp } from './kind.ts';
import { polledStatus } from './polled.ts';
import { PollSeconds, VaultAuth, VaultPath } from './vault-auth.ts';

const RemoteOpenBaoSpec = z.object({
  url: z.string().describe("The server's URL. The fences must allow its address."),
  tls: z
    .object({
      enabled: z.boolean().optional().describe('Must be true to use `caBundleRef` or `serverName`.'),
      caBundleRef: z
        .object({
          kind: z.enum(['Secret', 'ConfigMap']).optional().describe('The default is `Secret`.'),
          name: Name.describe('The name of the Secret or ConfigMap, in this namespace.'),
          key: z.string().optional().describe('The default is `ca.crt`.'),
        })
        .optional()
        .describe("The CAs to trust, instead of the system's."),
      serverName: Name.optional().describe("The name in the server's certificate, if not the URL's."),
    })
    .optional()
    .describe("How to verify the server's certificate."),
  namespace: VaultPath.optional().describe('The Vault or OpenBao namespace. Vault Community ignores it.'),
  auth: VaultAuth.optional().describe('How the probes log in. Also the default for VaultSecrets.'),
  mounts: z
    .object({
      kv: VaultPath.optional().describe('A KV mount that must exist.'),
      pki: VaultPath.optional().describe('A PKI mount that must exist.'),
      auth: VaultPath.optional().describe('An auth mount that must exist. It is the default of `auth.mount`.'),
    })
    .optional()
    .describe('Mounts to check.'),
  capabilities: z
    .array(VaultPath)
    .max(64)
    .optional()
    .describe('API paths to check. The probe fails if the login is denied any of them.'),
  probeInterval: PollSeconds.describe('Seconds between probes. The default is 30.'),
  suspend: z.boolean().optional().describe('Stop all calls to the server, including those for VaultSecrets.'),
});

export const RemoteOpenBaoStatus = z.object({
  ...polledStatus,
  ...backendStatus,
  phase: z.enum(['Pending', 'Ready', 'Failed', 'Suspended']).optional().describe('A summary of the conditions.'),
  endpoint: z.string().optional().describe("The server's host and port."),
  message: z.string().optional().describe("`Ready`'s message."),
  lastCheckedAt: Timestamp.optional().describe('When a probe first gave this result.'),
});
export type RemoteOpenBaoStatus = z.infer<typeof RemoteOpenBaoStatus>;

export const RemoteOpenBao = objectOf(RemoteOpenBaoSpec.default({ url: '' }), RemoteOpenBaoStatus);
export type RemoteOpenBao = z.infer<typeof RemoteOpenBao>;

export const REMOTE_OPENBAO_KIND: Kind = {
  resource: REMOTE_OPENBAOS,
  shortName: 'rbao',
  description: 'A Vault or OpenBao server that the operator probes but does not run.',
  spec: RemoteOpenBaoSpec,
  status: RemoteOpenBaoStatus,
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    ...READY_COLUMNS,
    { name: 'Version', type: 'string', jsonPath: '.status.version' },
    { name: 'Address', type: 'string', jsonPath: '.status.address' },
  ],
};
