import { timestampOf } from '../../../api/kinds/kind.ts';
import { entryName, entryOf, type Migrating, type State } from '../../../api/wire/encryption.ts';
import type { Unstored } from './locate.ts';
import { isCurrent, type Migration } from './plan.ts';
import type { Page } from './rewrite.ts';

/** Where a migration stands. What was done in another epoch, or before a server joined, is done again. */
export function progressOf({ migrating }: State, migration: Migration): Migrating {
  const record = migrating.get(migration.resource);
  return isCurrent(record, migration)
    ? record
    : { epoch: migration.epoch, nodes: migration.nodes, rewritten: 0, cursor: '' };
}

/** The change to the state Secret's data, once a page is done. A resource that is not stored is done at once. */
export function afterPage(
  state: State,
  migration: Migration,
  done: Page | Unstored,
  now: Date,
): Record<string, string | null> {
  const page = typeof done === 'string' ? undefined : done;
  const { resource, epoch, nodes, key } = migration;
  const attempt = { epoch, nodes, rewritten: progressOf(state, migration).rewritten + (page?.rewritten ?? 0) };
  const running = entryName('migrating', resource);
  if (page?.cursor) return { [running]: entryOf({ ...attempt, cursor: page.cursor, remaining: page.remaining }) };
  // Migrating again for a server that has joined does not put off the next rotation.
  const before = state.migrated.get(resource);
  const at = before?.epoch === epoch ? before.at : timestampOf(now);
  const aggregated = done === 'aggregated' || undefined;
  return {
    [running]: null,
    [entryName('migrated', resource)]: entryOf({ ...attempt, key, at, served: page !== undefined, aggregated }),
  };
}
