import type { PolledStatus } from '../../../api/kinds/polled.ts';
import { readiness } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import type { Following } from './follower.ts';

/** The answer while a first read is under way. A status that describes this spec stands, so a restart writes nothing. */
export function awaiting<Status extends PolledStatus>(
  parent: Following & { status?: Status },
  now: Date,
): Decision<Status | PolledStatus> {
  const { metadata, status } = parent;
  if (status?.observedSource && status.observedGeneration === metadata.generation) return { leave: true };
  const conditions = readiness(
    parent,
    { status: 'Unknown', reason: 'Fetching', message: 'waiting for the server' },
    now,
  );
  return { status: { ...status, observedSource: 'nothing', conditions } };
}
