import { hash } from 'node:crypto';
import pLimit from 'p-limit';
import { isFault } from '../../api/fault.ts';
import { readyOf, timestampOf } from '../../api/kinds/kind.ts';
import type { Manifest } from '../../api/kube/object.ts';
import { EVENTS, type Resource } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { logFault } from '../../platform/log.ts';
import type { Effect, Parent } from './controller.ts';

type EventEffect = Extract<Effect, { effect: 'event' }>;

export type EffectApi = Pick<Kube, 'create' | 'patch' | 'delete'>;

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

async function runEffect(kube: EffectApi, effect: Effect, about: Resource, parent: Parent, now: Date): Promise<void> {
  if (effect.effect === 'event') {
    await kube.create(EVENTS, eventOf(effect, about, parent, now)).catch((error: unknown) => {
      // A namespace that is being deleted takes no new Events.
      if (!isFault(error, 'NotFound')) throw error;
    });
  } else if (effect.effect === 'create') {
    await kube.create(effect.resource, effect.manifest);
  } else if (effect.effect === 'delete') {
    await kube.delete(effect.resource, effect.target, effect.target.resourceVersion);
  } else {
    const { resource, target, patch } = effect;
    await kube.patch(resource, target, {
      ...patch,
      metadata: { ...patch.metadata, resourceVersion: target.resourceVersion },
    });
  }
}

/** Runs the writes, and the Events only if those all went through. It resolves to whether everything did. */
export async function runEffects(
  kube: EffectApi,
  effects: Effect[],
  about: Resource,
  parent: Parent,
  now: Date,
): Promise<boolean> {
  if (effects.length === 0) return true;
  let refusal: string | undefined;
  const attempt = (effect: Effect): Promise<boolean> =>
    runEffect(kube, effect, about, parent, now).then(
      () => true,
      (error: unknown) => {
        if (!isFault(error, 'Conflict', 'NotFound'))
          refusal ??= logFault(error, 'an effect failed', { [about.kind]: keyOf(parent.metadata) }).message;
        return false;
      },
    );
  const limit = pLimit(8);
  const all = async (some: Effect[]): Promise<boolean> =>
    (await Promise.all(some.map((effect) => limit(attempt, effect)))).every(Boolean);
  const events = effects.filter(({ effect }) => effect === 'event');
  if (await all(effects.filter((effect) => !events.includes(effect)))) return all(events);
  if (refusal) await attempt(warning('WriteFailed', refusal));
  return false;
}
