import { LRUCache } from 'lru-cache';
import { isFault, parse } from '../../api/fault.ts';
import { isNew, readyOf } from '../../api/kinds/kind.ts';
import { keyOf } from '../../api/names.ts';
import { type CustomizeAnswer, type SyncAnswer, SyncRequest } from '../../api/wire/hook.ts';
import { isOvertaken } from '../../platform/kube/compare-and-set.ts';
import { logFault } from '../../platform/log.ts';
import { covers, findChild } from './children.ts';
import type { Controller, Parent } from './controller.ts';
import { sameJson } from './digest.ts';
import type { EffectApi } from './effects.ts';
import { recordEvents, transitionOf, warning } from './events.ts';
import { NoChangeCache } from './no-change-cache.ts';
import { tokenBuckets } from './rate.ts';
import { type SyncCall, syncParent } from './sync.ts';
import { WorkerShare } from './worker-share.ts';

/** Every change requeues its parents, so this only bounds how long a lost requeue could matter. */
const IDLE_SECONDS = 6 * 3600;
const EFFECT_RETRY_SECONDS = 2;
/** Events that repeat a change of `Ready`, for each kind and type. Past this, a change shows in the status alone. */
export const EVENT_LIMIT = { perSecond: 2, burst: 200 };
/** Parents that were rate-limited come back at about this rate, and each within this time. */
export const RETURNS = { perSecond: 10, seconds: 30 };

type IsWaiting = SyncCall<unknown>['isWaiting'];
type HookAnswer = { code: 200; body: SyncAnswer } | { code: 429; retryAfter: number };

export interface Hook {
  name: string;
  sync(body: unknown, isWaiting?: IsWaiting): Promise<HookAnswer>;
  customize(body: unknown): CustomizeAnswer;
}

/** Answers Metacontroller for one controller: validates the request, syncs the parent, and records Events. */
export function hookOf<P extends Parent, Inputs, Write>(
  controller: Controller<P, Inputs, Write>,
  kube: EffectApi,
): Hook {
  const { name, resource, schema, childKinds } = controller;
  /** By uid. A cached status can lag by several writes, and would have one change announced once for each. */
  const announced = new LRUCache<string, string>({ max: 4096 });

  const noChange = new NoChangeCache();
  const share = new WorkerShare();
  const takeEvent = tokenBuckets(EVENT_LIMIT);
  /** By uid, the parents that have yet to come back from a RateLimited fault. */
  const rateLimited = new LRUCache<string, true>({
    max: RETURNS.perSecond * RETURNS.seconds,
    ttl: 2000 * RETURNS.seconds,
  });

  async function sync(body: unknown, isWaiting?: IsWaiting): Promise<HookAnswer> {
    const request = parse(SyncRequest, body, 'the request');
    const remembered = noChange.recall(request);
    if (remembered) return { code: 429, retryAfter: remembered };
    const parent = parse(schema, request.parent ?? request.object, `the ${resource.kind}`);
    rateLimited.delete(parent.metadata.uid);
    // Its children are the garbage collector's now.
    if (parent.metadata.deletionTimestamp) return { code: 429, retryAfter: IDLE_SECONDS };
    try {
      share.requireRoom(parent.metadata.namespace);
      return await answer({ request, parent, now: new Date(), isWaiting });
    } catch (error) {
      if (!isFault(error, 'RateLimited')) throw error;
      rateLimited.purgeStale();
      const { size } = rateLimited.set(parent.metadata.uid, true);
      return {
        code: 429,
        retryAfter: Math.ceil(Math.min(RETURNS.seconds, size / RETURNS.perSecond) * (1 - Math.random())),
      };
    }
  }

  async function answer(call: SyncCall<P>): Promise<HookAnswer> {
    const { request, parent, now } = call;
    const { decision, observed, failures } = await syncParent(controller, kube, share, call);
    const status = { ...decision.status, observedGeneration: parent.metadata.generation };
    const [written, kept] = [decision.children ?? [], decision.kept ?? []];
    const children = [...written, ...kept];

    const { effects = [], leave } = decision;
    const { uid } = parent.metadata;
    const { reason, message } = readyOf(status) ?? {};
    const verdict = `${reason} ${message}`;
    const events = leave || announced.get(uid) === verdict ? [] : transitionOf(parent.status, status);
    const refusal = failures.find((fault) => !isOvertaken(fault));
    if (refusal) logFault(refusal, 'an effect failed', { [resource.kind]: keyOf(parent.metadata) });
    // An Event tells of what was done, so it waits for the writes.
    const told =
      failures.length === 0
        ? [...effects.filter((each) => each.effect === 'event'), ...events.filter(({ type }) => takeEvent(type))]
        : [];
    if (refusal) told.push(warning('WriteFailed', refusal.message));
    const done =
      (await recordEvents(kube, told, controller.resourceOf?.(parent) ?? resource, parent, now)) &&
      failures.length === 0;
    if (done && events.length > 0) announced.set(uid, verdict);
    // A create does nothing if the object exists, and no watch of ours may see that object, so sync again.
    const again = leave || !done || effects.some(({ effect }) => effect === 'create');
    const recheck = again
      ? Math.min(decision.recheckSeconds ?? Infinity, EFFECT_RETRY_SECONDS)
      : decision.recheckSeconds;

    const childrenMatch =
      observed.length === children.length &&
      kept.every((child) => findChild(observed, child)) &&
      written.every((child) => covers(findChild(observed, child), child));
    // A 429 is Metacontroller's only way to hear "change nothing". Without a whole number of seconds it retries in a loop.
    if (leave || !decision.status || (childrenMatch && sameJson(status, parent.status))) {
      const retryAfter = Math.ceil((recheck ?? IDLE_SECONDS) * (0.8 + 0.2 * Math.random()));
      if (recheck === undefined && effects.length === 0) noChange.remember(request, retryAfter);
      return { code: 429, retryAfter };
    }
    // A decorator's write is dropped on a conflict, and not tried again.
    const resyncAfterSeconds = childKinds ? recheck : Math.min(recheck ?? Infinity, EFFECT_RETRY_SECONDS);
    // The child's creation brings the next sync. If that fails instead, the second answer says what is being tried.
    const creating =
      isNew(parent.status) && readyOf(status)?.status === 'Unknown' && written.length > 0 && !announced.has(uid);
    if (creating) announced.set(uid, 'New');
    return {
      code: 200,
      body: { status: (creating && parent.status) || status, ...(childKinds && { children }), resyncAfterSeconds },
    };
  }

  function customize(body: unknown): CustomizeAnswer {
    const parent = parse(schema, parse(SyncRequest, body, 'the request').parent, `the ${resource.kind}`);
    return {
      relatedResources: (controller.related?.(parent) ?? []).map((rule) => ({
        apiVersion: rule.resource.apiVersion,
        resource: rule.resource.plural,
        namespace: rule.namespace,
        names: [rule.name],
      })),
    };
  }

  return { name, sync, customize };
}
