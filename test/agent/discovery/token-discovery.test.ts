import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { ModuleScanner } from '../../../agent/discovery/module-scanner.ts';
import { TokenDiscovery } from '../../../agent/discovery/token-discovery.ts';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { eventually, scratch, suite } from '../../suite.ts';
import { read, write } from '../store/bench.ts';
import { softHsmToken } from '../store/real-token.ts';
import { Cluster } from '../pin/cluster.ts';

const test = suite("a node's tokens");
const running = [];
const confBefore = process.env.SOFTHSM2_CONF;
test.afterEach(async () => {
  await Promise.all(running.splice(0).map((each) => each.close()));
  if (confBefore === undefined) delete process.env.SOFTHSM2_CONF;
  else process.env.SOFTHSM2_CONF = confBefore;
});

const PICO = { serial: 'ESPICOHSMTR', manufacturer: 'Pol Henarejos' };
const plugged = (address, serial) => ({ named: false, device: { serial, node: `/dev/bus/usb/001/00${address}` } });

function bayOn(library, ours) {
  const bus = () => ({ ours, others: [], plainNodes: [] });
  const scanner = new ModuleScanner(library.module(), {
    ...new Cluster(FAKE_PIN).context(),
    bus,
    vacancies: () => Infinity,
  });
  running.push(scanner);
  return (...expected) =>
    eventually(() => {
      scanner.loop.trigger();
      const open = [...scanner.tokens.values()].filter(({ opened }) => opened);
      assert.equal(open.map((token) => `${token.serial} ${token.state().devicePath.slice(-1)}`).toSorted(), expected);
      return Object.fromEntries(open.map((token) => [token.serial, token.opened.tokenReplica]));
    });
}

test('two with one serial number keep their own secrets through unplugging and a new device node', async () => {
  const cards = ['A', 'B'].map((name, at) => new FakeToken({ ...PICO, description: `Pico (${name}) 0${at} 00` }));
  const ours = [plugged(2, 'A'), plugged(3, 'B')];
  const open = bayOn(new FakeLibrary(cards, { caches: true }), ours);
  const before = await open('A 2', 'B 3');
  const [a, b] = await Promise.all(['A', 'B'].map((name) => write(before[name].store, 'app', { name })));
  assert.is.not(before.A.membership.id, before.B.membership.id);

  cards[0].present = false;
  cards[1].description = 'Pico (B) 00 00';
  ours.shift();
  assert.equal(await read((await open('B 3')).B.store, 'app'), b.data);
  Object.assign(cards[0], { present: true, description: 'Pico (A) 01 00' });
  ours.push(plugged(4, 'A'));
  const after = await open('A 4', 'B 3');
  assert.equal([await read(after.A.store, 'app'), after.A.membership.id], [a.data, before.A.membership.id]);
});

test('an idle card on USB is not logged in to again, however often it is rescanned', async () => {
  const card = new FakeToken({ ...PICO, description: 'Pico (A) 00 00' });
  const { store } = (await bayOn(new FakeLibrary([card], { caches: true }), [plugged(2, 'A')])('A 2')).A;
  for (const key of ['one', 'two', 'three']) await write(store, 'app', { key });
  await store.rescan();
  const logins = card.offered.length;
  for (let rescan = 0; rescan < 10; rescan++) await store.rescan();
  assert.is(card.offered.length, logins);
});

test('autoDiscovery never offers the PIN to an unrelated card', async () => {
  const badges = ['Reader (R) 01 00', 'Built-in reader 02 00'].map((description) => new FakeToken({ description }));
  const library = new FakeLibrary([...badges, new FakeToken({ ...PICO, description: 'Pico (A) 00 00' })]);
  await bayOn(library, [plugged(2, 'R'), plugged(3, 'A')])('A 3');
  assert.equal(
    badges.map(({ offered }) => offered),
    [[], []],
  );
});

async function softHsmRack(spec) {
  const [folder, tokens] = [scratch(), [await softHsmToken(), await softHsmToken()]];
  const plug = (at) => copyFileSync(tokens[at].source.env.SOFTHSM2_CONF, join(folder, `${at}.conf`));
  for (const at of tokens.keys()) plug(at);
  process.env.SOFTHSM2_CONF = folder;
  const pkcs11 = { libraryPath: tokens[0].source.library };
  const discovery = new TokenDiscovery(
    new Cluster(tokens[0].pin).context('node', { discovery: { slots: true }, pkcs11, ...spec }),
  );
  running.push(discovery);
  const open = (count) =>
    eventually(() => {
      assert.equal(
        [discovery.settled, discovery.states().map(({ pin }) => pin)],
        [true, Array(count).fill('Accepted')],
      );
      return discovery.states().map(({ membership }) => membership.id);
    });
  return { open, plug, unplug: (at) => rmSync(join(folder, `${at}.conf`)) };
}

test('SoftHSM tokens with one serial number come and go with their configuration files', async () => {
  const { open, plug, unplug } = await softHsmRack();
  const ids = await open(2);
  assert.is(new Set(ids).size, 2);
  unplug(1);
  assert.equal(await open(1), [ids[0]]);
  plug(1);
  assert.equal(await open(2), ids);
});

test('no more than maxDevices are opened', async () => {
  assert.is((await (await softHsmRack({ maxDevices: 1 })).open(1)).length, 1);
});

test('a module that cannot be loaded is reported, with its path', async () => {
  const spec = { discovery: { slots: true }, pkcs11: { libraryPath: '/no/such/module.so' } };
  const discovery = new TokenDiscovery(new Cluster(FAKE_PIN).context('node', spec));
  running.push(discovery);
  await eventually(() => discovery.settled);
  assert.equal([discovery.fault.reason, discovery.states()], ['ModuleFailed', []]);
  assert.match(discovery.fault.message, '/no/such/module.so');
});

test.run();
