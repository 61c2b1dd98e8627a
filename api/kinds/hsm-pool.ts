import * as z from 'zod';
import { ObjectMeta } from '../kube/object.ts';
import { HSM_POOLS } from '../kube/resource.ts';
import { Place } from '../roster.ts';
import { Mirroring } from './hsm-device.ts';
import { commonStatus, compatibility, type Kind, READY_COLUMNS, Timestamp } from './kind.ts';

export const Usage = z.object({
  secrets: z.int().describe('Secrets on the token.'),
  objects: z.int().describe('Objects of all kinds in use.'),
  bytes: z.int().describe('Bytes in use, estimated.'),
  maxObjects: z.int().optional().describe('The object limit, if known.'),
  maxBytes: z.int().optional().describe('The byte limit, if known.'),
});
export type Usage = z.infer<typeof Usage>;

/** The larger share in use of the limits of objects and of bytes. 0 where neither is known. */
export const usedRatio = ({ objects, bytes, maxObjects = Infinity, maxBytes = Infinity }: Usage): number =>
  Math.max(objects / maxObjects, bytes / maxBytes);

export const NODE_STORAGE_ADVICE = "keep the records on the nodes, with the HSMDevice's `storage: node`";

export const PinState = z.enum(['Accepted', 'Rotating', 'Untried', 'Refused', 'FinalTry', 'Locked']);
export type PinState = z.infer<typeof PinState>;

const Role = z.enum(['Primary', 'ReadOnly', 'Standby']);

export const AggregatedDevice = z.object({
  devicePath: z.string().describe('The device node, or the slot.'),
  nodeName: z.string().describe('The node that the token is plugged into.'),
  lastSeen: Timestamp.describe('When the token was discovered.'),
  available: z.boolean().describe('Whether an agent has the token open.'),
  serialNumber: z.string().optional().describe("The USB serial number, or else the token's."),
  deviceInfo: z.record(z.string(), z.string()).optional().describe('Label, maker, model and USB ids.'),
  tokenId: z.string().optional().describe('The random id that is written on the token.'),
  role: Role.optional().describe(
    '`Primary` coordinates writes, `ReadOnly` is any other member, and `Standby` is not a member.',
  ),
  health: z
    .string()
    .optional()
    .describe(
      "`Healthy`, `Behind`, `Joining`, `Foreign`, `Duplicate`, `Damaged`, `Unreachable`, `NotApproved`, `Revoked`, or an error's reason.",
    ),
  message: z.string().optional().describe('What is wrong, and the fix.'),
  lag: z.int().optional().describe('How many paths have a newer version on another member.'),
  pin: PinState.optional().describe(
    'Whether the token accepts the PIN. `Rotating` means that it still has the old PIN.',
  ),
  capacity: Usage.optional().describe("The token's usage and limits."),
  storage: Place.optional().describe('Where its records are now.'),
  recordFormat: z.int().optional().describe('2 where its records are encrypted, and 1 where they are in clear.'),
  damaged: z.array(z.string()).optional().describe('Unreadable records, by path, or by label if the path is unknown.'),
  recipient: z.string().optional().describe("The age recipient of the token's own key."),
});
export type AggregatedDevice = z.infer<typeof AggregatedDevice>;

export const ReportingPod = z.object({
  podName: z.string().describe("The agent's Pod."),
  nodeName: z.string().describe("The agent's node."),
  devicesFound: z.int().describe('How many devices the agent reports.'),
  lastReportTime: Timestamp.describe("When the agent's report last changed."),
  discoveryStatus: z.string().describe('`completed`, `pending`, `failed`, `error` or `unknown`.'),
  fresh: z.boolean().describe('Whether the Pod is running.'),
  error: z.string().optional().describe('What is wrong on this node.'),
});
export type ReportingPod = z.infer<typeof ReportingPod>;

export const Conflict = z.object({
  path: z.string().describe('The path.'),
  version: z.int().describe('The losing version, which is kept in history.'),
});
export type Conflict = z.infer<typeof Conflict>;

export const HSMPoolStatus = z.object({
  ...commonStatus,
  phase: z
    .enum(['Pending', 'Aggregating', 'Partial', 'Ready', 'Error'])
    .optional()
    .describe('Whether all agents have reported.'),
  totalDevices: z.int().describe('Devices in all reports.'),
  availableDevices: z.int().describe('Reported devices that an agent has open.'),
  expectedPods: z.int().describe("The DaemonSet's desired number of Pods."),
  lastAggregationTime: Timestamp.optional().describe('When this status last changed.'),
  lastBackupTime: Timestamp.optional().describe('When `kubectl hsm backup` last made a complete backup.'),
  followedPool: z
    .string()
    .optional()
    .describe(
      'The id of the pool that targets take their values from. Tokens of another pool deliver nothing until they are restored or accepted.',
    ),
  aggregatedDevices: z.array(AggregatedDevice).optional().describe('Each device.'),
  reportingPods: z.array(ReportingPod).optional().describe('Each agent.'),
  recipients: z
    .array(z.string())
    .optional()
    .describe(
      "The public keys of the pool's newest generation of identities. Every member can decrypt what is sealed to them.",
    ),
  revoked: z
    .array(z.string())
    .optional()
    .describe('Serial numbers of the tokens that were revoked last, newest first.'),
  conflicts: z.array(Conflict).optional().describe('The first 20 writes that lost to a concurrent write.'),
  oldPin: z
    .object({
      neededBy: z.array(z.string()).optional().describe('Serial numbers of the tokens that may still have it.'),
    })
    .optional()
    .describe('Present while the PIN Secret holds an old PIN.'),
  mirroring: z
    .object({
      enabled: z.boolean().describe('Whether the pool has more than one member.'),
      failoverCount: z.int().describe('How often the primary has changed.'),
      primaryNode: z.string().optional().describe("The primary's node."),
      primaryToken: z.string().optional().describe('The id of the token that is, or last was, the primary.'),
      mirroredNodes: z.array(z.string()).optional().describe('The nodes of the other online members.'),
      members: z.int().optional().describe('How many members the pool has, online or not.'),
      missing: z.array(z.string()).optional().describe('Serial numbers of the offline members.'),
      lastNodes: z
        .record(z.string(), z.string())
        .optional()
        .describe('By token id, the node that each member was last on.'),
      syncErrors: z.array(z.string()).optional().describe('Why a token is not catching up.'),
    })
    .optional()
    .describe('The state of mirroring.'),
});
export type HSMPoolStatus = z.infer<typeof HSMPoolStatus>;

const HSMPoolSpec = z.object({
  gracePeriod: z.string().optional().describe(compatibility('Members are never dropped by time.')),
  mirroring: Mirroring,
});

export const HSMPool = z.object({
  metadata: ObjectMeta,
  // A status left by another program is replaced, not trusted.
  status: HSMPoolStatus.optional().catch(undefined),
});
export type HSMPool = z.infer<typeof HSMPool>;

export const HSM_POOL_KIND: Kind = {
  resource: HSM_POOLS,
  shortName: 'hsmpool',
  description: "The state of an HSMDevice's agents and tokens. The operator creates it as `<device>-pool`.",
  spec: HSMPoolSpec,
  status: HSMPoolStatus,
  columns: [
    { name: 'Total', type: 'integer', jsonPath: '.status.totalDevices' },
    { name: 'Available', type: 'integer', jsonPath: '.status.availableDevices' },
    { name: 'Reporting', type: 'string', jsonPath: '.status.reportingPods[*].podName' },
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    ...READY_COLUMNS,
    { name: 'Last Aggregation', type: 'date', jsonPath: '.status.lastAggregationTime' },
  ],
};
