import { z } from 'zod';
import { CALLS, NewestRestored } from './agent.ts';
import { Backup, MAX_BACKUP_BYTES, RestoreNote, RestoreReply } from './backup.ts';
import * as rest from './rest.ts';

/** A verb on `hsmdevices/secrets`. */
export type Right = 'list' | 'get' | 'update' | 'delete' | 'administer';

/** Upstream's error codes for one route, where they differ from the usual. */
export interface Codes {
  absent?: string;
  invalid?: string;
  unauthenticated?: string;
  unavailable?: string;
  failed?: string;
  /** For invalid input, by the fault's `field`. */
  fields?: Record<string, string>;
}

export interface RouteSpec<Body = unknown, Reply = unknown> {
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  path: string;
  /** The server checks the caller, this right and the fence from here, so no handler can forget to. */
  right: Right | 'none';
  /** The route is about no one HSMDevice, and the right on any will do. */
  anyDevice?: true;
  summary: string;
  /** In the reply's envelope. A route without one has no envelope. */
  message?: string;
  status?: number;
  codes?: Codes;
  query?: string[];
  bodyBytes?: number;
  body: z.ZodType<Body>;
  reply: z.ZodType<Reply>;
}

export const REST_LIMITS = {
  /** JSON can take six bytes for one byte of text. */
  bodyBytes: 8 * 1024 * 1024,
  /** For each account, on each replica. */
  requests: { perSecond: 200, burst: 1000 },
  /** Tokens that have to be reviewed by the API server, for each address. */
  reviews: { perSecond: 20, burst: 100 },
};

export const NO_BODY = z.unknown();
const Nothing = z.object({});
const SECRET = '/hsm/secrets/:path';

const reading = <Reply>(
  path: string,
  right: Right | 'none',
  reply: z.ZodType<Reply>,
  summary: string,
  message: string,
  more?: Partial<RouteSpec>,
): RouteSpec<unknown, Reply> => ({ method: 'get', path, right, summary, message, ...more, body: NO_BODY, reply });

const writing = <Body>(
  method: RouteSpec['method'],
  path: string,
  body: z.ZodType<Body>,
  summary: string,
  message: string,
  status?: number,
): RouteSpec<Body, rest.WriteReply> => ({
  method,
  path,
  right: 'update',
  summary,
  message,
  status,
  codes: { failed: 'write_failed' },
  body,
  reply: rest.WriteReply,
});

const deleting = (
  path: string,
  summary: string,
  message: string,
  failed: string,
): RouteSpec<unknown, rest.DeleteReply> =>
  reading(path, 'delete', rest.DeleteReply, summary, message, {
    method: 'delete',
    codes: { failed },
    query: ['ifVersion'],
  });

const administering = <Body, Reply>(
  path: string,
  body: z.ZodType<Body>,
  reply: z.ZodType<Reply>,
  summary: string,
  message: string,
  more?: Partial<RouteSpec>,
): RouteSpec<Body, Reply> => ({
  method: 'post',
  path: `/hsm/${path}`,
  right: 'administer',
  summary,
  message,
  ...more,
  body,
  reply,
});

const TABLE = {
  health: reading('/health', 'none', rest.HealthReply, 'Whether every pool has its majority', 'Health check completed'),
  signIn: {
    method: 'post',
    path: '/auth/token',
    right: 'none',
    summary: "Exchange a ServiceAccount's token for a bearer of 30 minutes",
    codes: { invalid: 'INVALID_REQUEST', unauthenticated: 'TOKEN_GENERATION_FAILED' },
    bodyBytes: 64 * 1024,
    body: rest.SignInRequest,
    reply: rest.SignInReply,
  } satisfies RouteSpec,
  info: reading('/info', 'list', rest.InfoReply, 'What this service is', 'API information', { anyDevice: true }),
  devices: reading(
    '/hsm/devices',
    'list',
    rest.DevicesReply,
    'The HSMDevices that the caller may list',
    'Devices listed',
    { anyDevice: true },
  ),
  tokenInfo: reading(
    '/hsm/info',
    'list',
    rest.TokenInfoReply,
    "Each token's label, maker and model",
    'HSM info retrieved successfully',
    { codes: { failed: 'info_failed' } },
  ),
  tokenStatus: reading(
    '/hsm/status',
    'list',
    rest.TokenStatusReply,
    'Whether each token is open',
    'HSM connection status retrieved',
  ),
  pool: reading('/hsm/pool', 'list', rest.PoolReply, "Each token's role, health, lag and capacity", 'Pool listed'),
  usage: reading('/hsm/usage', 'list', rest.UsageReply, 'The HSMSecrets that use each path', 'Usage listed'),

  list: reading(
    '/hsm/secrets',
    'list',
    rest.ListReply,
    "The paths inside the caller's fence",
    'Secrets listed successfully',
    { query: ['prefix'] },
  ),
  read: reading(
    SECRET,
    'get',
    rest.SecretReply,
    'Read a secret; its values are in base64',
    'Secret read successfully',
    { query: ['version'] },
  ),
  metadata: reading(
    `${SECRET}/metadata`,
    'get',
    rest.MetadataReply,
    "Read a secret's metadata",
    'Metadata read successfully',
    { codes: { absent: 'metadata_not_found' } },
  ),
  checksum: reading(
    `${SECRET}/checksum`,
    'get',
    rest.ChecksumReply,
    "Read a secret's checksum",
    'Checksum retrieved successfully',
    { codes: { absent: 'checksum_not_found' } },
  ),
  history: reading(
    `${SECRET}/history`,
    'get',
    CALLS.history.output,
    'The versions that are kept',
    'History read successfully',
  ),
  create: writing('post', SECRET, rest.ReplaceRequest, 'Replace a secret', 'Secret written successfully', 201),
  replace: writing('put', SECRET, rest.ReplaceRequest, 'Replace a secret', 'Secret written successfully', 201),
  merge: writing('patch', SECRET, rest.MergeRequest, 'Change some keys of a secret', 'Secret updated successfully'),
  rollback: writing(
    'post',
    `${SECRET}/rollback`,
    rest.RollbackRequest,
    'Write an earlier version again',
    'Secret rolled back successfully',
  ),
  delete: deleting(SECRET, 'Delete a secret', 'Secret deleted successfully', 'delete_failed'),
  deleteKey: deleting(`${SECRET}/:key`, 'Delete one key', 'Key deleted successfully', 'delete_key_failed'),

  rescan: administering(
    'mirror/sync',
    rest.RescanRequest,
    rest.RescanReply,
    'Read every token again, and copy what differs',
    'Mirror sync triggered',
    {
      right: 'update',
      codes: { invalid: 'invalid_request', unavailable: 'mirror_unavailable' },
    },
  ),
  addMember: administering(
    'pool/add',
    CALLS.addMember.input,
    Nothing,
    'Merge in a token of another pool',
    'The token is joining the pool',
  ),
  forgetMember: administering(
    'pool/forget',
    CALLS.forgetMember.input,
    Nothing,
    'Give up a member that is away; without a majority, only with `force`',
    'The token is no longer a member',
  ),
  usePool: administering(
    'pool/use',
    CALLS.usePool.input,
    Nothing,
    'Serve the pool that a token belongs to',
    "The token's pool is in use",
  ),
  retryPin: administering(
    'pin/retry',
    CALLS.retryPin.input,
    Nothing,
    'Offer the PIN once more',
    'The token accepted the PIN',
  ),
  unblockPin: administering(
    'pin/unblock',
    CALLS.unblockPin.input,
    Nothing,
    'Set the PIN with the SO-PIN',
    'The token is unblocked',
  ),
  changePin: administering(
    'change-pin',
    rest.PinChangeRequest,
    rest.RotationReply,
    'Change the PIN in its Secret and on every token',
    'PIN changed',
    {
      codes: {
        failed: 'pin_change_failed',
        invalid: 'invalid_request',
        fields: { old_pin: 'missing_old_pin', new_pin: 'missing_new_pin', 'old_pin,new_pin': 'invalid_pin_change' },
      },
    },
  ),
  exportIdentities: administering(
    'backup/identities',
    CALLS.exportIdentities.input,
    rest.ExportReply,
    "A backup's recipients, and the pool's identities sealed to them",
    'Identities sealed',
  ),
  backupKey: administering(
    'backup/key',
    CALLS.backupKey.input,
    CALLS.backupKey.output,
    'The age file key of a backup, given its header and first chunk in base64',
    'Key opened',
  ),
  openBackup: administering(
    'backup/open',
    z.object({ file: z.string() }),
    Backup,
    'Open a backup, given in base64',
    'Backup opened',
    { bodyBytes: 2 * MAX_BACKUP_BYTES },
  ),
  adoptIdentities: administering(
    'backup/adopt',
    CALLS.adoptIdentities.input,
    Nothing,
    "Take in a backup's identities",
    'Identities adopted',
  ),
  noteBackup: administering('backup/done', Nothing, Nothing, 'Note that a whole backup was written', 'Backup noted'),
  restoreNewest: administering(
    'backup/newest',
    NewestRestored,
    CALLS.restoreNewest.output,
    'Write a secret from a backup, under its own version number',
    'Secret restored',
  ),
  restoreEarlier: administering(
    'backup/earlier',
    CALLS.restoreEarlier.input,
    Nothing,
    "Add an earlier version to a restored secret's history",
    'Version restored',
  ),
  noteRestore: administering(
    'backup/restored',
    RestoreNote,
    RestoreReply,
    'Note which pool was restored, and list the values that only targets hold',
    'Restore noted',
  ),
  acceptPool: administering(
    'pool/accept',
    Nothing,
    z.object({ pool: z.string() }),
    "Let targets that came from another pool take this pool's values",
    'Pool accepted',
  ),
};

export type RouteName = keyof typeof TABLE;
type Shapes = {
  [N in RouteName]: { body: z.infer<(typeof TABLE)[N]['body']>; reply: z.infer<(typeof TABLE)[N]['reply']> };
};
export type BodyOf<N extends RouteName> = Shapes[N]['body'];
export type ReplyOf<N extends RouteName> = Shapes[N]['reply'];

/** The REST API: what the server serves, the plugin calls, and the OpenAPI document describes. */
export const ROUTES: { [N in RouteName]: RouteSpec<BodyOf<N>, ReplyOf<N>> } = TABLE;

export const ROUTE_NAMES = Object.keys(ROUTES).filter((name): name is RouteName => Object.hasOwn(ROUTES, name));
