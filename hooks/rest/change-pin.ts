import { Fault } from '../../api/fault.ts';
import { Secret } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { pinIn, pinOf } from '../../api/pin.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import type { RotationReply } from '../../api/wire/rest.ts';
import type { BodyOf } from '../../api/wire/routes.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { compareAndSet } from '../../platform/kube/compare-and-set.ts';
import { pause } from '../../platform/schedule.ts';
import { sameText } from '../runtime/server.ts';
import type { PoolClient } from '../providers/hsm/pool-client.ts';
import type { Call } from './call.ts';

const WAIT_MS = 20_000;

async function awaitRotation(pool: PoolClient, pinVersion: string): Promise<RotationReply> {
  const isDone = (token: TokenState): boolean => token.pinVersion === pinVersion && token.pin === 'Accepted';
  const isStuck = (token: TokenState): boolean => token.pinVersion === pinVersion && token.syncError !== undefined;
  const members = (): TokenState[] => pool.state.view.members.map(({ state }) => state);
  const deadline = Date.now() + WAIT_MS;
  while (Date.now() < deadline && !members().every((token) => isDone(token) || isStuck(token))) await pause(50);

  const errors = [
    ...members()
      .filter((token) => !isDone(token))
      .map(({ serial, syncError }) => syncError ?? `token ${serial} has not changed its PIN yet`),
    ...pool.state.view.missing.map(({ serial }) => `token ${serial} is away, and changes its PIN when it returns`),
  ];
  const done = members().filter(isDone).length;
  const total = done + errors.length;
  return { success_count: done, total_count: total, message: `${done} of ${total} tokens have the new PIN`, errors };
}

/** The Secret changes first, and keeps the old PIN beside the new. Each agent then changes its own tokens. */
export async function changePin(
  kube: Kube,
  { device, pool, body: request }: Call<BodyOf<'changePin'>>,
): Promise<RotationReply> {
  const [from, to] = [pinOf(request.old_pin), pinOf(request.new_pin)];
  const { pinSecret } = settingsOf(device.spec);
  const secret =
    pinSecret && (await kube.get(SECRETS, { namespace: device.metadata.namespace, name: pinSecret.name }, Secret));
  if (!pinSecret || !secret) throw new Fault('PinMissing', 'the HSMDevice has no PIN Secret to change');
  const [current, previous] = [pinIn(secret.data, pinSecret.key), pinIn(secret.data, pinSecret.previousKey)];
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
  const repeated = sameText(from, previous ?? '') && sameText(to, current ?? '');
  if (!untaken && !repeated) {
    if (!sameText(from, current ?? ''))
      throw new Fault('Forbidden', 'the old PIN is not the one in the Secret; no token was asked');
    const unsure = [
      ...view.missing,
      ...present.filter(({ state }) => state.pin === 'Rotating').map(({ state }) => state),
    ];
    if (previous !== undefined && unsure.length > 0) {
      const serials = unsure.map(({ serial }) => serial).join(', ');
      throw new Fault('Conflict', `${serials} may still have the PIN before last; plug them in, or forget them, first`);
    }
  }
  const encoded = (pin: string): string => Buffer.from(pin).toString('base64');
  const data = { [pinSecret.key]: encoded(to), [pinSecret.previousKey]: encoded(from) };
  const { metadata } = await compareAndSet(kube, secret, data);
  return awaitRotation(pool, metadata.resourceVersion);
}
