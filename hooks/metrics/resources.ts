import type { Registry } from 'prom-client';
import { readyOf } from '../../api/kinds/kind.ts';
import { derivedGauge, type Sample } from '../../platform/metrics.ts';
import type { AnyController, Parent } from '../runtime/controller.ts';
import type { Informer } from '../runtime/informers.ts';

/** An outage makes every HSMSecret fail at once, and must not become a series for each. */
const MOST_NAMED = 100;

/** Counts each kind's objects by state, and names only those that are not Ready. */
export function measureResources(registry: Registry, controllers: AnyController[]): void {
  // A controller of several kinds decorates objects whose status is not ours.
  const informers = (): Informer<Parent>[] =>
    controllers.flatMap(({ parents }) => (Array.isArray(parents) ? [] : (parents ?? [])));
  const states = (): { kind: string; parent: Parent; ready: string; reason: string }[] =>
    informers().flatMap(({ resource: { kind }, items }) =>
      [...items.values()].map((parent) => {
        const { status = 'Unknown', reason = 'New' } = readyOf(parent.status) ?? {};
        return { kind, parent, ready: status, reason };
      }),
    );

  derivedGauge(
    registry,
    'hsm_secrets_resources',
    'Objects by kind, and by the status and reason of Ready.',
    ['kind', 'ready', 'reason'],
    () => {
      const counts = new Map<string, Sample>();
      for (const { kind, ready, reason } of states()) {
        const key = `${kind} ${ready} ${reason}`;
        counts.set(key, [{ kind, ready, reason }, (counts.get(key)?.[1] ?? 0) + 1]);
      }
      return [...counts.values()];
    },
  );

  const help = `1 for each object that is not Ready, up to ${MOST_NAMED}.`;
  // Prometheus gives the labels "namespace" and "pod" to the target.
  derivedGauge(registry, 'hsm_secrets_resource_not_ready', help, ['kind', 'object', 'reason'], () =>
    states()
      .filter(({ ready }) => ready !== 'True')
      .slice(0, MOST_NAMED)
      .map(({ kind, reason, parent: { metadata } }) => [
        { kind, reason, object: `${metadata.namespace}/${metadata.name}` },
        1,
      ]),
  );
}
