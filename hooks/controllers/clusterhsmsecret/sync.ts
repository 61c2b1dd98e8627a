import { Fault, isFault } from '../../../api/fault.ts';
import type { ClusterHSMSecretStatus } from '../../../api/kinds/cluster-hsm-secret.ts';
import { deliver, type Targets } from '../../delivery/deliver.ts';
import { prepare, removesTargets, rollbackOf, type SourceInputs } from '../../delivery/prepare.ts';
import { deliveredFields, report, type Report, reportFailure, reportProgress } from '../../delivery/status.ts';
import type { Decision } from '../../runtime/controller.ts';

const LISTED_FAILURES = 20;

export function syncClusterSecret(inputs: SourceInputs & Targets): Decision<ClusterHSMSecretStatus> {
  const { owner, targets } = inputs;
  const prepared = prepare(inputs);
  const indexOf = new Map(targets.map(({ at }, index) => [at.namespace, index]));
  const { states, writes } = deliver(
    inputs,
    (target) => (removesTargets(inputs) ? 'remove' : (rollbackOf(inputs, owner, target) ?? prepared)),
    // A namespace that leaves the selector loses its copy even in an outage. After a rename, an old copy stays until
    // its own namespace has the new one.
    (all, { metadata }) => (all[indexOf.get(metadata.namespace) ?? -1] ?? 'delivered') === 'delivered',
  );
  const decision = (
    { status, recheckSeconds }: Report,
    counts?: ClusterHSMSecretStatus,
  ): Decision<ClusterHSMSecretStatus> => ({
    ...writes,
    status: { ...status, matchedNamespaces: targets.length, ...counts },
    recheckSeconds,
  });
  const fault = states.find((state) => state instanceof Fault);
  if (prepared instanceof Fault) return decision(reportFailure(inputs, fault ?? prepared));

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
  const fields = states.some((state) => isFault(state, 'SourceBehind')) ? {} : deliveredFields(inputs, prepared);
  if (fault)
    return decision(reportFailure(inputs, new Fault(fault.reason, `${message}; ${fault.message}`), fields), counts);
  return decision(report(inputs, { status: 'True', reason: 'InSync', message }, fields), counts);
}
