// The real plugin, OpenSC and pcscd, with a SIMULATED SmartCard-HSM on a SIMULATED USB bus. The agent's Secrets are FAKE.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { Pcscd } from '../../agent/discovery/pcscd.ts';
import { PluginKeyServer } from '../../agent/kms-plugin/key-server.ts';
import { enrol, Node } from '../agent/kms-plugin/node.ts';
import { realToken } from '../agent/store/real-token.ts';
import { Cluster } from '../agent/pin/cluster.ts';
import { eventually, scratch } from '../suite.ts';
import { isolatedSuite } from './isolated.ts';
import { OPENSC, SimulatedCard, withoutOpenSc } from './smartcard-hsm.ts';
import { NITROKEY_HSM, startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const test = isolatedSuite('the KMS plugin on a simulated USB token', import.meta.url, ['umockdev-wrapper']);
const [PIN, SERIAL] = ['648219', 'DENK0100001'];
const folders = () => ({ hostDev: scratch(), usbNodes: scratch(), pcscdRun: '/run/pcscd' });
const CLAIMS = '/run/hsm-secrets';
let bus, card, node, recipients, agent;

/** The parent of each pcscd in the suite's namespace. */
const pcscdOwners = () =>
  readdirSync('/proc')
    .filter((pid) => /^\d+$/.test(pid))
    .flatMap((pid) => /^\d+ \(pcscd\) [^Z] (\d+)/.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'))?.[1] ?? [])
    .map((parent) => (Number(parent) === process.pid ? 'agent' : 'plugin'));

async function startAgent(pin) {
  const context = new Cluster(pin).context('cp-1', { discovery: {}, pkcs11: { libraryPath: OPENSC } });
  const keyServer = new PluginKeyServer(node.pinFile, { ...context, ...folders(), claimFolder: CLAIMS });
  const discovery = await keyServer.start();
  agent = { stop: () => discovery.close().then(() => keyServer.stop()) };
  return (state) => eventually.passes(() => assert.is(discovery.states()[0]?.pin, state));
}

test.before(async () => {
  bus = await startUsbTestbed();
  Object.assign(process.env, bus.env);
  card = new SimulatedCard({ pin: PIN }).insert();
  const pcscd = Pcscd.find(folders());
  await pcscd.restart([await bus.plug({ ...NITROKEY_HSM, serial: SERIAL })]);
  const token = realToken({ library: OPENSC }, PIN);
  ({ recipients } = await eventually(() => enrol(token.module(), PIN)));
  await Promise.all(token.workers.map((worker) => worker.close()));
  await pcscd.stop();
});
test.beforeEach(async () => {
  node = new Node();
  node.env = bus.env;
  node.args = ['--module', OPENSC, '--host-dev', scratch(), '--usb-nodes', scratch()];
  await node.prepare(recipients, PIN);
  await node.addKey(1);
  card.tries = 3;
});
test.afterEach(async () => {
  await Promise.all([agent?.stop(), node.stop()]);
  agent = undefined;
});

test('it opens its keys and lets go, and an agent that has the device opens later ones', async () => {
  await node.start();
  await node.serves(1);
  await eventually.passes(() => assert.equal([pcscdOwners(), readdirSync(CLAIMS)], [[], []]));
  const shows = await startAgent(PIN);
  await shows('Accepted');
  await node.addKey(2);
  await node.serves(1, 2);
  await node.restart();
  await node.serves(1, 2);
  assert.equal([pcscdOwners(), card.tries], [['agent'], 3]);
});

test('it hands the device to an agent that starts, and a wrong PIN costs both of them one try', async () => {
  writeFileSync(node.pinFile, '000000');
  for (let start = 0; start < 3; start++) {
    await node.restart();
    await node.waits(1, 'PinRefused');
  }
  assert.equal([pcscdOwners(), card.tries], [['plugin'], 2]);
  const shows = await startAgent('000000');
  await shows('Refused');
  assert.equal([pcscdOwners(), card.tries], [['agent'], 2]);
});

test('only a person spends the last try', async () => {
  card.tries = 1;
  await node.start();
  await node.waits(1, 'PinFinalTry');
  const retry = ['pin', 'retry', SERIAL, '--dir', node.dir];
  await node.hsm.refused(retry, 5, 'one try left');
  assert.is(card.tries, 1);
  await node.hsm([...retry, '--last-try']);
  await node.serves(1);
});

test.run(withoutOpenSc() ?? withoutUmockdev());
