import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { attempt, Fault } from '../../../api/fault.ts';
import { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { ObjectMeta, Secret } from '../../../api/kube/object.ts';
import { CLUSTER_ENCRYPTIONS, HSM_POOLS, SECRETS } from '../../../api/kube/resource.ts';
import { keyOf, poolName } from '../../../api/names.ts';
import { ENCRYPTION_LABEL } from '../../../api/wire/encryption.ts';
import { KEK_BYTES } from '../../../api/wire/kms-node.ts';
import { seal } from '../../../platform/envelope.ts';
import { recoveryKeysOf } from '../../../platform/recipients.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import { occupantsOf } from '../../runtime/named-children.ts';
import { type JobContext, ParentJobs } from '../../runtime/parent-jobs.ts';
import { CHILDREN } from './children.ts';
import { type PoolFacts, poolFactsOf } from './cold-start.ts';
import { keyIdIn, keySecretName, type NewKey } from './key-secret.ts';
import { Migrator } from './migration.ts';
import { desiredStateIn, observe, versionOf } from './observe.ts';
import { plan } from './plan.ts';
import { type EncryptionInputs, syncEncryption } from './sync.ts';

/** The pool's recipients with the recovery recipients, or why the pool has none. */
async function recipientsOf({ kube, pools }: Dependencies, { spec }: ClusterEncryption): Promise<string[] | Fault> {
  const device = attempt(() => pools.choose(spec.deviceRef).device);
  if (device instanceof Fault) return device;
  const at = { namespace: device.metadata.namespace, name: poolName(device.metadata.name) };
  const { recipients = [] } = (await kube.get(HSM_POOLS, at, HSMPool))?.status ?? {};
  if (recipients.length > 0) return [...recipients, ...recoveryKeysOf(device.spec.recoveryRecipients)];
  return new Fault('NoToken', `HSMPool ${keyOf(at)} has no recipient to seal a key to; plug in a token`);
}

function poolOf({ pools }: Dependencies, { spec }: ClusterEncryption): PoolFacts | Fault {
  const chosen = attempt(() => pools.choose(spec.deviceRef));
  return chosen instanceof Fault ? chosen : poolFactsOf(chosen.device, chosen.client.state);
}

/** Under another type, the tokens matter for one more rotation at most, and the timer finds a change. */
const fingerprintOf = ({ spec }: ClusterEncryption, version: string, pool: PoolFacts | Fault): string =>
  spec.type === 'kms' ? jsonFingerprint([version, pool]) : version;

/** A kms key is in the clear only here, and in a plugin that has opened it. */
async function mint({ kube, install }: Dependencies, { id, mode, recipients }: NewKey): Promise<string | Fault> {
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

export function encryptionController(dependencies: Dependencies): Controller<ClusterEncryption, EncryptionInputs> {
  const { kube, informers, install, digest, pools } = dependencies;
  const parents = informers.get({ resource: CLUSTER_ENCRYPTIONS, schema: ClusterEncryption });
  const secrets = informers.get({
    resource: SECRETS,
    schema: z.object({ metadata: ObjectMeta }),
    namespace: install.operator.namespace,
    labelSelector: ENCRYPTION_LABEL,
  });
  const migrations = new ParentJobs(
    'migrating',
    (job: JobContext<ClusterEncryption>) => new Migrator(kube, install.operator, job),
  );
  for (const informer of [parents, secrets])
    informer.subscribe(() => parents.items.forEach((_parent, key) => migrations.trigger(key)));
  return {
    name: 'clusterencryption',
    resource: CLUSTER_ENCRYPTIONS,
    schema: ClusterEncryption,
    childKinds: CHILDREN.map(({ resource }) => resource),
    childNamespace: install.operator.namespace,
    parents,
    watches: [
      (changed) => secrets.subscribe(() => changed()),
      (changed) => pools.on('change', (what) => what === 'everything' && changed()),
    ],
    fingerprint: (parent) =>
      fingerprintOf(parent, versionOf([...secrets.items.values()]), poolOf(dependencies, parent)),
    recordedFingerprint: ({ status }) => status?.observedState,
    jobs: [migrations],
    decide: syncEncryption,
    async fetch(parent, children, now) {
      const recipients = parent.spec.type === 'kms' ? await recipientsOf(dependencies, parent) : [];
      const desired = desiredStateIn(parent, recipients instanceof Fault ? [] : recipients);
      const observation = await observe(kube, install.operator.namespace, parent, desired, now);
      const planned = plan(observation.world);
      const material =
        planned.newKey && (recipients instanceof Fault ? recipients : await mint(dependencies, planned.newKey));
      const pool = poolOf(dependencies, parent);
      const version = fingerprintOf(parent, observation.version, pool);
      const metadata = { ...parent.metadata, namespace: install.operator.namespace };
      const occupants = await occupantsOf(kube, { metadata }, CHILDREN, children);
      return { ...observation, version, pool, parent, children, occupants, plan: planned, material, install, digest };
    },
  };
}
