import { createReadStream, existsSync, lstatSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { attempt, Fault, isFault } from '../../api/fault.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import { type Backup, MAX_BACKUP_VALUES, MAX_BACKUP_FILE_BYTES } from '../../api/wire/backup.ts';
import { hasMoreValues, MAX_HEADER_BYTES, seal, startOf } from '../../platform/envelope.ts';
import { writeWhole } from '../../platform/whole-file.ts';
import { counted, emit, print, warn } from '../output.ts';
import type { Pool } from '../backend/pool.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { readPool } from './read-pool.ts';
import { recipientsFor } from './recipients.ts';

function checkTarget(file: string, force: boolean): void {
  if (file === '-' && process.stdout.isTTY)
    throw new Fault(
      'InvalidInput',
      'a backup is binary, and standard output is a terminal; redirect it, or name a file',
    );
  if (file === '-' || !existsSync(file)) return;
  // The backup is renamed into place, which would replace a device, a pipe or a link such as /dev/stdout.
  if (!lstatSync(file).isFile())
    throw new Fault('InvalidInput', `${file} is not a regular file; name one, or - for standard output`);
  if (!force) throw new Fault('Conflict', `${file} exists; choose another name, or use --force`);
}

/** After every token is lost, the file that a nightly job would replace can be the last good backup. */
async function requireOwn(pool: Pool, file: string): Promise<void> {
  if (file === '-' || !existsSync(file)) return;
  const head = await buffer(createReadStream(file, { end: 2 * MAX_HEADER_BYTES })).catch(() => Buffer.alloc(0));
  const start = attempt(() => startOf('backup', head));
  if (start instanceof Fault) return;
  await pool.backupKey({ start: start.toString('base64') }).catch((error: unknown) => {
    if (isFault(error, 'Unsupported')) return;
    if (!isFault(error, 'InvalidInput')) throw error;
    throw new Fault(
      'Conflict',
      `no backup was written: this pool cannot open ${file}, which may be another pool's last backup; restore it, or move it away`,
    );
  });
}

/** Fails if `restore` would refuse the backup for its size. */
function textOf(backup: Backup): string {
  const tooLarge = (limit: string): Fault =>
    new Fault('InvalidInput', `no backup was written, since restore takes at most ${limit}; delete unused secrets`);
  // Measured in parts, since the whole may be longer than a string can be. age adds 16 bytes to each 64 KiB.
  const bytes = backup.secrets.reduce((sum, secret) => sum + Buffer.byteLength(JSON.stringify(secret)) + 1, 0);
  if (bytes * (1 + 1 / 4096) + 3 * MAX_HEADER_BYTES > MAX_BACKUP_FILE_BYTES)
    throw tooLarge(`${MAX_BACKUP_FILE_BYTES} bytes`);
  const json = JSON.stringify(backup);
  if (hasMoreValues(json, MAX_BACKUP_VALUES)) throw tooLarge(`${MAX_BACKUP_VALUES} JSON values`);
  return json;
}

interface BackingUp {
  recipient?: string[];
  force: boolean;
  partial: boolean;
}

export function backUp(globals: Globals, file: string, { recipient = [], force, partial }: BackingUp): Promise<void> {
  return withPool(globals, async (pool) => {
    checkTarget(file, force);
    const { recipients, sealed: identities, recoverable } = await recipientsFor(pool, recipient);
    if (recipients.length === 0)
      throw new Fault('InvalidInput', 'no token has a key to seal a backup to; give one with --recipient');

    const doubts = new Set<string>();
    const content = await readPool(pool, ({ reason, message }) => {
      if (!partial) throw new Fault(reason, `no backup was written: ${message}. --partial saves what can be read`);
      doubts.add(message);
    });
    // A token with no identities may be unable to open even its own backups.
    if (identities || content.secrets.length === 0) await requireOwn(pool, file);
    const doubt = [...doubts].join('. ') || undefined;
    const backup: Backup = { format: 2, createdAt: timestampOf(new Date()), partial: doubt, ...content, identities };
    const bytes = await seal('backup', textOf(backup), recipients);
    if (file === '-') await emit(bytes);
    else writeWhole(file, bytes);

    if (!recoverable)
      warn(
        "only this pool's tokens can open the backup, so it is lost with them; add spec.recoveryRecipients or --recipient",
      );
    if (doubt) warn(`the backup is partial, and does not count as the last backup: ${doubt}`);
    else await pool.noteBackup();
    const secrets = content.secrets.length;
    if (file !== '-')
      await print(
        globals,
        { file, secrets, recipients, partial: doubt },
        `${file} holds ${counted(secrets, 'secret')}`,
      );
  });
}
