import * as z from 'zod';
import { Reason } from '../fault.ts';
import { AggregatedDevice } from '../kinds/hsm-pool.ts';
import { Author } from '../record.ts';
import { byKey, Metadata, NewMetadata, SecretData } from '../secret.ts';
import { Expiring } from './agent.ts';

export const REST_PREFIX = '/api/v1';

const content = {
  /** Text, as upstream takes it. */
  data: byKey(z.string()).optional(),
  /** Bytes, in base64. */
  binaryData: SecretData.optional(),
  metadata: NewMetadata.nullish(),
  ifVersion: z.int().min(0).optional(),
};

export const ReplaceRequest = z.object(content);
export const MergeRequest = z.object({
  ...content,
  unset: z.array(z.string()).default([]),
  mustExist: z.boolean().default(false),
});
export const RollbackRequest = z.object({ to: z.string().max(32).optional(), ifVersion: content.ifVersion });
export const PinChangeRequest = z.object({ old_pin: z.string().min(1).max(255), new_pin: z.string().min(1).max(255) });

export const SecretReply = z.object({
  path: z.string(),
  data: z.record(z.string(), z.string()),
  checksum: z.string(),
  deviceCount: z.int(),
  version: z.int(),
  writtenAt: z.string(),
  author: Author.optional(),
  metadata: Metadata,
  /** False when too few tokens are present to rule out a newer version. */
  quorate: z.boolean(),
});
export type SecretReply = z.infer<typeof SecretReply>;

export const ListReply = z.object({
  secrets: z.array(z.string()),
  count: z.int(),
  prefix: z.string().optional(),
  /** For each secret that holds certificates, the one that ends first. */
  expiring: z.array(Expiring).default([]),
  quorate: z.boolean(),
});
export type ListReply = z.infer<typeof ListReply>;

export const WriteReply = z.object({ path: z.string(), keys: z.int(), version: z.int(), changed: z.boolean() });
export type WriteReply = z.infer<typeof WriteReply>;

export const PoolToken = AggregatedDevice.pick({
  serialNumber: true,
  tokenId: true,
  role: true,
  health: true,
  message: true,
  lag: true,
  pin: true,
  capacity: true,
  storage: true,
  recordFormat: true,
  deviceInfo: true,
}).extend({ nodeName: z.string().optional(), member: z.boolean() });
export type PoolToken = z.infer<typeof PoolToken>;

export const PoolReply = z.object({
  tokens: z.array(PoolToken),
  quorate: z.boolean(),
  id: z.string().optional(),
  /** Without a majority: what brings writes back. */
  advice: z.string().optional(),
  /** Why nothing is delivered from this pool, if it has taken another's place. */
  held: z.string().optional(),
  /** The newest generation of identities that every member holds. */
  recipients: z.array(z.string()).optional(),
});
export type PoolReply = z.infer<typeof PoolReply>;

export const RotationReply = z.object({
  success_count: z.int(),
  total_count: z.int(),
  message: z.string(),
  errors: z.array(z.string()),
});
export type RotationReply = z.infer<typeof RotationReply>;

export const ExportReply = z.object({
  recipients: z.array(z.string()),
  sealed: z.string().optional(),
  recoverable: z.boolean(),
});
export type ExportReply = z.infer<typeof ExportReply>;

/** `code` is upstream's. `reason` is finer. */
export const ErrorReply = z.object({
  success: z.literal(false),
  error: z.object({ code: z.string(), message: z.string(), reason: Reason.meta({ type: 'string' }) }),
});

export const SignInRequest = z.object({ k8s_token: z.string().min(1) });
export const SignInReply = z.object({
  token: z.string(),
  user: z.string(),
  expires_at: z.string(),
  token_type: z.literal('Bearer'),
});

export const HealthReply = z.object({
  status: z.enum(['healthy', 'degraded']),
  hsm_connected: z.boolean(),
  replication_enabled: z.boolean(),
  active_nodes: z.int(),
  timestamp: z.string(),
});
export type HealthReply = z.infer<typeof HealthReply>;

export const InfoReply = z.object({
  service: z.string(),
  version: z.string(),
  mode: z.string(),
  description: z.string(),
  release: z.string(),
});

export const DevicesReply = z.object({
  /** The caller. */
  user: z.string(),
  devices: z.array(z.object({ namespace: z.string(), name: z.string(), default: z.boolean() })),
});
export type DevicesReply = z.infer<typeof DevicesReply>;

const PathUser = z.object({
  path: z.string(),
  kind: z.string(),
  /** Empty for a cluster-scoped object. */
  namespace: z.string(),
  name: z.string(),
  ready: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  /** The keys that it takes, unless it takes all. */
  keys: z.array(z.string()).optional(),
  /** The glob by which it finds the path, unless it names the path. */
  glob: z.string().optional(),
  /** With `?path=`: what uses its target, as `KIND NAMESPACE/NAME`. */
  workloads: z.array(z.string()).optional(),
});
export type PathUser = z.infer<typeof PathUser>;

/** `hidden` stands for the users in namespaces that the caller has no binding in. */
export const UsageReply = z.object({
  users: z.array(PathUser),
  hidden: z.array(PathUser.pick({ path: true, keys: true })),
});
export type UsageReply = z.infer<typeof UsageReply>;

export const AccessReply = z.object({
  user: z.string(),
  /** The namespaces whose paths the caller may list. */
  namespaces: z.array(z.string()),
  /** Globs of the paths that the caller may write. */
  writable: z.array(z.string()),
  /** With `?path=`: what the caller may do there. */
  may: z.object({ get: z.boolean(), update: z.boolean(), delete: z.boolean() }).optional(),
});
export type AccessReply = z.infer<typeof AccessReply>;

/** Upstream's members are capitalised here. */
const TokenInfo = z.object({
  Label: z.string(),
  Manufacturer: z.string(),
  Model: z.string(),
  SerialNumber: z.string(),
  FirmwareVersion: z.string(),
});
export const TokenInfoReply = z.object({ deviceInfos: z.record(z.string(), TokenInfo) });
export type TokenInfoReply = z.infer<typeof TokenInfoReply>;

export const TokenStatusReply = z.object({ devices: z.record(z.string(), z.boolean()), totalDevices: z.int() });
export type TokenStatusReply = z.infer<typeof TokenStatusReply>;

export const MetadataReply = z.object({ path: z.string(), metadata: Metadata });
export const ChecksumReply = z.object({ path: z.string(), checksum: z.string() });

export const DeleteReply = WriteReply.extend({
  key: z.string().optional(),
  devices: z.int(),
  deviceResults: z.record(z.string(), z.object({ success: z.boolean(), error: z.string() })),
  /** The members that do not have the deletion yet. The status is then 206. */
  warnings: z.array(z.string()).optional(),
});
export type DeleteReply = z.infer<typeof DeleteReply>;

export const RescanRequest = z.object({ force: z.boolean().default(false) });
export const RescanReply = z.object({
  triggered: z.boolean(),
  reason: z.string(),
  force: z.boolean(),
  message: z.string(),
});
