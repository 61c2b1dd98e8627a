import { formatRevision, parseRevision, rollsBack } from '../../../../hooks/delivery/revision.ts';
import { HSM_ROLLBACK, revisionOf } from '../../../../hooks/providers/hsm/snapshot.ts';

/** What status records of an agent's answer. */
export const recorded = (fetched) => formatRevision(revisionOf(fetched));

/** Whether delivery would refuse an agent's answer, after it has recorded this revision. */
export const isRefused = (revision, fetched, sameData) =>
  revision !== undefined &&
  rollsBack(HSM_ROLLBACK, {
    delivered: parseRevision(revision),
    read: revisionOf(fetched),
    sameData,
    confirmed: fetched.quorate,
  });
