import { Fault } from '../../../api/fault.ts';
import type { ClusterHSMSecretStatus } from '../../../api/kinds/cluster-hsm-secret.ts';
import { deliver, type Targets } from '../../delivery/deliver.ts';
import { prepare, removesTargets, type SourceInputs } from '../../delivery/prepare.ts';
import { deliveredFields, report, type Report, reportFailure, reportProgress } from '../../delivery/status.ts';
import type { Decision } from '../../runtime/controller.ts';

const LISTED_FAILURES = 20;

export function syncClusterSecret(inputs: SourceInputs & Targets): Decision<ClusterHSMSecretStatus> {
  const { parent, targets } = inputs;
  const prepared = prepare(inputs, parent.status?.revision, 'create this object again');
  const matched = new Set(targets.map(({ at }) => at.namespace));
  const { states, writes } = deliver(
    inputs,
    () => (removesTargets(inputs) ? 'remove' : prepared),
    // A namespace that leaves the selector loses its copy even in an outage. After a rename, the old copies stay
    // until the new ones have been written.
    (all, orphan) => !matched.has(orphan.metadata.namespace) || !(prepared instanceof Fault || all.includes('writing')),
  );
  const decision = (
    { status, recheckSeconds }: Report,
    counts?: ClusterHSMSecretStatus,
  ): Decision<ClusterHSMSecretStatus> => ({
    ...writes,
    status: { ...status, matchedNamespaces: targets.length, ...counts },
    recheckSeconds,
  });
  if (prepared instanceof Fault) return decision(reportFailure(inputs, prepared));

  const failures = targets.flatMap(({ at }, index) => {
    const state = states[index];
    return state instanceof Fault ? { namespace: at.namespace, message: state.message } : [];
  });
  const writing = states.filter((state) => state === 'writing').length;
  const counts = {
    syncedNamespaces: targets.length - failures.length - writing,
    failures: failures.length > 0 ? failures.slice(0, LISTED_FAILURES) : undefined,
  };
  if (writing > 0)
    return decision(reportProgress(inputs, prepared, `The copy in ${writing} of ${targets.length} namespaces`), counts);
  const message = `${counts.syncedNamespaces} of ${targets.length} namespaces hold ${prepared.description}`;
  const fields = deliveredFields(inputs, prepared);
  if (failures[0])
    return decision(reportFailure(inputs, new Fault('Conflict', `${message}; ${failures[0].message}`), fields), counts);
  return decision(report(inputs, { status: 'True', reason: 'InSync', message }, fields), counts);
}
