import { repeated } from '../options.ts';
import type { Plugin } from '../plugin.ts';

export function addBackupCommands(plugin: Plugin): void {
  plugin
    .command('backup')
    .description('write every secret to one age file')
    .argument('<file>', 'the file, or - for standard output')
    .option('--recipient <key>', 'a further public age key that can open it; may be repeated', repeated)
    .option('--force', 'replace the file if it exists', false)
    .option(
      '--partial',
      'save what can be read, even if it may be old or short; it does not count as the last backup',
      false,
    )
    .action(async (file, options) => (await import('../backup/backup.ts')).backUp(plugin.opts(), file, options));

  plugin
    .command('restore')
    .description("write a backup's secrets to the pool; it deletes nothing")
    .argument('<file>', 'the backup, or - for standard input')
    .option('--identity <file>', "open it with this recovery key, not with the pool's tokens")
    .option('--overwrite', 'also replace secrets that may be newer than the backup', false)
    .option('--store-newer', 'also store the values that delivered Secrets hold and the backup lacks', false)
    .option('--dry-run', 'show what would change, and write nothing', false)
    .action(async (file, options) => (await import('../backup/restore.ts')).restore(plugin.opts(), file, options));

  plugin
    .command('accept-pool')
    .description('deliver from a pool that has taken the place of another, without restoring it')
    .option('--force', 'do not ask', false)
    .action(async ({ force }) => (await import('../backup/accept-pool.ts')).acceptPool(plugin.opts(), force));
}
