import * as z from 'zod';
import { parse } from '../fault.ts';
import { Capacity, type HSMDeviceSpec, UsbMatch } from '../kinds/hsm-device.ts';
import { Place } from '../roster.ts';

const UsbId = z
  .string('write the id in quotes, as in "20a0"')
  .regex(/^((0x)?[0-9a-f]{1,4})?$/i, 'an id is up to four hexadecimal digits');
const UsbMatches = z.array(UsbMatch.extend({ vendorId: UsbId, productId: UsbId }).strict());

/** The part of an HSMDevice that its agents need. It travels in their arguments, so a change replaces the Pods. */
export const AgentSettings = z.object({
  slots: z.boolean(),
  usb: UsbMatches,
  autoDiscovery: z.boolean(),
  devicePath: z.string().optional(),
  maxDevices: z.int(),
  libraryPath: z.string().optional(),
  tokenLabel: z.string().optional(),
  pinSecret: z.object({ name: z.string(), key: z.string(), previousKey: z.string() }).optional(),
  autoProvision: z.boolean(),
  capacity: Capacity,
  history: z.int(),
  keyLabel: z.string().optional(),
  storage: Place.optional(),
  recordFormat: z.int().optional(),
});
export type AgentSettings = z.infer<typeof AgentSettings>;

/** Earlier versions. With the newest, a node keeps ten. */
export const DEFAULT_HISTORY: Record<Place, number> = { token: 1, node: 9 };

export function pinSecretOf({ pkcs11 }: Pick<HSMDeviceSpec, 'pkcs11'>): AgentSettings['pinSecret'] {
  const ref = pkcs11?.pinSecret;
  return ref && { name: ref.name, key: ref.key, previousKey: ref.previousKey ?? 'old-pin' };
}

export function settingsOf(spec: HSMDeviceSpec): AgentSettings {
  const { discovery = {}, pkcs11 = {}, maxDevices = 10, history, storage, recordFormat } = spec;
  const usb = parse(UsbMatches, [discovery.usb ?? []].flat(), 'spec.discovery.usb');
  const named = usb.length > 0 || discovery.slots === true || discovery.devicePath !== undefined;
  return {
    slots: discovery.slots ?? false,
    usb,
    autoDiscovery: discovery.autoDiscovery ?? !named,
    devicePath: discovery.devicePath?.path,
    maxDevices,
    libraryPath: pkcs11.libraryPath || undefined,
    tokenLabel: pkcs11.tokenLabel || undefined,
    pinSecret: pinSecretOf({ pkcs11 }),
    autoProvision: pkcs11.autoProvision ?? false,
    capacity: pkcs11.capacity ?? {},
    history: history ?? DEFAULT_HISTORY[storage ?? 'token'],
    keyLabel: pkcs11.keyLabel,
    storage,
    recordFormat,
  };
}
