// The real OpenSC module and pcscd, driving a SIMULATED SmartCard-HSM.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as assert from 'uvu/assert';
import { Pcscd } from '../../agent/discovery/pcscd.ts';
import { TokenDiscovery } from '../../agent/discovery/token-discovery.ts';
import { provision } from '../../agent/pin/provision.ts';
import { bytesOf, dataOf, openStore, read, write } from '../agent/store/bench.ts';
import { realToken, withReusedWorkers } from '../agent/store/real-token.ts';
import { Cluster, tended } from '../agent/pin/cluster.ts';
import { eventually, fails, scratch } from '../suite.ts';
import { isolatedSuite } from './isolated.ts';
import { OPENSC, SimulatedCard, withoutOpenSc } from './smartcard-hsm.ts';
import { NITROKEY_HSM, startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const PIN = '648219';
const SO_PIN = '3537363231383830';
const folders = () => ({ hostDev: scratch(), usbNodes: scratch(), pcscdRun: '/run/pcscd' });

const test = isolatedSuite('OpenSC on a simulated SmartCard-HSM', import.meta.url);
const real = withReusedWorkers(realToken({ library: OPENSC }, PIN));
let card, empty, module;

/** The module of an agent that has just started. */
async function restarted() {
  await module?.close();
  return (module = real.module());
}
const open = async (options) => openStore(await restarted(), { pin: PIN, ...options });
const started = async (cluster) => cluster.start(await restarted());

test.before(async () => {
  card = new SimulatedCard({ pin: PIN, soPin: SO_PIN }).insert();
  empty = {
    files: card.files,
    memory: card.memory,
    pin: card.pin,
    soPin: card.soPin,
    tries: card.tries,
    onChange: undefined,
  };
  await Pcscd.find(folders()).restart(['/dev/bus/usb/001/002']);
  await eventually(async () => (await (await restarted()).exclusively(() => module.call('slots'))).length === 1);
});
test.beforeEach(() => Object.assign(card, empty, { files: new Map(empty.files) }));

test('holds a 5 KB secret through a restart', async () => {
  const store = await open();
  let commands = card.commands;
  const record = await write(store, 'tls', { 'tls.key': bytesOf(1, 5000) });
  console.error(`    a 5 KB write took ${card.commands - commands} commands, and ${store.usage().objects} objects`);
  commands = card.commands;
  await write(store, 'small', { key: 'value' });
  console.error(`    a small write took ${card.commands - commands} commands`);
  assert.equal(await (await open()).fetch('tls'), record);
});

for (const [what, bytes, memory, refusal] of [
  ['small secrets', 32, 76_000, /is full: the write needs 1 objects, and 0 of 126 are free; delete a secret/],
  ['5 KB secrets', 5000, 76_000, /is full: the write needs \d+ bytes, and \d+ of 70000 are free; delete a secret/],
  ['less memory than it should have', 1500, 12_000, /is full: it did not keep the write; delete a secret/],
]) {
  test(`fills up to a clear refusal, loses nothing, and can still delete, with ${String(what)}`, async () => {
    card.memory = memory;
    const store = await open();
    const records = [];
    const fill = async () => {
      for (let at = 0; ; at++) records.push(await write(store, `secret-${at}`, { key: bytesOf(at, bytes) }));
    };
    await fails(fill, 'NoRoom', refusal);
    console.error(`    with ${String(what)}, ${records.length} fit`);
    const again = await open();
    assert.equal([again.heads.size, again.damaged()], [records.length, []]);
    for (const record of records) assert.equal(await again.fetch(record.head.path), record);
    for (const path of ['secret-0', 'secret-1']) await again.purge((await write(again, path, {})).head);
    const { data } = await write(again, 'another', { key: bytesOf(0, bytes) });
    assert.equal(await read(await open(), 'another'), data);
  });
}

test('has the old version or the new wherever its power is cut, and takes the next write', async () => {
  const store = await open({ history: 0 });
  const [before, after] = [1, 2].map((seed) => ({ key: bytesOf(seed, 1500) }));
  await write(store, 'app', before);
  const snapshots = [];
  card.onChange = () => snapshots.push(new Map(card.files));
  await write(store, 'app', after);
  card.onChange = undefined;
  assert.ok(snapshots.length >= 8);
  for (const [at, files] of snapshots.entries()) {
    card.files = files;
    const again = await open({ history: 0 });
    const data = await read(again, 'app');
    assert.ok(
      [before, after].some((values) => isDeepStrictEqual(dataOf(values), data)),
      `after change ${at + 1}`,
    );
    assert.equal(again.damaged(), []);
    const record = await write(again, 'app', { key: 'next' });
    again.clock.now += 600_000;
    await again.sweep();
    const last = await open();
    assert.equal(await last.fetch('app'), record, `after change ${at + 1}`);
    // OpenSC cannot destroy an object that it was cut off from destroying.
    const halfGone = [...files.keys()].filter((id) => id >> 8 === 0xc9 && !files.has(id + 0x400)).length;
    assert.is(last.usage().objects, 1 + halfGone, `after change ${at + 1}`);
    await last.purge((await write(last, 'app', {})).head);
    const purged = await open();
    assert.equal([await read(purged, 'app'), purged.damaged()], [{}, []], `after change ${at + 1}`);
  }
});

test('makes an envelope key, and opens with it after a restart', async () => {
  const first = await started(new Cluster(PIN));
  await tended(first);
  await first.opened.keyring.ensureKey();
  await first.opened.keyring.createIdentity();
  const second = await started(new Cluster(PIN));
  await tended(second);
  assert.match((await second.opened.keyring.openers())[0], /^AGE-SECRET-KEY-/);
});

test('loses one try to a wrong PIN, is unblocked with the SO-PIN, and has its PIN rotated', async () => {
  const cluster = new Cluster('000000');
  for (let restart = 0; restart < 5; restart++) assert.is(await tended(await started(cluster)), 'Refused');
  assert.is(card.tries, 2);
  card.tries = 0;
  cluster.pin = PIN;
  const token = await started(cluster);
  assert.is(await tended(token), 'Locked');
  await fails(token.unblock('0'.repeat(16), true), 'PinRefused', 'refused the SO-PIN');
  await token.unblock(SO_PIN, true);
  cluster.rotateTo('135790');
  assert.equal([await tended(token), String(card.pin), card.tries], ['Accepted', '135790', 3]);
});

test('is provisioned when it is blank, unless OpenSC says that it has a PIN, as 0.23 does of every card', async () => {
  Object.assign(card, { pin: undefined, soPin: undefined });
  const cluster = new Cluster(PIN);
  const [slot] = await (await restarted()).exclusively(() => module.call('slots'));
  const provisioning = { notes: cluster.context().notes, place: 'here', label: 'device', pin: PIN };
  assert.is(await module.exclusively(() => provision(module, slot, provisioning)), !slot.pinSet);
  assert.is(card.soPin?.toString('hex'), cluster.soPin);
  assert.is(await tended(await started(cluster)), slot.pinSet ? 'Refused' : 'Accepted');
});

test('has its provisioning finished, after a crash that left it with a PIN that OpenSC made up', async () => {
  Object.assign(card, { pin: undefined, soPin: undefined });
  const cluster = new Cluster(PIN);
  const { notes } = cluster.context();
  const soPin = await notes.beginProvisioning('here');
  const slot = async () => (await module.call('slots'))[0];
  await (await restarted()).exclusively(async () => module.call('initToken', (await slot()).handle, soPin, 'device'));
  const provisioning = { notes, place: 'here', label: 'device', pin: PIN };
  assert.ok(await (await restarted()).exclusively(async () => provision(module, await slot(), provisioning)));
  assert.equal([await tended(await started(cluster)), card.tries, card.soPin.toString('hex')], ['Accepted', 3, soPin]);
});

test.run(withoutOpenSc());

const whole = isolatedSuite('a simulated SmartCard-HSM on a simulated USB bus', import.meta.url, ['umockdev-wrapper']);

/** The namespace holds no other pcscd than the discovery's. */
const pcscdPids = () =>
  readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/comm`, 'utf8') === 'pcscd\n');

whole('is found and served, through a crash of pcscd and a replug', async () => {
  const [bus, stick, cluster, own] = [
    await startUsbTestbed(),
    new SimulatedCard({ pin: PIN }),
    new Cluster(PIN),
    folders(),
  ];
  Object.assign(process.env, bus.env);
  const context = cluster.context('node', { discovery: { autoDiscovery: true }, pkcs11: { libraryPath: OPENSC } });
  const discovery = new TokenDiscovery({ ...context, ...own, claimFolder: scratch() });
  const storeAt = (node) =>
    eventually(async () => {
      const states = discovery.states().map(({ devicePath, fault }) => `${devicePath} ${fault?.message ?? 'open'}`);
      assert.equal(states, [`${node} open`]);
      const { store } = discovery.tokens[0].opened.tokenReplica;
      await store.rescan();
      return store;
    }, 20_000);
  const plug = () => (stick.insert(), bus.plug({ ...NITROKEY_HSM, serial: 'DENK0100001' }));

  let node = await plug();
  const { data } = await write(await storeAt(node), 'tls', { 'tls.key': bytesOf(1, 5000) });
  assert.is(readlinkSync(join(own.usbNodes, node.slice(-7))), node.replace('/dev', own.hostDev));

  const [crashed] = pcscdPids();
  process.kill(Number(crashed), 'SIGKILL');
  await eventually(() => pcscdPids().some((pid) => pid !== crashed));
  assert.equal(await eventually(async () => read(await storeAt(node), 'tls')), data);

  stick.remove();
  await bus.unplug();
  await eventually.passes(() => assert.equal([discovery.states(), pcscdPids()], [[], []]));
  node = await plug();
  assert.equal([await read(await storeAt(node), 'tls'), stick.tries], [data, 3]);
  await discovery.close();
  assert.equal(pcscdPids(), []);
  bus.close();
});

whole.run(withoutOpenSc() ?? withoutUmockdev());
