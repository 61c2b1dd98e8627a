// A SIMULATED USB bus, made by umockdev, for the real `usb` package to read.
import { spawn, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { lacking } from './isolated.ts';

/** The system's own, since its bindings come from the system's packages. */
const PYTHON = '/usr/bin/python3';
const PACKAGES = 'umockdev, python3-gi and gir1.2-umockdev-1.0';
export const NITROKEY_HSM = { vendorId: '20a0', productId: '4230', manufacturer: 'Nitrokey', product: 'Nitrokey HSM' };

export function withoutUmockdev() {
  const probe = spawnSync(PYTHON, ['-c', 'import gi; gi.require_version("UMockdev", "1.0")']);
  return lacking(PACKAGES, 'umockdev-wrapper') ?? (probe.status === 0 ? undefined : `on Debian, install ${PACKAGES}`);
}

const sysfsPath = (port) => `/devices/pci0000:00/0000:00:14.0/usb1/1-${port}`;

/** A device's files in sysfs. */
export const attributesOf = ({ vendorId, productId, manufacturer, product, serial }, port, address) => ({
  busnum: 1,
  devnum: address,
  devpath: port,
  idVendor: vendorId,
  idProduct: productId,
  bcdDevice: '0101',
  version: ' 2.00',
  bDeviceClass: '00',
  bDeviceSubClass: '00',
  bDeviceProtocol: '00',
  bConfigurationValue: 1,
  speed: 12,
  manufacturer,
  product,
  serial,
});

/** pcscd looks only at a device's interfaces. */
const interfaceRecordOf = (port) =>
  `P: ${sysfsPath(port)}/1-${port}:1.0\nE: SUBSYSTEM=usb\nE: DEVTYPE=usb_interface\nA: bInterfaceNumber=00\n`;

function recordOf(device, port, address) {
  const { vendorId, productId } = device;
  const littleEndian = (id) => id.slice(2) + id.slice(0, 2);
  const ids = littleEndian(vendorId) + littleEndian(productId);
  const descriptors =
    `1201000200000040${ids}01010102030109021900010100803209040000010B00000007058102400000`.toUpperCase();
  const node = `bus/usb/001/${String(address).padStart(3, '0')}`;
  const properties = {
    SUBSYSTEM: 'usb',
    DEVTYPE: 'usb_device',
    DEVNAME: `/dev/${node}`,
    BUSNUM: '001',
    DEVNUM: node.slice(-3),
  };
  const attributes = attributesOf(device, port, address);
  const lines = (kind, values) =>
    Object.keys(values).flatMap((name) => (values[name] === undefined ? [] : `${kind}: ${name}=${values[name]}`));
  const head = [`P: ${sysfsPath(port)}`, `N: ${node}=${descriptors}`];
  return {
    node: `/dev/${node}`,
    record: [...head, ...lines('E', properties), ...lines('A', attributes), `H: descriptors=${descriptors}`, ''].join(
      '\n',
    ),
  };
}

/**
 * A process that is started with `env` sees this bus in place of the host's. One that already runs under
 * `umockdev-wrapper` does once it has put `env` in its own environment.
 */
export async function startUsbTestbed() {
  const script = join(import.meta.dirname, 'usb-testbed.py');
  // An agent's Pod has a /tmp of its own, so the bus must be kept elsewhere.
  const env = { ...process.env, TMPDIR: '/var/tmp' };
  const driver = spawn('umockdev-wrapper', [PYTHON, script], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const replies = createInterface(driver.stdout)[Symbol.asyncIterator]();
  async function reply() {
    const { value, done } = await replies.next();
    if (done) throw new Error('the USB testbed has ended');
    return value;
  }
  const order = (...words) => (driver.stdin.write(`${JSON.stringify(words)}\n`), reply());
  const root = await reply();
  let address = 1;
  return {
    env: { LD_PRELOAD: 'libumockdev-preload.so.0', UMOCKDEV_DIR: root },
    /** Resolves to the device node, which is new each time, as on a real bus. */
    async plug(device, port = 1) {
      const { node, record } = recordOf(device, port, ++address);
      await order('add', record);
      return node;
    },
    /** Lets pcscd find the device at this port. libccid then fails to open it, since nothing answers. */
    addInterface: (port = 1) => order('add', interfaceRecordOf(port)),
    removeInterface: (port = 1) => order('remove', `/sys${sysfsPath(port)}/1-${port}:1.0`),
    unplug: (port = 1) => order('remove', `/sys${sysfsPath(port)}`),
    close: () => void driver.stdin.end(),
  };
}
