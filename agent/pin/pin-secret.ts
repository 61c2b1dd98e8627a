import { attempt, Fault } from '../../api/fault.ts';
import { Secret } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import { pinIn } from '../../api/pin.ts';
import type { AgentState } from '../../api/wire/agent.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { Watch } from '../../platform/kube/watch.ts';
import type { Pins } from './login-guard.ts';
import type { PoolPins } from './pool-pins.ts';
import { sourceOf } from './saved-pin.ts';

export interface PinSecret {
  watch: Watch<Secret> | undefined;
  /** Fails with PinMissing. */
  pins: () => Pins;
}

export function watchPinSecret(
  kube: Kube,
  device: ObjectName,
  { pinSecret }: AgentSettings,
  onChange: () => void,
): PinSecret {
  if (!pinSecret) {
    const missing = (): never => {
      throw new Fault('PinMissing', `HSMDevice ${keyOf(device)} names no PIN; set spec.pkcs11.pinSecret`);
    };
    return { watch: undefined, pins: missing };
  }
  const { namespace } = device;
  const { name, key, previousKey } = pinSecret;
  const watch = new Watch(kube, {
    resource: SECRETS,
    schema: Secret,
    namespace,
    fieldSelector: `metadata.name=${name}`,
    onChange,
  });
  const source = `key "${key}" of Secret ${keyOf({ namespace, name })}`;
  function pins(): Pins {
    const { data, metadata } = watch.items.get(keyOf({ namespace, name })) ?? {};
    const current = pinIn(data, key);
    if (current === undefined) throw new Fault('PinMissing', `there is no PIN; put it in ${source}`);
    return {
      current,
      previous: pinIn(data, previousKey),
      source: sourceOf(current, source),
      version: metadata?.resourceVersion,
    };
  }
  return { watch, pins };
}

/** What the operator needs to know to remove the old PIN from the Secret. */
export function oldPinOf(read: () => Pins, pool: PoolPins): AgentState['oldPin'] {
  const pins = attempt(read);
  if (pins instanceof Fault || pins.previous === undefined) return undefined;
  return { pinVersion: pins.version ?? '', holders: pool.lacking(pins.current) };
}
