import * as z from 'zod';
import { VAULT_SECRETS } from '../kube/resource.ts';
import { selection } from './delivery.ts';
import { HSM_SECRET_KIND } from './hsm-secret.ts';
import { cel, type Kind, Name, objectOf } from './kind.ts';
import { PolledSecretStatus, targetFields } from './polled.ts';
import { PollSeconds, VaultAuth, VaultPath } from './vault-auth.ts';

const VaultSource = z
  .object({
    path: VaultPath.optional().describe(
      'The path of one secret, as for `vault kv get`: with the mount, without `data/`.',
    ),
    folder: VaultPath.optional().describe('Read every secret in this folder.'),
    recursive: z.boolean().optional().describe('Include subfolders of `folder`.'),
    version: z.int().min(1).optional().describe('Pin `path` to this version. Needs KV v2.'),
    ...selection,
    prefixWithPath: z
      .boolean()
      .optional()
      .describe('Prefix each key with its path below `folder`: key `k` of `FOLDER/a/b` becomes `a_b_k`.'),
  })
  .meta(
    cel(
      { rule: 'has(self.path) != has(self.folder)', message: 'give path or folder' },
      {
        rule: 'has(self.path) ? !has(self.recursive) : !has(self.version)',
        message: 'version needs path, and recursive needs folder',
      },
    ),
  );
export type VaultSource = z.infer<typeof VaultSource>;

const VaultSecretSpec = z
  .object({
    vaultRef: z.object({ name: Name.describe("The Vault's name.") }).describe('A Vault in this namespace.'),
    auth: VaultAuth.optional().describe(
      "How to log in. The default is the RemoteOpenBao's `auth`. Required with an OpenBaoServer.",
    ),
    path: VaultPath.optional().describe('The path of one secret, instead of `sources`.'),
    sources: z
      .array(VaultSource)
      .min(1)
      .max(32)
      .optional()
      .describe('Where to read values. If two sources have the same key, the later one wins.'),
    ...targetFields,
    syncInterval: PollSeconds.describe('Seconds between reads. The default is 60.'),
  })
  .meta(cel({ rule: 'has(self.path) != has(self.sources)', message: 'give path or sources' }));

export const VaultSecret = objectOf(VaultSecretSpec, PolledSecretStatus);
export type VaultSecret = z.infer<typeof VaultSecret>;

export const VAULT_SECRET_KIND: Kind = {
  resource: VAULT_SECRETS,
  shortName: 'vltsec',
  description: "Delivers secrets from a Vault's KV mounts as a Secret or a ConfigMap in the same namespace.",
  spec: VaultSecretSpec,
  status: PolledSecretStatus,
  columns: HSM_SECRET_KIND.columns,
  rules: [{ rule: 'has(self.spec)', message: 'give a spec' }],
};
