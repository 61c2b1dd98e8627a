// The one delivery: the next step for each of a parent's targets, whatever the kind and the provider.
import { Fault } from '../../api/fault.ts';
import type { Manifest } from '../../api/kube/object.ts';
import { keyOf } from '../../api/names.ts';
import { echoOf } from '../runtime/children.ts';
import type { Effect, Refusals } from '../runtime/controller.ts';
import { isCopy, releaseOf, writeChild } from './child-writer.ts';
import { withdraw, writeByEffect } from './effect-writer.ts';
import type { Shape } from './shape.ts';
import { isChildOf, type Owner, wantsChild } from './ownership.ts';
import { dataPatch, type FoundTarget, isEmpty, placeKey, type Step, type Target } from './target.ts';

/** So that a hook answers in time. Each write requeues the parent, which then does the rest. */
const WRITES_PER_SYNC = 250;

/** A parent's objects, as `fetchTargets` found them. */
export interface Targets<T extends FoundTarget = FoundTarget> {
  owner: Owner;
  targets: T[];
  /** Children that the spec no longer names. */
  formerChildren: Target[];
  /** Objects written by effects that the spec no longer names. */
  orphanedTargets: Target[];
  /** The writes of this sync that the API server has refused. */
  refusals?: Refusals;
}

/** What a target is to hold. A fault leaves it as it is, as `keep` does. */
export type Desired = Shape | Fault | 'keep' | 'remove';

/** `delivered` means that the target was seen to hold its shape, not that a write was sent. */
type TargetState = 'delivered' | 'writing' | 'kept' | 'removed' | Fault;

interface Delivery {
  /** In the order of the targets. */
  states: TargetState[];
  /** The part of a hook's decision that writes. */
  writes: { children: Manifest[]; kept: Manifest[]; effects: Effect[]; leave: boolean };
}

export const allDelivered = (states: TargetState[]): boolean => states.every((state) => state === 'delivered');

interface Outcome extends Partial<Step> {
  state: TargetState;
  /** Metacontroller deletes a child that a hook leaves out, so one that must stay is returned as it is. */
  retained?: Target;
}

/** A target to which admission only adds, as a CA injector does, holds all that it should. */
function refusedState({ at, found }: FoundTarget, shape: Shape, refusal: Fault): TargetState {
  if (refusal.reason === 'Contested') return refusal;
  if (refusal.reason !== 'Mutated')
    return new Fault('WriteFailed', `${at.kind} ${keyOf(at)} cannot be written: ${refusal.message}`);
  return found && isEmpty(dataPatch(found, shape.data, [])) ? 'delivered' : refusal;
}

function outcomeOf({ owner, refusals }: Targets, target: FoundTarget, desired: Desired): Outcome {
  const { found } = target;
  const retained = found && isChildOf(owner, found) ? found : undefined;
  if (desired === 'keep') return { state: 'kept', retained };
  if (desired instanceof Fault) return { state: desired, retained };
  if (desired === 'remove')
    return { state: 'removed', effects: found && !retained ? withdraw(owner, found, true) : [] };
  const refusal = refusals?.get(placeKey(target.at));
  if (refusal) return { state: refusedState(target, desired, refusal), retained };

  const step = (wantsChild(owner, target) ? writeChild : writeByEffect)(owner, target, desired);
  if (step instanceof Fault) return { state: step, retained };
  return { ...step, state: step.done ? 'delivered' : 'writing', retained: step.child ? undefined : retained };
}

/**
 * Each target is written on its own, so one that fails stops no other. After a rename the old object stays until the
 * new one is delivered. `mayPrune` can remove an orphaned target sooner.
 */
export function deliver<T extends FoundTarget>(
  found: Targets<T>,
  desiredFor: (target: T, index: number) => Desired,
  mayPrune: (states: TargetState[], orphan: Target) => boolean = allDelivered,
): Delivery {
  const { owner, targets, orphanedTargets } = found;
  const formerChildren = found.formerChildren.filter((child) => isChildOf(owner, child));
  const copies = formerChildren.filter((child) => isCopy(owner, child));
  const outcomes = targets.map((target, index) => outcomeOf(found, target, desiredFor(target, index)));
  const states = outcomes.map(({ state }) => state);
  const finished = states.every((state) => state === 'delivered' || state === 'removed');
  const kept = [...outcomes.flatMap(({ retained }) => retained ?? []), ...(finished ? [] : formerChildren)];
  const effects = [
    ...copies.map((copy) => releaseOf(owner, copy)),
    ...outcomes.flatMap((outcome) => outcome.effects ?? []),
    ...orphanedTargets.flatMap((orphan) => (mayPrune(states, orphan) ? withdraw(owner, orphan, false) : [])),
  ];
  return {
    states,
    writes: {
      children: outcomes.flatMap(({ child }) => child ?? []),
      kept: kept.map((child) => echoOf({ apiVersion: 'v1', ...child })),
      effects: effects.slice(0, WRITES_PER_SYNC),
      // An effect is changing or releasing a child. Metacontroller would apply any answer, and so undo that.
      leave: copies.length > 0 || outcomes.some(({ state, retained }) => state === 'writing' && retained),
    },
  };
}
