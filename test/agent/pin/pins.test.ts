import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { FAKE_PIN, FAKE_SO_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { read, write } from '../store/bench.ts';
import { Cluster, tended } from './cluster.ts';

const WRONG = 'a-wrong-pin';
const unreachable = () => {
  throw new Fault('KubernetesFailed', 'the API server is down');
};

for (const showsTries of [true, false]) {
  const test = suite(`PINs, on a token that ${showsTries ? 'shows' : 'hides'} its count of wrong ones`);
  function scene(pin, options) {
    const [cluster, card] = [new Cluster(pin), new FakeToken({ showsTries, ...options })];
    const library = () => new FakeLibrary([card], { maker: showsTries ? 'SoftHSM' : 'Unknown' });
    return { cluster, card, library, start: (node) => cluster.start(library().module(), node) };
  }

  test('a wrong PIN costs one try over restarts on three nodes, and the right one heals the token', async () => {
    const { cluster, card, start } = scene(WRONG);
    let token;
    for (let restart = 0; restart < 6; restart++) {
      token = await start(`node-${restart % 3}`);
      assert.is(await tended(token), 'Refused');
      cluster.now += 3_600_000;
    }
    assert.match(token.fault.message, /refused the PIN.*correct the Secret.*kubectl hsm pin retry FAKE0001/);
    assert.not.match(JSON.stringify(token.state()), WRONG);
    cluster.pin = FAKE_PIN;
    assert.equal([await tended(token), card.offered], ['Accepted', [WRONG, FAKE_PIN]]);
  });

  test('nodes that share a token and start at once spend one try between them', async () => {
    const { cluster, card, start } = scene(WRONG);
    const tokens = await Promise.all(['a', 'b', 'c', 'd'].map(start));
    await Promise.all(tokens.map((token) => tended(token)));
    assert.equal(card.offered, [WRONG]);
    cluster.pin = FAKE_PIN;
    await Promise.all(tokens.map((token) => tended(token)));
    for (const token of tokens) assert.is(await tended(token, 1), 'Accepted');
  });

  for (const fault of ['crash-after', 'error-after']) {
    test(`a login that ends in ${fault} counts as a spent try`, async () => {
      const { cluster, card, library, start } = scene(WRONG);
      const failing = Object.assign(library(), { onCall: (call) => (call === 'C_Login' ? fault : undefined) });
      const verify = card.verify.bind(card);
      card.verify = (...args) => assert.throws(() => verify(...args));
      assert.is(await tended(await cluster.start(failing.module())), 'Refused');
      const token = await start('another node');
      assert.equal([await tended(token), card.offered], ['Refused', [WRONG]]);
      assert.match(token.fault.message, 'ended without an answer');
    });
  }

  test('an agent that dies before it can record a refusal spends no second try', async () => {
    const { cluster, card, start } = scene(WRONG);
    cluster.onWrite = () => card.offered.length > 0 && unreachable();
    await tended(await start('a'));
    cluster.onWrite = undefined;
    cluster.now += 3_600_000;
    for (const node of ['a', 'b']) assert.is(await tended(await start(node)), 'Refused');
    assert.equal(card.offered, [WRONG]);
  });

  test('no PIN is offered while the attempt cannot be recorded', async () => {
    const { cluster, card, start } = scene(FAKE_PIN);
    cluster.onWrite = unreachable;
    assert.equal([await tended(await start()), card.offered], ['Untried', []]);
  });

  test('a right PIN whose success could not be recorded at once still opens the token', async () => {
    const { cluster, card, start } = scene(FAKE_PIN);
    const token = await start();
    cluster.onWrite = () => card.offered.length > 0 && unreachable();
    await tended(token);
    cluster.onWrite = undefined;
    assert.is(await tended(token), 'Accepted');
  });

  test('a node that dies in a login with a PIN known to be right holds up the others for two minutes only', async () => {
    const { cluster, card, start } = scene(FAKE_PIN);
    await tended(await start('a'));
    cluster.onWrite = () => card.offered.length > 1 && unreachable();
    await tended(await start('a'));
    cluster.onWrite = undefined;
    const other = await start('b');
    assert.equal([await tended(other), other.fault.reason], ['Untried', 'LoginPending']);
    cluster.now += 121_000;
    assert.is(await tended(other), 'Accepted');
  });

  test('an open token logs in again while the API server and the PIN Secret are gone', async () => {
    const { cluster, library } = scene(FAKE_PIN);
    const host = library();
    const token = await cluster.start(host.module());
    await tended(token);
    Object.assign(cluster, { pin: undefined, onWrite: unreachable });
    host.crash();
    assert.equal([await tended(token, 1), host.workers], ['Accepted', 2]);
  });

  test('an open token does not claim to accept a PIN that it was never asked about', async () => {
    const { cluster, card, start } = scene(FAKE_PIN);
    const token = await start();
    await tended(token);
    cluster.pin = WRONG;
    assert.equal([await tended(token), token.fault, card.offered], ['Untried', undefined, [FAKE_PIN]]);
  });

  test('a PIN saved with a line ending works, and one of an impossible length is never offered', async () => {
    for (const [saved, state, offered] of [
      [`${FAKE_PIN}\n`, 'Accepted', [FAKE_PIN]],
      [`${FAKE_PIN}\r\n`, 'Accepted', [FAKE_PIN]],
      ['123', 'Refused', []],
    ]) {
      const { card, start } = scene(saved);
      assert.equal([await tended(await start()), card.offered], [state, offered]);
    }
  });

  test("a retry on a person's word spends one try, and no more", async () => {
    const { card, start } = scene(WRONG, { maxTries: 10 });
    const token = await start();
    await tended(token);
    await fails(token.retryPin(false, true), 'PinRefused');
    await tended(token);
    assert.is(card.offered.length, 2);
    card.pin = WRONG;
    await token.retryPin(false, true);
    assert.is(await tended(await start()), 'Accepted');
  });

  test('the SO-PIN unblocks a locked token, which keeps its secrets', async () => {
    const { card, start } = scene(FAKE_PIN);
    const first = await start();
    await tended(first);
    const { data } = await write(first.opened.tokenReplica.store, 'app', { key: 'value' });
    await fails(first.unblock(FAKE_SO_PIN, true), 'InvalidInput', /needs no unblocking/);
    Object.assign(card, { pin: 'forgotten', wrong: { user: 3, so: 0 } });
    const token = await start();
    assert.is(await tended(token), showsTries ? 'Locked' : 'Refused');
    await fails(token.unblock('not the SO-PIN', true), 'PinRefused', /refused the SO-PIN/);
    await token.unblock(FAKE_SO_PIN, true);
    assert.equal([await read(token.opened.tokenReplica.store, 'app'), card.wrong], [data, { user: 0, so: 0 }]);
  });

  test.run();
}

const test = suite("PINs, by the token's flags");

test('only a person who says so spends the last try, even on the right PIN', async () => {
  const card = new FakeToken({ wrong: { user: 2, so: 0 } });
  const token = await new Cluster(FAKE_PIN).start(new FakeLibrary([card]).module());
  assert.is(await tended(token), 'FinalTry');
  await fails(token.retryPin(false, true), 'PinFinalTry', /kubectl hsm pin retry FAKE0001 --last-try/);
  assert.equal(card.offered, []);
  await token.retryPin(true, true);
  assert.is(token.state().pin, 'Accepted');
});

test('leave to spend the last try lapses if the token is away when it is given', async () => {
  const card = new FakeToken({ wrong: { user: 2, so: 0 } });
  const token = await new Cluster(WRONG).start(new FakeLibrary([card]).module());
  card.present = false;
  await fails(token.retryPin(true, true), 'NoToken');
  card.present = true;
  assert.equal([await tended(token), card.offered], ['FinalTry', []]);
});

test('any number of wrong PINs in the Secret leaves the token one try', async () => {
  const [cluster, card] = [new Cluster(), new FakeToken()];
  const token = await cluster.start(new FakeLibrary([card]).module());
  for (cluster.pin of ['wrong-1', 'wrong-2', 'wrong-3', 'wrong-4']) await tended(token);
  assert.equal([token.state().pin, card.wrong.user], ['FinalTry', 2]);
});

test("the SO-PIN's last try is never spent", async () => {
  const card = new FakeToken({ wrong: { user: 3, so: 2 } });
  const token = await new Cluster(FAKE_PIN).start(new FakeLibrary([card]).module());
  await fails(token.unblock('a guess', true), 'PinLocked', /SO-PIN of token FAKE0001 has at most one try left/);
  assert.is(card.wrong.so, 2);
});

test('unblocking goes to the right token after the module has renumbered its slots', async () => {
  const [ours, other] = [
    new FakeToken({ wrong: { user: 3, so: 0 } }),
    new FakeToken({ serial: 'OTHER', pin: 'theirs' }),
  ];
  const library = new FakeLibrary([ours, other]);
  const token = await new Cluster(FAKE_PIN).start(library.module());
  library.tokens.reverse();
  await token.unblock(FAKE_SO_PIN, true);
  assert.equal([ours.wrong.user, other.pin], [0, 'theirs']);
});

test('of two tokens with one serial number, the one that refuses the PIN does not close the other', async () => {
  const cluster = new Cluster(FAKE_PIN);
  const cards = [new FakeToken({ pin: 'another' }), new FakeToken()];
  for (let restart = 0; restart < 3; restart++) {
    const states = [];
    for (const [at, card] of cards.entries()) {
      states.push(await tended(await cluster.start(new FakeLibrary([card]).module(), `node-${at}`)));
    }
    assert.equal(states, ['Refused', 'Accepted']);
  }
  assert.is(cards[0].offered.length, 1);
});

test('a login that is left over from a session that would not close proves no PIN', async () => {
  const [cluster, library] = [new Cluster(FAKE_PIN), new FakeLibrary()];
  const module = library.module();
  await tended(await cluster.start(module));
  cluster.pin = WRONG;
  assert.is(await tended(await cluster.start(module)), 'Refused');
});

test.run();
