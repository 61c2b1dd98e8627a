import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { pinIn } from '../../../api/pin.ts';
import { pinSecretOf } from '../../../api/wire/agent-settings.ts';
import type { Dependencies } from '../../dependencies.ts';
import { oldPinHolders } from '../../providers/hsm/pin-state.ts';
import type { PoolState } from '../../providers/hsm/pool-client.ts';
import type { Decision } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';

const RECHECK_SECONDS = 2;

export interface OldPinInputs {
  secret: Secret;
  previousKey: string;
  /** Every HSMDevice that reads this key of the Secret. */
  readers: { key: string; live: PoolState | undefined }[];
  digest: Digest;
}

/** A member must be open with the new PIN: records alone may be from a backup. */
const isDone = (live: PoolState | undefined): boolean =>
  live !== undefined && live.view.members.length > 0 && oldPinHolders(live)?.length === 0;

/** It reads the PIN Secret only once this pool has no use for the old PIN in it. */
export async function fetchOldPin(
  { kube, pools, digest }: Pick<Dependencies, 'kube' | 'pools' | 'digest'>,
  { metadata, spec }: HSMDevice,
): Promise<OldPinInputs | undefined> {
  const own = pinSecretOf(spec);
  if (!own || !isDone(pools.clientOf(metadata)?.state)) return undefined;
  const { name, previousKey } = own;
  const secret = await kube.get(SECRETS, { namespace: metadata.namespace, name }, Secret);
  const readers = pools.active.flatMap((device) => {
    const ref = pinSecretOf(device.spec);
    const shares = device.metadata.namespace === metadata.namespace && ref?.name === name;
    if (!shares || (ref.key !== previousKey && ref.previousKey !== previousKey)) return [];
    return { key: ref.key, live: pools.clientOf(device.metadata)?.state };
  });
  return secret && { secret, previousKey, readers, digest };
}

/** Removes the old PIN once. If Git puts it back it stays, unused, since neither side would ever give up. */
export function removeOldPin(inputs: OldPinInputs | undefined): Pick<Decision<never>, 'effects' | 'recheckSeconds'> {
  if (!inputs) return {};
  const { secret, previousKey, readers, digest } = inputs;
  const { metadata, data, immutable } = secret;
  const oldPin = pinIn(data, previousKey);
  const mark = digest(metadata, [previousKey, oldPin]);
  if (oldPin === undefined || immutable || metadata.annotations[ANNOTATION.oldPinRemoved] === mark) return {};
  if (readers.some(({ key, live }) => key === previousKey || !isDone(live))) return {};
  if (readers.some(({ live }) => live?.oldPin?.pinVersion !== metadata.resourceVersion))
    return { recheckSeconds: RECHECK_SECONDS };
  const patch = { metadata: { annotations: { [ANNOTATION.oldPinRemoved]: mark } }, data: { [previousKey]: null } };
  return { effects: [{ effect: 'patch', resource: SECRETS, target: metadata, patch }] };
}
