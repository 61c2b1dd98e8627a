import { encryptionController } from './controllers/clusterencryption/controller.ts';
import { clusterHsmSecretController } from './controllers/clusterhsmsecret/controller.ts';
import { deviceController } from './controllers/hsmdevice/controller.ts';
import { issuerController } from './controllers/hsmissuer/controller.ts';
import { poolController } from './controllers/hsmpool/controller.ts';
import { hsmSecretController } from './controllers/hsmsecret/controller.ts';
import { kmsSecretController } from './controllers/kmssecret/controller.ts';
import { openBaoServerController } from './controllers/openbaoserver/controller.ts';
import { pushController } from './controllers/push/controller.ts';
import { remoteOpenBaoController } from './controllers/remoteopenbao/controller.ts';
import { restartController } from './controllers/restart/controller.ts';
import { certManagerRequestController, kubernetesRequestController } from './controllers/signingrequest/controller.ts';
import { vaultController } from './controllers/vault/controller.ts';
import { vaultSecretController } from './controllers/vaultsecret/controller.ts';
import type { Dependencies } from './dependencies.ts';
import type { AnyController } from './runtime/controller.ts';

/** Every controller. Each also has a file in `metacontroller/`. */
export const CONTROLLERS: ((dependencies: Dependencies) => AnyController)[] = [
  deviceController,
  poolController,
  hsmSecretController,
  clusterHsmSecretController,
  kmsSecretController,
  vaultController,
  remoteOpenBaoController,
  vaultSecretController,
  openBaoServerController,
  encryptionController,
  restartController,
  pushController,
  issuerController,
  kubernetesRequestController,
  certManagerRequestController,
];
