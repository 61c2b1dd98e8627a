import { z } from 'zod';
import { ClusterHSMSecret } from '../api/kinds/cluster-hsm-secret.ts';
import { HSMSecret } from '../api/kinds/hsm-secret.ts';
import { ObjectMeta } from '../api/kube/object.ts';
import { CLUSTER_HSM_SECRETS, HSM_SECRETS, NAMESPACES } from '../api/kube/resource.ts';
import { Watch } from '../platform/kube/watch.ts';
import { deviceController } from './controllers/hsmdevice/controller.ts';
import { startEncryption } from './controllers/clusterencryption/start.ts';
import { startKms } from './providers/infisical/start.ts';
import { measurePools } from './metrics/pools.ts';
import { measureResources } from './metrics/resources.ts';
import { startOpenBao } from './controllers/openbaoserver/start.ts';
import { Written } from './delivery/written.ts';
import { poolController, wakePools } from './controllers/hsmpool/controller.ts';
import { pushController } from './controllers/push/controller.ts';
import { Remote } from './providers/remote/remote.ts';
import { startRestarts } from './controllers/restart/controller.ts';
import { Deliveries, kmsReceipts, singleReceipt } from './controllers/restart/deliveries.ts';
import { Workloads } from './controllers/restart/workloads.ts';
import { clusterController, namespacesOf } from './controllers/hsmsecret/cluster.ts';
import { secretController } from './controllers/hsmsecret/controller.ts';
import { passOnIntervals } from './controllers/hsmsecret/intervals.ts';
import { slim, wakeDelivering } from './controllers/hsmsecret/wake.ts';
import type { Setup, Started } from './runtime/setup.ts';
import { type Hook, hookOf } from './runtime/shell.ts';
import { HsmSource } from './providers/hsm/hsm.ts';
import { startVault } from './providers/vault/start.ts';

export interface Controllers {
  hooks: Hook[];
  secrets: ReadonlyMap<string, HSMSecret>;
  /** Wakes every parent that is behind. */
  wakeAll: () => void;
}

/** Every kind's hook, with the watches that wake its parents. It resolves once their caches are full. */
export async function startControllers(setup: Setup): Promise<Controllers> {
  const { kube, pools, digest, metrics, install, leads } = setup;
  const [hsm, written, workloads] = [
    new HsmSource(pools, metrics),
    new Written(kube),
    new Workloads(kube, setup.workloads),
  ];
  const namespaces = new Watch(kube, { resource: NAMESPACES, schema: z.object({ metadata: ObjectMeta }) });
  const remote = new Remote(setup, hsm, namespaces);
  await Promise.all([written, namespaces, workloads, remote].map(({ synced }) => synced));

  const supplies = { kube, hsm, written, digest };
  const waking = { ...supplies, pools, leads, metrics };
  const statuses = wakePools(kube, pools, leads);
  const secrets = wakeDelivering(waking, HSM_SECRETS, HSMSecret.transform(slim));
  const cluster = wakeDelivering(waking, CLUSTER_HSM_SECRETS, ClusterHSMSecret.transform(slim), (parent) =>
    namespacesOf(parent, namespaces.items).join(),
  );
  namespaces.subscribe(() => cluster.waker.check(cluster.parents.items.keys()));
  passOnIntervals(pools, [secrets.parents, cluster.parents]);
  const [kms, vault, ...others] = await Promise.all([
    startKms(setup, { remote, written, workloads }),
    startVault(setup, supplies, remote),
    startOpenBao(setup),
    startEncryption(setup),
  ]);
  await Promise.all([statuses, secrets, cluster].map(({ parents }) => parents.synced));

  const deliveries = new Deliveries();
  deliveries.follow(secrets.parents, singleReceipt);
  deliveries.follow(vault.secrets, singleReceipt);
  deliveries.follow(kms.parents, kmsReceipts);
  deliveries.followClusterWide(cluster.parents, written);

  const exists = (writer: string): boolean =>
    Object.entries(kinds).some(
      ([kind, items]) => writer.startsWith(`${kind}/`) && items.has(writer.slice(kind.length + 1)),
    );
  const own: Started = {
    hooks: [
      hookOf(deviceController(kube, { namespaces: pools.namespaces, install, digest }), kube),
      hookOf(poolController(pools), kube),
      hookOf(secretController(supplies), kube),
      hookOf(clusterController(supplies, namespaces.items), kube),
      hookOf(pushController(hsm, exists), kube),
    ],
    kinds: {
      HSMDevice: pools.devices.items,
      HSMPool: statuses.parents.items,
      HSMSecret: secrets.parents.items,
      ClusterHSMSecret: cluster.parents.items,
    },
    wakeAll: () => [statuses, secrets, cluster].forEach(({ waker, parents }) => waker.check(parents.items.keys())),
  };
  const all = [own, kms, vault, ...others, startRestarts(setup, workloads, deliveries)];
  const kinds: Started['kinds'] = Object.fromEntries(all.flatMap((each) => Object.entries(each.kinds)));
  measurePools(metrics.registry, pools, statuses.parents.items);
  measureResources(metrics.registry, kinds);

  return {
    hooks: all.flatMap(({ hooks }) => hooks),
    secrets: secrets.parents.items,
    wakeAll: () => all.forEach(({ wakeAll }) => wakeAll()),
  };
}
