import pLimit from 'p-limit';
import { Fault } from '../../../api/fault.ts';
import { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { KMS_SECRETS } from '../../../api/kube/resource.ts';
import { Index } from '../../../platform/index-by.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import { placeKey } from '../../delivery/target.ts';
import type { Written } from '../../delivery/written.ts';
import { Follower } from '../remote/follower.ts';
import type { Remote } from '../remote/remote.ts';
import type { Workloads } from '../../controllers/restart/workloads.ts';
import type { Setup, Started } from '../../runtime/setup.ts';
import { ownerOf } from '../../runtime/children.ts';
import { hookOf } from '../../runtime/shell.ts';
import { kmsPlanner } from './plan.ts';
import { type KmsInputs, syncKms } from './sync.ts';
import { type KmsTarget, targetsOf } from './targets.ts';

function listed(parent: KMSSecret | undefined): KmsTarget[] {
  const targets = parent ? targetsOf(parent) : [];
  return targets instanceof Fault ? [] : targets;
}

/** Only what has been delivered counts, so that no one learns of another namespace's workloads. */
const placesOf = (parent: KMSSecret | undefined): string[] => parent?.status?.targets?.map(placeKey) ?? [];

export async function startKms(
  setup: Setup,
  { remote, written, workloads }: { remote: Remote; written: Written; workloads: Workloads },
): Promise<Started & { parents: Watch<KMSSecret> }> {
  const { kube, digest } = setup;
  const parents = new Watch(kube, { resource: KMS_SECRETS, schema: KMSSecret });
  const follower = new Follower(setup, {
    resource: KMS_SECRETS,
    parents,
    plan: kmsPlanner(remote),
    ownSignal: (parent) => `${written.signal(ownerOf(KMS_SECRETS, parent))} ${workloads.count(placesOf(parent))}`,
  });
  const byTarget = new Index();
  parents.subscribe((key, current, previous) => byTarget.move(key, placesOf(previous), placesOf(current)));
  workloads.onUse((places) => follower.waker.check(places.flatMap((place) => byTarget.under(place))));
  written.onChange(KMS_SECRETS, (keys) => follower.waker.check(keys));
  await parents.synced;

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

  const controller = {
    name: 'kmssecret',
    resource: KMS_SECRETS,
    schema: KMSSecret,
    childKinds: [],
    fetch,
    decide: syncKms,
  };
  return {
    hooks: [hookOf(controller, kube)],
    kinds: { KMSSecret: parents.items },
    wakeAll: () => follower.followAll(),
    parents,
  };
}
