import { matcherOf } from '../../../api/glob.ts';
import { sourcesOf } from '../../../api/kinds/delivery.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import { keyOf } from '../../../api/names.ts';
import { Index } from '../../../platform/index-by.ts';
import type { Changed } from '../../../platform/pool/link.ts';
import { idOf } from '../../../platform/pool/view.ts';
import { type Delivering, signalOf } from '../../providers/hsm/gather.ts';
import type { Pools } from '../../providers/hsm/pools.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import type { Informer } from '../../runtime/informers.ts';
import type { Stored } from '../../../api/kube/object.ts';
import type { Resource } from '../../../api/kube/resource.ts';
import type { Written } from '../../delivery/written.ts';
import { ownerOf } from '../../runtime/children.ts';

/**
 * A restarting agent would turn each of its pool's objects to False and back, at six writes each. So where there are
 * more than a few, an outage must last before they hear of it. The HSMPool and the metrics show it at once.
 */
const OUTAGE_GRACE = { above: 100, seconds: 30 };

/** The part of a parent's signal that is about its targets. */
export const targetSignal = (written: Written, resource: Resource, parent: Stored): string =>
  `\n${written.signal(ownerOf(resource, parent))}`;

type Check = (keys: Iterable<string>) => void;

/** Everything about the pools that can change what a parent gets, apart from the secrets themselves. */
function situationOf(pools: Pools): string {
  return JSON.stringify(
    pools.active.map(({ metadata }) => {
      const { view, outage } = pools.clientOf(metadata)?.state ?? {};
      const members = view?.members.map((member) => [
        idOf(member),
        member.node,
        member.state.damaged,
        member.state.identities,
      ]);
      return [metadata.uid, metadata.generation, metadata.annotations, outage, view?.roster, members];
    }),
  );
}

/** Wakes the parents of one kind that a change affects, and on starting, those that are behind. */
export function wakeDelivering<P extends Delivering>(
  { pools, hsm, written, digest, leader, metrics }: Dependencies,
  parents: Informer<P>,
  ownSignal: (parent: P) => string = () => '',
): Required<Pick<Controller<P, unknown>, 'parents' | 'watches' | 'fingerprint'>> {
  const { resource } = parents;
  const [byPath, byGlob] = [new Index(), new Index()];
  /** When each parent's path changed, until it has caught up. */
  const changedAt = new Map<string, number>();

  const fingerprint = (parent: P): string =>
    digest(parent.metadata, signalOf(hsm, parent) + targetSignal(written, resource, parent) + ownSignal(parent));
  const news = (parent: P): boolean =>
    !!parent.status?.observedSource && fingerprint(parent) !== parent.status.observedSource;

  function measure(key: string, parent: P | undefined): void {
    const [since, ready] = [changedAt.get(key), readyOf(parent?.status)];
    if (since === undefined || ready?.status === 'Unknown' || (parent && news(parent))) return;
    changedAt.delete(key);
    if (ready?.reason === 'InSync') metrics.deliveryDelay.observe((performance.now() - since) / 1000);
  }

  parents.subscribe((key, current, previous) => {
    const termsOf = (parent: P | undefined, field: 'path' | 'glob'): string[] =>
      parent ? sourcesOf(parent).flatMap((source) => source[field] ?? []) : [];
    byPath.move(key, termsOf(previous, 'path'), termsOf(current, 'path'));
    byGlob.move(key, termsOf(previous, 'glob'), termsOf(current, 'glob'));
    measure(key, current);
  });

  let situation = situationOf(pools);
  let grace: NodeJS.Timeout | undefined;
  function onSituation(check: Check): void {
    const before = situation;
    situation = situationOf(pools);
    if (situation === before) return;
    const all = [...parents.items].map(([key, { spec }]) => ({
      key,
      cut: pools.find(spec.deviceRef)?.client.state.outage,
    }));
    const held = all.filter(({ cut }) => cut).length > OUTAGE_GRACE.above;
    check(all.flatMap(({ key, cut }) => (held && cut ? [] : key)));
    if (held) {
      grace ??= setTimeout(() => {
        grace = undefined;
        check(parents.items.keys());
      }, 1000 * OUTAGE_GRACE.seconds).unref();
    } else {
      clearTimeout(grace);
      grace = undefined;
    }
  }

  function onPoolChange(changed: Changed, check: Check): void {
    if (changed === 'everything') return onSituation(check);
    const globs = byGlob.terms().filter((glob) => changed.some((path) => matcherOf(glob)(path)));
    const keys = [...changed.flatMap((path) => byPath.under(path)), ...globs.flatMap((glob) => byGlob.under(glob))];
    for (const parent of keys.flatMap((key) => parents.items.get(key) ?? [])) {
      if (leader.leads && !changedAt.has(keyOf(parent.metadata)) && news(parent))
        changedAt.set(keyOf(parent.metadata), performance.now());
    }
    return check(keys);
  }
  return {
    parents,
    fingerprint,
    watches: [
      (check) => written.onChange(resource, check),
      (check) => pools.on('change', (changed) => onPoolChange(changed, check)),
    ],
  };
}
