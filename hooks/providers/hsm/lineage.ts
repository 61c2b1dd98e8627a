// Which pool an HSMDevice's targets follow. The HSMPool's status remembers it, so that another pool in its place, blank
// or not, is not read until a restore or a person links the two. That link is an annotation on the HSMPool.
import * as z from 'zod';
import { attempt, Fault, parseJson } from '../../../api/fault.ts';
import type { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { ANNOTATION, keyOf, type ObjectName } from '../../../api/names.ts';
import type { PoolView } from '../../../platform/pool/view.ts';

const Lineage = z.object({
  pool: z.string(),
  /** Earlier pools that it was restored from. A target leaves one of them only if that loses nothing. */
  restoredFrom: z.array(z.string()),
  /** A person has let targets of any other pool take this one's values. */
  accepted: z.boolean().optional(),
});
export type Lineage = z.infer<typeof Lineage>;

/** The annotation, if it is about the pool with this id. */
export function lineageOf(object: HSMPool | undefined, pool: string | undefined): Lineage | undefined {
  const text = object?.metadata.annotations[ANNOTATION.lineage];
  const lineage = text === undefined ? undefined : attempt(() => parseJson(Lineage, text, ANNOTATION.lineage));
  return lineage instanceof Fault || lineage?.pool !== pool ? undefined : lineage;
}

/** Nothing until a pool has held a secret: no target depends on a blank one. */
export function followedPool(object: HSMPool | undefined, { roster, members }: PoolView): string | undefined {
  const followed = object?.status?.followedPool;
  if (followed === undefined) return members.some(({ heads }) => heads.size > 0) ? roster?.pool : undefined;
  return followed !== roster?.pool && lineageOf(object, roster?.pool) ? roster?.pool : followed;
}

export const poolChanged = (device: ObjectName, from: string, to: string): Fault =>
  new Fault(
    'PoolChanged',
    `values came from pool ${from}, and the tokens of HSMDevice ${keyOf(device)} are another pool, ${to}; ` +
      'plug in the former tokens, restore their backup with `kubectl hsm restore`, or take the new pool as it is ' +
      `with \`kubectl hsm accept-pool --device ${keyOf(device)}\``,
  );

/** Why nothing may be delivered from these tokens, or generated on them, if they are not the followed pool. */
export function holdOf(device: ObjectName, object: HSMPool | undefined, view: PoolView): Fault | undefined {
  const [followed, present] = [followedPool(object, view), view.roster?.pool];
  return followed && present && followed !== present ? poolChanged(device, followed, present) : undefined;
}
