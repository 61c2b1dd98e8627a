import { z } from 'zod';
import { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import { ObjectMeta } from '../../../api/kube/object.ts';
import { CLUSTER_ENCRYPTIONS, SECRETS } from '../../../api/kube/resource.ts';
import { ENCRYPTION_LABEL } from '../../../api/wire/encryption.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import type { Setup, Started } from '../../runtime/setup.ts';
import { hookOf } from '../../runtime/shell.ts';
import { Waker } from '../../runtime/waker.ts';
import { encryptionController } from './controller.ts';
import { startMigration } from './migration.ts';
import { versionOf } from './observe.ts';

const isMigrating = ({ status, metadata }: ClusterEncryption): boolean =>
  !metadata.deletionTimestamp &&
  (status?.conditions ?? []).some(
    (each) => each.type === 'EncryptionMigrationControllerProgressing' && each.status === 'True',
  );

export async function startEncryption(setup: Setup): Promise<Started> {
  const { kube, install, leads } = setup;
  // The local stack's API servers have no mounts.
  const supplies = { ...setup, serverDir: process.env['HSM_SECRETS_SERVER_DIR'] };
  const parents = new Watch(kube, { resource: CLUSTER_ENCRYPTIONS, schema: ClusterEncryption });
  const secrets = new Watch(kube, {
    resource: SECRETS,
    schema: z.object({ metadata: ObjectMeta }),
    namespace: install.operator.namespace,
    labelSelector: ENCRYPTION_LABEL,
  });
  await Promise.all([parents.synced, secrets.synced]);

  const waker = new Waker({
    kube,
    resource: CLUSTER_ENCRYPTIONS,
    parents: parents.items,
    leads,
    news({ status }) {
      const version = versionOf([...secrets.items.values()]);
      const seen = status?.observedState;
      return seen === undefined || seen === version ? undefined : `${seen} ${version}`;
    },
  });
  const migration = startMigration(supplies, () =>
    leads() ? [...parents.items.values()].find(isMigrating) : undefined,
  );
  function wakeAll(): void {
    waker.check(parents.items.keys());
    migration.nudge();
  }
  for (const watch of [parents, secrets]) watch.subscribe(wakeAll);
  return {
    hooks: [hookOf(encryptionController(supplies), kube)],
    kinds: { ClusterEncryption: parents.items },
    wakeAll,
  };
}
