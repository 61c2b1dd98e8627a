import { Fault } from '../../api/fault.ts';
import { type ObjectMeta, Secret } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf } from '../../api/names.ts';
import { pinIn, pinOf } from '../../api/pin.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { pinSecretOf } from '../../api/wire/agent-settings.ts';
import type { RotationReply } from '../../api/wire/rest.ts';
import type { BodyOf } from '../../api/wire/routes.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { compareAndSet } from '../../platform/kube/compare-and-set.ts';
import { pause } from '../../platform/schedule.ts';
import { sameText } from '../runtime/server.ts';
import { oldPinHolders } from '../providers/hsm/pin-state.ts';
import type { PoolClient } from '../providers/hsm/pool-client.ts';
import type { Call } from './call.ts';

const WAIT_MS = 20_000;

/** What will write the Secret again from its own source, if its labels or its owner tell. */
function managerOf({ labels, annotations, ownerReferences }: ObjectMeta): string | undefined {
  const marks = Object.keys({ ...labels, ...annotations });
  if (marks.some((mark) => mark.endsWith('.toolkit.fluxcd.io/name'))) return 'Flux';
  if (marks.some((mark) => /^argocd\.argoproj\.io\/(tracking-id|instance)$/.test(mark))) return 'Argo CD';
  return ownerReferences.find(({ controller }) => controller)?.kind;
}

async function awaitRotation(pool: PoolClient, version: string): Promise<RotationReply> {
  // The Secret changes again as soon as the old PIN is removed.
  const hasHeard = ({ pinVersion }: TokenState): boolean => BigInt(pinVersion ?? 0) >= BigInt(version);
  const isDone = (token: TokenState): boolean => hasHeard(token) && token.pin === 'Accepted';
  const isStuck = (token: TokenState): boolean => hasHeard(token) && (token.syncError ?? token.pinFault) !== undefined;
  const members = (): TokenState[] => pool.state.view.members.map(({ state }) => state);
  const deadline = Date.now() + WAIT_MS;
  while (Date.now() < deadline && !members().every((token) => isDone(token) || isStuck(token))) await pause(50);

  const errors = [
    ...members()
      .filter((token) => !isDone(token))
      .map(
        ({ serial, syncError, pinFault }) =>
          syncError ?? pinFault?.message ?? `token ${serial} has not changed its PIN yet`,
      ),
    ...pool.state.view.missing.map(({ serial }) => `token ${serial} is away, and changes its PIN when it returns`),
  ];
  const done = members().filter(isDone).length;
  const total = done + errors.length;
  return { success_count: done, total_count: total, message: `${done} of ${total} tokens have the new PIN`, errors };
}

/** The Secret changes first, and keeps the old PIN while a member needs it. Each agent changes its own tokens. */
export async function changePin(
  kube: Kube,
  { device, pool, body: request }: Call<BodyOf<'changePin'>>,
): Promise<RotationReply> {
  const [from, to] = [pinOf(request.old_pin), pinOf(request.new_pin)];
  const pinSecret = pinSecretOf(device.spec);
  const secret =
    pinSecret && (await kube.get(SECRETS, { namespace: device.metadata.namespace, name: pinSecret.name }, Secret));
  if (!pinSecret || !secret) throw new Fault('PinMissing', 'the HSMDevice has no PIN Secret to change');
  const [current, old] = [pinIn(secret.data, pinSecret.key), pinIn(secret.data, pinSecret.previousKey)];
  // Git puts back only the keys that it knows, which leaves one PIN in both.
  const previous = old === current ? undefined : old;
  const { view, outage } = pool.state;
  const present = [...view.members, ...view.joining];
  if (outage) throw outage;
  if (!to || to === from)
    throw new Fault('InvalidInput', 'the new PIN must differ from the old one, and not be empty', {
      field: 'old_pin,new_pin',
    });

  // A new PIN that no token took can be replaced, by starting from the old one again.
  const untaken =
    sameText(from, previous ?? '') &&
    view.missing.length === 0 &&
    present.every(({ state }) => state.pin === 'Rotating');
  const repeated = sameText(from, previous ?? from) && sameText(to, current ?? '');
  if (!untaken && !repeated) {
    if (!sameText(from, current ?? ''))
      throw new Fault('Forbidden', 'the old PIN is not the one in the Secret; no token was asked');
    // A member that is open with some third PIN has no use for the old one.
    const rotating = present.filter(({ state }) => state.pin === 'Rotating').map(({ state }) => state.serial);
    const holders = oldPinHolders(pool.state);
    const away = view.missing.map(({ serial }) => serial).filter((serial) => holders?.includes(serial) ?? true);
    if (previous !== undefined && rotating.length + away.length > 0) {
      const serials = [...away, ...rotating].join(', ');
      throw new Fault('Conflict', `${serials} may still have the PIN before last; plug them in, or forget them, first`);
    }
  }
  const encoded = (pin: string): string => Buffer.from(pin).toString('base64');
  const data = { [pinSecret.key]: encoded(to), [pinSecret.previousKey]: encoded(from) };
  const { metadata } = await compareAndSet(kube, secret, data, { annotations: { [ANNOTATION.oldPinRemoved]: null } });
  const reply = await awaitRotation(pool, metadata.resourceVersion);
  const fix = 'put the new PIN in its source, with the old one beside it: see "Rotation" in docs/hardware.md';
  if (!sameText(to, pinIn((await kube.get(SECRETS, metadata, Secret))?.data, pinSecret.key) ?? ''))
    throw new Fault('Conflict', `Secret ${keyOf(metadata)} was changed back, and tokens may have either PIN; ${fix}`);
  const manager = managerOf(metadata);
  const warning = `${manager} manages Secret ${keyOf(metadata)}, and will put the old PIN back; ${fix}`;
  return manager && !repeated ? { ...reply, errors: [...reply.errors, warning] } : reply;
}
