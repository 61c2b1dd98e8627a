// From a change that an agent streams to the parents that it may affect.
import { matcherOf } from '../../../api/glob.ts';
import { sourcesOf } from '../../../api/kinds/delivery.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import { idOf } from '../../../platform/pool/view.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { Index } from '../../runtime/informer-index.ts';
import type { Informer } from '../../runtime/informers.ts';
import type { Leader } from '../../runtime/leader.ts';
import { lineageOf } from './lineage.ts';
import type { Pools } from './pools.ts';
import { type HsmParent, requestFor } from './read-sources.ts';
import type { HsmSource } from './source.ts';

/**
 * A restarting agent would turn each of its pool's objects to False and back, at six writes each. So with more than
 * this many objects, an outage must last this long before they show it. The HSMPool and the metrics show it at once.
 */
export const OUTAGE_GRACE = { above: 100, seconds: 30 };

export interface ChangeDependencies {
  pools: Pools;
  hsm: HsmSource;
  leader: Leader;
  metrics: Pick<Metrics, 'deliveryDelay'>;
}

type Changed = (keys: Iterable<string>) => void;

/** Everything about the pools that can change what a parent gets, apart from the secrets themselves. */
function poolsFingerprint(pools: Pools): string {
  return JSON.stringify(
    pools.active.map((device) => {
      const { metadata } = device;
      const { view, outage } = pools.clientOf(metadata)?.state ?? {};
      const members = view?.members.map((member) => [
        idOf(member),
        member.node,
        member.state.damaged,
        member.state.identities,
      ]);
      const lineage = [pools.holdOf(device), lineageOf(pools.objectOf(device), view?.roster?.pool)];
      return [metadata.uid, metadata.generation, metadata.annotations, outage, view?.roster, members, lineage];
    }),
  );
}

/** Reports every parent when a pool's tokens, grants or health change. */
function watchPoolStates(pools: Pools, parents: ReadonlyMap<string, HsmParent>, changed: Changed): void {
  let fingerprint = poolsFingerprint(pools);
  let grace: NodeJS.Timeout | undefined;
  pools.on('change', (what) => {
    if (what !== 'everything') return;
    const before = fingerprint;
    fingerprint = poolsFingerprint(pools);
    if (fingerprint === before) return;
    const all = [...parents].map(([key, { spec }]) => ({ key, down: pools.find(spec.deviceRef)?.client.state.outage }));
    const delayed = all.filter(({ down }) => down).length > OUTAGE_GRACE.above;
    changed(all.flatMap(({ key, down }) => (delayed && down ? [] : key)));
    if (delayed) {
      grace ??= setTimeout(() => {
        grace = undefined;
        changed(parents.keys());
      }, 1000 * OUTAGE_GRACE.seconds).unref();
    } else {
      clearTimeout(grace);
      grace = undefined;
    }
  });
}

/** Starts the read that a parent's sync will need, while its requeue is on the way through Metacontroller. */
function readAhead(hsm: HsmSource, parent: HsmParent, changed: string[]): void {
  const source = sourcesOf(parent).find(({ path }) => path !== undefined && changed.includes(path));
  if (source?.path === undefined) return;
  const request = requestFor(parent, source.path, source.version);
  // The sync reads again after a failure, and reports it.
  hsm.withLimiter(request, (acquire) => hsm.fetch({ ...request, acquire })).catch(() => undefined);
}

export function watchPools<P extends HsmParent>(
  { pools, hsm, leader, metrics }: ChangeDependencies,
  parents: Informer<P>,
  changed: Changed,
  isStale: (parent: P) => boolean,
): void {
  const byPath = new Index(parents, (parent) => sourcesOf(parent).flatMap(({ path }) => path ?? []));
  const byGlob = new Index(parents, (parent) => sourcesOf(parent).flatMap(({ glob }) => glob ?? []));
  /** For the delay metric: when a path of each parent changed, until the parent has caught up. */
  const changedAt = new Map<string, number>();

  function measureDelay(key: string, parent: P | undefined): void {
    const [since, ready] = [changedAt.get(key), readyOf(parent?.status)];
    if (since === undefined || ready?.status === 'Unknown' || (parent && isStale(parent))) return;
    changedAt.delete(key);
    if (ready?.reason === 'InSync') metrics.deliveryDelay.observe((performance.now() - since) / 1000);
  }

  parents.subscribe(measureDelay);
  watchPoolStates(pools, parents.items, changed);
  pools.on('change', (paths) => {
    if (paths === 'everything') return;
    const globs = byGlob.terms().filter((glob) => paths.some((path) => matcherOf(glob)(path)));
    const keys = [...byPath.keys(paths), ...byGlob.keys(globs)];
    let first: P | undefined;
    for (const key of leader.leads ? keys : []) {
      const parent = parents.items.get(key);
      if (!parent || changedAt.has(key) || !isStale(parent)) continue;
      changedAt.set(key, performance.now());
      first ??= parent;
    }
    changed(keys);
    if (first) readAhead(hsm, first, paths);
  });
}
