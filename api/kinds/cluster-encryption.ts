import * as z from 'zod';
import { ObjectMeta } from '../kube/object.ts';
import { CLUSTER_ENCRYPTIONS } from '../kube/resource.ts';
import { DEFAULT_ENCRYPTION_DIR, GROUP } from '../names.ts';
import { deliverySpec } from './delivery.ts';
import { cel, commonStatus, type Kind, READY_COLUMNS, Timestamp } from './kind.ts';

export const ENCRYPTION_NAME = 'cluster';
export const CONTROL_PLANE_LABEL = 'node-role.kubernetes.io/control-plane';

export const Mode = z.enum(['identity', 'aescbc', 'aesgcm', 'secretbox', 'kms']);
export type Mode = z.infer<typeof Mode>;

/** `secrets`, or `deployments.apps`. A wildcard is not one, since nobody could list what it has encrypted. */
export const ResourceName = z
  .string()
  .max(200)
  .regex(/^[a-z][-a-z0-9]*(\.[a-z0-9][-a-z0-9]*)*$/, 'not a resource, such as secrets or deployments.apps');

/** These are needed to repair encryption, are stored under two names, or cannot be rewritten through the API. */
const NEVER = [
  'leases.coordination.k8s.io',
  'events',
  'events.events.k8s.io',
  'apiserveripinfo',
  'serviceipallocations',
  'servicenodeportallocations',
];

export const ClusterEncryptionSpec = z.object({
  type: Mode.describe(
    'The encryption provider: `kms`, `aescbc`, `aesgcm` or `secretbox`. `identity` turns encryption off and decrypts stored data.',
  ),
  resources: z
    .array(ResourceName)
    .min(1)
    .max(16)
    .optional()
    .meta(
      cel({
        rule: `self.all(each, !each.endsWith('.${GROUP}') && !(each in ${JSON.stringify(NEVER)}))`,
        message: `these cannot be encrypted: the kinds of ${GROUP}, ${NEVER.join(', ')}`,
      }),
    )
    .describe('The resources to encrypt, such as `configmaps` or `deployments.apps`. The default is `secrets`.'),
  rotationInterval: z
    .string()
    .max(24)
    .regex(/^([0-9]{1,5}[smhd]){1,4}$/)
    .optional()
    .describe(
      'The time from the end of a migration to the next key rotation, such as `30d`. The default is `7d`; `0s` is never.',
    ),
  rotationReason: z.string().max(200).optional().describe('Set this to any new text to rotate the key now.'),
  objectsPerSecond: z
    .int32()
    .min(1)
    .max(1000)
    .optional()
    .describe('How fast a migration rewrites objects. The default is 50.'),
  deviceRef: deliverySpec.deviceRef,
  nodeSelector: z
    .record(z.string(), z.string())
    .optional()
    .describe(`The nodes that run API servers. The default is those with the label \`${CONTROL_PLANE_LABEL}\`.`),
  directory: z
    .string()
    // A socket's whole path may have 107 bytes.
    .max(80)
    .regex(/^(\/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+$/)
    .optional()
    .describe(
      `The folder on each node for the EncryptionConfiguration, which the API server mounts. The default is \`${DEFAULT_ENCRYPTION_DIR}\`.`,
    ),
});
export type ClusterEncryptionSpec = z.infer<typeof ClusterEncryptionSpec>;

const ServerStatus = z.object({
  node: z.string().describe('The node.'),
  revision: z.int().optional().describe("The revision of the node's configuration file. A hand-written file has none."),
  converged: z.boolean().describe("Whether the node's API server has loaded the current revision."),
  message: z.string().optional().describe('What the operator is waiting for on this node, and the fix.'),
});

const ResourceStatus = z.object({
  name: z.string().describe('The resource.'),
  writeKey: z.string().describe('The key that new data is written with, or `identity` for none.'),
  readKeys: z.array(z.string()).describe('The keys that can decrypt stored data.'),
  migratedAt: Timestamp.optional().describe('When the migration to the write key finished.'),
  rewritten: z.int().optional().describe('How many objects the migration has processed.'),
  remaining: z.int().optional().describe('An estimate of how many objects are left.'),
});

const KeyStatus = z.object({
  id: z.int().describe("The key's id, which appears in the prefix of each value in etcd."),
  type: Mode.describe("The key's encryption provider."),
  createdAt: Timestamp.describe('When the key was created.'),
  reason: z.string().describe('Why the key was created.'),
});

export const ClusterEncryptionStatus = z.object({
  ...commonStatus,
  revision: z.int().optional().describe('The current revision of the EncryptionConfiguration.'),
  nextRotation: Timestamp.optional().describe('When the next key is due.'),
  servers: z.array(ServerStatus).optional().describe('Each control-plane node.'),
  resources: z.array(ResourceStatus).optional().describe('Each resource in the current EncryptionConfiguration.'),
  keys: z.array(KeyStatus).optional().describe('The key Secrets, newest first.'),
  observedState: z
    .string()
    .optional()
    .describe('Internal: the version of the node reports, keys and tokens that this status describes.'),
});
export type ClusterEncryptionStatus = z.infer<typeof ClusterEncryptionStatus>;

export const ClusterEncryption = z.object({
  metadata: ObjectMeta,
  spec: ClusterEncryptionSpec,
  status: ClusterEncryptionStatus.optional(),
});
export type ClusterEncryption = z.infer<typeof ClusterEncryption>;

export const CLUSTER_ENCRYPTION_KIND: Kind = {
  resource: CLUSTER_ENCRYPTIONS,
  scope: 'Cluster',
  shortName: 'clenc',
  description: `Encrypts resources in etcd, and rotates the keys. There is one, named \`${ENCRYPTION_NAME}\`.`,
  spec: ClusterEncryptionSpec,
  status: ClusterEncryptionStatus,
  rules: [
    { rule: `self.metadata.name == '${ENCRYPTION_NAME}'`, message: `it must be named "${ENCRYPTION_NAME}"` },
    { rule: 'has(self.spec)', message: 'spec.type is required' },
  ],
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.type' },
    { name: 'Encrypted', type: 'string', jsonPath: '.status.conditions[?(@.type=="Encrypted")].status' },
    { name: 'Key', type: 'string', jsonPath: '.status.resources[0].writeKey' },
    ...READY_COLUMNS,
  ],
};
