// What the agent asks of a Pico HSM, counted in APDUs at the card.
import { setTimeout as delay } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { bytesOf, dataOf } from '../agent/store/bench.ts';
import { CardAgent, flashWith } from './card-agent.ts';
import { picoSuites } from './pico-rig.ts';
import { startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const MINUTE_MS = 60_000;
const FULL = 110;
const kilobyte = (seed) => ({ key: bytesOf(seed, 1024) });

/** Counts one write and its read on a card, and all that follows for a minute. */
async function countWrite(agent, card, what) {
  const opening = card.apdus;
  // From the third write on, each also drops the path's oldest version.
  for (const seed of [1, 2, 3]) await agent.write('secret-0', kilobyte(seed));
  card.resetCounts();
  await agent.write('secret-0', kilobyte(4));
  assert.equal(await agent.read('secret-0'), dataOf(kilobyte(4)));
  const write = card.apdus;
  // The count is over a stretch of time, so there is no condition to wait on.
  await delay(MINUTE_MS);
  const idle = card.apdus - write;
  console.error(
    `    ${what}: ${opening} APDUs to open it and make its key, ${write} for a write of 1 KB, and ${idle} in the next minute`,
  );
  assert.ok(write + idle <= 40, `${write} and ${idle} APDUs`);
  assert.ok(idle < 20, `${idle} APDUs in an idle minute`);
  assert.is(card.logins, 0);
}

picoSuites(
  'the cost of a write',
  import.meta.url,
  (test, rig) => {
    const [card, other] = rig.cards;
    const flash = {};
    let agent;

    test.before(async () => {
      await rig.startPcscd();
      for (const secrets of [1, FULL]) flash[secrets] = await flashWith(card, secrets);
      await rig.stopPcscd();
    });
    test.afterEach(() => agent.stop());

    async function start(discovery, secrets) {
      await card.reset(flash[secrets]);
      await card.plug();
      agent = new CardAgent(discovery);
      await agent.ready();
    }

    test('under USB discovery is small on a full card, with no login and nothing sent to another card', async () => {
      const bus = await startUsbTestbed();
      Object.assign(process.env, bus.env);
      await other.reset(flash[1]);
      await other.plug();
      await Promise.all([bus.plug(card.usb, 1), bus.plug(other.usb, 2)]);
      await start({ usb: [{ vendorId: '2e8a', productId: '10fd', serialNumber: card.usbSerial }] }, FULL);
      await countWrite(agent, card, `USB discovery, ${FULL} secrets`);
      assert.is(other.apdus, 0);
      await other.unplug();
    });

    for (const secrets of [1, FULL]) {
      test(`under slots is small with ${secrets} stored, with no login`, async () => {
        await rig.startPcscd();
        try {
          await start({ slots: true }, secrets);
          await countWrite(agent, card, `slots, ${secrets} stored`);
        } finally {
          await agent.stop();
          await rig.stopPcscd();
        }
      });
    }
  },
  { pcscd: false, wrapper: ['umockdev-wrapper'], missing: withoutUmockdev() },
);
