import * as z from 'zod';

export { codeOf } from './system-error.ts';

/**
 * What should happen after a fault.
 * - `wait`: the cause is watched, so its repair wakes whoever is waiting.
 * - `retry`: nothing announces the repair, so try again on a timer.
 * - `stall`: only a changed request can help.
 */
type Retry = 'wait' | 'retry' | 'stall';

/** The kind of answer that a fault is, for HTTP statuses and exit codes. */
export type Outcome =
  'invalid' | 'unauthenticated' | 'denied' | 'absent' | 'conflict' | 'full' | 'limited' | 'unreachable' | 'bug';

const REASONS = {
  InvalidInput: ['stall', 'invalid'],
  InvalidSecret: ['wait', 'invalid'],
  TemplateFailed: ['wait', 'invalid'],
  Unauthenticated: ['retry', 'unauthenticated'],
  Forbidden: ['stall', 'denied'],
  PathNotGranted: ['wait', 'denied'],
  NamespaceNotAllowed: ['stall', 'denied'],
  NotFound: ['stall', 'absent'],
  PathNotFound: ['wait', 'absent'],
  KeyNotFound: ['wait', 'absent'],
  VersionNotKept: ['wait', 'absent'],
  SealRefused: ['wait', 'invalid'],
  DeviceNotFound: ['wait', 'unreachable'],
  DeviceAmbiguous: ['wait', 'invalid'],
  Conflict: ['retry', 'conflict'],
  VersionMismatch: ['stall', 'conflict'],
  Superseded: ['retry', 'conflict'],
  NoRoom: ['stall', 'full'],
  RecordDamaged: ['wait', 'unreachable'],
  WriteFailed: ['retry', 'denied'],
  Mutated: ['wait', 'conflict'],
  Contested: ['wait', 'conflict'],
  SourceBehind: ['retry', 'unreachable'],
  PoolChanged: ['wait', 'conflict'],
  NoAgent: ['wait', 'unreachable'],
  AgentUnreachable: ['wait', 'unreachable'],
  NoToken: ['wait', 'unreachable'],
  NoQuorum: ['wait', 'unreachable'],
  PoolAmbiguous: ['wait', 'unreachable'],
  Duplicate: ['wait', 'unreachable'],
  NotApproved: ['wait', 'denied'],
  Revoked: ['wait', 'denied'],
  WriteUnconfirmed: ['retry', 'unreachable'],
  ModuleFailed: ['wait', 'unreachable'],
  TokenFailed: ['retry', 'unreachable'],
  TokenBlank: ['wait', 'unreachable'],
  TokenInUse: ['wait', 'unreachable'],
  LoginPending: ['wait', 'unreachable'],
  PinMissing: ['wait', 'unreachable'],
  PinMismatch: ['wait', 'unreachable'],
  PinRefused: ['wait', 'unreachable'],
  PinFinalTry: ['wait', 'unreachable'],
  PinLocked: ['wait', 'unreachable'],
  RateLimited: ['retry', 'limited'],
  ServerUnreachable: ['retry', 'unreachable'],
  ServerTimeout: ['retry', 'unreachable'],
  ServerUntrusted: ['retry', 'unreachable'],
  ServerFailed: ['retry', 'unreachable'],
  RequestRefused: ['retry', 'invalid'],
  ReplyCut: ['retry', 'unreachable'],
  ReplyMalformed: ['retry', 'unreachable'],
  ReplyTooLarge: ['retry', 'unreachable'],
  StreamCut: ['retry', 'unreachable'],
  StreamRefused: ['retry', 'denied'],
  AddressNotGranted: ['wait', 'denied'],
  ConsentMissing: ['wait', 'denied'],
  IdentityNotLent: ['wait', 'denied'],
  FencesInvalid: ['wait', 'invalid'],
  CredentialMissing: ['retry', 'absent'],
  CloudIdentityFailed: ['retry', 'unauthenticated'],
  AuthenticationFailed: ['retry', 'unauthenticated'],
  TokenExpired: ['retry', 'unauthenticated'],
  PermissionDenied: ['retry', 'denied'],
  ValueHidden: ['retry', 'denied'],
  VaultNotFound: ['wait', 'absent'],
  BackendUnbound: ['wait', 'absent'],
  BackendNotReady: ['wait', 'unreachable'],
  MountMissing: ['retry', 'unreachable'],
  MountType: ['retry', 'invalid'],
  PathDeleted: ['wait', 'absent'],
  Unsupported: ['stall', 'invalid'],
  KubernetesFailed: ['retry', 'unreachable'],
  Internal: ['retry', 'bug'],
  // HSMIssuer
  NotAllowed: ['stall', 'denied'],
  RootNotTrusted: ['retry', 'unreachable'],
  NotCertified: ['wait', 'absent'],
  // OpenBaoServer
  Starting: ['retry', 'unreachable'],
  Initializing: ['retry', 'unreachable'],
  Sealed: ['retry', 'unreachable'],
  Suspended: ['wait', 'unreachable'],
  NoLeader: ['retry', 'unreachable'],
  WrongCertificate: ['retry', 'unreachable'],
  InitRefused: ['wait', 'conflict'],
  StorageEmpty: ['wait', 'conflict'],
  ClusterChanged: ['wait', 'conflict'],
  SharesMissing: ['wait', 'absent'],
  SharesLost: ['wait', 'absent'],
  SharesUnreadable: ['wait', 'invalid'],
  SharesRejected: ['wait', 'invalid'],
  ServerRefused: ['retry', 'unreachable'],
  ApplyFailed: ['retry', 'invalid'],
  LockedOut: ['retry', 'denied'],
  ReviewNotGranted: ['retry', 'denied'],
  // ClusterEncryption
  AgentSilent: ['wait', 'unreachable'],
  APIServerSilent: ['wait', 'unreachable'],
  APIServerUnknown: ['wait', 'unreachable'],
  APIServerTooOld: ['wait', 'invalid'],
  APIServerNotConfigured: ['wait', 'invalid'],
  APIServerRevisionNotConverged: ['wait', 'unreachable'],
  ConfigurationRefused: ['wait', 'invalid'],
  ImportRefused: ['wait', 'invalid'],
  CannotStartCold: ['wait', 'unreachable'],
  NoRecoveryKey: ['wait', 'invalid'],
  KmsKeyNotOpen: ['wait', 'unreachable'],
  MigrationFailed: ['retry', 'unreachable'],
  ResourceAggregated: ['wait', 'invalid'],
  ResourceNotServed: ['retry', 'absent'],
} as const satisfies Record<string, readonly [Retry, Outcome]>;

export type Reason = keyof typeof REASONS;

export const HTTP_STATUS: Record<Outcome, number> = {
  invalid: 400,
  unauthenticated: 401,
  denied: 403,
  absent: 404,
  conflict: 409,
  limited: 429,
  bug: 500,
  unreachable: 503,
  full: 507,
};

export const Reason = z.custom<Reason>((value) => typeof value === 'string' && Object.hasOwn(REASONS, value));
export const stalls = (reason: string): boolean => REASONS[Reason.safeParse(reason).data ?? 'Internal'][0] === 'stall';

export const FaultData = z.object({ reason: Reason, message: z.string().max(4096) });
export type FaultData = z.infer<typeof FaultData>;

/** The one error type. Its message is shown to users, so it names the cause and the fix, and never a value. */
export class Fault extends Error {
  /** Told of each error that was not a Fault, since many a caller puts it in a status and logs nothing. */
  static onUnexpected: ((fault: Fault) => void) | undefined;
  readonly reason: Reason;
  /** The part of the input that is wrong, for code that must tell. It does not leave the process. */
  readonly field: string | undefined;

  constructor(reason: Reason, message: string, options?: ErrorOptions & { field?: string }) {
    super(message, options);
    this.name = 'Fault';
    this.reason = reason;
    this.field = options?.field;
  }

  get retry(): Retry {
    return REASONS[this.reason][0];
  }

  get outcome(): Outcome {
    return REASONS[this.reason][1];
  }

  toJSON(): FaultData {
    return { reason: this.reason, message: this.message.slice(0, 4096) };
  }

  static of(data: FaultData): Fault {
    return new Fault(data.reason, data.message);
  }

  /** Text from other errors is dropped: a parser's message can quote its input. */
  static from(error: unknown): Fault {
    if (error instanceof Fault) return error;
    const kind = error instanceof Error ? error.name : typeof error;
    const fault = new Fault('Internal', `unexpected ${kind}; the log has its stack trace`, { cause: error });
    Fault.onUnexpected?.(fault);
    return fault;
  }
}

export function isFault(error: unknown, ...reasons: Reason[]): error is Fault {
  return error instanceof Fault && reasons.includes(error.reason);
}

/** The result of `work`, or its fault. */
export function attempt<T>(work: () => T): T | Fault {
  try {
    return work();
  } catch (error) {
    return Fault.from(error);
  }
}

/** Validates at an edge. The fault names the field and the rule, and does not quote the input. */
export function parse<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = issue?.path.length ? issue.path.join('.').slice(0, 120) : undefined;
  const rule = issue?.code === 'invalid_key' ? issue.issues[0]?.message : issue?.message;
  throw new Fault('InvalidInput', `${what}: ${field === undefined ? '' : `${field}: `}${rule}`, { field });
}

export function parseJson<T>(schema: z.ZodType<T>, text: string, what: string): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new Fault('InvalidInput', `${what}: not valid JSON`);
  }
  return parse(schema, value, what);
}
