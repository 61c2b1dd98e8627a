// One sync of one parent: fetch, decide, and make the decision's writes. `hook.ts` turns the result into an answer.
import { Fault, parse } from '../../api/fault.ts';
import type { CommonStatus } from '../../api/kinds/kind.ts';
import { KubeObject } from '../../api/kube/object.ts';
import type { SyncRequest } from '../../api/wire/hook.ts';
import { isOvertaken } from '../../platform/kube/compare-and-set.ts';
import { renderOnThread, withTemplates } from '../template/offload.ts';
import { guard } from './children.ts';
import type { Controller, Decision, Parent, Refusals, WriteEffect } from './controller.ts';
import { type EffectApi, runWrites, subjectOf } from './effects.ts';
import { hooksApplySecrets, withoutValues } from './shared-engine.ts';
import type { WorkerShare } from './worker-share.ts';

export interface SyncCall<P> {
  request: SyncRequest;
  parent: P;
  now: Date;
  /** False once Metacontroller has given up on this call. */
  isWaiting?: () => Promise<boolean>;
}

interface Synced<Write> {
  decision: Decision<CommonStatus, Write>;
  /** The children in the request. */
  observed: KubeObject[];
  /** Why writes failed that the decision still asks for, having been told of the refusals. */
  failures: Fault[];
}

const objectsIn = (byKind: Record<string, Record<string, unknown>> | null | undefined): KubeObject[] =>
  Object.values(byKind ?? {})
    .flatMap((byName) => Object.values(byName))
    .map((object) => parse(KubeObject, object, 'an object of the request'));

const writesIn = ({ effects = [] }: Decision<unknown, unknown>): WriteEffect[] =>
  effects.filter((each) => each.effect !== 'event');

export async function syncParent<P extends Parent, Inputs, Write>(
  controller: Controller<P, Inputs, Write>,
  kube: EffectApi,
  share: WorkerShare,
  { request, parent, now, isWaiting }: SyncCall<P>,
): Promise<Synced<Write>> {
  const { name, resource, childKinds = [], childNamespace } = controller;
  const [{ namespace }, observed] = [parent.metadata, objectsIn(request.children)];

  /** An abandoned call may be older than one that has been answered since. */
  async function requireCaller(): Promise<void> {
    if ((await isWaiting?.()) === false) throw new Fault('RateLimited', 'Metacontroller has given up on the call');
  }
  const slowly = <T>(work: () => Promise<T>): Promise<T> => share.hold(namespace, () => requireCaller().then(work));

  async function decide(inputs: Inputs, refusals?: Refusals): Promise<Decision<CommonStatus, Write>> {
    const decided = await withTemplates(
      () => controller.decide(inputs, refusals),
      (task) => slowly(() => renderOnThread(namespace, task)),
    );
    guard([...(decided.children ?? []), ...(decided.kept ?? [])], childKinds, childNamespace ?? namespace);
    return hooksApplySecrets(request) ? withoutValues(decided, observed, resource, parent) : decided;
  }

  let inputs = await controller.fetch(parent, observed, now, objectsIn(request.related));
  let decision = await decide(inputs);
  const { write } = decision;
  if (write !== undefined && controller.write) {
    inputs = await slowly(controller.write.bind(controller, write, inputs));
    decision = await decide(inputs);
  }
  if (decision.write !== undefined)
    throw new Fault('Internal', `the ${name} controller asked for a write that it did not make`);

  const writes = writesIn(decision);
  if (writes.length > 0) await requireCaller();
  const failed = await runWrites(kube, parent, writes);
  const refusals = new Map([...failed].filter(([, fault]) => !isOvertaken(fault)));
  if (refusals.size > 0) {
    decision = await decide(inputs, refusals);
    const tried = new Set(writes.map(subjectOf));
    const untried = writesIn(decision).filter((each) => !tried.has(subjectOf(each)));
    for (const [subject, fault] of await runWrites(kube, parent, untried)) failed.set(subject, fault);
  }
  return { decision, observed, failures: writesIn(decision).flatMap((each) => failed.get(subjectOf(each)) ?? []) };
}
