// The main job on Pico HSMs: whole agents on the local stack, with the real pcscd and OpenSC, on a SIMULATED USB bus.
import * as assert from 'uvu/assert';
import { HSM_SECRETS } from '../../api/kube/resource.ts';
import { installPrograms } from '../../dev/programs.ts';
import { plugin } from '../command.ts';
import { hsmSecret, MARKER } from '../e2e/cluster.ts';
import { scratch } from '../suite.ts';
import { CardCluster } from './card-cluster.ts';
import { withoutFirmware } from './pico-firmware.ts';
import { CHIPS, OPENSC, picoSuites, PIN } from './pico-rig.ts';
import { withoutUmockdev } from './usb-testbed.ts';

const OTHER_SECRETS = 79;
// The suite's own network reaches no package.
installPrograms();

function define(test, rig) {
  const stack = new CardCluster();
  test.before(() => stack.start());
  test.beforeEach(() => rig.reset());

  for (const [name, what, count] of [
    ['single', 'a blank card is', 1],
    ['pair', 'two blank cards are', 2],
  ]) {
    test(`${what} provisioned, and a secret and its update reach a Secret, with 80 secrets at 30 ms an APDU`, async () => {
      const [cards, path] = [rig.cards.slice(0, count), `default/${name}`];
      const create = (password) => stack.hsm(`create ${path} --from-file password=-`, { input: password });
      try {
        await stack.provision(name, cards);
        await create(`first ${MARKER}`);
        await stack.apply(hsmSecret(path));
        await stack.holds(path, { password: `first ${MARKER}` });

        for (let at = 0; at < OTHER_SECRETS; at++) await stack.store(`default/other-${at}`, { key: MARKER });
        for (const card of cards) card.delayMs = 30;
        await create(`second ${MARKER}`);
        await stack.holds(path, { password: `second ${MARKER}` });
        await stack.reaches(path, 'InSync');
        await stack.isHealthy(name, cards);
        await stack.delete(HSM_SECRETS, path);
      } finally {
        await stack.remove(name);
      }

      // Each card alone holds it all, for a program that has seen none of this.
      await rig.startPcscd();
      for (const card of cards) {
        card.delayMs = 0;
        await card.plug();
        const direct = plugin(['--module', OPENSC], { env: { HSM_PIN: PIN, XDG_STATE_HOME: scratch() } });
        assert.is((await direct(`get ${path} --key password`)).output.trim(), `second ${MARKER}`);
        assert.is((await direct.json('list')).count, OTHER_SECRETS + 1);
        await card.unplug();
      }
      await rig.stopPcscd();
    });
  }

  test('no value or PIN has leaked', () => stack.stop());
}

// It takes minutes, so the simulation runs only where the firmware does not.
const chips = [withoutFirmware() ? CHIPS.simulation : CHIPS.firmware];
picoSuites('a cluster', import.meta.url, define, { pcscd: false, chips, missing: withoutUmockdev() });
