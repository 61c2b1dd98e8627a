import { DEPLOYMENTS, type Resource } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { Workload } from '../../delivery/workload.ts';
import { optsIn } from '../../delivery/workloads.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import { baselineOf, currentOf, type RestartInputs, syncRestart } from './sync.ts';

/** A pending restart has a timer of its own, so further changes need not requeue the workload. */
const awaitsChanges = (workload: Workload): boolean =>
  optsIn(workload) && !workload.metadata.annotations[ANNOTATION.reloadPending];

export function restartController(dependencies: Dependencies): Controller<Workload, RestartInputs> {
  const { deliveries, workloads, workloadKinds } = dependencies;
  const deliveredTo = ({ uses }: Workload): RestartInputs['delivered'] => uses.flatMap((place) => deliveries.to(place));
  const resourceOf = ({ kind }: Workload): Resource => workloadKinds.find((each) => each.kind === kind) ?? DEPLOYMENTS;
  return {
    name: 'restart',
    resource: DEPLOYMENTS,
    resourceOf,
    schema: Workload,
    parents: workloads.informers,
    watches: [(changed) => deliveries.on('change', (places) => changed(workloads.using(places)))],
    fingerprint: (workload) => jsonFingerprint(currentOf(workload, deliveredTo(workload))),
    recordedFingerprint: (workload) => (awaitsChanges(workload) ? jsonFingerprint(baselineOf(workload)) : undefined),
    fetch: async (workload, _children, now) => ({
      workload,
      resource: resourceOf(workload),
      delivered: deliveredTo(workload),
      now,
    }),
    decide: syncRestart,
  };
}
