import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import type { Dependencies } from '../../dependencies.ts';
import { singleTargetController } from '../../providers/controller.ts';
import { hsmProvider } from '../../providers/hsm/provider.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import type { AnyController } from '../../runtime/controller.ts';

export function hsmSecretController(dependencies: Dependencies): AnyController {
  const parents = dependencies.informers.get(SLIM_CACHES.hsmSecrets);
  const provider = hsmProvider(dependencies, parents);
  return singleTargetController(dependencies, { schema: HSMSecret, parents, provider });
}
