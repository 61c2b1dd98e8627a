// Tokens that are plugged in, but refuse the PIN or have no room.
import * as assert from 'uvu/assert';
import { DEV_SO_PIN } from '../../dev/softhsm.ts';
import { MARKER } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { drills } from './drill.ts';

const { drill, site, run } = drills('drills with faulty tokens', { nodes: 1, tokens: 3 });
const { alerts } = site;
const OTHER_PIN = `elsewhere-${MARKER}`;
const CAPACITY = 100_000;
const large = (bytes) => ({ key: MARKER.padEnd(bytes, '.') });

/** Resolves to the paths that it wrote. A token's usage is reported a moment after a write. */
async function nearlyFill(folder) {
  const usage = async () => (await site.tokens())[0].capacity;
  const [paths, { secrets }] = [[], await usage()];
  while ((await usage()).bytes < 0.86 * CAPACITY) {
    paths.push(`${folder}/${paths.length}`);
    await site.write(paths.at(-1), large(4000));
    await eventually(async () => (await usage()).secrets >= secrets + paths.length);
  }
  return paths;
}

async function changePinElsewhere(serial, from, to) {
  await site.unplug(serial);
  await site.direct(serial, from)('rotate-pin --force', { input: `${from}\n${to}\n${to}\n` });
  site.plug(serial);
  await site.shows(serial, 'PinRefused');
}

/** The token has the Secret's PIN again, but has refused that PIN before. */
async function refuseOnce(serial) {
  await changePinElsewhere(serial, site.pin, OTHER_PIN);
  await changePinElsewhere(serial, OTHER_PIN, site.pin);
}

drill(['HSMPinRefused'], async (page) => {
  const [first, second] = site.plugged;
  await site.unplug(first);
  await site.setPinSecret({ pin: `mistyped-${MARKER}` });
  site.plug(first);
  await alerts.fires('HSMPinRefused');
  page.says('Correct the Secret');
  await site.setPinSecret({ pin: site.pin });
  await site.healthy();
  await alerts.clears('HSMPinRefused');

  await refuseOnce(second);
  await alerts.fires('HSMPinRefused');
  await page.run('kubectl hsm pin retry SERIAL', { fill: { SERIAL: second } });
  await alerts.clears('HSMPinRefused');
});

// SoftHSM never locks, so the alert cannot fire here, and the commands are given to tokens that have refused the PIN.
drill(['HSMPinLastTry'], async (page) => {
  const [first, , third] = site.plugged;
  await refuseOnce(first);
  await page.run('kubectl hsm pin retry SERIAL --last-try', { fill: { SERIAL: first } });
  await changePinElsewhere(third, site.pin, OTHER_PIN);
  const fill = { SERIAL: third, FILE: site.file('so-pin.txt', DEV_SO_PIN) };
  await page.run('kubectl hsm pin unblock SERIAL --so-pin-file FILE', { fill });
});

drill(['HSMTokenNearlyFull'], async (page) => {
  await site.reconfigure({ pkcs11: { capacity: { bytes: CAPACITY } } });
  await alerts.clears('HSMTokenNearlyFull');
  const paths = await nearlyFill('bulk');
  await alerts.fires('HSMTokenNearlyFull');
  page.says('`spec.history: 0`');
  await site.reconfigure({ history: 0 });
  page.says('delete secrets');
  for (const path of paths) {
    assert.is((await site.api('DELETE', `/hsm/secrets/${encodeURIComponent(path)}`)).status, 200);
    site.expect(path);
  }
  await alerts.clears('HSMTokenNearlyFull');
});

drill(['HSMTokenBehind'], async (page) => {
  await site.reconfigure({ pkcs11: { capacity: { bytes: 2 * CAPACITY } } });
  const [small] = site.plugged;
  await site.unplug(small);
  // Another program's object leaves it less room than the others.
  await site.withStore(small, ({ session }) =>
    session.exclusively(() => session.create('not a path', Buffer.alloc(1.5 * CAPACITY))),
  );
  await site.write('large', large(0.6 * CAPACITY));
  site.plug(small);
  await site.shows(small, 'Behind');
  await alerts.fires('HSMTokenBehind');
  await page.prints('kubectl hsm pool', new RegExp(`^${small}: .*(full|room)`, 'm'));
  page.says('replace it');
  await site.shows(await site.plugNew(1), 'Healthy');
  await site.unplug(small);
  await page.run('kubectl hsm pool forget SERIAL', { fill: { SERIAL: small } });
  await alerts.clears('HSMTokenBehind');
});

drill(
  ['HSMTokenNearlyFull', 'keep more secrets than a token holds'],
  async (page) => {
    await site.reconfigure({ pkcs11: { capacity: { bytes: CAPACITY } } });
    await nearlyFill('more');
    await alerts.fires('HSMTokenNearlyFull');
    assert.match((await site.poolShows('HasRoom', 'NearlyFull')).message, 'storage: node');
    page.says('keep the records on the nodes');
    await site.addRecoveryKey();
    await site.reconfigure({ storage: 'node' });
    await site.keeps('node');
    await alerts.clears('HSMTokenNearlyFull');
    await site.write('larger', large(3 * CAPACITY));
  },
  'on the nodes',
);

run();
