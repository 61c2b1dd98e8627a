import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { FAKE_PIN, FakeLibrary } from '../../fakes/token.ts';
import { suite } from '../../suite.ts';
import { softHsmToken } from '../store/real-token.ts';
import { Cluster, countingCard, tended } from './cluster.ts';

const NEW_PIN = 'the-new-pin';

for (const showsTries of [true, false]) {
  const test = suite(`rotating the PIN of a token that ${showsTries ? 'shows' : 'hides'} its count of wrong ones`);
  const libraryOf = (card) => new FakeLibrary([card], { maker: showsTries ? 'SoftHSM' : 'Unknown' });

  async function opened(cluster = new Cluster(FAKE_PIN), card = countingCard({ showsTries }), node = 'node') {
    const library = libraryOf(card);
    const token = await cluster.start(library.module(), node);
    await tended(token);
    return { cluster, card, library, token };
  }

  async function callsOfRotation() {
    const { cluster, card, library, token } = await opened();
    const calls = [];
    library.onCall = (call) => void calls.push(call);
    cluster.rotateTo(NEW_PIN);
    assert.equal([await tended(token, 1), card.pin, card.mistakes], ['Accepted', NEW_PIN, 0]);
    return calls;
  }

  /** The first login with the new PIN is like any first login: without an answer, it waits for a person. */
  async function mustFinish(token, card, when) {
    if ((await tended(token, 4)) === 'Refused' && /without an answer/.test(token.fault.message)) {
      await token.retryPin(false, true);
    }
    assert.equal([token.state().pin, card.pin], ['Accepted', NEW_PIN], when);
    assert.ok(card.mistakes <= 1, when);
  }

  test('ends with the new PIN after a fault at any call, at the cost of at most one try', async () => {
    for (const [at, call] of (await callsOfRotation()).entries()) {
      const changes = call === 'C_SetPIN' || call === 'C_Login';
      for (const fault of ['crash', ...(changes ? ['crash-after', 'error', 'error-after', 'silent'] : [])]) {
        const { cluster, card, library, token } = await opened();
        cluster.rotateTo(NEW_PIN);
        library.inject(at + 1, fault);
        await mustFinish(token, card, `${fault} at call ${at + 1} (${call})`);
      }
    }
  });

  test('is finished by the next agent, wherever the last one died', async () => {
    for (const [at, call] of (await callsOfRotation()).entries()) {
      const { cluster, card, library, token } = await opened();
      cluster.rotateTo(NEW_PIN);
      const last = library.calls + at + 1;
      library.onCall = (_call, number) => {
        if (number !== last) return undefined;
        library.halted = true;
        cluster.onWrite = () => {
          throw new Fault('KubernetesFailed', 'this agent is dead');
        };
        return 'crash-after';
      };
      await tended(token, 1);
      cluster.onWrite = undefined;
      await mustFinish(await cluster.start(libraryOf(card).module(), 'node'), card, `call ${at + 1} (${call})`);
    }
  });

  test('finishes on a token that was away and comes back on another node, at no cost', async () => {
    const { cluster, card } = await opened();
    const present = await opened(cluster, countingCard({ showsTries, serial: 'PRESENT' }));
    cluster.rotateTo(NEW_PIN);
    await tended(present.token);
    const { token } = await opened(cluster, card, 'another node');
    assert.equal([token.state().pin, card.pin, card.mistakes], ['Accepted', NEW_PIN, 0]);
  });

  for (const shared of [true, false]) {
    test(`costs nothing when four nodes rotate ${shared ? 'one network HSM' : 'tokens with one serial number'} at once`, async () => {
      const [cluster, one] = [new Cluster(FAKE_PIN), countingCard({ showsTries })];
      const nodes = [];
      for (const node of 'abcd') nodes.push(await opened(cluster, shared ? one : undefined, node));
      cluster.rotateTo(NEW_PIN);
      for (let round = 0; round < 8; round++) await Promise.all(nodes.map(({ token }) => tended(token, 1)));
      for (const { token, card } of nodes)
        assert.equal([token.state().pin, card.pin, card.mistakes], ['Accepted', NEW_PIN, 0]);
    });
  }

  test('leaves a token open on its old PIN, and says why, if it cannot change it', async () => {
    const { cluster, card, library, token } = await opened();
    library.onCall = (call) => (call === 'C_SetPIN' ? 'error' : undefined);
    cluster.rotateTo(NEW_PIN);
    assert.equal([await tended(token, 5), card.pin, token.fault], ['Rotating', FAKE_PIN, undefined]);
    assert.match(token.state().syncError, /did not change its PIN.*CKR_DEVICE_ERROR/);
    const logins = card.offered.length;
    await tended(token);
    assert.is(card.offered.length, logins);
  });

  test('refuses a new PIN that is too short, and takes a better one', async () => {
    const { cluster, card, token } = await opened();
    cluster.rotateTo('123');
    assert.is(await tended(token), 'Rotating');
    assert.match(token.state().syncError, 'takes 4 to 32 characters; choose another PIN');
    cluster.pin = NEW_PIN;
    assert.equal([await tended(token), card.pin, card.mistakes], ['Accepted', NEW_PIN, 0]);
  });

  test.run();
}

const test = suite('rotating the PIN of SoftHSM');

test('leaves a token that opens with the new PIN alone', async () => {
  const real = await softHsmToken();
  const rotating = new Cluster(real.pin);
  const first = real.module();
  await tended(await rotating.start(first)).finally(() => first.close());
  rotating.rotateTo(NEW_PIN);
  for (const [cluster, state] of [
    [rotating, 'Accepted'],
    [new Cluster(real.pin), 'Refused'],
    [new Cluster(NEW_PIN), 'Accepted'],
  ]) {
    const module = real.module();
    assert.is(await tended(await cluster.start(module)).finally(() => module.close()), state);
  }
});

test.run();
