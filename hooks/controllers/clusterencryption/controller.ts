import { randomBytes } from 'node:crypto';
import { attempt, Fault } from '../../../api/fault.ts';
import { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { Secret } from '../../../api/kube/object.ts';
import { CLUSTER_ENCRYPTIONS, DAEMON_SETS, HSM_POOLS, SECRETS } from '../../../api/kube/resource.ts';
import { keyOf, poolName } from '../../../api/names.ts';
import { KEK_BYTES } from '../../../api/wire/kms-node.ts';
import { seal } from '../../../platform/envelope.ts';
import type { Setup } from '../../runtime/setup.ts';
import type { Controller } from '../../runtime/controller.ts';
import { keyIdIn, keySecretName, type NewKey } from './key-secret.ts';
import { observe } from './observe.ts';
import { plan } from './plan.ts';
import { type EncryptionInputs, syncEncryption } from './sync.ts';
import { type Wish, wishOf } from './world.ts';

export type Supplies = Pick<Setup, 'kube' | 'pools' | 'install' | 'digest'> & {
  /** Where API servers see a node's folder, if not at its own path. */
  serverDir: string | undefined;
};

/** The pool's recipients with the recovery recipients, or why the pool has none. */
async function recipientsOf({ kube, pools }: Supplies, { spec }: ClusterEncryption): Promise<string[] | Fault> {
  const device = attempt(() => pools.choose(spec.deviceRef).device);
  if (device instanceof Fault) return device;
  const at = { namespace: device.metadata.namespace, name: poolName(device.metadata.name) };
  const { recipients = [] } = (await kube.get(HSM_POOLS, at, HSMPool))?.status ?? {};
  if (recipients.length > 0) return [...recipients, ...(device.spec.recoveryRecipients ?? [])];
  return new Fault('NoToken', `HSMPool ${keyOf(at)} has no recipient to seal a key to; plug in a token`);
}

/** A kms key is in the clear only here, and in a plugin that has opened it. */
async function mint({ kube, install }: Supplies, { id, mode, recipients }: NewKey): Promise<string | Fault> {
  const at = { namespace: install.operator.namespace, name: keySecretName(id) };
  const occupant = await kube.get(SECRETS, at, Secret);
  if (occupant && !keyIdIn(occupant))
    return new Fault('Conflict', `Secret ${keyOf(at)} has the next key's name, and is not a key; delete it`);
  if (mode === 'identity') return '';
  const key = randomBytes(KEK_BYTES);
  if (mode !== 'kms') return key.toString('base64');
  return seal('kek', key, recipients, `${id}`).then(
    (sealed) => sealed.toString('base64'),
    (error: unknown) => Fault.from(error),
  );
}

export function wishIn({ serverDir }: Supplies, { spec }: ClusterEncryption, recipients: string[] = []): Wish {
  return wishOf({ ...spec, directory: serverDir ?? spec.directory }, recipients);
}

export function encryptionController(supplies: Supplies): Controller<ClusterEncryption, EncryptionInputs> {
  const { kube, install, digest } = supplies;
  return {
    name: 'clusterencryption',
    resource: CLUSTER_ENCRYPTIONS,
    schema: ClusterEncryption,
    childKinds: [SECRETS, DAEMON_SETS],
    childNamespace: install.operator.namespace,
    decide: syncEncryption,
    async fetch(parent, children, now) {
      const recipients = parent.spec.type === 'kms' ? await recipientsOf(supplies, parent) : [];
      const wish = wishIn(supplies, parent, recipients instanceof Fault ? [] : recipients);
      const observation = await observe(kube, install.operator.namespace, parent, wish, now);
      const planned = plan(observation.world);
      const material =
        planned.newKey && (recipients instanceof Fault ? recipients : await mint(supplies, planned.newKey));
      return { ...observation, parent, children, plan: planned, material, install, digest };
    },
  };
}
