import { hash } from 'node:crypto';
import { isFault } from '../../api/fault.ts';
import { readyOf, timestampOf } from '../../api/kinds/kind.ts';
import type { Manifest } from '../../api/kube/object.ts';
import { EVENTS, type Resource } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { logFault } from '../../platform/log.ts';
import type { EventEffect, Parent } from './controller.ts';

export const normal = (reason: string, message: string): EventEffect => ({
  effect: 'event',
  type: 'Normal',
  reason,
  message,
});
export const warning = (reason: string, message: string): EventEffect => ({
  ...normal(reason, message),
  type: 'Warning',
});

/** The Event for a change of `Ready`. A change to Unknown gets none. */
export function transitionOf(before: Parent['status'], after: Parent['status']): EventEffect[] {
  const [was, is] = [readyOf(before), readyOf(after)];
  if (!is || is.status === 'Unknown' || (was?.status === is.status && was.reason === is.reason)) return [];
  return [(is.status === 'True' ? normal : warning)(is.reason, is.message)];
}

function eventOf({ type, reason, message }: EventEffect, about: Resource, parent: Parent, now: Date): Manifest {
  const { name, namespace, uid } = parent.metadata;
  // A hook can be called twice with one cached status. The Event then has the same name, and is created once.
  const id = hash('sha256', JSON.stringify([uid, parent.status, reason, message])).slice(0, 16);
  return {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${id}`, namespace: namespace || 'default' },
    involvedObject: { apiVersion: about.apiVersion, kind: about.kind, name, namespace, uid },
    type,
    reason,
    message: message.slice(0, 1000),
    source: { component: 'hsm-secrets' },
    firstTimestamp: timestampOf(now),
    lastTimestamp: timestampOf(now),
    count: 1,
  };
}

/** Resolves to whether all were recorded. */
export async function recordEvents(
  kube: Pick<Kube, 'create'>,
  events: EventEffect[],
  about: Resource,
  parent: Parent,
  now: Date,
): Promise<boolean> {
  const results = await Promise.allSettled(
    events.map((event) => kube.create(EVENTS, eventOf(event, about, parent, now))),
  );
  // A namespace that is being deleted takes no new Events.
  const failure = results.find((result) => result.status === 'rejected' && !isFault(result.reason, 'NotFound'));
  if (failure?.status === 'rejected')
    logFault(failure.reason, 'an Event failed', { [about.kind]: keyOf(parent.metadata) });
  return !failure;
}
