import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { isRefused, recorded } from './sim/rollback.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, DELETE, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite('a pool with tokens away');

test('a pool of one neither reads nor writes, and never says "absent"', async () => {
  const [a] = tokensOf(1);
  const pool = await Cluster.of([a]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(a);
  await fails(pool.read('db'), 'NoToken', /plug in A/);
  await fails(pool.write('db', replace({ n: 2 })), 'NoToken');
  await pool.plugIn(a, 2);
  assert.equal(await pool.values('db'), { n: '1' });
});

test('a pool of two reads, and refuses writes until the token returns or is forgotten', async () => {
  const [a, b] = tokensOf(2);
  const pool = await Cluster.of([a, b]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(a);
  assert.equal(await pool.values('db'), { n: '1' });
  assert.is((await pool.read('db')).quorate, false);
  await fails(pool.read('never'), 'NoQuorum');
  const refusal = await fails(pool.write('db', replace({ n: 2 })), 'NoQuorum');
  assert.is(
    refusal.message,
    "1 of the pool's 2 tokens answer, and 2 must; plug in A, or give one up with `kubectl hsm pool forget A`",
  );
  await pool.plugIn(a, 2);
  await pool.write('db', replace({ n: 2 }));
  await pool.pull(a);
  await pool.forget('A');
  assert.equal((await pool.write('db', replace({ n: 3 }))).holders, ['B']);
});

test('a pool of three goes on without its primary, which catches up on another node', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await pool.write('gone', replace({ n: 1 }));
  pool.crash(pool.nodes[0]);
  await pool.pull(a);
  assert.equal((await pool.write('db', replace({ n: 2 }))).holders.toSorted(), ['B', 'C']);
  await pool.write('gone', DELETE);
  await pool.plugIn(a, 2);
  await pool.pull(b, c);
  assert.equal(await pool.values('db'), { n: '2' });
  assert.equal(await pool.list(), { paths: ['db'], expiring: [], quorate: false });
});

test('the refusal names every missing token', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.pull(a, c);
  await fails(pool.write('db', replace({ n: 1 })), 'NoQuorum', /plug in A, C, .*`kubectl hsm pool forget A`/);
});

test('time alone drops no member', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.pull(c);
  await pool.passDays(1000);
  assert.equal(pool.members(), ['A', 'B', 'C']);
});

test('the smaller side of a partition refuses writes, and the larger takes them', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', replace({ n: 1 }));
  await pool.partition([0], [1, 2]);
  await fails(pool.write('db', replace({ n: 'lonely' }), { agent: pool.agent(0) }), 'NoQuorum');
  await pool.write('db', replace({ n: 2 }), { agent: pool.agent(1) });
  await pool.partition([0, 1, 2]);
  assert.equal(await pool.revisions('db'), ['2 current', '1 earlier']);
});

test('a token that is behind, alone, delivers neither an older value nor an absence', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await pool.write('again', replace({ n: 1 }));
  await pool.write('again', DELETE);
  await pool.pull(c);
  for (const path of ['db', 'new', 'again']) await pool.write(path, replace({ n: 2 }));
  const delivered = recorded(await pool.read('db'));
  await pool.pull(a, b);
  await pool.plugIn(c, 2);
  assert.ok(isRefused(delivered, await pool.read('db'), false));
  for (const path of ['new', 'again']) await fails(pool.read(path), 'NoQuorum');
  await fails(pool.revisions('new'), 'NoQuorum');
});

test('a token that is behind counts toward a majority, and the newer copy is read', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(a);
  await pool.write('db', replace({ n: 2 }));
  await pool.pull(b);
  pool.plug(a, pool.nodes[0]);
  await pool.until(() => pool.view().quorate);
  assert.is(pool.storeOf(a).heads.get('db').version, 1);
  assert.equal(await pool.values('db'), { n: '2' });
});

test('a majority of an outdated roster does not say "absent"', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a]);
  const outdated = pool.agent(0).quorum();
  await pool.plugIn(b, 1);
  await pool.plugIn(c, 2);
  await pool.partition([0], [1, 2]);
  await pool.write('db', replace({ n: 1 }), { agent: pool.agent(1) });
  const reader = { quorum: () => outdated };
  await fails(pool.read('db', reader), 'NoQuorum');
  await fails(pool.revisions('db', reader), 'NoQuorum');
  assert.is((await pool.list(reader)).quorate, false);
});

test('an agent that has not yet missed a moved token does not answer for it', async () => {
  const [a] = tokensOf(1);
  const pool = await Cluster.of([a]);
  const unaware = pool.agent(0).quorum();
  await pool.pull(a);
  await pool.plugIn(a, 1);
  await pool.write('db', replace({ n: 1 }));
  const reader = { quorum: () => unaware };
  await fails(pool.read('db', reader), 'NoToken');
  await fails(pool.list(reader), 'NoToken');
});

test('a record that has rotted on one token is read from another, and mended', async () => {
  const [a, b] = tokensOf(2);
  const pool = await Cluster.of([a, b]);
  await pool.write('db', replace({ password: 'intact' }));
  await pool.pull(a);
  const value = [...a.objects].map((object) => object.get(pkcs11.CKA_VALUE)).find((bytes) => bytes.includes('intact'));
  value.write('rotten', value.indexOf('intact'));
  pool.network.drops = (name, _input, node) => name === 'fetch' && node === pool.nodes[1];
  await pool.plugIn(a, 0);
  assert.equal(pool.storeOf(a).damaged(), ['db']);
  assert.equal(await pool.values('db', pool.agent(1)), { password: 'intact' });
  pool.network.drops = () => false;
  await pool.settle();
  await pool.pull(b);
  assert.equal(pool.storeOf(a).damaged(), []);
  assert.equal(await pool.values('db'), { password: 'intact' });
});

test('a half-filled newcomer is never read, even as the only token', async () => {
  const [a, b] = [tokenOf('A'), tokenOf('B')];
  const pool = await Cluster.of([a]);
  for (let n = 0; n < 30; n++) await pool.write(`app/${n}`, replace({ n }));
  pool.plug(b, pool.nodes[1]);
  await pool.until(() => pool.mountOf(b).tokenReplica?.store.heads.size === 10);
  await pool.pull(a);
  assert.ok(pool.storeOf(b).heads.size < 30);
  for (const path of ['app/0', 'app/29']) await fails(pool.read(path, pool.agent(1)), 'NoToken');
  await pool.plugIn(a, 0);
  assert.equal(pool.members(), ['A', 'B']);
  assert.is(pool.storeOf(b).heads.size, 30);
});

test.run();
