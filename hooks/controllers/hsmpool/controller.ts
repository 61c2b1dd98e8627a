import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { HSM_DEVICES, HSM_POOLS, SECRETS } from '../../../api/kube/resource.ts';
import { STATE_SECRET } from '../../../api/wire/encryption.ts';
import type { Task } from '../../../platform/jobs/runner.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import { type JobContext, ParentJobs } from '../../runtime/parent-jobs.ts';
import type { Pools } from '../../providers/hsm/pools.ts';
import { fetchOldPin } from './old-pin.ts';
import { type KmsPlugin, KmsPlugins, planStorage } from './storage.ts';
import { type PoolInputs, syncPool } from './sync.ts';

/** A stream of writes changes lag and usage all the time. Status follows at this pace. */
const DEBOUNCE_MS = 300;

function inputsOf(pools: Pools, plugins: KmsPlugin[], pool: HSMPool, now: Date): PoolInputs {
  const reference = pool.metadata.ownerReferences.find(({ kind }) => kind === HSM_DEVICES.kind);
  const device = pools.active.find(
    ({ metadata }) => metadata.namespace === pool.metadata.namespace && metadata.uid === reference?.uid,
  );
  const live = device && pools.clientOf(device.metadata)?.state;
  const owner = device &&
    live && {
      device,
      live,
      plugins,
      daemonSet: pools.daemonSetOf(device.metadata),
      pods: pools.podsOf(device.metadata),
    };
  return { pool, owner, now };
}

export function poolController(dependencies: Dependencies): Controller<HSMPool, PoolInputs> {
  const { informers, pools, install } = dependencies;
  const encryption = informers.get({
    resource: SECRETS,
    schema: KmsPlugins,
    namespace: install.operator.namespace,
    fieldSelector: `metadata.name=${STATE_SECRET}`,
  });
  const plugins = (): KmsPlugin[] => [...encryption.items.values()].flatMap((secret) => secret.plugins);
  const changingStorage = ({ parent }: JobContext<HSMPool>): Task => ({
    schedule: { everyMs: 1000, retryMs: () => 10_000 },
    async run() {
      await encryption.synced;
      const { owner } = inputsOf(pools, plugins(), parent(), new Date());
      const change = owner?.live.view.quorate && planStorage(owner).change;
      if (change) await pools.clientOf(owner.device.metadata)?.call('setStorage', change);
    },
  });
  return {
    name: 'hsmpool',
    resource: HSM_POOLS,
    schema: HSMPool,
    parents: informers.get({ resource: HSM_POOLS, schema: HSMPool }),
    watches: [(changed) => pools.on('change', () => changed()), (changed) => encryption.subscribe(() => changed())],
    jobs: [new ParentJobs("changing a pool's storage", changingStorage)],
    // The status itself, decided at a fixed time so that the same state keeps the same fingerprint.
    fingerprint: (pool) => jsonFingerprint(syncPool(inputsOf(pools, plugins(), pool, new Date(0))).status),
    recordedFingerprint: ({ status }) => status && jsonFingerprint(status),
    debounceMs: DEBOUNCE_MS,
    async fetch(pool, _children, now) {
      const inputs = inputsOf(pools, plugins(), pool, now);
      return { ...inputs, oldPin: inputs.owner && (await fetchOldPin(dependencies, inputs.owner.device)) };
    },
    decide: syncPool,
  };
}
