// Values for the commands that also work before there is a cluster: from a pool, one token, or a backup.
import { Fault } from '../../api/fault.ts';
import type { ObjectName } from '../../api/names.ts';
import type { SecretData } from '../../api/secret.ts';
import { MAX_BACKUP_FILE_BYTES } from '../../api/wire/backup.ts';
import { warn, warnUnlessQuorate } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { withPool } from './with-pool.ts';

export interface Reader {
  read(path: string, version?: number): Promise<SecretData>;
  paths(): Promise<string[]>;
  /** Absent for a cluster's pool. */
  open?: ((object: ObjectName, sealed: Record<string, string>) => Promise<SecretData>) | undefined;
}

export interface FromBackup {
  backup?: string;
  identity?: string;
}

async function backupReader(file: string, identity: string): Promise<Reader> {
  const [{ openIdentities, openValue }, { openBackup }, { readAgeFile }, { identitiesIn }] = await Promise.all([
    import('../../agent/entry/envelopes.ts'),
    import('../../platform/backup.ts'),
    import('../input/age-file.ts'),
    import('../input/identities.ts'),
  ]);
  const keys = await identitiesIn(identity);
  const { secrets, identities, partial } = await openBackup(await readAgeFile(file, MAX_BACKUP_FILE_BYTES), keys);
  if (partial) warn(`this backup may be old or short. When it was made, ${partial}`);
  return {
    paths: async () => secrets.map(({ path }) => path),
    async read(path, version) {
      const saved = secrets.find((each) => each.path === path);
      if (!saved) throw new Fault('PathNotFound', `${file} has no secret at "${path}"`);
      const found = [saved, ...(saved.earlier ?? [])].find((each) => each.version === (version ?? each.version));
      if (!found) throw new Fault('VersionNotKept', `${file} has no version ${version} of "${path}"`);
      return found.data;
    },
    async open(object, sealed) {
      const openers = [...keys, ...(identities ? await openIdentities(identities, keys) : [])];
      const entries = Object.entries(sealed).map(async ([key, value]) => [
        key,
        await openValue(key, value, object, openers),
      ]);
      return Object.fromEntries(await Promise.all(entries));
    },
  };
}

export async function withReader<T>(
  globals: Globals,
  { backup, identity }: FromBackup,
  work: (reader: Reader) => Promise<T>,
): Promise<T> {
  if (backup !== undefined && identity !== undefined) return work(await backupReader(backup, identity));
  if (backup !== undefined || identity !== undefined)
    throw new Fault(
      'InvalidInput',
      'give both --backup and --identity: the recovery key opens the backup, which holds the rest',
    );
  return withPool(globals, (pool) => {
    const { openValues } = pool;
    return work({
      paths: async () => (await pool.list()).secrets,
      async read(path, version) {
        const secret = await pool.read(path, version);
        warnUnlessQuorate(secret);
        return secret.data;
      },
      open: openValues && (async (object, sealed) => (await openValues({ object, sealed })).data),
    });
  });
}
