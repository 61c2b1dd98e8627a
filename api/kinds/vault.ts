import * as z from 'zod';
import { VAULTS } from '../kube/resource.ts';
import { backendStatus } from './backend.ts';
import { commonStatus, type Kind, objectOf, READY_COLUMNS } from './kind.ts';

const VaultSpec = z.object({
  backendRef: z
    .object({
      group: z.string().optional().describe('Empty, or `hsm.j5t.io`.'),
      kind: z.string().optional().describe('`OpenBaoServer` or `RemoteOpenBao`.'),
      name: z.string().optional().describe("The backend's name."),
      workspace: z.string().optional().describe('Must be empty: a backend is always in the same namespace.'),
    })
    .optional()
    .describe('The server that this Vault points to.'),
});

export const VaultStatus = z.object({ ...commonStatus, ...backendStatus });
export type VaultStatus = z.infer<typeof VaultStatus>;

export const Vault = objectOf(VaultSpec.default({}), VaultStatus);
export type Vault = z.infer<typeof Vault>;

export const VAULT_KIND: Kind = {
  resource: VAULTS,
  shortName: 'vlt',
  description: 'A stable name for one Vault or OpenBao server, for VaultSecrets to refer to.',
  spec: VaultSpec,
  status: VaultStatus,
  columns: [
    { name: 'Backend', type: 'string', jsonPath: '.spec.backendRef.name' },
    ...READY_COLUMNS,
    { name: 'Address', type: 'string', jsonPath: '.status.address' },
  ],
};
