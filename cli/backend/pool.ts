import { isFault } from '../../api/fault.ts';
import type { Handlers, In, Revision, Write } from '../../api/wire/agent.ts';
import type { RestoreNote, RestoreReply } from '../../api/wire/backup.ts';
import type {
  AccessReply,
  ExportReply,
  ListReply,
  PoolReply,
  RotationReply,
  SecretReply,
  UsageReply,
  WriteReply,
} from '../../api/wire/rest.ts';

/** What the commands work on: a cluster's pool through the REST API, or one token in direct mode. */
export interface Pool {
  read(path: string, version?: number): Promise<SecretReply>;
  list(): Promise<ListReply>;
  history(path: string): Promise<Revision[]>;
  write(write: Write): Promise<WriteReply>;
  /** What uses each path. With a path, or a folder that ends in a slash, it lists the workloads too. Direct mode cannot say. */
  usage(path?: string): Promise<UsageReply | undefined>;
  access(): Promise<AccessReply>;
  tokens(): Promise<PoolReply>;
  /** Has every token read again, so that what differs is copied. */
  rescan(force: boolean): Promise<object>;
  /** `force` lets a member be forgotten without a majority. */
  changeMembers(change: 'add' | 'forget' | 'use', serial: string, force?: boolean): Promise<unknown>;
  revoke(serial: string): Promise<{ serial: string }>;
  resealValue: Handlers<'resealValue'>['resealValue'];
  /** Only in direct mode: a cluster opens sealed values for nobody but the operator. */
  openValues?: Handlers<'openValues'>['openValues'];
  /** Turns upstream's objects into records. */
  takeOverUpstream(): Promise<{ paths: number }>;
  retryPin(serial: string, lastTry: boolean): Promise<unknown>;
  unblockPin(serial: string, soPin: string | undefined): Promise<unknown>;
  changePin(from: string, to: string): Promise<RotationReply>;
  /** The recipients of a backup, these among them, and the pool's identities sealed to them all. */
  exportIdentities(recipients: string[]): Promise<ExportReply>;
  adoptIdentities(sealed: string): Promise<unknown>;
  backupKey: Handlers<'backupKey'>['backupKey'];
  /** Says that a whole backup has been written, for the pool's status and metrics. */
  noteBackup(): Promise<unknown>;
  restoreNewest(saved: In<'restoreNewest'>): Promise<{ version: number }>;
  restoreEarlier(saved: In<'restoreEarlier'>): Promise<unknown>;
  /** Says which pool's backup has been restored, so that its targets follow this pool. */
  noteRestore(note: RestoreNote): Promise<RestoreReply>;
  acceptPool(): Promise<{ pool: string }>;
  close(): Promise<void>;
}

/** Nothing, if the path is certainly absent. Any other failure stays one. */
export function readIfPresent(pool: Pool, path: string): Promise<SecretReply | undefined> {
  return pool.read(path).catch((error: unknown) => {
    if (isFault(error, 'PathNotFound')) return undefined;
    throw error;
  });
}
