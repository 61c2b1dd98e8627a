import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { singleReceipt } from '../../delivery/receipts.ts';
import { fetchSingleTarget, syncSingleTarget } from '../../delivery/single-target.ts';
import type { Dependencies } from '../../dependencies.ts';
import { deliveringController } from '../../providers/controller.ts';
import { hsmProvider } from '../../providers/hsm/provider.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import type { AnyController } from '../../runtime/controller.ts';

export function hsmSecretController(dependencies: Dependencies): AnyController {
  const { informers, deliveries, digest } = dependencies;
  const parents = informers.get(SLIM_CACHES.hsmSecrets);
  deliveries.follow(parents, singleReceipt);
  return deliveringController(dependencies, {
    schema: HSMSecret,
    parents,
    provider: hsmProvider(dependencies, parents),
    hasChildren: true,
    fetchTargets: (parent, reading, children) =>
      fetchSingleTarget(dependencies, HSM_SECRETS, { parent, reading, digest }, children),
    decide: syncSingleTarget,
  });
}
