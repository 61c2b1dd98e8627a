// Whole agents on the local stack, with a SIMULATED USB bus, and with opencryptoki.
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { installPrograms } from '../../dev/programs.ts';
import { encoded, hsmDevice, manifest, MARKER } from '../e2e/cluster.ts';
import { Stack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';
import { isolatedSuite } from './isolated.ts';
import { startOpencryptoki, withoutOpencryptoki } from './opencryptoki.ts';
import { NITROKEY_HSM, startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const test = isolatedSuite('agents in a cluster', import.meta.url);
const stack = new Stack();
// The suite's own network reaches no package.
installPrograms();

test.before(() => stack.start());

test("plugging, unplugging and replugging on USB change the pool's status", async () => {
  const bus = await startUsbTestbed();
  const shows = (devices) =>
    eventually.passes(async () => {
      const { aggregatedDevices, reportingPods } = await stack.pool();
      assert.equal(
        aggregatedDevices.map(({ devicePath, serialNumber, health }) => [devicePath, serialNumber, health]),
        devices,
      );
      assert.equal(
        reportingPods.map(({ devicesFound, error }) => [devicesFound, error]),
        [[devices.length, undefined]],
      );
    });
  await stack.deliver('default/on-usb', { key: MARKER });
  const discovery = { slots: null, usb: { vendorId: '0x20A0', productId: '4230' } };
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { discovery, agent: { env: bus.env } } });
  await stack.reaches('default/on-usb', 'NoToken');
  await shows([]);

  const first = await bus.plug({ ...NITROKEY_HSM, serial: 'DENK0100001' });
  await shows([[first, 'DENK0100001', 'Healthy']]);
  await bus.unplug();
  await shows([]);
  await stack.reaches('default/on-usb', 'NoToken');
  const second = await bus.plug({ ...NITROKEY_HSM, serial: 'DENK0100001' });
  assert.is.not(second, first);
  await shows([[second, 'DENK0100001', 'Healthy']]);
  await stack.reaches('default/on-usb', 'InSync');
  await stack.kubectl('-n hsm-secrets delete hsmdevice dev --cascade=foreground');
  bus.close();
});

test('a wrong PIN through 20 restarts of the agent costs opencryptoki one try, and correcting the Secret heals it', async () => {
  const { source } = await startOpencryptoki('ock-pin');
  const triesLevel = async () =>
    /^hsm_secrets_token_pin_tries_level\S* (\d)/m.exec((await stack.metrics()).replaceAll(/"[^"]*"/g, ''))[1];
  const fingerprint = async () =>
    /"fingerprint":"(.*?)"/.exec(await stack.kubectl('-n hsm-secrets get pods -o jsonpath={..annotations.*}'))[1];
  await stack.kube.create(SECRETS, manifest(SECRETS, 'hsm-secrets/ock-pin', { data: encoded({ pin: 'wrong' }) }));
  await stack.apply(
    hsmDevice('hsm-secrets/ock', { libraryPath: source.library, pinSecret: { name: 'ock-pin', key: 'pin' } }),
  );
  for (let restarts = 0; restarts < 20; restarts++) {
    await stack.reaches('hsm-secrets/ock', 'PinRefused', HSM_DEVICES);
    const before = await fingerprint();
    stack.kill('hsm-secrets.ock-discovery.node-1')();
    await eventually(async () => (await fingerprint()) !== before);
  }
  await stack.reaches('hsm-secrets/ock', 'PinRefused', HSM_DEVICES);
  await eventually.passes(async () => assert.is(await triesLevel(), '1'));
  await stack.patch(SECRETS, 'hsm-secrets/ock-pin', { data: encoded({ pin: 'ock-pin' }) });
  await stack.reaches('hsm-secrets/ock', 'Serving', HSM_DEVICES);
  await stack.deliver('default/on-opencryptoki', { key: MARKER });
  await eventually.passes(async () => assert.is(await triesLevel(), '0'));
});

test('no value or PIN has leaked', () => stack.stop());

test.run(withoutUmockdev() ?? withoutOpencryptoki());
