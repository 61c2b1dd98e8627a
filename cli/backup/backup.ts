import { existsSync, lstatSync } from 'node:fs';
import { Fault, isFault } from '../../api/fault.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import { type Backup, MAX_BACKUP_BYTES, MAX_BACKUP_VALUES } from '../../api/wire/backup.ts';
import { hasMoreValues, seal } from '../../platform/envelope.ts';
import { writeWhole } from '../../platform/whole-file.ts';
import { counted, emit, print, progress, warn, warnUnlessQuorate } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';

/** A damaged secret must not cost the others their backup. Any other failure ends it. */
async function readAll(pool: Pool): Promise<{ secrets: Backup['secrets']; damaged: string[] }> {
  const listing = await pool.list();
  warnUnlessQuorate(listing);
  const step = progress('Read', listing.count);
  const secrets: Backup['secrets'] = [];
  const damaged: string[] = [];
  for (const path of listing.secrets) {
    try {
      const secret = await readIfPresent(pool, path);
      if (secret)
        secrets.push({
          path,
          version: secret.version,
          writtenAt: secret.writtenAt,
          metadata: secret.metadata,
          data: secret.data,
        });
    } catch (error) {
      if (!isFault(error, 'RecordDamaged')) throw error;
      damaged.push(path);
    }
    step();
  }
  return { secrets, damaged };
}

function checkTarget(file: string, force: boolean): void {
  if (!existsSync(file)) return;
  // The backup is renamed into place, which would replace a device, a pipe or a link such as /dev/stdout.
  if (!lstatSync(file).isFile())
    throw new Fault('InvalidInput', `${file} is not a regular file; name one, or - for standard output`);
  if (!force) throw new Fault('Conflict', `${file} exists; choose another name, or use --force`);
}

export function backUp(globals: Globals, file: string, recipient: string[], force: boolean): Promise<void> {
  return withPool(globals, async (pool) => {
    if (file !== '-') checkTarget(file, force);
    // A private key given by mistake is refused here, before it is sent anywhere.
    if (recipient.length > 0) await seal('backup', '', recipient);
    const { recipients, sealed: identities, recoverable } = await pool.exportIdentities(recipient);
    if (recipients.length === 0)
      throw new Fault('InvalidInput', 'no token has a key to seal a backup to; give one with --recipient');

    const { secrets, damaged } = await readAll(pool);
    const backup: Backup = { format: 1, createdAt: timestampOf(new Date()), secrets, identities };
    const json = JSON.stringify(backup);
    const bytes = await seal('backup', json, recipients);
    if (file === '-') await emit(bytes);
    else writeWhole(file, bytes);

    if (!recoverable)
      warn(
        "only this pool's tokens can open the backup, so it is lost with them; add spec.recoveryRecipients or --recipient",
      );
    if (bytes.length > MAX_BACKUP_BYTES)
      warn('the backup is too large for a pool to open; restore it with --identity, or in direct mode');
    if (damaged.length > 0)
      throw new Fault('RecordDamaged', `the backup was written without ${damaged.join(', ')}, which cannot be read`);
    if (hasMoreValues(json, MAX_BACKUP_VALUES))
      throw new Fault(
        'InvalidInput',
        `the backup was written, but has more than the ${MAX_BACKUP_VALUES} JSON values that restore takes; age opens it`,
      );
    await pool.noteBackup();
    if (file !== '-')
      await print(
        globals,
        { file, secrets: secrets.length, recipients },
        `${file} holds ${counted(secrets.length, 'secret')}`,
      );
  });
}
