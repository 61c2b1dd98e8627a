import { timestampOf } from '../../../api/kinds/kind.ts';
import { entryName, entryOf, type Migrating, type State } from '../../../api/wire/encryption.ts';
import type { Unstored } from './locate.ts';
import { counts, type Job } from './plan.ts';
import type { Page } from './rewrite.ts';

/** Where a job stands. What was done in another epoch, or before a server joined, is done again. */
export function progressOf({ migrating }: State, job: Job): Migrating {
  const record = migrating.get(job.resource);
  return counts(record, job) ? record : { epoch: job.epoch, nodes: job.nodes, rewritten: 0, cursor: '' };
}

/** The change to the state Secret's data, once a page is done. A resource that is not stored is done at once. */
export function afterPage(state: State, job: Job, done: Page | Unstored, now: Date): Record<string, string | null> {
  const page = typeof done === 'string' ? undefined : done;
  const { resource, epoch, nodes, key } = job;
  const attempt = { epoch, nodes, rewritten: progressOf(state, job).rewritten + (page?.rewritten ?? 0) };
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
