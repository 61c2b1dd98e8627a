import { hash } from 'node:crypto';
import * as z from 'zod';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { jsonAnnotation } from '../../../api/kube/object.ts';
import type { Resource } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { Decision, Effect, Patch } from '../../runtime/controller.ts';
import { keyIdOf, sameJson } from '../../runtime/digest.ts';
import { normal, warning } from '../../runtime/events.ts';
import { type Delivered, receiptPrefix } from '../../delivery/receipts.ts';
import type { Place } from '../../delivery/target.ts';
import type { Workload } from '../../delivery/workload.ts';

/** A restart waits until the data has been still this long, so a burst of changes gives one. */
const QUIET_SECONDS = 5;
/** Data that never stops changing restarts at this pace. */
const LONGEST_WAIT_SECONDS = 60;

/** A workload's baseline annotation, and the stamp in its Pod template. */
export interface Recorded {
  baseline: string;
  stamp: string | undefined;
}

export interface RestartInputs {
  workload: Workload;
  resource: Resource;
  delivered: Delivered[];
  recorded?: Recorded | undefined;
  now: Date;
}

const Baseline = z.record(z.string(), z.string());
type Baseline = z.infer<typeof Baseline>;

export const baselineOf = (workload: Workload): Baseline =>
  jsonAnnotation(workload, ANNOTATION.reloadBaseline, Baseline) ?? {};

/** A target that nothing delivers just now keeps its entries, since its Pods still have the data that they started with. */
export function currentOf(workload: Workload, delivered: Delivered[]): Baseline {
  const isOf = (place: Place, name: string): boolean =>
    workload.follows === 'all' ? name === `${place.kind} ${place.name}` : name.startsWith(receiptPrefix(place));
  const quiet = workload.uses.filter((place) => !delivered.some(({ name }) => isOf(place, name)));
  const kept = Object.entries(baselineOf(workload)).filter(([name]) => quiet.some((place) => isOf(place, name)));
  return Object.fromEntries([...kept, ...delivered.map(({ name, checksum }) => [name, checksum])]);
}

const stamping = (stamp: string | undefined): Patch =>
  stamp ? { spec: { template: { metadata: { annotations: { [ANNOTATION.restart]: stamp } } } } } : {};

/** The baseline is what the Pods started with. A new source, or a new digest key, updates it and restarts nothing. */
export function syncRestart({ workload, resource, delivered, recorded, now }: RestartInputs): Decision<never> {
  const { metadata } = workload;
  if (!workload.follows) return {};
  const [baseline, current] = [baselineOf(workload), currentOf(workload, delivered)];
  const changed = delivered.filter(({ name, checksum }) => {
    const before = baseline[name];
    return before !== undefined && before !== checksum && keyIdOf(before) === keyIdOf(checksum);
  });
  const patch = (annotations: Record<string, string | null>, more?: Patch): Effect[] => [
    { effect: 'patch', resource, target: metadata, patch: { metadata: { annotations }, ...more } },
  ];
  // Without its stamp the template is an earlier one again, whose Pods may still be running.
  if (recorded && !(ANNOTATION.reloadBaseline in metadata.annotations))
    return { effects: patch({ [ANNOTATION.reloadBaseline]: recorded.baseline }, stamping(recorded.stamp)) };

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
  const cause = `the data of ${changed.map(({ name }) => name).join(', ')} changed (${stamp})`;
  const event = workload.isOnDelete
    ? warning(
        'RestartNeeded',
        `${cause}, and the update strategy is OnDelete; delete the Pods to give them the new data`,
      )
    : normal('Restarting', `restarting, because ${cause}`);
  return { effects: [...patch(upToDate, stamping(stamp)), event] };
}
