// A Pico HSM erases itself for any SO-PIN, and crashes on a label. So what it was sent is checked, as well as the outcome.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { TokenDiscovery } from '../../agent/discovery/token-discovery.ts';
import { provision } from '../../agent/pin/provision.ts';
import { Fault } from '../../api/fault.ts';
import { Cluster } from '../agent/pin/cluster.ts';
import { realToken } from '../agent/store/real-token.ts';
import { plugin } from '../command.ts';
import { eventually, fails, scratch } from '../suite.ts';
import { command, INS, logIn, readFile, selectApplet, SW, writeFile } from './apdu.ts';
import { OPENSC, picoSuites, PIN } from './pico-rig.ts';

const [THEIR_PIN, THEIR_FILE] = ['999999', 0xcdf0];
const [DEVICE_CERTIFICATE, TOKEN_INFO] = [0x2f02, 0x2f03];
const NO_DIAGNOSIS = 0x6f00;

const initialisations = (card) => card.commands.filter(({ ins }) => ins === INS.initialise).length;
const unreadableCertificate = ({ ins, file }) =>
  ins === INS.read && file === DEVICE_CERTIFICATE ? NO_DIAGNOSIS : undefined;

async function assertProvisioned(card, soPin) {
  const labels = card.commands.filter(({ ins, file }) => ins === INS.update && file === TOKEN_INFO);
  assert.equal([labels, card.crashed], [[], false]);
  await card.send(selectApplet());
  assert.is((await card.send(command(INS.keyDomain, 0))).data[0], 0, 'it has a DKEK');
  assert.is((await card.send(logIn(PIN))).status, SW.ok);
  const unblock = command(INS.resetPin, 0x81, Buffer.concat([Buffer.from(soPin, 'hex'), Buffer.from(PIN)]));
  assert.is((await card.send(unblock)).status, SW.ok);
}

/** Someone else's card. Its one value has no descriptor, so that no list of objects shows it. */
async function makeTheirs(card) {
  await card.initialise(THEIR_PIN);
  for (const each of [logIn(THEIR_PIN), writeFile(THEIR_FILE, 'theirs'), selectApplet()]) await card.send(each);
}

async function assertStillTheirs(card) {
  assert.is(initialisations(card), 0);
  for (const each of [selectApplet(), logIn(THEIR_PIN)]) await card.send(each);
  assert.is(String((await card.send(readFile(THEIR_FILE))).data), 'theirs');
}

picoSuites('provisioning', import.meta.url, (test, rig) => {
  const [card, other] = rig.cards;
  let cluster, closing;
  test.beforeEach(async () => {
    [cluster, closing] = [new Cluster(PIN), []];
    await rig.reset();
  });
  test.afterEach(() => Promise.all(closing.map((each) => each.close())));

  function commandLine(pin = PIN) {
    const cwd = scratch();
    return { cwd, hsm: plugin(['--module', OPENSC], { cwd, env: { HSM_PIN: pin, XDG_STATE_HOME: cwd } }) };
  }

  function agent(pkcs11) {
    const spec = { discovery: { slots: true }, pkcs11: { libraryPath: OPENSC, autoProvision: true, ...pkcs11 } };
    closing.push(new TokenDiscovery({ ...cluster.context('node', spec), claimFolder: scratch() }));
    return closing.at(-1);
  }
  const opens = (discovery, count) =>
    eventually.passes(() => {
      const states = discovery.states().map(({ pin, fault }) => fault?.message ?? pin);
      assert.equal(states, Array(count).fill('Accepted'));
    });

  const refusalBy = (discovery) =>
    eventually(() => {
      const [{ fault }] = discovery.states();
      assert.is(fault.reason, 'TokenBlank');
      return fault.message;
    });

  /** Lists the one card, and gives the function that provisions it. */
  async function listed(notes = cluster.context().notes) {
    const module = realToken({ library: OPENSC }, PIN).module();
    closing.push(module);
    const [slot] = await module.exclusively(() => module.call('slots'));
    const provisioning = { notes, place: 'here', label: 'Pico-HSM', pin: PIN };
    return () => module.exclusively(() => provision(module, slot, provisioning));
  }

  /** Notes that run `meanwhile` after the card was found blank, and before it is initialised. */
  function notesWith(meanwhile) {
    const { notes } = cluster.context();
    return { ...notes, beginProvisioning: async (place) => meanwhile().then(() => notes.beginProvisioning(place)) };
  }

  test('`init` makes a working token of the blank card that is named, once, and says that --label is not used', async () => {
    const { hsm, cwd } = commandLine();
    await Promise.all([card.plug(), other.plug()]);
    await hsm.refused('init --so-pin-file so-pin', 1, new RegExp(`choose one.*${card.usbSerial}.*${other.usbSerial}`));
    const { output, errors } = await hsm(`init --so-pin-file so-pin --label mine --token ${card.usbSerial}`);
    assert.match(output, `token ${card.usbSerial} is initialised`);
    assert.match(errors, '--label was not used');
    await hsm(`create kept --from-literal key=value --token ${card.usbSerial}`);
    await hsm.refused(`init --so-pin-file so-pin --token ${card.usbSerial}`, 5, 'no token without a PIN');
    assert.is((await hsm('get kept --key key')).output, 'value\n');
    assert.equal([initialisations(card), initialisations(other)], [1, 0]);
    await assertProvisioned(card, readFileSync(join(cwd, 'so-pin'), 'utf8').trim());
  });

  test('`init` refuses a PIN or an SO-PIN that the card could not use, and takes the longest PIN', async () => {
    await card.plug();
    for (const pin of ['12345', '1234567890123456'])
      await commandLine(pin).hsm.refused('init --so-pin-file so-pin', 1, 'takes 6 to 15 characters');
    const { hsm, cwd } = commandLine('fifteenLetters1');
    writeFileSync(join(cwd, 'words'), 'sixteen letters!');
    await hsm.refused('init --so-pin-file words', 1, '16 hexadecimal digits');
    assert.is(initialisations(card), 0);
    assert.is((await hsm('init --so-pin-file so-pin')).errors, '');
    await hsm('list');
  });

  test('an agent provisions two blank cards, and opens both', async () => {
    await Promise.all([card.plug(), other.plug()]);
    const discovery = agent();
    await opens(discovery, 2);
    await discovery.close();
    assert.equal([rig.cards.map(initialisations), cluster.provisioning.size], [[1, 1], 0]);
    for (const each of rig.cards) await assertProvisioned(each, cluster.soPin);
  });

  test('an agent provisions no card that its tokenLabel would then not match', async () => {
    await card.plug();
    const refusing = agent({ tokenLabel: 'mine' });
    const message = await refusalBy(refusing);
    await refusing.close();
    assert.is(initialisations(card), 0);
    assert.match(message, /cannot be labelled "mine".*remove pkcs11.tokenLabel/);
    await opens(agent({ tokenLabel: 'Pico-HSM' }), 1);
  });

  test('the card is not touched before the SO-PIN is stored', async () => {
    await card.plug();
    cluster.onWrite = () => {
      throw new Fault('KubernetesFailed', 'the API server is down');
    };
    await fails(await listed(), 'KubernetesFailed');
    assert.is(initialisations(card), 0);
  });

  test('a locked card is sent neither PIN, whatever a note says', async () => {
    await makeTheirs(card);
    for (let tries = 0; tries < 3; tries++) await card.send(logIn('000000'));
    await card.plug();
    await cluster.context().notes.beginProvisioning('here');
    assert.is(await (await listed())(), false);
    const secrets = card.commands.filter(({ ins }) => [INS.initialise, INS.resetPin, INS.changePin].includes(ins));
    assert.equal([secrets, card.logins, cluster.provisioning.size], [[], 0, 0]);
  });

  test('a used card that OpenSC takes for a blank one is left alone, and opens once it is plugged in again', async () => {
    await makeTheirs(card);
    card.onCommand = unreadableCertificate;
    await card.plug();
    await commandLine().hsm.refused('init --so-pin-file so-pin', 5, 'has been initialised before');
    cluster.pin = THEIR_PIN;
    const discovery = agent();
    assert.match(await refusalBy(discovery), 'has been initialised before');
    await card.unplug();
    card.onCommand = undefined;
    await card.plug();
    await opens(discovery, 1);
    await discovery.close();
    await assertStillTheirs(card);
  });

  test('a card that has lost its PINs is left alone', async () => {
    await makeTheirs(card);
    card.onCommand = ({ ins }) => (ins === INS.verify ? SW.noData : undefined);
    await card.plug();
    // OpenSC 0.23 says of every card with a certificate that it has a PIN.
    const outcome = await (await listed())().catch(({ message }) => message);
    assert.match(String(outcome), /^false$|has been initialised before/);
    await assertStillTheirs(card);
  });

  test('a card that fails to answer any one question is not initialised', async () => {
    await card.plug();
    const questions = [
      [INS.select, 0x0400],
      [INS.read, TOKEN_INFO],
      [INS.verify, 0x81],
      [INS.verify, 0x88],
    ];
    for (const [failing, parameters] of [...questions, [INS.read, DEVICE_CERTIFICATE], [INS.enumerate, 0]]) {
      const fail = ({ ins, file }) => (ins === failing && file === parameters ? NO_DIAGNOSIS : undefined);
      card.onCommand = undefined;
      const run = await listed(notesWith(async () => (card.onCommand = fail)));
      await fails(run, 'NoToken', 'could not be asked');
    }
    assert.is(initialisations(card), 0);
  });

  test('a card that another program initialises between the look and the act is left alone', async () => {
    await card.plug();
    await fails(await listed(notesWith(() => makeTheirs(card))), 'TokenBlank', 'has been initialised before');
    await assertStillTheirs(card);
  });

  test("a used card that takes the blank one's place between the look and the act is left alone", async () => {
    await makeTheirs(other);
    const theirs = await other.save();
    await card.plug();
    await fails(await listed(notesWith(() => card.reset(theirs).then(() => card.plug()))), 'NoToken');
    await assertStillTheirs(card);
  });

  for (const [when, isCut] of Object.entries({
    'just before it is initialised': ({ ins }) => ins === INS.initialise,
    'just after it is initialised': () => card.commands.at(-2)?.ins === INS.initialise,
  })) {
    test(`a card that is unplugged ${when} works once it is back, with the stored SO-PIN`, async () => {
      const cut = new Promise((resolve) => {
        card.onCommand = async (each) => void (isCut(each) && resolve(await card.unplug()));
      });
      await card.plug();
      const discovery = agent();
      await cut;
      card.onCommand = undefined;
      await card.plug();
      await opens(discovery, 1);
      await discovery.close();
      await assertProvisioned(card, cluster.soPin);
    });
  }
});
