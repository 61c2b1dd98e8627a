// A Pico HSM that refuses writes, is slow, is shared, or has a twin.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { packagePath } from '../../platform/package.ts';
import { Cluster } from '../agent/pin/cluster.ts';
import { bytesOf, dataOf, next, openSession, openStore, read, write } from '../agent/store/bench.ts';
import { encodeRecord } from '../../agent/store/record.ts';
import { eventually, fails, scratch } from '../suite.ts';
import { FILES, INS, SW } from './apdu.ts';
import { CardAgent, flashWith, moduleFor } from './card-agent.ts';
import { OPENSC, picoSuites, PIN } from './pico-rig.ts';

picoSuites('the store', import.meta.url, (test, rig) => {
  const [card, twin] = rig.cards;
  const running = [];
  let empty;

  async function open(options, moduleOptions) {
    const module = moduleFor(card, moduleOptions);
    running.push(() => module.close());
    return openStore(module, { pin: PIN, ...options });
  }
  const stopAll = () => Promise.all(running.splice(0).map((stop) => stop()));
  const reopen = async () => (await stopAll(), open());
  function startAgent(options) {
    const agent = new CardAgent({ slots: true }, options);
    running.push(() => agent.stop());
    return agent;
  }
  async function plugin(...args) {
    const env = { ...process.env, HSM_PIN: PIN, XDG_STATE_HOME: scratch() };
    const command = [packagePath('dist/cli/kubectl-hsm.js'), '--module', OPENSC, ...args];
    return (await promisify(execFile)(process.execPath, command, { env })).stdout;
  }

  test.before(async () => void (empty = await flashWith(card, 0)));
  test.beforeEach(async () => {
    await Promise.all([card.reset(empty), twin.reset(empty)]);
    await card.plug();
  });
  test.afterEach(stopAll);

  for (const [what, kind] of Object.entries({ value: FILES.value, descriptor: FILES.descriptor })) {
    for (const [fault, inject] of Object.entries({
      denies: () => card.refuseNextWrite(SW.denied, kind),
      'once has no room for': () => card.refuseNextWrite(SW.full, kind),
      'cuts short': () => card.truncateNextWrite(kind),
    })) {
      test(`reports a write whose ${what} the card ${fault}, and loses no version to it`, async () => {
        const store = await open({ history: 2 });
        for (const key of ['first', 'second']) await write(store, 'app', { key });
        const before = store.versions('app');
        inject();
        const outcome = await write(store, 'app', { key: bytesOf(1, 700) }).catch((error) => error);
        assert.not.ok(card.faultPending);
        // After a denial OpenSC may try again by itself, and then the write is whole.
        if (!outcome.reason) return assert.equal(await (await reopen()).fetch('app'), outcome);
        assert.is(outcome.reason, 'TokenFailed');
        const { data } = await write(store, 'other', { key: 'next' });
        const again = await reopen();
        assert.equal([again.versions('app'), again.damaged(), again.usage().secrets], [before, [], 2]);
        assert.equal([await read(again, 'app'), await read(again, 'other')], [dataOf({ key: 'second' }), data]);
      });
    }
  }

  test('says that a card is full when the card does, and keeps the current version', async () => {
    const store = await open();
    const record = await write(store, 'app', { key: 'kept' });
    card.full = true;
    await fails(write(store, 'app', { key: 'lost' }), 'NoRoom', `token ${card.usbSerial} is full`);
    card.full = false;
    assert.equal(await (await reopen()).fetch('app'), record);
  });

  test('stores no more than OpenSC can list, whatever the capacity says', async () => {
    const store = await open({ capacity: { objects: 200 } });
    const paths = [];
    const fill = async () => {
      for (;;) paths.push((await write(store, `secret-${paths.length}`, { key: 'value' })).head.path);
    };
    await fails(fill, 'NoRoom');
    assert.equal([...(await reopen()).heads.keys()].toSorted(), paths.toSorted());
  });

  test('takes more overwrites than OpenSC has objects, on one login', async () => {
    const store = await open();
    let record;
    for (let version = 1; version <= 140; version++) record = await write(store, 'app', { key: String(version) });
    assert.is(card.logins, 1);
    assert.equal(await (await reopen()).fetch('app'), record);
  });

  test('does not take a deletion that the card ignored for done', async () => {
    const store = await open({ history: 0 });
    await write(store, 'app', { key: 'old' });
    card.onCommand = ({ ins }) => (ins === INS.delete ? SW.ok : undefined);
    await fails(write(store, 'app', { key: 'new' }), 'TokenFailed', 'during "destroy"');
  });

  test('keeps its objects under 2,000 bytes whatever the capacity says, and opens larger ones', async () => {
    const store = await open({ capacity: { objectBytes: 4000 } });
    const large = next(store, 'large', { key: bytesOf(1, 3500) });
    await store.session.exclusively(() =>
      store.session.create('hsms1.00000000000.00000000.1.1.0', encodeRecord(large)),
    );
    const record = await write(store, 'app', { key: bytesOf(2, 3500) });
    await stopAll();
    const session = await openSession(moduleFor(card), { pin: PIN });
    const sizes = await session.exclusively(async () =>
      (await session.values(await session.find('data'))).map(({ length }) => length),
    );
    await session.module.close();
    assert.equal(
      sizes.filter((size) => size >= 2000),
      [encodeRecord(large).length],
    );
    const again = await open();
    assert.equal([await again.fetch('large'), await again.fetch('app')], [large, record]);
  });

  test("reads the card itself, whatever the host's opensc.conf says", async () => {
    const file = join(scratch(), 'opensc.conf');
    writeFileSync(file, 'app default { framework pkcs15 { use_file_caching = yes; } }\n');
    const options = { env: { OPENSC_CONF: file } };
    for (const key of ['first', 'second', 'third']) {
      await write(await open({ history: 0 }, options), 'app', { key });
      await stopAll();
      const store = await open({}, options);
      assert.equal([await read(store, 'app'), store.damaged()], [dataOf({ key }), []]);
      await stopAll();
    }
  });

  test('opens a card that takes far longer than the deadline, as long as it answers', async () => {
    await card.reset(await flashWith(card, 30));
    await card.plug();
    card.delayMs = 50;
    // OpenSC starts with three commands for each object, in one call.
    assert.is((await open({}, { deadlineMs: 3000 })).heads.size, 30);
    assert.ok(card.apdus * card.delayMs > 2 * 3000);
  });

  test('shows a card as being opened while OpenSC first reads it', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    card.onCommand = () => held;
    const agent = startAgent();
    await eventually(() => card.apdus > 0);
    const shown = agent.discovery.states().map(({ serial, fault }) => [serial, fault.reason]);
    release();
    assert.equal(shown, [[card.usbSerial, 'LoginPending']]);
    await agent.ready();
    assert.is(agent.discovery.states().length, 1);
  });

  test('blames a card that stops answering, and not the library', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    card.onCommand = () => held;
    const fault = await fails(open({}, { deadlineMs: 2000 }), 'TokenFailed', /no answer in 2 s\); replug it/).finally(
      release,
    );
    assert.not.match(fault.message, 'libraryPath');
  });

  test("sees another program's writes, also where they leave the list of files as it was", async () => {
    const store = await open({ history: 0 });
    await write(store, 'app', { key: 'ours' });
    // This program stays logged in, so the card's login does not give it away.
    const theirs = await open({ history: 0 });
    for (const key of ['first', 'second']) await write(theirs, 'app', { key });
    await store.rescan();
    assert.equal(await read(store, 'app'), dataOf({ key: 'second' }));
  });

  test("takes a write after another program has logged it out, and keeps that program's", async () => {
    const agent = startAgent();
    await agent.ready();
    await agent.write('ours', { key: 'before' });
    await plugin('create', 'theirs', '--from-literal', 'key=direct');
    await agent.write('ours', { key: 'after' });
    assert.equal(
      [await agent.read('theirs'), await agent.read('ours')],
      [dataOf({ key: 'direct' }), dataOf({ key: 'after' })],
    );
  });

  test('tells two cards apart that differ only in their USB serial numbers, also after a replug', async () => {
    await twin.plug();
    const agent = startAgent();
    await agent.ready(2);
    const ids = () =>
      Object.fromEntries(agent.discovery.states().map(({ serial, membership }) => [serial, membership?.id]));
    const before = ids();
    assert.equal(Object.keys(before).toSorted(), [card.usbSerial, twin.usbSerial].toSorted());
    assert.equal((await agent.write('app', { key: 'both' })).holders.toSorted(), Object.keys(before).toSorted());
    twin.resetCounts();
    await card.unplug();
    await eventually(() => agent.discovery.states().length === 1);
    await card.plug();
    await agent.ready(2);
    assert.equal([ids(), twin.logins], [before, 0]);
  });

  test('counts the PIN tries of two such cards apart', async () => {
    await twin.initialise('135790');
    await twin.plug();
    const cluster = new Cluster(PIN);
    const pins = (agent) => Object.fromEntries(agent.discovery.states().map(({ serial, pin }) => [serial, pin]));
    for (const node of ['node-1', 'node-2', 'node-1']) {
      const agent = startAgent({ cluster, node });
      await eventually(() => pins(agent)[card.usbSerial] === 'Accepted' && pins(agent)[twin.usbSerial] === 'Refused');
      await stopAll();
    }
    assert.is(twin.logins, 1);
  });

  test('has its PIN rotated, and loses no try when the old PIN is put back', async () => {
    const cluster = new Cluster(PIN);
    const stateOf = (agent) => agent.discovery.states()[0];
    const first = startAgent({ cluster });
    await first.ready();
    await first.write('app', { key: 'value' });
    const { pool, members } = stateOf(first).membership.roster;
    Object.assign(cluster, { pool, members });
    cluster.rotateTo('135790');
    await eventually(() => stateOf(first).pin === 'Accepted' && cluster.records.retired.length > 0);
    await stopAll();

    Object.assign(cluster, { pin: PIN, previous: undefined });
    card.resetCounts();
    const second = startAgent({ cluster });
    await eventually(() => stateOf(second).fault.reason === 'PinMismatch');
    assert.is(card.logins, 0);
    await stopAll();

    cluster.pin = '135790';
    const third = startAgent({ cluster });
    assert.equal(await eventually(() => third.read('app')), dataOf({ key: 'value' }));
  });

  test('in direct mode takes the card that --token names, without a command to the other', async () => {
    await twin.plug();
    const refusal = await plugin('list').catch(({ stderr }) => stderr);
    for (const { usbSerial } of rig.cards) assert.match(refusal, usbSerial);
    card.resetCounts();
    await plugin('--token', twin.usbSerial, 'create', 'app', '--from-literal', 'key=value');
    assert.is(card.apdus, 0);
    assert.is((await open()).heads.size, 0);
    assert.match(await plugin('--token', twin.usbSerial, 'list'), 'app');
  });
});
