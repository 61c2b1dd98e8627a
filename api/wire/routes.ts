import * as z from 'zod';
import { CALLS, NewestRestored } from './agent.ts';
import { Backup, MAX_BACKUP_BYTES, RestoreNote, RestoreReply } from './backup.ts';
import * as rest from './rest.ts';
import { PersonRequest } from './sign-in.ts';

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
  /** The server checks the caller, this right and the path grant from here, so no handler can forget to. */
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
  /** For each caller, on each replica. */
  requests: { perSecond: 200, burst: 1000 },
  /** Tokens that have to be reviewed by the API server, for each address. */
  reviews: { perSecond: 20, burst: 100 },
};

export const NO_BODY = z.unknown();
const Nothing = z.object({});
const SECRET = '/hsm/secrets/:path';

/** What a route says of itself, and whatever differs from the others of its sort. */
type Details = Pick<RouteSpec, 'summary' | 'message'> & Partial<Omit<RouteSpec, 'body' | 'reply'>>;

const reading = <Reply>(
  path: string,
  right: Right | 'none',
  reply: z.ZodType<Reply>,
  details: Details,
): RouteSpec<unknown, Reply> => ({ method: 'get', path, right, body: NO_BODY, reply, ...details });

function writing<Body>(
  method: RouteSpec['method'],
  path: string,
  body: z.ZodType<Body>,
  details: Details,
): RouteSpec<Body, rest.WriteReply> {
  return { method, path, right: 'update', codes: { failed: 'write_failed' }, body, reply: rest.WriteReply, ...details };
}

const deleting = (path: string, details: Details): RouteSpec<unknown, rest.DeleteReply> =>
  reading(path, 'delete', rest.DeleteReply, { method: 'delete', query: ['ifVersion'], ...details });

const administering = <Body, Reply>(
  path: string,
  body: z.ZodType<Body>,
  reply: z.ZodType<Reply>,
  details: Details,
): RouteSpec<Body, Reply> => ({ method: 'post', path: `/hsm/${path}`, right: 'administer', body, reply, ...details });

const TABLE = {
  health: reading('/health', 'none', rest.HealthReply, {
    summary: 'Whether every pool has its majority',
    message: 'Health check completed',
  }),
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
  signInPerson: {
    method: 'post',
    path: '/auth/person',
    right: 'none',
    summary: 'Exchange an HSMSignIn and its secret for a bearer of 5 minutes',
    bodyBytes: 64 * 1024,
    body: PersonRequest,
    reply: rest.SignInReply,
  } satisfies RouteSpec,
  access: reading('/hsm/access', 'list', rest.AccessReply, {
    summary: 'Who the caller is, and what they may do',
    message: 'Access listed',
    query: ['path'],
  }),
  info: reading('/info', 'list', rest.InfoReply, {
    summary: 'What this service is',
    message: 'API information',
    anyDevice: true,
  }),
  devices: reading('/hsm/devices', 'list', rest.DevicesReply, {
    summary: 'The HSMDevices that the caller may list',
    message: 'Devices listed',
    anyDevice: true,
  }),
  tokenInfo: reading('/hsm/info', 'list', rest.TokenInfoReply, {
    summary: "Each token's label, maker and model",
    message: 'HSM info retrieved successfully',
    codes: { failed: 'info_failed' },
  }),
  tokenStatus: reading('/hsm/status', 'list', rest.TokenStatusReply, {
    summary: 'Whether each token is open',
    message: 'HSM connection status retrieved',
  }),
  pool: reading('/hsm/pool', 'list', rest.PoolReply, {
    summary: "Each token's role, health, lag and capacity",
    message: 'Pool listed',
  }),
  usage: reading('/hsm/usage', 'list', rest.UsageReply, {
    summary: 'The objects that use each path; with a path, or a folder that ends in a slash, their workloads too',
    message: 'Usage listed',
    query: ['path'],
  }),

  list: reading('/hsm/secrets', 'list', rest.ListReply, {
    summary: 'The paths that the caller is granted',
    message: 'Secrets listed successfully',
    query: ['prefix'],
  }),
  read: reading(SECRET, 'get', rest.SecretReply, {
    summary: 'Read a secret; its values are in base64',
    message: 'Secret read successfully',
    query: ['version'],
  }),
  metadata: reading(`${SECRET}/metadata`, 'get', rest.MetadataReply, {
    summary: "Read a secret's metadata",
    message: 'Metadata read successfully',
    codes: { absent: 'metadata_not_found' },
  }),
  checksum: reading(`${SECRET}/checksum`, 'get', rest.ChecksumReply, {
    summary: "Read a secret's checksum",
    message: 'Checksum retrieved successfully',
    codes: { absent: 'checksum_not_found' },
  }),
  history: reading(`${SECRET}/history`, 'get', CALLS.history.output, {
    summary: 'The versions that are kept',
    message: 'History read successfully',
  }),
  create: writing('post', SECRET, rest.ReplaceRequest, {
    summary: 'Replace a secret',
    message: 'Secret written successfully',
    status: 201,
  }),
  replace: writing('put', SECRET, rest.ReplaceRequest, {
    summary: 'Replace a secret',
    message: 'Secret written successfully',
    status: 201,
  }),
  merge: writing('patch', SECRET, rest.MergeRequest, {
    summary: 'Change some keys of a secret',
    message: 'Secret updated successfully',
  }),
  rollback: writing('post', `${SECRET}/rollback`, rest.RollbackRequest, {
    summary: 'Write an earlier version again',
    message: 'Secret rolled back successfully',
  }),
  delete: deleting(SECRET, {
    summary: 'Delete a secret',
    message: 'Secret deleted successfully',
    codes: { failed: 'delete_failed' },
  }),
  deleteKey: deleting(`${SECRET}/:key`, {
    summary: 'Delete one key',
    message: 'Key deleted successfully',
    codes: { failed: 'delete_key_failed' },
  }),

  rescan: administering('mirror/sync', rest.RescanRequest, rest.RescanReply, {
    summary: 'Read every token again, and copy what differs',
    message: 'Mirror sync triggered',
    right: 'update',
    codes: { invalid: 'invalid_request', unavailable: 'mirror_unavailable' },
  }),
  addMember: administering('pool/add', CALLS.addMember.input, Nothing, {
    summary: 'Approve a token, or merge in one of another pool',
    message: 'The token is joining the pool',
  }),
  forgetMember: administering('pool/forget', CALLS.forgetMember.input, Nothing, {
    summary: 'Give up a member that is away; without a majority, only with `force`',
    message: 'The token is no longer a member',
  }),
  revokeMember: administering('pool/revoke', CALLS.revokeMember.input, CALLS.revokeMember.output, {
    summary: 'Shut a token out for good, and start a new generation of identities',
    message: 'The token is revoked',
  }),
  takeOverUpstream: administering('pool/take-over', Nothing, CALLS.takeOverUpstream.output, {
    summary: "Turn upstream's objects into records, on every token that is present",
    message: "Upstream's objects are records now",
  }),
  resealValue: administering('reseal', CALLS.resealValue.input, CALLS.resealValue.output, {
    summary: "Seal a sealed value again, to the pool's newest generation, for the same scope",
    message: 'Value sealed',
    right: 'list',
  }),
  usePool: administering('pool/use', CALLS.usePool.input, Nothing, {
    summary: 'Serve the pool that a token belongs to',
    message: "The token's pool is in use",
  }),
  retryPin: administering('pin/retry', CALLS.retryPin.input, Nothing, {
    summary: 'Offer the PIN once more',
    message: 'The token accepted the PIN',
  }),
  unblockPin: administering('pin/unblock', CALLS.unblockPin.input, Nothing, {
    summary: 'Set the PIN with the SO-PIN',
    message: 'The token is unblocked',
  }),
  changePin: administering('change-pin', rest.PinChangeRequest, rest.RotationReply, {
    summary: 'Change the PIN in its Secret and on every token',
    message: 'PIN changed',
    codes: {
      failed: 'pin_change_failed',
      invalid: 'invalid_request',
      fields: { old_pin: 'missing_old_pin', new_pin: 'missing_new_pin', 'old_pin,new_pin': 'invalid_pin_change' },
    },
  }),
  exportIdentities: administering('backup/identities', CALLS.exportIdentities.input, rest.ExportReply, {
    summary: "A backup's recipients, and the pool's identities sealed to them",
    message: 'Identities sealed',
  }),
  backupKey: administering('backup/key', CALLS.backupKey.input, CALLS.backupKey.output, {
    summary: 'The age file key of a backup, given its header and first chunk in base64',
    message: 'Key opened',
  }),
  openBackup: administering('backup/open', z.object({ file: z.string() }), Backup, {
    summary: 'Open a backup, given in base64',
    message: 'Backup opened',
    bodyBytes: 2 * MAX_BACKUP_BYTES,
  }),
  adoptIdentities: administering('backup/adopt', CALLS.adoptIdentities.input, Nothing, {
    summary: "Take in a backup's identities",
    message: 'Identities adopted',
  }),
  noteBackup: administering('backup/done', Nothing, Nothing, {
    summary: 'Note that a whole backup was written',
    message: 'Backup noted',
  }),
  restoreNewest: administering('backup/newest', NewestRestored, CALLS.restoreNewest.output, {
    summary: 'Write a secret from a backup, under its own version number',
    message: 'Secret restored',
  }),
  restoreEarlier: administering('backup/earlier', CALLS.restoreEarlier.input, Nothing, {
    summary: "Add an earlier version to a restored secret's history",
    message: 'Version restored',
  }),
  noteRestore: administering('backup/restored', RestoreNote, RestoreReply, {
    summary: 'Note which pool was restored, and list the values that only targets hold',
    message: 'Restore noted',
  }),
  acceptPool: administering('pool/accept', Nothing, z.object({ pool: z.string() }), {
    summary: "Let targets that came from another pool take this pool's values",
    message: 'Pool accepted',
  }),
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
