import { isDeepStrictEqual } from 'node:util';
import { openBackup, openIdentities } from '../../agent/entry/envelopes.ts';
import { Fault, isFault } from '../../api/fault.ts';
import { Write } from '../../api/wire/agent.ts';
import type { Backup } from '../../api/wire/backup.ts';
import { seal } from '../../platform/envelope.ts';
import { readBytes } from '../input/file.ts';
import { identitiesIn } from '../input/identities.ts';
import { print, progress, warn } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';

/** The longest text that JavaScript can hold is a little more. */
export const FILE_BYTES = 500 * 1024 * 1024;

type Saved = Backup['secrets'][number];

interface Step {
  action: 'create' | 'replace' | 'same' | 'keep' | 'invalid';
  write: Write;
}

async function stepFor(pool: Pool, saved: Saved, overwrite: boolean): Promise<Step> {
  const { path, data, metadata } = saved;
  const write: Write = { path, change: { kind: 'replace', data, metadata } };
  // Upstream's layout can hold keys that cannot be written any more.
  if (!Write.safeParse(write).success) return { action: 'invalid', write };
  try {
    const held = await readIfPresent(pool, path);
    if (!held) return { action: 'create', write: { ...write, ifVersion: 0 } };
    if (isDeepStrictEqual([held.data, held.metadata], [data, metadata])) return { action: 'same', write };
    // Versions start again on a blank token, and clocks can be wrong. So both must say that the backup is newer.
    const older = held.version < saved.version && Date.parse(held.writtenAt) < Date.parse(saved.writtenAt);
    return {
      action: older || overwrite ? 'replace' : 'keep',
      write: { ...write, ifVersion: held.version || undefined },
    };
  } catch (error) {
    if (!isFault(error, 'RecordDamaged')) throw error;
    return { action: overwrite ? 'replace' : 'keep', write };
  }
}

/** Hands the backup's pool identities to this pool, so that it opens whatever the old one could. They travel sealed. */
async function passIdentities(pool: Pool, sealed: string, keys: string[] | undefined): Promise<unknown> {
  if (!keys) return pool.adoptIdentities(sealed);
  const { recipients } = await pool.exportIdentities([]);
  if (recipients.length === 0)
    return warn("no token has an envelope key, so the old pool's identities are not restored");
  const again = await seal('identities', JSON.stringify(await openIdentities(sealed, keys)), recipients);
  return pool.adoptIdentities(again.toString('base64'));
}

function reportOf(steps: Step[], dryRun: boolean): [object, string] {
  const pathsOf = (wanted: Step['action']): string[] =>
    steps.filter(({ action }) => action === wanted).map(({ write }) => write.path);
  const [created, replaced, same, kept] = [pathsOf('create'), pathsOf('replace'), pathsOf('same'), pathsOf('keep')];
  const lines = [
    ...(dryRun ? created.map((path) => `create  ${path}`) : []),
    ...replaced.map((path) => `replace ${path}`),
    ...kept.map((path) => `keep    ${path}: the token's version may be newer; --overwrite replaces it`),
    `${created.length} created, ${replaced.length} replaced, ${same.length} the same, ${kept.length} kept${dryRun ? ' (dry run: nothing was written)' : ''}`,
  ];
  return [{ dryRun, created, replaced, same, kept }, lines.join('\n')];
}

interface Restoring {
  identity?: string;
  overwrite: boolean;
  dryRun: boolean;
}

export async function restore(
  globals: Globals,
  file: string,
  { identity, overwrite, dryRun }: Restoring,
): Promise<void> {
  const bytes = await readBytes(file, FILE_BYTES);
  const keys = identity === undefined ? undefined : await identitiesIn(identity);
  await withPool(globals, async (pool) => {
    const backup = await (keys ? openBackup(bytes, keys) : pool.openBackup(bytes));
    const steps: Step[] = [];
    const compared = progress('Compared', backup.secrets.length);
    for (const saved of backup.secrets) {
      steps.push(await stepFor(pool, saved, overwrite));
      compared();
    }

    const writes = dryRun ? [] : steps.filter(({ action }) => action === 'create' || action === 'replace');
    const written = progress('Restored', writes.length);
    for (const { write } of writes) {
      await pool.write(write).catch((error: unknown) => {
        const { reason, message } = Fault.from(error);
        throw new Fault(reason, `the restore stopped at "${write.path}", and can be run again: ${message}`);
      });
      written();
    }
    await print(globals, ...reportOf(steps, dryRun));
    if (backup.identities && !dryRun) await passIdentities(pool, backup.identities, keys);
    const invalid = steps.filter(({ action }) => action === 'invalid').map(({ write }) => write.path);
    if (invalid.length > 0)
      throw new Fault(
        'InvalidInput',
        `${invalid.join(', ')} cannot be written, being past a limit or having a key that a Secret cannot`,
      );
  });
}
