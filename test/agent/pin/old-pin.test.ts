import * as assert from 'uvu/assert';
import { oldPinOf } from '../../../agent/pin/pin-secret.ts';
import { FAKE_PIN as OLD, FakeLibrary } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, countingCard, tended } from './cluster.ts';

const test = suite('an old PIN');
const NEW = 'the-new-pin';

/** A pool of FAKE cards with these serial numbers, all open. */
async function poolOf(...serials) {
  const cluster = new Cluster(OLD);
  const plug = async (card, node = 'node') => {
    const token = await cluster.start(new FakeLibrary([card]).module(), node);
    await tended(token);
    return token;
  };
  const cards = serials.map((serial) => countingCard({ serial }));
  const tokens = [];
  for (const [at, card] of cards.entries()) tokens.push(await plug(card, `node-${at}`));
  const { pins, poolPins } = cluster.context();
  const holders = () =>
    oldPinOf(pins, poolPins).holders.map((id) => cluster.members.find((one) => one.id === id).serial);
  const rotate = async (...open) => {
    cluster.rotateTo(NEW);
    for (const token of open) assert.is(await tended(token), 'Accepted');
  };
  return { cluster, cards, tokens, plug, holders, rotate };
}

test('opens a member that was away, but neither a forgotten member nor a stranger', async () => {
  const { cluster, cards, tokens, plug, holders, rotate } = await poolOf('HERE', 'AWAY', 'LOST');
  const [, away, lost] = cards;
  cluster.forget('LOST');
  await rotate(tokens[0]);
  assert.equal(holders(), ['AWAY']);
  for (const card of [lost, countingCard({ serial: 'STRANGER', pin: 'theirs' })]) {
    const [before, pin] = [card.offered.length, card.pin];
    for (const node of ['a', 'a']) assert.is((await plug(card, node)).state().pin, 'Refused');
    assert.equal([card.offered.slice(before), card.pin], [[NEW], pin]);
  }
  await plug(away);
  assert.equal([away.pin, away.mistakes, holders()], [NEW, 0, []]);
});

test("gives nothing to a forgotten token that has an absent member's serial number", async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE', 'SAME', 'SAME');
  cluster.members.pop();
  await rotate(tokens[0]);
  const token = await plug(cards[2]);
  assert.equal([token.opened, cards[2].pin, cards[2].refused, cluster.members.length], [undefined, OLD, [NEW], 2]);
});

test("is not changed on another pool's token that shares it", async () => {
  const { tokens, cards, rotate } = await poolOf('OURS', 'THEIRS');
  const { tokenReplica } = tokens[1].opened;
  const { id } = tokenReplica.membership;
  const roster = { pool: 'theirs', members: [{ id, serial: 'THEIRS' }], stamp: [0, 0, 0], forgotten: [] };
  await tokenReplica.calls.advance({ token: id, epoch: 1, roster });
  await rotate(tokens[0]);
  assert.equal([await tended(tokens[1]), cards[1].pin], ['Untried', OLD]);
});

test('that is back in the Secret shows at once, costs no try, and opens no forgotten token', async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE', 'LOST');
  cluster.forget('LOST');
  await rotate(tokens[0]);
  for (cluster.previous of [undefined, OLD]) {
    cluster.pin = OLD;
    assert.match(tokens[0].state().pinFault.message, 'holds a PIN that a rotation replaced');
    for (const card of cards) {
      const before = card.offered.length;
      assert.equal([(await plug(card)).fault.reason, card.offered.length], ['PinMismatch', before]);
    }
  }
  cluster.pin = NEW;
  const { pin, pinFault } = (await plug(cards[0])).state();
  assert.equal([pin, pinFault], ['Accepted', undefined]);
});

test("is offered on a person's word to a member that was given it by hand, and is then the pool's again", async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE');
  await rotate(tokens[0]);
  Object.assign(cluster, { pin: OLD, previous: undefined });
  const token = await plug(cards[0]);
  await fails(token.tend(true), 'PinMismatch', 'kubectl hsm pin retry HERE');
  cards[0].pin = OLD;
  await token.retryPin(false, true);
  assert.is(token.state().pinFault, undefined);
  assert.is((await plug(countingCard({ serial: 'BLANK' }))).state().pin, 'Accepted');
});

test('can be rotated back to', async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE', 'AWAY');
  await rotate(...tokens);
  cluster.rotateTo(OLD);
  await tended(tokens[0]);
  for (const token of [tokens[0], await plug(cards[1])]) assert.is(token.state().pinFault, undefined);
  for (const { pin, mistakes } of cards) assert.equal([pin, mistakes], [OLD, 0]);
});

test('stays retired after a restore of etcd, if an agent has the token open', async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE');
  const restore = cluster.snapshot();
  await rotate(tokens[0]);
  restore();
  await tended(tokens[0]);
  assert.is(tokens[0].state().pinFault.reason, 'PinMismatch');
  assert.equal([(await plug(cards[0])).fault.reason, cards[0].mistakes], ['PinMismatch', 0]);
});

test('costs one try after a restore of etcd that no agent outlived, and none after the next restore', async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('HERE');
  const restore = cluster.snapshot();
  await rotate(tokens[0]);
  restore();
  const token = await plug(cards[0]);
  restore();
  assert.equal([await tended(token), cards[0].refused], ['Refused', [OLD]]);
  cluster.pin = NEW;
  assert.is(await tended(token), 'Accepted');
});

test('from a rotation that an earlier release began still opens the member that missed it', async () => {
  const { cluster, cards, tokens, plug, holders, rotate } = await poolOf('HERE', 'AWAY');
  await rotate(tokens[0]);
  cluster.records = undefined;
  await plug(cards[0]);
  assert.equal(holders(), ['AWAY']);
  await plug(cards[1]);
  assert.equal([holders(), cards[1].pin, cards[1].mistakes], [[], NEW, 0]);
});

test('is given up by a node that shares a network HSM, and missed its whole rotation', async () => {
  const { cluster, cards, tokens, plug, rotate } = await poolOf('NETWORK');
  const second = await plug(cards[0], 'second');
  await rotate(tokens[0]);
  cluster.previous = undefined;
  assert.equal([await tended(second), second.provenPin, cards[0].mistakes], ['Accepted', NEW, 0]);
});

test('a PIN Secret that is missing or mistyped shows while the token is open, and clears when it is right', async () => {
  const { cluster, cards, tokens } = await poolOf('HERE');
  for (const [pin, reason] of [
    [undefined, 'PinMissing'],
    ['a-typo', 'PinMismatch'],
    [OLD, undefined],
  ]) {
    cluster.pin = pin;
    await tended(tokens[0]);
    const { pinFault, fault } = tokens[0].state();
    assert.equal([pinFault?.reason, fault, cards[0].offered], [reason, undefined, [OLD]]);
  }
});

test.run();
