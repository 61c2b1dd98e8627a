// A local stack of one node, whose agent finds the rig's cards on a SIMULATED USB bus and provisions them.
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { encoded, manifest } from '../e2e/cluster.ts';
import { Stack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';
import { OPENSC, PIN } from './pico-rig.ts';
import { startUsbTestbed } from './usb-testbed.ts';

export class CardCluster extends Stack {
  #plugged = [];

  async start() {
    this.bus = await startUsbTestbed();
    await super.start();
    await this.kubectl('-n hsm-secrets delete hsmdevice dev --cascade=foreground');
    await this.kube.create(SECRETS, manifest(SECRETS, 'hsm-secrets/pico-pin', { data: encoded({ pin: PIN }) }));
    return this;
  }

  /** Plugs the cards in, makes an HSMDevice of this name, and waits until each card is a healthy member of its pool. */
  async provision(name, cards) {
    for (const [at, card] of cards.entries()) await card.plug().then(() => this.bus.plug(card.usb, at + 1));
    this.#plugged = cards;
    const spec = {
      deviceType: 'PicoHSM',
      pkcs11: { libraryPath: OPENSC, pinSecret: { name: 'pico-pin', key: 'pin' }, autoProvision: true },
      agent: { env: this.bus.env },
    };
    await this.apply(manifest(HSM_DEVICES, `hsm-secrets/${name}`, { spec }));
    await this.isHealthy(name, cards);
  }

  isHealthy = (name, cards) =>
    eventually.passes(async () => {
      const { aggregatedDevices, mirroring } = await this.pool(name);
      assert.equal(
        aggregatedDevices
          .map(({ serialNumber, health, role, lag, message }) => [serialNumber, health, Boolean(role), lag, message])
          .toSorted(),
        cards.map(({ usbSerial }) => [usbSerial, 'Healthy', true, 0, undefined]),
      );
      assert.is(mirroring.members, cards.length);
    }, 120_000);

  /** Deletes the HSMDevice, which ends its agent and that agent's pcscd, and unplugs the cards. */
  async remove(name) {
    await this.kubectl(`-n hsm-secrets delete hsmdevice ${name} --cascade=foreground`);
    for (const [at, card] of this.#plugged.entries()) await card.unplug().then(() => this.bus.unplug(at + 1));
  }

  async stop() {
    await super.stop().finally(() => this.bus.close());
  }
}
