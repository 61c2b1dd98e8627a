import { isDeepStrictEqual } from 'node:util';
import { isFault } from '../../api/fault.ts';
import { MAX_HISTORY } from '../../api/record.ts';
import { type Backup, RestoredVersion, type SavedVersion } from '../../api/wire/backup.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';

type Saved = Backup['secrets'][number];

/** What a restore does with one of the backup's secrets. */
export interface Step {
  action: 'create' | 'replace' | 'same' | 'keep' | 'invalid';
  path: string;
  newest: SavedVersion;
  /** Newest first. */
  earlier: SavedVersion[];
  /** The pool's version: 0 for none, and nothing where it has no number or cannot be read. */
  version: number | undefined;
}

function isOlder(held: SecretReply, saved: Saved): boolean {
  if (saved.earlier?.some(({ version, data }) => version === held.version && isDeepStrictEqual(data, held.data)))
    return true;
  // Versions start again on a blank token, and clocks can be wrong. So both must say that the backup is newer.
  return held.version < saved.version && Date.parse(held.writtenAt) < Date.parse(saved.writtenAt);
}

export async function stepFor(pool: Pool, saved: Saved, overwrite: boolean): Promise<Step> {
  const { path, earlier: history = [], ...newest } = saved;
  // Upstream's layout can hold keys that cannot be written any more.
  const isWritable = (each: SavedVersion): boolean => RestoredVersion.safeParse({ path, ...each }).success;
  const earlier = history
    .filter((each) => each.version < newest.version)
    .toSorted((a, b) => b.version - a.version)
    .slice(0, MAX_HISTORY)
    .filter(isWritable);
  const step = (action: Step['action'], version?: number): Step => ({ action, path, newest, earlier, version });
  if (!isWritable(newest)) return step('invalid');
  try {
    const held = await readIfPresent(pool, path);
    if (!held) return step('create', 0);
    const same = isDeepStrictEqual([held.data, held.metadata], [newest.data, newest.metadata]);
    return step(same ? 'same' : overwrite || isOlder(held, saved) ? 'replace' : 'keep', held.version || undefined);
  } catch (error) {
    if (!isFault(error, 'RecordDamaged')) throw error;
    return step(overwrite ? 'replace' : 'keep');
  }
}
