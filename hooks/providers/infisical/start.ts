import pLimit from 'p-limit';
import { Fault } from '../../../api/fault.ts';
import { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { KMS_SECRETS } from '../../../api/kube/resource.ts';
import { Index } from '../../../platform/index-by.ts';
import { placeKey } from '../../delivery/target.ts';
import { Follower } from '../remote/follower.ts';
import { ownerOf } from '../../runtime/children.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { kmsPlanner } from './plan.ts';
import { type KmsInputs, syncKms } from './sync.ts';
import { type KmsTarget, targetsOf } from './targets.ts';

function listed(parent: KMSSecret | undefined): KmsTarget[] {
  const targets = parent ? targetsOf(parent) : [];
  return targets instanceof Fault ? [] : targets;
}

/** Only what has been delivered counts, so that no one learns of another namespace's workloads. */
const placesOf = (parent: KMSSecret | undefined): string[] => parent?.status?.targets?.map(placeKey) ?? [];

export function kmsSecretController(dependencies: Dependencies): Controller<KMSSecret, KmsInputs> {
  const { informers, remote, written, workloads, digest } = dependencies;
  const parents = informers.get({ resource: KMS_SECRETS, schema: KMSSecret });
  const follower = new Follower(digest, {
    plan: kmsPlanner(remote),
    ownSignal: (parent) => `${written.signal(ownerOf(KMS_SECRETS, parent))} ${workloads.count(placesOf(parent))}`,
  });
  const byTarget = new Index();
  parents.subscribe((key, current, previous) => byTarget.move(key, placesOf(previous), placesOf(current)));

  async function fetch(parent: KMSSecret, _children: unknown, now: Date): Promise<KmsInputs> {
    const seen = await follower.see(parent);
    const view = seen?.value instanceof Fault ? undefined : seen?.value;
    const limit = pLimit(16);
    const targets = await Promise.all(
      listed(parent).map(async (target) => {
        const writable = view && !(view.entries instanceof Fault) && !view.refusals.has(target.at.namespace);
        return { ...target, found: writable ? await limit(() => written.find(target.at)) : undefined };
      }),
    );
    const strays = written.strays(
      ownerOf(KMS_SECRETS, parent),
      targets.map(({ at }) => at),
    );
    return { parent, seen, targets, strays, workloads: workloads.count(placesOf(parent)), digest, now };
  }

  return {
    name: 'kmssecret',
    resource: KMS_SECRETS,
    schema: KMSSecret,
    childKinds: [],
    parents,
    watches: [
      (changed) => workloads.onUse((places) => changed(places.flatMap((place) => byTarget.under(place)))),
      (changed) => written.onChange(KMS_SECRETS, changed),
    ],
    fingerprint: (parent) => follower.fingerprint(parent),
    jobs: [follower],
    fetch,
    decide: syncKms,
  };
}
