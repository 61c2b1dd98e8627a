import * as assert from 'uvu/assert';
import { ModuleScanner } from '../../../agent/discovery/module-scanner.ts';
import { Module } from '../../../agent/pkcs11/module.ts';
import { WorkerChannel } from '../../../agent/pkcs11/worker-channel.ts';
import { provision } from '../../../agent/pin/provision.ts';
import { Fault } from '../../../api/fault.ts';
import { softHsmIn } from '../../../dev/softhsm.ts';
import { BLANK_PICO, FAKE_PIN, FakeLibrary, FakeToken, PICO } from '../../fakes/token.ts';
import { eventually, fails, scratch, suite } from '../../suite.ts';
import { Cluster, tended } from './cluster.ts';

const test = suite('provisioning');
const BLANK = { initialised: false, pin: null, soPin: null, label: '' };
const NEW_CARD = { ...BLANK, initialised: true, manufacturer: 'www.CardContact.de', label: 'SmartCard-HSM' };

async function provisioned(cluster, library, place = 'here') {
  const module = library.module();
  const { notes, pins } = cluster.context();
  return module.exclusively(async () => {
    const [slot] = await module.call('slots');
    return slot && provision(module, slot, { notes, place, label: 'device', pin: pins().current });
  });
}

const scanners = [];
function scannerOf(cluster, module, pkcs11 = { autoProvision: true }) {
  const context = cluster.context('node', { discovery: { slots: true }, pkcs11 });
  scanners.push(new ModuleScanner(module, { ...context, bus: () => undefined, vacancies: () => 1 }));
  return scanners.at(-1);
}
const opens = (scanner) =>
  eventually(() => (scanner.loop.trigger(), [...scanner.tokens.values()].find(({ opened }) => opened) ?? false));
const faultOf = (scanner) => eventually(() => scanner.unusable[0].fault);
test.afterEach(() => Promise.all(scanners.splice(0).map((scanner) => scanner.close())));

for (const [what, { blank = false, planted, ...options }] of Object.entries({
  'a token that says it is not initialised': { ...BLANK, blank: true },
  'a new SmartCard-HSM, which says that it is': { ...NEW_CARD, blank: true },
  'a token with a user PIN': {},
  'another kind of token that only lacks a user PIN': { pin: null },
  'a SmartCard-HSM that holds an object': { ...NEW_CARD, planted: true },
  'a SmartCard-HSM on which a PIN has been tried': { ...NEW_CARD, wrong: { user: 0, so: 1 } },
  'a blank token that has refused an SO-PIN': { ...BLANK, wrong: { user: 0, so: 1 } },
})) {
  test(`${blank ? 'initialises' : 'leaves alone'} ${what}`, async () => {
    const [cluster, card] = [new Cluster('chosen-pin'), new FakeToken(options)];
    if (planted) card.objects.add(new Map([[0, 1]]));
    assert.is(await provisioned(cluster, new FakeLibrary([card])), blank);
    assert.equal(
      [card.pin === 'chosen-pin', card.soPin === cluster.soPin, cluster.provisioning.size],
      [blank, blank, 0],
    );
  });
}

for (const [what, options, maker] of [
  ['a blank Pico HSM', BLANK_PICO, 'Another module'],
  ['a Pico HSM that shows no PIN', { ...PICO, pin: null }, 'Another module'],
  ['a card that OpenSC calls uninitialised', { ...BLANK, isPico: true }, 'OpenSC Project'],
]) {
  test(`leaves alone ${what}, where only its module can be asked`, async () => {
    const [cluster, card] = [new Cluster(FAKE_PIN), new FakeToken(options)];
    await fails(provisioned(cluster, new FakeLibrary([card], { maker })), 'NoToken', 'could not be asked');
    assert.equal([card.present, card.pin, cluster.soPin], [true, null, undefined]);
  });
}

test('touches no token before its SO-PIN is stored, or for a PIN that it would refuse', async () => {
  const [cluster, card] = [new Cluster('123'), new FakeToken(BLANK)];
  await fails(provisioned(cluster, new FakeLibrary([card])), 'InvalidInput', 'takes 4 to 32 characters');
  cluster.pin = FAKE_PIN;
  cluster.onWrite = () => {
    throw new Fault('KubernetesFailed', 'the API server is down');
  };
  await fails(provisioned(cluster, new FakeLibrary([card])), 'KubernetesFailed');
  assert.is(card.initialised, false);
});

for (const [what, options] of Object.entries({ 'a blank token': BLANK, 'a new SmartCard-HSM': NEW_CARD })) {
  test(`of ${what} is finished after a crash or an error at any call`, async () => {
    const rehearsal = new FakeLibrary([new FakeToken(options)]);
    await provisioned(new Cluster(FAKE_PIN), rehearsal);
    for (let call = 1; call <= rehearsal.calls; call++) {
      for (const fault of ['crash', 'crash-after', 'error', 'error-after']) {
        const [cluster, card] = [new Cluster(FAKE_PIN), new FakeToken(options)];
        const library = new FakeLibrary([card]);
        library.inject(call, fault);
        await provisioned(cluster, library).catch((error) => assert.instance(error, Fault));
        assert.ok(card.soPin === null || card.soPin === cluster.soPin, `${fault} at call ${call}`);
        await provisioned(cluster, library);
        assert.equal(
          [await tended(await cluster.start(library.module()), 1), card.wrong],
          ['Accepted', { user: 0, so: 0 }],
        );
      }
    }
  });
}

test('a note left by a crash costs another token in that slot one try of its SO-PIN, and none of its data', async () => {
  const [cluster, card] = [new Cluster('chosen-pin'), new FakeToken({ label: 'device', showsTries: false })];
  card.plant('theirs', 'value');
  cluster.provisioning.add('here');
  for (let restart = 0; restart < 3; restart++) assert.is(await provisioned(cluster, new FakeLibrary([card])), false);
  assert.equal([card.wrong.so, card.pin, card.labels()], [1, FAKE_PIN, ['theirs']]);
});

test('never goes to another blank token that has taken over the slot number', async () => {
  const library = new FakeLibrary([new FakeToken(BLANK), new FakeToken({ ...BLANK, serial: 'OTHER' })]);
  const module = library.module();
  const [slot] = await module.exclusively(() => module.call('slots'));
  library.tokens.reverse();
  const provisioning = { notes: new Cluster().context().notes, place: 'here', label: 'device', pin: FAKE_PIN };
  await fails(provision(module, slot, provisioning), 'NoToken');
  assert.not.ok(library.tokens.some(({ initialised }) => initialised));
});

test('happens only with autoProvision', async () => {
  const card = new FakeToken(BLANK);
  const { reason, message } = await faultOf(scannerOf(new Cluster(FAKE_PIN), new FakeLibrary([card]).module(), {}));
  assert.equal([reason, card.initialised], ['TokenBlank', false]);
  assert.match(message, 'set pkcs11.autoProvision');
});

test('that failed is not repeated until the PIN changes', async () => {
  const [cluster, library] = [new Cluster(FAKE_PIN), new FakeLibrary([new FakeToken(BLANK)])];
  const seen = { C_InitPIN: 0, C_GetSlotList: 0 };
  library.onCall = (call) => (++seen[call] === 1 && call === 'C_InitPIN' ? 'error' : undefined);
  const scanner = scannerOf(cluster, library.module());
  await eventually(() => (scanner.loop.trigger(), seen.C_GetSlotList > 3));
  assert.equal([seen.C_InitPIN, scanner.unusable[0].fault.reason], [1, 'TokenFailed']);
  cluster.pin = 'a-better-pin';
  assert.is((await opens(scanner)).state().pin, 'Accepted');
});

test('makes one token of an empty SoftHSM, with the label that was asked for', async () => {
  const source = softHsmIn(scratch());
  const module = new Module('SoftHSM', () => new WorkerChannel(source));
  const scanner = scannerOf(new Cluster(FAKE_PIN), module, { autoProvision: true, tokenLabel: 'wanted' });
  assert.is((await opens(scanner)).state().info.label, 'wanted');
  const slots = await module.exclusively(() => module.call('slots'));
  assert.is(slots.filter(({ initialised }) => initialised).length, 1);
});

test.run();
