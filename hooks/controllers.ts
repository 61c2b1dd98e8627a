import { ClusterEncryption } from '../api/kinds/cluster-encryption.ts';
import { KMSSecret } from '../api/kinds/kms-secret.ts';
import { OpenBaoServer } from '../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../api/kinds/remote-openbao.ts';
import { Vault } from '../api/kinds/vault.ts';
import { VaultSecret } from '../api/kinds/vault-secret.ts';
import {
  CLUSTER_ENCRYPTIONS,
  KMS_SECRETS,
  OPENBAO_SERVERS,
  REMOTE_OPENBAOS,
  VAULT_SECRETS,
  VAULTS,
} from '../api/kube/resource.ts';
import { deviceController } from './controllers/hsmdevice/controller.ts';
import { poolController } from './controllers/hsmpool/controller.ts';
import { hsmSecretController } from './controllers/hsmsecret/controller.ts';
import { pushController } from './controllers/push/controller.ts';
import { restartController } from './controllers/restart/controller.ts';
import type { Dependencies } from './dependencies.ts';
import { ISSUERS } from './providers/hsm/issuing.ts';
import { SLIM_CACHES } from './runtime/caches.ts';
import type { Listed } from './runtime/running.ts';

const signing = (): Promise<typeof import('./controllers/signingrequest/controller.ts')> =>
  import('./controllers/signingrequest/controller.ts');

/** Every controller. Each also has a file in `metacontroller/`. */
export const CONTROLLERS: Listed<Dependencies>[] = [
  { load: async () => deviceController },
  { load: async () => poolController },
  { load: async () => hsmSecretController },
  { load: async () => restartController },
  { load: async () => pushController },
  {
    awaits: SLIM_CACHES.clusterHsmSecrets,
    load: async () => (await import('./controllers/clusterhsmsecret/controller.ts')).clusterHsmSecretController,
  },
  {
    awaits: { resource: KMS_SECRETS, schema: KMSSecret },
    load: async () => (await import('./controllers/kmssecret/controller.ts')).kmsSecretController,
  },
  {
    awaits: { resource: VAULTS, schema: Vault },
    load: async () => (await import('./controllers/vault/controller.ts')).vaultController,
  },
  {
    awaits: { resource: REMOTE_OPENBAOS, schema: RemoteOpenBao },
    load: async () => (await import('./controllers/remoteopenbao/controller.ts')).remoteOpenBaoController,
  },
  {
    awaits: { resource: VAULT_SECRETS, schema: VaultSecret },
    load: async () => (await import('./controllers/vaultsecret/controller.ts')).vaultSecretController,
  },
  {
    awaits: { resource: OPENBAO_SERVERS, schema: OpenBaoServer },
    load: async () => (await import('./controllers/openbaoserver/controller.ts')).openBaoServerController,
  },
  {
    awaits: { resource: CLUSTER_ENCRYPTIONS, schema: ClusterEncryption },
    load: async () => (await import('./controllers/clusterencryption/controller.ts')).encryptionController,
  },
  { awaits: ISSUERS, load: async () => (await import('./controllers/hsmissuer/controller.ts')).issuerController },
  { awaits: ISSUERS, load: async () => (await signing()).kubernetesRequestController },
  { awaits: ISSUERS, load: async () => (await signing()).certManagerRequestController },
];
