import { openIdentities } from '../../agent/entry/envelopes.ts';
import { Fault } from '../../api/fault.ts';
import { type Backup, MAX_BACKUP_FILE_BYTES } from '../../api/wire/backup.ts';
import { openBackup, openBackupWith } from '../../platform/backup.ts';
import { seal } from '../../platform/envelope.ts';
import { readAgeFile } from '../input/age-file.ts';
import { identitiesIn } from '../input/identities.ts';
import { counted, print, progress, warn } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import type { Pool } from '../backend/pool.ts';
import { againstBackup, lineOf, type Unsaved, storeNewer } from './last-copies.ts';
import { type Step, stepFor } from './plan.ts';

/** Hands the backup's pool identities to this pool, so that it opens whatever the old one could. They travel sealed. */
async function passIdentities(pool: Pool, sealed: string, keys: string[] | undefined): Promise<unknown> {
  if (!keys) return pool.adoptIdentities(sealed);
  const { recipients } = await pool.exportIdentities([]);
  if (recipients.length === 0)
    return warn("no token has an envelope key, so the old pool's identities are not restored");
  const identities = await openIdentities(sealed, keys).catch((error: unknown) => {
    const what =
      "the secrets are restored, but not the old pool's identities, which need one of the backup's first keys";
    throw new Fault('InvalidInput', `${what}: ${Fault.from(error).message}`);
  });
  const again = await seal('identities', JSON.stringify(identities), recipients);
  return pool.adoptIdentities(again.toString('base64'));
}

async function runAgainOnFailure<T>(path: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    const { reason, message } = Fault.from(error);
    throw new Fault(reason, `the restore stopped at "${path}", and can be run again: ${message}`);
  });
}

/** History comes last, so that on a small token it never takes the room of a secret. */
async function carryOut(pool: Pool, steps: Step[]): Promise<void> {
  const writes = steps.filter(({ action }) => action === 'create' || action === 'replace');
  const written = progress('Restored', writes.length);
  for (const step of writes) {
    const { path, newest, version: ifVersion } = step;
    const earlier = step.earlier.map(({ version }) => version);
    step.version = (await runAgainOnFailure(path, pool.restoreNewest({ path, ...newest, earlier, ifVersion }))).version;
    written();
  }
  const history = steps
    .filter(({ action }) => action !== 'keep' && action !== 'invalid')
    .flatMap(({ path, newest, earlier, version = 0 }) =>
      [newest, ...earlier].filter((each) => each.version < version).map((each) => ({ path, ...each })),
    );
  const added = progress('Restored history', history.length);
  for (const saved of history) {
    await runAgainOnFailure(saved.path, pool.restoreEarlier(saved));
    added();
  }
}

const pathsOf = (steps: Step[], wanted: Step['action']): string[] =>
  steps.filter(({ action }) => action === wanted).map(({ path }) => path);

function reportOf(steps: Step[], newer: Unsaved[], older: Unsaved[], dryRun: boolean): [object, string] {
  const [created, replaced] = [pathsOf(steps, 'create'), pathsOf(steps, 'replace')];
  const [same, kept] = [pathsOf(steps, 'same'), pathsOf(steps, 'keep')];
  const renumbered = (dryRun ? [] : steps).flatMap(({ action, path, newest: { version: from }, version: to }) =>
    (action === 'create' || action === 'replace') && from > 0 && from !== to ? { path, from, to } : [],
  );
  const lines = [
    ...(dryRun ? created.map((path) => `create  ${path}`) : []),
    ...replaced.map((path) => `replace ${path}`),
    ...renumbered.map(({ path, from, to }) => `number  ${path}: version ${from} is now version ${to}`),
    ...kept.map((path) => `keep    ${path}: the token's version may be newer; --overwrite replaces it`),
    ...[...older, ...newer].map(lineOf),
    `${created.length} created, ${replaced.length} replaced, ${same.length} the same, ${kept.length} kept${dryRun ? ' (dry run: nothing was written)' : ''}`,
  ];
  return [{ dryRun, created, replaced, same, kept, renumbered, newer, older }, lines.join('\n')];
}

/** Whether the backup is of another pool. An absent member would cost every version its number, so then none may be. */
async function isOfAnotherPool(pool: Pool, backup: Backup, { module }: Globals): Promise<boolean> {
  const { id, tokens } = await pool.tokens();
  if (!backup.pool || backup.pool === id) return false;
  const missing = tokens.filter(({ health }) => health === 'Missing').map(({ serialNumber }) => serialNumber);
  if (missing.length === 0 || module) return true;
  throw new Fault(
    'NoQuorum',
    `another pool's versions keep their numbers only with every member present; plug in ${missing.join(', ')}, ` +
      `or give one up with \`kubectl hsm pool forget ${missing[0]}\``,
  );
}

/** Fails, after all else is done, if something was left that a person must see to. */
function requireComplete(steps: Step[], newer: Unsaved[], isAnother: boolean): void {
  const invalid = pathsOf(steps, 'invalid');
  // A higher version may follow from the backup's. Any other was written without knowing of it.
  const kept = pathsOf(
    steps.filter(({ version = 0, newest }) => version <= newest.version),
    'keep',
  );
  if (invalid.length > 0)
    throw new Fault(
      'InvalidInput',
      `${invalid.join(', ')} cannot be written, being past a limit or having a key that a Secret cannot`,
    );
  const unstored = newer.filter(({ outcome }) => outcome === 'conflict' || outcome === 'unreadable');
  if (unstored.length > 0)
    throw new Fault('Conflict', `${counted(unstored.length, 'newer value')} could not be stored`);
  if (isAnother && kept.length > 0)
    throw new Fault(
      'Conflict',
      `not restored, since this pool already has another value, perhaps a generated one: ${kept.join(', ')}; ` +
        "--overwrite replaces it with the backup's",
    );
}

interface Restoring {
  identity?: string;
  overwrite: boolean;
  storeNewer: boolean;
  dryRun: boolean;
}

export async function restore(globals: Globals, file: string, options: Restoring): Promise<void> {
  const { identity, overwrite, dryRun } = options;
  if (options.storeNewer && globals.module)
    throw new Fault('InvalidInput', '--store-newer reads Secrets in a cluster; leave out --module');
  const bytes = await readAgeFile(file, MAX_BACKUP_FILE_BYTES);
  const keys = identity === undefined ? undefined : await identitiesIn(identity);
  await withPool(globals, async (pool) => {
    const backup = await (keys ? openBackup(bytes, keys) : openBackupWith(bytes, pool.backupKey));
    if (backup.partial) warn(`this backup may be old or short. When it was made, ${backup.partial}`);
    const isAnother = await isOfAnotherPool(pool, backup, globals);
    const steps: Step[] = [];
    const compared = progress('Compared', backup.secrets.length);
    for (const saved of backup.secrets) {
      steps.push(await stepFor(pool, saved, overwrite));
      compared();
    }

    if (!dryRun) await carryOut(pool, steps);
    const withData = options.storeNewer && !dryRun;
    const { lastCopies, held } = await pool.noteRestore({ pool: backup.pool, dryRun, withData });
    const { newer: copies, older } = againstBackup(steps, lastCopies, dryRun);
    const newer = withData
      ? await storeNewer(pool, steps, copies, overwrite)
      : copies.map((copy): Unsaved => ({ ...copy, outcome: 'held' }));
    await print(globals, ...reportOf(steps, newer, older, dryRun));
    if (backup.identities && !dryRun) await passIdentities(pool, backup.identities, keys);
    if (held) throw new Fault('PoolChanged', `the backup is of pool ${backup.pool}, so targets still wait: ${held}`);
    requireComplete(steps, newer, isAnother && !dryRun);
  });
}
