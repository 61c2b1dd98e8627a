// SoftHSM stands in for the token behind a simulated USB device.
import * as assert from 'uvu/assert';
import { TokenDiscovery } from '../../agent/discovery/token-discovery.ts';
import { read, write } from '../agent/store/bench.ts';
import { softHsmToken } from '../agent/store/real-token.ts';
import { Cluster } from '../agent/pin/cluster.ts';
import { eventually, scratch } from '../suite.ts';
import { isolatedSuite } from './isolated.ts';
import { NITROKEY_HSM, startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const test = isolatedSuite('a simulated USB bus', import.meta.url, ['umockdev-wrapper']);
const DEVICE = { ...NITROKEY_HSM, serial: 'DENK0100001' };
const NAMED = { usb: { vendorId: '0x20A0', productId: '4230', serialNumber: 'denk0100001' } };
const discoveries = [];
let bus, real, claimFolder;

function rackOf(discovery) {
  const context = new Cluster(real.pin).context('node', { discovery, pkcs11: { libraryPath: real.source.library } });
  discoveries.push(new TokenDiscovery({ ...context, hostDev: scratch(), claimFolder }));
  return discoveries.at(-1);
}
const shows = (discovery, ...expected) =>
  eventually.passes(() => {
    const states = discovery
      .states()
      .map(({ serial, devicePath, pin, fault }) => `${serial} ${devicePath} ${fault?.reason ?? pin}`);
    assert.equal([discovery.settled, discovery.fault, states], [true, undefined, expected]);
  });

test.beforeEach(async () => {
  [bus, real, claimFolder] = [await startUsbTestbed(), await softHsmToken(), scratch()];
  Object.assign(process.env, bus.env, real.source.env);
});
test.afterEach(async () => {
  await Promise.all(discoveries.splice(0).map((discovery) => discovery.close()));
  delete process.env.UMOCKDEV_DIR;
  bus.close();
});

test('opens a token when it is plugged in, drops it when it is pulled, and follows it to a new device node', async () => {
  const discovery = rackOf(NAMED);
  await bus.plug({ vendorId: '1050', productId: '0407' }, 2);
  await shows(discovery);
  const first = await bus.plug(DEVICE);
  await shows(discovery, `DENK0100001 ${first} Accepted`);
  const [{ membership, info }] = discovery.states();
  assert.equal([info['vendor-id'], info['product-id'], info.product], ['20a0', '4230', 'Nitrokey HSM']);
  const { data } = await write(discovery.tokens[0].opened.tokenReplica.store, 'app', { key: 'kept' });

  await bus.unplug();
  await shows(discovery);
  const second = await bus.plug(DEVICE);
  await shows(discovery, `DENK0100001 ${second} Accepted`);
  assert.is.not(second, first);
  assert.equal(
    [discovery.states()[0].membership.id, await read(discovery.tokens[0].opened.tokenReplica.store, 'app')],
    [membership.id, data],
  );
});

test('follows a device that comes back between two looks', async () => {
  const discovery = rackOf(NAMED);
  await shows(discovery, `DENK0100001 ${await bus.plug(DEVICE)} Accepted`);
  await bus.unplug();
  await shows(discovery, `DENK0100001 ${await bus.plug(DEVICE)} Accepted`);
});

test('gives a device to one of two HSMDevices, and to the other when the first stops', async () => {
  const node = await bus.plug(DEVICE);
  const first = rackOf(NAMED);
  await shows(first, `DENK0100001 ${node} Accepted`);
  const second = rackOf(NAMED);
  await shows(second, `DENK0100001 ${node} TokenInUse`);
  await first.close();
  await shows(second, `DENK0100001 ${node} Accepted`);
});

test('under autoDiscovery, does not open a token that is no SmartCard-HSM', async () => {
  await bus.plug(DEVICE);
  await shows(rackOf({ autoDiscovery: true }));
});

test.run(withoutUmockdev());
