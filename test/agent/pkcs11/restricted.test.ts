import * as assert from 'uvu/assert';
import { FAKE_PIN, FAKE_SO_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, tended } from '../pin/cluster.ts';
import { openStore, read, write } from '../store/bench.ts';

const test = suite('a fake token');

test('that is write-protected is read, and a write says why it fails', async () => {
  const card = new FakeToken();
  const { data } = await write(await openStore(new FakeLibrary([card]).module()), 'app', { key: 'value' });
  card.writeProtected = true;
  const token = await new Cluster(FAKE_PIN).start(new FakeLibrary([card]).module(), 'node');
  assert.is(await tended(token), 'Accepted');
  const { store } = token.opened.tokenReplica;
  await fails(write(store, 'app', { key: 'other' }), 'TokenFailed', 'write-protected');
  assert.equal(await read(store, 'app'), data);
});

test('whose PIN has expired says so, also after a restart, and the advice opens it', async () => {
  const [cluster, card] = [new Cluster(FAKE_PIN), new FakeToken({ pinExpired: true })];
  let token;
  for (let restart = 0; restart < 2; restart++) {
    token = await cluster.start(new FakeLibrary([card]).module(), 'node');
    await tended(token);
    assert.match(token.fault.message, /has expired.*pin unblock FAKE0001/);
  }
  assert.equal(card.offered, [FAKE_PIN]);
  await token.unblock(FAKE_SO_PIN, true);
  assert.is(await tended(token), 'Accepted');
});

test.run();
