import { Fault } from '../../../api/fault.ts';
import { ClusterHSMSecret } from '../../../api/kinds/cluster-hsm-secret.ts';
import { CLUSTER_HSM_SECRETS } from '../../../api/kube/resource.ts';
import { fetchTargets } from '../../delivery/fetch-targets.ts';
import { namespacesSelected } from '../../delivery/namespaces.ts';
import { targetIn } from '../../delivery/prepare.ts';
import type { Dependencies } from '../../dependencies.ts';
import { deliveringController } from '../../providers/controller.ts';
import { hsmProvider } from '../../providers/hsm/provider.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import type { AnyController } from '../../runtime/controller.ts';
import { syncClusterSecret } from './sync.ts';

export function clusterHsmSecretController(dependencies: Dependencies): AnyController {
  const { informers, deliveries, written, digest } = dependencies;
  const parents = informers.get(SLIM_CACHES.clusterHsmSecrets);
  const namespaces = informers.get(SLIM_CACHES.namespaces);
  const namespacesOf = ({ spec }: ClusterHSMSecret): string[] => namespacesSelected(namespaces, spec.namespaceSelector);
  deliveries.followClusterWide(parents, written);
  return deliveringController(dependencies, {
    schema: ClusterHSMSecret,
    parents,
    provider: hsmProvider(dependencies, parents),
    localFingerprint: (parent, ofWritten) => ofWritten + namespacesOf(parent).join(),
    watches: [(changed) => namespaces.subscribe(() => changed())],
    fetchTargets: (parent, reading) =>
      fetchTargets(
        dependencies,
        { resource: CLUSTER_HSM_SECRETS, parent, digest },
        namespacesOf(parent).map((namespace) => targetIn(namespace, parent)),
        { mayRead: () => !(reading?.result instanceof Fault) },
      ),
    decide: syncClusterSecret,
  });
}
