import { type Fault, stalls } from '../../api/fault.ts';
import { type Condition, isNew, readyOf, timestampOf } from '../../api/kinds/kind.ts';
import { delayAtAge } from '../../platform/jobs/backoff.ts';
import type { Parent } from './controller.ts';

export type Verdict = Pick<Condition, 'status' | 'reason' | 'message'>;

export const passing = (reason: string, message: string): Verdict => ({ status: 'True', reason, message });
export const failing = ({ reason, message }: Fault): Verdict => ({ status: 'False', reason, message });

/** Keeps the time of the last transition, so that an unchanged verdict is an unchanged status. */
export function condition(parent: Parent, type: string, verdict: Verdict, now: Date): Condition {
  const before = parent.status?.conditions?.find((other) => other.type === type);
  return {
    type,
    ...verdict,
    lastTransitionTime:
      before?.status === verdict.status && !isNew(parent.status) ? before.lastTransitionTime : timestampOf(now),
    observedGeneration: parent.metadata.generation,
  };
}

/** `Ready`, and beside it `Stalled` where waiting cannot help, which tells Flux to stop waiting. */
export function readiness(parent: Parent, verdict: Verdict, now: Date): Condition[] {
  const stalled = verdict.status === 'False' && stalls(verdict.reason);
  return [
    condition(parent, 'Ready', verdict, now),
    ...(stalled ? [condition(parent, 'Stalled', { ...verdict, status: 'True' }, now)] : []),
  ];
}

/** Soon after a fault appears, and less often the longer it has lasted. */
export function backoff(parent: Parent, now: Date): number {
  const ready = readyOf(parent.status);
  const ageMs = ready?.status === 'False' ? now.getTime() - Date.parse(ready.lastTransitionTime) : 0;
  return Math.round(delayAtAge(ageMs, { firstMs: 1000, longestMs: 30_000, factor: 1.1 })) / 1000;
}

export const recheckFor = (fault: Fault, parent: Parent, now: Date): number | undefined =>
  fault.retry === 'retry' ? backoff(parent, now) : undefined;
