import pLimit from 'p-limit';
import { Fault } from '../../../api/fault.ts';
import { ClusterHSMSecret, type ClusterHSMSecretStatus, selects } from '../../../api/kinds/cluster-hsm-secret.ts';
import type { Stored } from '../../../api/kube/object.ts';
import { CLUSTER_HSM_SECRETS } from '../../../api/kube/resource.ts';
import { withdraw, write } from '../../delivery/direct.ts';
import type { Place, Target } from '../../delivery/target.ts';
import { ownerOf } from '../../runtime/children.ts';
import type { Controller, Decision } from '../../runtime/controller.ts';
import { gather } from '../../providers/hsm/gather.ts';
import type { Dependencies } from '../../dependencies.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import { placeIn } from './controller.ts';
import {
  deliveredFields,
  type Inputs,
  mustWithdraw,
  prepare,
  report,
  type Report,
  reportFailure,
  reportProgress,
} from './prepare.ts';
import { targetSignal, wakeDelivering } from './wake.ts';

/** So that a hook answers in time. Each write wakes the parent for the rest. */
const WRITES_PER_SYNC = 250;
const LISTED_FAILURES = 20;

export interface ClusterInputs extends Inputs {
  parent: ClusterHSMSecret;
  targets: { at: Place; found: Target | undefined }[];
  /** What it wrote in namespaces that no longer match, or under another name. */
  strays: Target[];
}

export const namespacesOf = ({ spec }: ClusterHSMSecret, namespaces: ReadonlyMap<string, Stored>): string[] =>
  [...namespaces.values()]
    .flatMap(({ metadata }) =>
      !metadata.deletionTimestamp && selects(spec.namespaceSelector, metadata.labels) ? metadata.name : [],
    )
    .toSorted();

export function syncCluster(inputs: ClusterInputs): Decision<ClusterHSMSecretStatus> {
  const { parent, targets, strays, digest } = inputs;
  const writer = { resource: CLUSTER_HSM_SECRETS, parent, digest };
  const shape = prepare(inputs, parent.status?.revision, 'create this object again');
  // A namespace that is taken out of the selector loses its copy even in an outage. A renamed copy waits for its heir.
  const heirs = new Set(targets.map(({ at }) => at.namespace));
  const leaving = (all: boolean): Target[] => strays.filter(({ metadata }) => all || !heirs.has(metadata.namespace));
  const withdrawn = (all: boolean): Decision<never>['effects'] =>
    leaving(all).flatMap((stray) => withdraw(writer, stray, false));

  if (shape instanceof Fault) {
    const deleted = mustWithdraw(inputs)
      ? targets.flatMap(({ found }) => (found ? withdraw(writer, found, true) : []))
      : [];
    const { status, recheckSeconds } = reportFailure(inputs, shape);
    return {
      status: { ...status, matchedNamespaces: targets.length },
      effects: [...deleted, ...(withdrawn(false) ?? [])].slice(0, WRITES_PER_SYNC),
      recheckSeconds,
    };
  }

  const steps = targets.map(({ at, found }) => ({ namespace: at.namespace, step: write(writer, shape, at, found) }));
  const failures = steps.flatMap(({ namespace, step }) =>
    step instanceof Fault ? { namespace, message: step.message } : [],
  );
  const writes = steps.flatMap(({ step }) => (step instanceof Fault ? [] : step));
  const synced = targets.length - failures.length - writes.length;
  const count = `${synced} of ${targets.length} namespaces hold ${shape.what}`;

  let result: Report;
  if (writes.length > 0)
    result = reportProgress(inputs, shape, `The copy in ${writes.length} of ${targets.length} namespaces`);
  else if (failures[0])
    result = reportFailure(
      inputs,
      new Fault('Conflict', `${count}; ${failures[0].message}`),
      deliveredFields(inputs, shape),
    );
  else result = report(inputs, { status: 'True', reason: 'InSync', message: count }, deliveredFields(inputs, shape));

  const tally = {
    matchedNamespaces: targets.length,
    syncedNamespaces: synced,
    failures: failures.length > 0 ? failures.slice(0, LISTED_FAILURES) : undefined,
  };
  return {
    status: { ...result.status, ...tally },
    effects: [...writes, ...(withdrawn(writes.length === 0) ?? [])].slice(0, WRITES_PER_SYNC),
    recheckSeconds: result.recheckSeconds,
  };
}

export function clusterController(dependencies: Dependencies): Controller<ClusterHSMSecret, ClusterInputs> {
  const { informers, hsm, written, digest } = dependencies;
  const namespaces = informers.get(SLIM_CACHES.namespaces);
  const waking = wakeDelivering(dependencies, informers.get(SLIM_CACHES.clusterHsmSecrets), (parent) =>
    namespacesOf(parent, namespaces.items).join(),
  );
  return {
    name: 'clusterhsmsecret',
    resource: CLUSTER_HSM_SECRETS,
    schema: ClusterHSMSecret,
    childKinds: [],
    ...waking,
    watches: [...waking.watches, (changed) => namespaces.subscribe(() => changed())],
    decide: syncCluster,
    async fetch(parent, _children, now) {
      const source = await gather(hsm, parent);
      const matched = namespacesOf(parent, namespaces.items);
      const signal = source.signal + targetSignal(written, CLUSTER_HSM_SECRETS, parent) + matched.join();
      const places = matched.map((namespace) => placeIn(namespace, parent));
      const strays = written.strays(ownerOf(CLUSTER_HSM_SECRETS, parent), places);
      const limit = pLimit(16);
      const targets = await Promise.all(
        places.map((at) =>
          limit(async () => ({ at, found: source.result instanceof Fault ? written.at(at) : await written.find(at) })),
        ),
      );
      return { parent, source, signal, targets, strays, digest, now };
    },
  };
}
