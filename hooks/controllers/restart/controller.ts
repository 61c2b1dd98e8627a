import { DEPLOYMENTS, type Resource } from '../../../api/kube/resource.ts';
import type { Setup, Started } from '../../runtime/setup.ts';
import type { Controller } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { hookOf, sameJson } from '../../runtime/shell.ts';
import { Waker } from '../../runtime/waker.ts';
import type { Deliveries } from './deliveries.ts';
import { baselineOf, currentOf, type RestartInputs, syncRestart } from './sync.ts';
import { Workload } from './workload.ts';
import { optsIn, type Workloads } from './workloads.ts';

/** Every parent must be in `deliveries` by now: a workload judged without one would lose its baseline. */
export function startRestarts({ kube, leads }: Setup, workloads: Workloads, deliveries: Deliveries): Started {
  const deliveredTo = ({ uses }: Workload): RestartInputs['delivered'] => uses.flatMap((place) => deliveries.to(place));

  function news(workload: Workload): string | undefined {
    const baseline = baselineOf(workload);
    return !optsIn(workload) || sameJson(baseline, currentOf(deliveredTo(workload)))
      ? undefined
      : fingerprintOf(baseline);
  }

  const wakers = workloads.kinds.map(({ resource, parents, byUse }) => {
    const waker = new Waker({ kube, resource, parents: parents.items, leads, news });
    parents.subscribe((key) => waker.check([key]));
    deliveries.on('change', (places) => waker.check(places.flatMap((place) => byUse.under(place))));
    return () => waker.check(parents.items.keys());
  });

  const resourceOf = ({ kind }: Workload): Resource =>
    workloads.kinds.find(({ resource }) => resource.kind === kind)?.resource ?? DEPLOYMENTS;
  const controller: Controller<Workload, RestartInputs> = {
    name: 'restart',
    resource: DEPLOYMENTS,
    resourceOf,
    schema: Workload,
    decide: syncRestart,
    fetch: async (workload, _children, now) => ({
      workload,
      resource: resourceOf(workload),
      delivered: deliveredTo(workload),
      now,
    }),
  };
  return { hooks: [hookOf(controller, kube)], kinds: {}, wakeAll: () => wakers.forEach((wake) => wake()) };
}
