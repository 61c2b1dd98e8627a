import type { Kube } from '../../platform/kube/client.ts';
import type { AnyController, Parent } from './controller.ts';
import type { EffectApi } from './effects.ts';
import { type Hook, hookOf } from './hook.ts';
import type { Informer } from './informers.ts';
import type { Leader } from './leader.ts';
import { Requeuer } from './requeuer.ts';

/** Nothing if the parent's last answer still holds. Otherwise a name for the change that it has yet to see. */
function pendingChange(controller: AnyController, parent: Parent): string | undefined {
  const recorded = controller.recordedFingerprint
    ? controller.recordedFingerprint(parent)
    : parent.status?.observedSource;
  // A parent that has never been answered is in Metacontroller's queue already.
  const current = recorded ? controller.fingerprint?.(parent) : undefined;
  if (current === undefined || current === recorded) return undefined;
  // A fingerprint of the answer itself can go A, B, A between two checks, and the second A is a new change.
  return controller.recordedFingerprint ? `${recorded} ${current}` : current;
}

function debounced(ms: number, act: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  return () => {
    timer ??= setTimeout(() => {
      timer = undefined;
      act();
    }, ms).unref();
  };
}

/** Runs the jobs of the parents in one informer, and requeues the stale ones. It gives the function that checks some. */
function follow(
  controller: AnyController,
  { resource, items }: Informer<Parent>,
  kube: Pick<Kube, 'patch'>,
  leader: Leader,
): { check: (keys?: Iterable<string>) => void; update: (key: string) => void } {
  const requeuer = new Requeuer({
    kube,
    resource,
    parents: items,
    leads: () => leader.leads,
    pendingChange: (parent) => pendingChange(controller, parent),
  });
  const checkNow = (keys: Iterable<string> = items.keys()): void => requeuer.check(keys);
  const check = controller.debounceMs ? debounced(controller.debounceMs, checkNow) : checkNow;
  function update(key: string): void {
    const parent = items.get(key);
    const active = leader.leads && !parent?.metadata.deletionTimestamp ? parent : undefined;
    for (const jobs of controller.jobs ?? []) jobs.update(key, active, () => check([key]));
  }
  return { check, update };
}

/** Starts all that a controller declares, and gives its hook. Every informer must have listed its objects by now. */
export function startController(controller: AnyController, kube: EffectApi, leader: Leader): Hook {
  const checks = [controller.parents ?? []].flat().map((parents) => {
    const { check, update } = follow(controller, parents, kube, leader);
    let started = false;
    // What is there at the start is checked in one call, which makes it a bulk requeue.
    function resync(): void {
      for (const key of parents.items.keys()) update(key);
      check();
    }
    parents.subscribe((key) => {
      if (!started) return;
      update(key);
      check([key]);
    });
    started = true;
    leader.on('change', resync);
    resync();
    return check;
  });
  for (const watch of controller.watches ?? []) watch((keys) => checks.forEach((check) => check(keys)));
  return hookOf(controller, kube);
}
