// What the product relies on of a Pico HSM. The simulation and the firmware must give the same answers.
import * as assert from 'uvu/assert';
import { bytesOf } from '../agent/store/bench.ts';
import { realToken } from '../agent/store/real-token.ts';
import { succeed } from '../command.ts';
import { eventually } from '../suite.ts';
import { command, FILES, INS, logIn, readFile, selectApplet, SW, tlv, twoBytes, writeFile } from './apdu.ts';
import { OPENSC, picoSuites, PIN, SO_PIN } from './pico-rig.ts';

const pinState = (reference = 0x81) => command(INS.verify, reference);

picoSuites('a Pico HSM', import.meta.url, (test, rig) => {
  const [card, other] = rig.cards;
  const statuses = async (...commands) => {
    const answers = [];
    for (const each of commands) answers.push((await card.send(each)).status);
    return answers;
  };
  const dataOf = async (asked) => (await card.send(asked)).data;
  const listed = async () => (await dataOf(command(INS.enumerate, 0))).toString('hex');
  async function loggedIn() {
    await card.initialise();
    await card.send(logIn(PIN));
  }
  async function withModule(work) {
    const module = realToken({ library: OPENSC }, PIN).module();
    try {
      return await module.exclusively(() => work(module));
    } finally {
      await module.close();
    }
  }
  const identities = () =>
    withModule(async (module) =>
      (await module.call('slots')).map(({ label, manufacturer, model, serial, moduleSerial, initialised, pinSet }) => [
        label.replace(' (UserPIN)', ''),
        manufacturer,
        model,
        moduleSerial ?? serial,
        initialised,
        pinSet,
      ]),
    );
  // Builds after 6.6 still give that version. A blank one can be told by not listing a device key.
  let isAfter66;
  test.before(async () => {
    await card.send(selectApplet());
    isAfter66 = (await listed()) === 'c400';
  });
  test.beforeEach(() => rig.reset());

  test('when blank, has no PINs and no certificate, and to OpenSC no label, maker or serial', async () => {
    const answers = await statuses(pinState(), selectApplet(), pinState(), pinState(0x88));
    assert.equal(answers, [SW.noFile, SW.ok, SW.noData, SW.noData]);
    assert.equal(await card.send(readFile(0x2f02)), { data: Buffer.alloc(0), status: SW.ok });
    assert.is(await listed(), isAfter66 ? 'c400' : 'c400cc00');
    await card.plug();
    assert.equal(await identities(), [['', '', 'PKCS#15', '', true, false]]);
  });

  test('has the label, the serial and the cut slot description of every other', async () => {
    for (const each of rig.cards) await each.initialise().then(() => each.plug());
    const identity = ['Pico-HSM', 'Pol Henarejos', 'PKCS#15 emulated', 'ESPICOHSMTR', true, true];
    assert.equal(await identities(), [identity, identity]);
    const slots = await withModule((module) => module.call('slots'));
    assert.equal([slots[0].description.length, slots[0].description], [64, slots[1].description]);
    await other.unplug();
    assert.equal(await identities(), [identity]);
  });

  test('crashes when it is sent a label', async () => {
    await card.plug();
    await withModule(async (module) => {
      const [{ handle }] = await module.call('slots');
      await module.call('initToken', handle, SO_PIN, 'label').catch(() => undefined);
    });
    await eventually(() => card.crashed);
  });

  test('erases itself for any SO-PIN, even when it is locked', async () => {
    await loggedIn();
    await card.send(writeFile(0xc900, 'descriptor'));
    const answers = await statuses(logIn('000000'), logIn('000000'), logIn('000000'), logIn(PIN), pinState());
    assert.equal(answers, [SW.triesLeft + 2, SW.triesLeft + 1, SW.locked, SW.locked, SW.locked]);
    await card.initialise('111111', 'ffffffffffffffff');
    assert.equal([await statuses(logIn('111111')), await listed()], [[SW.ok], 'c400cc00']);
  });

  test('logs out when its applet is selected, and when it is unplugged', async () => {
    await loggedIn();
    await card.send(writeFile(0xcd00, 'value'));
    const answers = await statuses(pinState(), readFile(0xcd00), selectApplet(), pinState(), readFile(0xcd00));
    assert.equal(answers, [SW.ok, SW.ok, SW.ok, SW.triesLeft + 3, SW.denied]);
    await card.send(logIn(PIN));
    await card.unplug();
    assert.equal(await statuses(readFile(0xcd00), selectApplet()), [SW.noFile, SW.ok]);
    assert.equal(await statuses(writeFile(0xcd01, 'value'), logIn(PIN)), [SW.denied, SW.ok]);
    assert.is(String(await dataOf(readFile(0xcd00))), 'value');
  });

  test('lists descriptors, and no values', async () => {
    await loggedIn();
    for (const id of [0xcd00, 0xc900, 0xcf01, 0xc901, 0xc902]) await card.send(writeFile(id, 'bytes'));
    await card.send(command(INS.delete, 0x0200, twoBytes(0xc902)));
    assert.is(await listed(), 'c400cc00c900c901');
  });

  test('reads a file by its id without selecting it, and tells its size when it is selected', async () => {
    await loggedIn();
    const value = bytesOf(1, 1900);
    await statuses(writeFile(0xcd00, value.subarray(0, 1000)), writeFile(0xcd00, value.subarray(1000), 1000));
    assert.equal([await dataOf(readFile(0xcd00)), await dataOf(readFile(0xcd00, 1800))], [value, value.subarray(1800)]);
    const answers = await statuses(readFile(0xcd00, 1900), readFile(0xcd00, 1901), readFile(0xcd01), readFile(0xcc00));
    assert.equal(answers, [SW.ok, SW.endOfFile, SW.noFile, SW.denied]);
    const described = await dataOf(command(INS.select, 0, twoBytes(0xcd00)));
    assert.is(described.toString('hex'), '620e8102076c8201018302cd008a0105');
    // Version 6.6 offers the rest to GET RESPONSE. Later ones end the answer where it was asked to end.
    const first = { data: value.subarray(0, 256), status: isAfter66 ? SW.ok : 0x6100 };
    assert.equal(await card.send(readFile(0xcd00, 0, 256)), first);
  });

  test('holds 4,032 bytes in a file, up to version 6.6', async () => {
    await loggedIn();
    const write = (offset, length) => writeFile(0xcd00, bytesOf(offset, length), offset);
    const answers = await statuses(write(10, 1), write(0, 2000), write(2000, 2000), write(4000, 32), write(4032, 1));
    assert.equal(answers, [SW.dataInvalid, SW.ok, SW.ok, SW.ok, isAfter66 ? SW.ok : SW.wrongLength]);
  });

  test('has a DKEK only if it was initialised with one', async () => {
    const shares = async () => (await dataOf(command(INS.keyDomain, 0)))[0];
    await card.initialise();
    assert.is(await shares(), 0);
    const settings = [tlv('81', PIN), tlv('82', '12345678'), tlv('92', [0])];
    await card.send(command(INS.initialise, 0, Buffer.concat(settings)));
    assert.is(await shares(), 1);
  });

  test('has a key pair of its own', async () => {
    await card.initialise();
    await card.plug();
    const keys = await withModule(async (module) => {
      const session = await module.call('open', (await module.call('slots'))[0].handle);
      await module.call('login', session, 'user', PIN);
      return module.call('find', session, 'keys');
    });
    // OpenSC 0.23 shows both halves, which take two of its 128 places. 0.26 shows neither.
    assert.ok([2, 0].includes(keys.length));
  });

  test('gets the faults of its relay, which counts what it is sent', async () => {
    await card.initialise();
    await card.plug();
    const value = bytesOf(1, 100);
    async function written(file) {
      const sent = [logIn(PIN), writeFile(file, value)].flatMap((each) => ['--send-apdu', each.toString('hex')]);
      const { output } = await succeed('opensc-tool', sent);
      const [, sw1, sw2] = [...output.matchAll(/SW1=0x(..), SW2=0x(..)/g)].at(-1);
      await statuses(selectApplet(), logIn(PIN));
      return [Number.parseInt(sw1 + sw2, 16), await dataOf(readFile(file))];
    }
    assert.equal(await written(0xcd00), [SW.ok, value]);
    card.truncateNextWrite();
    assert.equal(await written(0xcd01), [SW.ok, value.subarray(0, 50)]);
    card.refuseNextWrite(SW.denied, FILES.descriptor);
    assert.equal(await written(0xcd02), [SW.ok, value]);
    assert.equal(await written(0xc902), [SW.denied, Buffer.alloc(0)]);
    card.full = true;
    assert.equal(await written(0xcd03), [SW.full, Buffer.alloc(0)]);
    assert.equal([card.logins, card.faultPending, other.apdus], [5, false, 0]);
  });
});
