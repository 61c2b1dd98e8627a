import { hash } from 'node:crypto';
import { z } from 'zod';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { jsonAnnotation } from '../../../api/kube/object.ts';
import type { Resource } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { Decision, Effect, Patch } from '../../runtime/controller.ts';
import { keyIdOf, sameJson } from '../../runtime/digest.ts';
import { normal } from '../../runtime/events.ts';
import { type Delivered, receiptPrefix } from '../../delivery/receipts.ts';
import type { Workload } from '../../delivery/workload.ts';

/** A restart waits until the data has been still this long, so a burst of changes gives one. */
const QUIET_SECONDS = 5;
/** Data that never stops changing restarts at this pace. */
const LONGEST_WAIT_SECONDS = 60;

export interface RestartInputs {
  workload: Workload;
  resource: Resource;
  delivered: Delivered[];
  now: Date;
}

const Baseline = z.record(z.string(), z.string());
type Baseline = z.infer<typeof Baseline>;

export const baselineOf = (workload: Workload): Baseline =>
  jsonAnnotation(workload, ANNOTATION.reloadBaseline, Baseline) ?? {};

/** A target that nothing delivers just now keeps its entries, since its Pods still have the data that they started with. */
export function currentOf(workload: Workload, delivered: Delivered[]): Baseline {
  const quiet = workload.uses
    .map(receiptPrefix)
    .filter((prefix) => !delivered.some(({ name }) => name.startsWith(prefix)));
  const kept = Object.entries(baselineOf(workload)).filter(([name]) => quiet.some((prefix) => name.startsWith(prefix)));
  return Object.fromEntries([...kept, ...delivered.map(({ name, checksum }) => [name, checksum])]);
}

/** The baseline is what the Pods started with. A new source, or a new digest key, updates it and restarts nothing. */
export function syncRestart({ workload, resource, delivered, now }: RestartInputs): Decision<never> {
  const { metadata } = workload;
  const [baseline, current] = [baselineOf(workload), currentOf(workload, delivered)];
  const changed = delivered.filter(({ name, checksum }) => {
    const before = baseline[name];
    return before !== undefined && before !== checksum && keyIdOf(before) === keyIdOf(checksum);
  });
  const patch = (annotations: Record<string, string | null>, more?: Patch): Effect[] => [
    { effect: 'patch', resource, target: metadata, patch: { metadata: { annotations }, ...more } },
  ];
  const upToDate = { [ANNOTATION.reloadBaseline]: JSON.stringify(current), [ANNOTATION.reloadPending]: null };
  const pending = metadata.annotations[ANNOTATION.reloadPending];
  if (changed.length === 0) return sameJson(baseline, current) && !pending ? {} : { effects: patch(upToDate) };

  const secondsSince = (time: string): number => (now.getTime() - Date.parse(time)) / 1000;
  // Times are cut to whole seconds.
  const wait = Math.min(
    QUIET_SECONDS + 1 - Math.min(...changed.map(({ at }) => secondsSince(at))),
    LONGEST_WAIT_SECONDS - (pending ? secondsSince(pending) : 0),
  );
  if (wait > 0)
    return { effects: pending ? [] : patch({ [ANNOTATION.reloadPending]: timestampOf(now) }), recheckSeconds: wait };

  // The version makes the value new even when the data is what it once was.
  const stamp = hash('sha256', JSON.stringify([metadata.resourceVersion, current])).slice(0, 16);
  const restart = patch(upToDate, {
    spec: { template: { metadata: { annotations: { [ANNOTATION.restart]: stamp } } } },
  });
  const message = `restarting, because the data of ${changed.map(({ name }) => name).join(', ')} changed (${stamp})`;
  return { effects: [...restart, normal('Restarting', message)] };
}
