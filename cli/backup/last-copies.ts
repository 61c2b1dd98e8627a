import { isDeepStrictEqual } from 'node:util';
import type { LastCopy } from '../../api/wire/backup.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';
import type { Step } from './plan.ts';

/** A delivered value that the backup lacks, and what became of it. */
export interface Unsaved extends Omit<LastCopy, 'data'> {
  outcome: 'older' | 'held' | 'stored' | 'unreadable' | 'conflict';
}

/** Parts the copies by whether they are newer than the backup. The newer come oldest first. */
export function againstBackup(
  steps: Step[],
  copies: LastCopy[],
  dryRun: boolean,
): { newer: LastCopy[]; older: Unsaved[] } {
  const saved = new Map(steps.map(({ path, newest }) => [path, newest.version]));
  // Before the writes, the pool lacks the backup's own versions too.
  const isNewer = ({ path, version }: LastCopy): boolean => version >= (saved.get(path) ?? -1) + Number(dryRun);
  const older = dryRun ? [] : copies.filter((copy) => !isNewer(copy));
  return {
    newer: copies.filter(isNewer).toSorted((a, b) => a.version - b.version),
    older: older.map(({ path, version, holder }) => ({ path, version, holder, outcome: 'older' })),
  };
}

/** Stores each over the backup's version. What was written to the pool in another way is replaced only if asked. */
export async function storeNewer(
  pool: Pool,
  steps: Step[],
  copies: LastCopy[],
  overwrite: boolean,
): Promise<Unsaved[]> {
  const replaceable = new Map(steps.map(({ path, newest }) => [path, newest.data]));
  const stored = new Set<string>();
  const outcomes: Unsaved[] = [];
  for (const { data, ...copy } of copies) {
    const { path, version } = copy;
    const held = await readIfPresent(pool, path);
    const isFree = !held || overwrite || isDeepStrictEqual(held.data, replaceable.get(path));
    if (data && isFree && !stored.has(`${version}:${path}`)) {
      const [metadata, ifVersion] = [held?.metadata ?? {}, held ? held.version || undefined : 0];
      await pool.restoreNewest({ path, version, writtenAt: '', data, metadata, earlier: [], ifVersion });
      replaceable.set(path, data);
      stored.add(`${version}:${path}`);
    }
    outcomes.push({ ...copy, outcome: data ? 'conflict' : 'unreadable' });
  }
  // Several targets can hold one version, and one that can be read back is enough.
  return outcomes.map((each) => (stored.has(`${each.version}:${each.path}`) ? { ...each, outcome: 'stored' } : each));
}

export function lineOf({ path, version, holder, outcome }: Unsaved): string {
  const what = `${path}: version ${version} is not in the backup, and ${holder} keeps its last copy`;
  return {
    older: `older   ${what}; its status says how to give that up`,
    held: `newer   ${what}; --store-newer stores it`,
    stored: `stored  ${path}: version ${version}, from ${holder}`,
    conflict: `newer   ${what}; the pool has other data, which --store-newer --overwrite replaces`,
    unreadable: `newer   ${what}, in a form that cannot be read back; write it with \`kubectl hsm create ${path}\``,
  }[outcome];
}
