// Opening a backup. An agent sees only the file's start, and hands out that one file's key: decrypting and checking a
// large backup takes seconds, in which an agent would answer nothing else.
import { Fault } from '../api/fault.ts';
import type { Handlers } from '../api/wire/agent.ts';
import { Backup, MAX_BACKUP_VALUES } from '../api/wire/backup.ts';
import { fileKeyOf, type Openers, openerOf, parseContent, startOf, unseal } from './envelope.ts';

export const backupIn = (json: string): Backup => parseContent(Backup, json, 'the backup', MAX_BACKUP_VALUES);

export async function openBackup(file: Uint8Array, identities: Openers): Promise<Backup> {
  return backupIn(await unseal('backup', file, identities));
}

/** The agent's half. The key of any other envelope would give away the pool's identities. */
export async function backupKeyOf(start: string, identities: Openers): Promise<string> {
  const key = await fileKeyOf('backup', Buffer.from(start, 'base64'), identities);
  if (!key) throw new Fault('InvalidInput', 'the file is not a backup that this release can read');
  return Buffer.from(key).toString('base64');
}

/** The caller's half. */
export async function openBackupWith(file: Buffer, backupKey: Handlers<'backupKey'>['backupKey']): Promise<Backup> {
  const { key } = await backupKey({ start: startOf('backup', file).toString('base64') });
  return openBackup(file, [openerOf(Buffer.from(key, 'base64'))]);
}
