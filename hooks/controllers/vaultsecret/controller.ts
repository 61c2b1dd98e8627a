import { VaultSecret } from '../../../api/kinds/vault-secret.ts';
import { VAULT_SECRETS } from '../../../api/kube/resource.ts';
import type { Dependencies } from '../../dependencies.ts';
import { polledSecretController } from '../../providers/controller.ts';
import { vaultPlan } from '../../providers/vault/provider.ts';
import type { AnyController } from '../../runtime/controller.ts';

export const vaultSecretController = (dependencies: Dependencies): AnyController =>
  polledSecretController(dependencies, { resource: VAULT_SECRETS, schema: VaultSecret, plan: vaultPlan(dependencies) });
