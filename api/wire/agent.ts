import * as z from 'zod';
import { FaultData } from '../fault.ts';
import { Conflict, PinState, Usage } from '../kinds/hsm-pool.ts';
import { Author, Expiry, Head, MAX_HISTORY, SecretRecord } from '../record.ts';
import { Membership, Place, RecordFormat, Remembered, Roster } from '../roster.ts';
import { NewMetadata, Path, SecretData } from '../secret.ts';
import { RestoredVersion } from './backup.ts';
import { ISSUER_CALLS } from './issuer.ts';
import { OPENBAO_CALLS } from './openbao.ts';

/** An agent's protocol: `POST /v1/call/NAME` with the JSON below, and `GET /v1/watch` for a line per change. */
export const CALL_ROUTE = '/v1/call';
export const WATCH_ROUTE = '/v1/watch';
/** The query with which a caller of the watch says that it knows format 2. */
export const KNOWS_FORMAT = 'format=2';
export const PING_MS = 1000;

export const PluginLogin = z.enum(['Works', 'PinFileMissing', 'PinFileWrong', 'LedgerDamaged']);
export type PluginLogin = z.infer<typeof PluginLogin>;

export const RecordsState = z.object({
  place: Place,
  /** Of new records. */
  format: RecordFormat,
  /** Some are still in the other format. */
  converting: z.boolean(),
  /** The token has objects in upstream's layout. */
  upstream: z.boolean(),
  /** Why it cannot have format 2. */
  obstacle: z.string().optional(),
});
export type RecordsState = z.infer<typeof RecordsState>;

export const TokenState = z.object({
  serial: z.string(),
  devicePath: z.string(),
  info: z.record(z.string(), z.string()),
  foundAt: z.string(),
  pin: PinState,
  /** What the token's flags say of wrong PINs since the last right one. */
  tries: z.enum(['clean', 'low', 'final', 'locked']).optional(),
  /** The version of the PIN Secret that `pin` was judged against. */
  pinVersion: z.string().optional(),
  /** Why the PIN Secret would not open it again, while it is open. */
  pinFault: FaultData.optional(),
  /** Why the token is not open. */
  fault: FaultData.optional(),
  /** Its id, if it is kept out of the pool because another token has that id too. */
  duplicateOf: z.string().optional(),
  /** Random. Two nodes name the same one once they have proven that they see the same token. */
  instance: z.string().optional(),
  /** Present while it is open, as are the rest. */
  membership: Membership.optional(),
  usage: Usage.optional(),
  damaged: z.array(z.string()).optional(),
  conflicts: z.array(Conflict).optional(),
  syncError: z.string().optional(),
  /** `syncError` is that it is full. */
  outOfRoom: z.boolean().optional(),
  records: RecordsState.optional(),
  recipient: z.string().optional(),
  /** The fingerprint of its own key. Where the pool has revoked a token, or may have, it has proven that key. */
  key: z.string().optional(),
  /** The recipients of the pool identities that it holds. */
  identities: z.array(z.string()).optional(),
  /** By recipient, the generation of each of those that is not of the pool's first. */
  generations: z.record(z.string(), z.string()).optional(),
  /** With `pkcs11.nodePinFile`: whether the node's KMS plugin could log in to it without the agent. */
  pluginLogin: PluginLogin.optional().catch(undefined),
});
export type TokenState = z.infer<typeof TokenState>;
export type HeldIdentities = Pick<TokenState, 'identities' | 'generations'>;

export const AgentState = z.object({
  tokens: z.array(TokenState),
  remembered: Remembered,
  /** While the PIN Secret holds an old PIN: its version, and the ids of the members not known to have the new one. */
  oldPin: z.object({ pinVersion: z.string(), holders: z.array(z.string()) }).optional(),
  /** A replica of the hooks, or a peer, that follows this agent does not know format 2. */
  hasOlderCaller: z.boolean().optional(),
  /** Why tokens may be missing from the list. */
  fault: FaultData.optional(),
});
export type AgentState = z.infer<typeof AgentState>;

/** A token's heads are always sent before the state that lists it as open. */
export const WatchLine = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ping') }),
  z.object({ type: z.literal('state'), state: AgentState }),
  z.object({
    type: z.literal('heads'),
    token: z.string(),
    reset: z.boolean(),
    heads: z.array(Head),
    gone: z.array(z.string()),
  }),
]);
export type WatchLine = z.infer<typeof WatchLine>;

export const Change = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('replace'), data: SecretData, metadata: NewMetadata.optional() }),
  z.object({
    kind: z.literal('merge'),
    set: SecretData,
    unset: z.array(z.string()),
    metadata: NewMetadata.optional(),
    mustExist: z.boolean(),
  }),
  z.object({ kind: z.literal('delete') }),
  z.object({ kind: z.literal('rollback'), to: z.string().max(32).optional() }),
]);
export type Change = z.infer<typeof Change>;

/** `ifVersion` is the version that must be current; 0 means that the path must not exist. */
export const Write = z.object({
  path: Path,
  change: Change,
  ifVersion: z.int().min(0).optional(),
  author: Author.optional(),
});
export type Write = z.infer<typeof Write>;

/** `holders` are the serial numbers of the tokens known to have the result. */
export const Written = z.object({
  version: z.int(),
  keys: z.int(),
  changed: z.boolean(),
  holders: z.array(z.string()),
});
export type Written = z.infer<typeof Written>;

/** Without a majority (`quorate`), a newer version may exist. Absence is a fault, and always needs a majority. */
export const Reading = z.object({
  record: SecretRecord,
  pool: z.string(),
  quorate: z.boolean(),
  holders: z.int(),
});
export type Reading = z.infer<typeof Reading>;

export const Revision = z.object({
  /** The version; a second record with the same version is `VERSION.1`, and so on. */
  revision: z.string(),
  version: z.int(),
  writtenAt: z.string(),
  author: Author.optional(),
  state: z.enum(['current', 'earlier', 'conflict', 'deleted', 'damaged']),
});
export type Revision = z.infer<typeof Revision>;

export const Expiring = Expiry.extend({ path: z.string() });

/** A pool identity, sealed to one token's key. */
export const SealedIdentity = z.object({
  recipient: z.string(),
  sealed: z.string(),
  generation: z.string().optional(),
});
export type SealedIdentity = z.infer<typeof SealedIdentity>;

/** `earlier` are the versions that `restoreEarlier` will bring. */
export const NewestRestored = RestoredVersion.extend({
  earlier: z.array(z.int()).max(MAX_HISTORY),
  ifVersion: Write.shape.ifVersion,
});

const Nothing = z.object({});
const Serial = z.string().min(1).max(256);
const Ticket = z.string().max(64).optional();
/** `instance` is the one that the caller last heard of. */
const onToken = { token: z.string(), instance: z.string().optional() };

const SCHEMAS = {
  read: { input: z.object({ path: Path, version: z.int().optional() }), output: Reading },
  openValues: {
    input: z.object({
      object: z.object({ namespace: z.string(), name: z.string() }),
      sealed: z.record(z.string(), z.string()),
    }),
    output: z.object({ data: z.record(z.string(), z.string()) }),
  },
  list: {
    input: Nothing,
    output: z.object({ paths: z.array(z.string()), expiring: z.array(Expiring).default([]), quorate: z.boolean() }),
  },
  /** Asked before each write. A write whose ticket has become void is refused with Superseded. */
  writeTicket: { input: z.object({ path: Path }), output: z.object({ ticket: z.string() }) },
  write: { input: Write.extend({ ticket: Ticket }), output: Written },
  history: { input: z.object({ path: Path }), output: z.object({ revisions: z.array(Revision) }) },
  addMember: { input: z.object({ serial: Serial }), output: Nothing },
  /** `force` allows it without a majority, which can lose writes. */
  forgetMember: { input: z.object({ serial: Serial, force: z.boolean().optional() }), output: Nothing },
  usePool: { input: z.object({ serial: Serial }), output: Nothing },
  revokeMember: { input: z.object({ serial: Serial }), output: z.object({ serial: z.string() }) },
  setStorage: { input: z.object({ format: RecordFormat.optional(), storage: Place }), output: Nothing },
  /** On this agent's tokens. */
  takeOverUpstream: { input: Nothing, output: z.object({ paths: z.int() }) },
  /** A sealed value in base64, sealed again to the newest generation. One that needs nothing comes back as it is. */
  resealValue: {
    input: z.object({ sealed: z.base64().max(2 * 1024 * 1024) }),
    output: z.object({ sealed: z.string() }),
  },
  retryPin: { input: z.object({ serial: Serial, lastTry: z.boolean() }), output: Nothing },
  unblockPin: { input: z.object({ serial: Serial, soPin: z.string().optional() }), output: Nothing },
  rescanEvery: { input: z.object({ seconds: z.number().positive() }), output: Nothing },
  rescanNow: { input: Nothing, output: Nothing },
  exportIdentities: {
    input: z.object({ recipients: z.array(z.string().max(2048)).max(32) }),
    output: z.object({ recipients: z.array(z.string()), sealed: z.string().optional() }),
  },
  backupKey: { input: z.object({ start: z.string() }), output: z.object({ key: z.string() }) },
  restoreNewest: { input: NewestRestored.extend({ ticket: Ticket }), output: Written },
  restoreEarlier: { input: RestoredVersion, output: Nothing },
  adoptIdentities: {
    input: z.object({ sealed: z.string().optional(), identities: z.array(z.string().max(4096)).max(64) }),
    output: Nothing,
  },
  ...OPENBAO_CALLS,
  ...ISSUER_CALLS,

  // Between the agents of one pool, about one token.
  inspect: {
    input: z.object({ ...onToken, path: Path, writeBytes: z.int().optional(), deleting: z.boolean().optional() }),
    output: z.object({ versions: z.array(Head), membership: Membership, noRoom: z.string().optional() }),
  },
  catalog: { input: z.object(onToken), output: z.object({ heads: z.array(Head) }) },
  fetch: { input: z.object({ ...onToken, path: Path, id: z.string().optional() }), output: SecretRecord },
  put: {
    input: z.object({ ...onToken, record: SecretRecord, epoch: z.int(), asHistory: z.boolean().optional() }),
    output: Nothing,
  },
  advance: {
    input: z.object({
      ...onToken,
      epoch: z.int(),
      /** A claim must raise the epoch. Anything else must not lower it. */
      claim: z.boolean().optional(),
      roster: Roster,
      floor: z.int().optional(),
      /** Lets the token leave another pool. */
      adopt: z.boolean().optional(),
    }),
    output: Membership,
  },
  purge: { input: z.object({ ...onToken, tombstones: z.array(Head), epoch: z.int() }), output: Nothing },
  probe: {
    /** `duplicate` tells the token that it is one of two. */
    input: z.object({ ...onToken, duplicate: z.boolean().optional() }),
    output: z.object({ nonce: z.string().optional(), heads: z.array(Head), floor: z.int() }),
  },
  shareIdentities: {
    input: z.object({ ...onToken, withToken: z.string() }),
    output: z.object({ identities: z.array(SealedIdentity) }),
  },
};

export type CallName = keyof typeof SCHEMAS;
type CallInput<N extends CallName> = z.infer<(typeof SCHEMAS)[N]['input']>;
type CallOutput<N extends CallName> = z.infer<(typeof SCHEMAS)[N]['output']>;
type Shapes = { [N in CallName]: { input: CallInput<N>; output: CallOutput<N> } };
export type In<N extends CallName> = Shapes[N]['input'];
export type Out<N extends CallName> = Shapes[N]['output'];

export const CALLS: { [N in CallName]: { input: z.ZodType<In<N>>; output: z.ZodType<Out<N>> } } = SCHEMAS;
export const isCallName = (name: string): name is CallName => Object.hasOwn(CALLS, name);

const TOKEN_CALLS = ['inspect', 'catalog', 'fetch', 'put', 'advance', 'purge', 'probe', 'shareIdentities'] as const;
export type TokenCall = (typeof TOKEN_CALLS)[number];
export type PoolCall = Exclude<CallName, TokenCall>;

export type Handlers<Names extends CallName> = { [N in Names]: (input: In<N>) => Promise<Out<N>> };
