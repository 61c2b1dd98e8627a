import type { z } from 'zod';
import { matcherOf } from '../../../api/glob.ts';
import { sourcesOf } from '../../../api/kinds/delivery.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import type { Resource } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import { Index } from '../../../platform/index-by.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import { idOf } from '../../../platform/pool/view.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { Waker, type Woken } from '../../runtime/waker.ts';
import { type Delivering, signalOf } from '../../providers/hsm/gather.ts';
import type { Pools } from '../../providers/hsm/pools.ts';
import { type Supplies, targetSignal } from './controller.ts';

/**
 * A restarting agent would turn each of its pool's objects to False and back, at six writes each. So where there are
 * more than a few, an outage must last before they hear of it. The HSMPool and the metrics show it at once.
 */
const OUTAGE_GRACE = { above: 100, seconds: 30 };

export interface Waking extends Supplies {
  pools: Pools;
  leads: () => boolean;
  metrics: Pick<Metrics, 'deliveryDelay'>;
}

const NONE = Object.freeze({});

/** Drops the long fields that only a hook needs, since there may be tens of thousands. */
export function slim<P extends Delivering>(parent: P): P {
  const { metadata, spec, status } = parent;
  const sources = spec.sources?.map((source) => ({ ...source, sealed: source.sealed && {} }));
  const conditions = status?.conditions?.map((condition) => ({ ...condition, message: '' }));
  return {
    ...parent,
    metadata: { ...metadata, labels: NONE, annotations: NONE },
    spec: { ...spec, sources, template: undefined },
    status: status && { ...status, conditions, revision: undefined, hsmChecksum: undefined, lastError: undefined },
  };
}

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
  waking: Waking,
  resource: Resource,
  schema: z.ZodType<P>,
  ownSignal: (parent: P) => string = () => '',
): Woken<P> {
  const { kube, pools, hsm, written, digest, leads, metrics } = waking;
  const [byPath, byGlob] = [new Index(), new Index()];
  /** When each parent's path changed, until it has caught up. */
  const changedAt = new Map<string, number>();

  function news(parent: P): string | undefined {
    // One that has never been synced is in Metacontroller's queue already.
    if (!parent.status?.observedSource) return undefined;
    const signal = digest(
      parent.metadata,
      signalOf(hsm, parent) + targetSignal(written, resource, parent) + ownSignal(parent),
    );
    return signal === parent.status.observedSource ? undefined : signal;
  }

  function measure(key: string, parent: P | undefined): void {
    const [since, ready] = [changedAt.get(key), readyOf(parent?.status)];
    if (since === undefined || ready?.status === 'Unknown' || (parent && news(parent))) return;
    changedAt.delete(key);
    if (ready?.reason === 'InSync') metrics.deliveryDelay.observe((performance.now() - since) / 1000);
  }

  const parents: Watch<P> = new Watch(kube, { resource, schema });
  const waker = new Waker({ kube, resource, parents: parents.items, leads, news });
  parents.subscribe((key, current, previous) => {
    const termsOf = (parent: P | undefined, field: 'path' | 'glob'): string[] =>
      parent ? sourcesOf(parent).flatMap((source) => source[field] ?? []) : [];
    byPath.move(key, termsOf(previous, 'path'), termsOf(current, 'path'));
    byGlob.move(key, termsOf(previous, 'glob'), termsOf(current, 'glob'));
    measure(key, current);
    waker.check([key]);
  });
  written.onChange(resource, (keys) => waker.check(keys));

  let situation = situationOf(pools);
  let grace: NodeJS.Timeout | undefined;
  function onSituation(): void {
    const before = situation;
    situation = situationOf(pools);
    if (situation === before) return;
    const all = [...parents.items].map(([key, { spec }]) => ({
      key,
      cut: pools.find(spec.deviceRef)?.client.state.outage,
    }));
    const held = all.filter(({ cut }) => cut).length > OUTAGE_GRACE.above;
    waker.check(all.flatMap(({ key, cut }) => (held && cut ? [] : key)));
    if (held) {
      grace ??= setTimeout(() => {
        grace = undefined;
        waker.check(parents.items.keys());
      }, 1000 * OUTAGE_GRACE.seconds).unref();
    } else {
      clearTimeout(grace);
      grace = undefined;
    }
  }

  pools.on('change', (changed) => {
    if (changed === 'everything') return onSituation();
    const globs = byGlob.terms().filter((glob) => changed.some((path) => matcherOf(glob)(path)));
    const keys = [...changed.flatMap((path) => byPath.under(path)), ...globs.flatMap((glob) => byGlob.under(glob))];
    for (const parent of keys.flatMap((key) => parents.items.get(key) ?? [])) {
      if (leads() && !changedAt.has(keyOf(parent.metadata)) && news(parent))
        changedAt.set(keyOf(parent.metadata), performance.now());
    }
    return waker.check(keys);
  });
  return { parents, waker };
}
