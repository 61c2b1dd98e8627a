import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import picomatch from 'picomatch';
import type { UsbMatch } from '../../api/kinds/hsm-device.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';

export interface UsbDevice {
  vendorId: string;
  productId: string;
  serial: string | undefined;
  manufacturer: string | undefined;
  product: string | undefined;
  /** `/dev/bus/usb/BUS/ADDRESS`. The address changes with every replug. */
  node: string;
}

export interface Match {
  device: UsbDevice;
  /** False if only `autoDiscovery` chose it, in which case its card must prove to be an HSM. */
  named: boolean;
}

/** Nitrokey HSM and older Pico HSM, Pico HSM under its own and its unregistered ids, and the SmartCard-HSM's USB sticks. */
export const KNOWN_HSMS = ['20a0:4230', '2e8a:10fd', 'feff:fcfd', '04e6:5816', '04e6:5817'];

const hex = (id: number): string => id.toString(16).padStart(4, '0');
const threeDigits = (number: number | string): string => String(Number(number)).padStart(3, '0');

/** Where sysfs lacks a string, reading it opens the device, which can fail. */
function optional(read: () => string | null | undefined): string | undefined {
  try {
    return read()?.trim() || undefined;
  } catch {
    return undefined;
  }
}

/** Polled, since the library's events need the host's network namespace. It reads only sysfs. */
export async function listUsb(): Promise<UsbDevice[]> {
  if (!existsSync('/sys/bus/usb/devices')) return [];
  const { usb } = await import('usb');
  const devices = await usb.getDevices();
  return devices
    .map((device) => ({
      vendorId: hex(device.vendorId),
      productId: hex(device.productId),
      serial: optional(() => device.serialNumber),
      manufacturer: optional(() => device.manufacturerName),
      product: optional(() => device.productName),
      node: `/dev/bus/usb/${threeDigits(device.bus)}/${threeDigits(device.address)}`,
    }))
    .toSorted((a, b) => a.node.localeCompare(b.node));
}

/** The real device nodes behind a glob, as the host names them. `hostDev` is where the host's /dev is mounted. */
export function nodesMatching(glob: string, hostDev: string): string[] {
  const walk = (folder: string, [pattern, ...rest]: string[]): string[] => {
    try {
      if (pattern === undefined) return [realpathSync(folder).replace(realpathSync(hostDev), '/dev')];
      const matches = picomatch(pattern);
      return readdirSync(folder)
        .filter((name) => matches(name))
        .flatMap((name) => walk(join(folder, name), rest));
    } catch {
      return [];
    }
  };
  return glob.startsWith('/dev/') ? walk(hostDev, glob.split('/').slice(2).filter(Boolean)) : [];
}

const sameId = (wanted: string, id: string): boolean =>
  wanted === '' || Number.parseInt(wanted, 16) === Number.parseInt(id, 16);

const isMatch = (device: UsbDevice, { vendorId, productId, serialNumber }: UsbMatch): boolean =>
  sameId(vendorId, device.vendorId) &&
  sameId(productId, device.productId) &&
  (!serialNumber || serialNumber.toLowerCase() === device.serial?.toLowerCase());

export function matchUsb(
  devices: UsbDevice[],
  settings: Pick<AgentSettings, 'usb' | 'autoDiscovery'>,
  nodes: string[],
): Match[] {
  return devices.flatMap((device) => {
    const named = settings.usb.some((match) => isMatch(device, match)) || nodes.includes(device.node);
    const known = settings.autoDiscovery && KNOWN_HSMS.includes(`${device.vendorId}:${device.productId}`);
    return named || known ? [{ device, named }] : [];
  });
}
