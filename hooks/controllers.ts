import { encryptionController } from './controllers/clusterencryption/controller.ts';
import { deviceController } from './controllers/hsmdevice/controller.ts';
import { poolController } from './controllers/hsmpool/controller.ts';
import { clusterController } from './controllers/hsmsecret/cluster.ts';
import { secretController } from './controllers/hsmsecret/controller.ts';
import { openBaoServerController } from './controllers/openbaoserver/controller.ts';
import { pushController } from './controllers/push/controller.ts';
import { remoteOpenBaoController } from './controllers/remoteopenbao/controller.ts';
import { restartController } from './controllers/restart/controller.ts';
import type { Dependencies } from './dependencies.ts';
import { kmsSecretController } from './providers/infisical/start.ts';
import { vaultController, vaultSecretController } from './providers/vault/start.ts';
import type { AnyController } from './runtime/controller.ts';

/** Every controller. Each also has a file in `metacontroller/`. */
export const CONTROLLERS: ((dependencies: Dependencies) => AnyController)[] = [
  deviceController,
  poolController,
  secretController,
  clusterController,
  kmsSecretController,
  vaultController,
  remoteOpenBaoController,
  vaultSecretController,
  openBaoServerController,
  encryptionController,
  restartController,
  pushController,
];
