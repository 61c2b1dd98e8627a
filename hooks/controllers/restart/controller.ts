import { Fault } from '../../../api/fault.ts';
import { DEPLOYMENTS, type Resource } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { Delivered } from '../../delivery/receipts.ts';
import { Workload } from '../../delivery/workload.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import type { Informer } from '../../runtime/informers.ts';
import { DataDigests } from './data-digests.ts';
import { baselineOf, currentOf, type Recorded, type RestartInputs, syncRestart } from './sync.ts';

/** A pending restart has a timer of its own, so further changes need not requeue the workload. */
const awaitsChanges = ({ follows, metadata }: Workload): boolean =>
  follows !== undefined && !metadata.annotations[ANNOTATION.reloadPending];

/** By uid, what was last recorded on each workload. `kubectl replace` and `helm upgrade --force` erase it. */
function rememberRecords(informers: Informer<Workload>[]): ReadonlyMap<string, Recorded> {
  const records = new Map<string, Recorded>();
  for (const informer of informers) {
    informer.subscribe((_key, current, previous) => {
      if (previous && !(current?.follows && current.metadata.uid === previous.metadata.uid))
        records.delete(previous.metadata.uid);
      const baseline = current?.metadata.annotations[ANNOTATION.reloadBaseline];
      if (current && baseline) records.set(current.metadata.uid, { baseline, stamp: current.stamp });
    });
  }
  return records;
}

export function restartController(dependencies: Dependencies): Controller<Workload, RestartInputs> {
  const { deliveries, workloads, workloadKinds } = dependencies;
  const [digests, records] = [new DataDigests(dependencies), rememberRecords(workloads.informers)];
  const deliveredTo = ({ uses, follows }: Workload): Delivered[] | undefined =>
    follows === 'all' ? digests.of(uses) : uses.flatMap((place) => deliveries.to(place));
  const resourceOf = ({ kind }: Workload): Resource => workloadKinds.find((each) => each.kind === kind) ?? DEPLOYMENTS;
  return {
    name: 'restart',
    resource: DEPLOYMENTS,
    resourceOf,
    schema: Workload,
    parents: workloads.informers,
    watches: [
      (changed) => deliveries.on('change', (places) => changed(workloads.using(places))),
      (changed) => digests.on('change', (places) => changed(workloads.using(places))),
    ],
    fingerprint(workload) {
      const delivered = deliveredTo(workload);
      return delivered && jsonFingerprint(currentOf(workload, delivered));
    },
    recordedFingerprint: (workload) => (awaitsChanges(workload) ? jsonFingerprint(baselineOf(workload)) : undefined),
    async fetch(workload, _children, now) {
      const delivered = deliveredTo(workload);
      if (!delivered) throw new Fault('RateLimited', 'what the workload uses has not been read yet');
      return { workload, resource: resourceOf(workload), delivered, recorded: records.get(workload.metadata.uid), now };
    },
    decide: syncRestart,
  };
}
