import * as assert from 'uvu/assert';
import { MAX_MEMBERS } from '../../../api/roster.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, DELETE, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite("a pool's members");

const serialsOf = (replicas) => replicas.map(({ state }) => state.serial);

/** Notes the paths that are written to a token from now on. */
function copiesTo(pool, target) {
  const paths = [];
  pool.onCall = (token, name, input) => token === target && name === 'put' && paths.push(input.record.head.path);
  return paths;
}

/** A token from a pool of its own, which holds these secrets. */
async function strangerWith(serial, secrets) {
  const token = tokenOf(serial);
  const elsewhere = await Cluster.of([token], { seed: 77 });
  for (const [path, values] of secrets) await elsewhere.write(path, replace(values));
  return token;
}

/** Adds a secret as the original operator stores it. */
function plantUpstream(token, path, version, values) {
  const metadata = JSON.stringify({ labels: { 'sync.version': `${version}` } });
  for (const [key, value] of Object.entries({ ...values, _metadata: metadata }))
    token.plant(`${path}/${key}`, value, 'hsm-secrets-operator');
}

test('a new token fills itself, and then becomes a member', async () => {
  const [a, b] = tokensOf(2);
  const pool = await Cluster.of([a]);
  for (let n = 0; n < 70; n++) await pool.write(`app/${n}`, replace({ n }));
  const copies = copiesTo(pool, b);
  await pool.plugIn(b, 1);
  assert.equal(pool.members(), ['A', 'B']);
  assert.is(new Set(copies).size, 70);
  await pool.pull(a);
  assert.equal(await pool.values('app/69'), { n: '69' });
});

test('a returning token copies only what differs', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  for (let n = 0; n < 20; n++) await pool.write(`app/${n}`, replace({ n }));
  await pool.pull(c);
  for (const n of [1, 2, 3]) await pool.write('app/3', replace({ changed: n }));
  await pool.write('app/4', DELETE);
  await pool.write('new', replace({ n: 1 }));
  const copies = copiesTo(pool, c);
  await pool.plugIn(c, 0);
  assert.equal(copies, ['app/4', 'app/3', 'new']);
});

test('tokens that are plugged in together form one pool', async () => {
  const pool = new Cluster();
  for (const [at, token] of tokensOf(3).entries()) pool.plug(token, pool.nodes[at]);
  await pool.settle();
  assert.equal(pool.members().toSorted(), ['A', 'B', 'C']);
});

test('tokens with one serial number are separate members, and are forgotten by id', async () => {
  const tokens = [tokenOf('PICO'), tokenOf('PICO'), tokenOf('PICO')];
  const pool = await Cluster.of(tokens);
  await pool.pull(tokens[1], tokens[2]);
  await fails(pool.forget('PICO'), 'InvalidInput', /name one by its id/);
  await pool.forget(pool.view().missing[0].id);
  assert.equal(pool.members(), ['PICO', 'PICO']);
});

test('a pool stops growing at its limit', async () => {
  const pool = await Cluster.of(tokensOf(MAX_MEMBERS + 1));
  assert.is(pool.members().length, MAX_MEMBERS);
  assert.equal(serialsOf(pool.view().joining), ['J']);
});

test('a token that is too small stays out, and holds up no other', async () => {
  const [a, small, c] = [tokenOf('A'), tokenOf('B', 6), tokenOf('C')];
  const pool = await Cluster.of([a]);
  for (let n = 0; n < 5; n++) await pool.write(`app/${n}`, replace({ n }));
  await pool.plugIn(small, 1);
  await pool.plugIn(c, 2);
  assert.equal(pool.members(), ['A', 'C']);
  assert.match(pool.mountOf(small).syncError, /token B is full/);
});

test('an admission that does not fit is not tried again and again, which would wear the tokens out', async () => {
  const [a, b] = [tokenOf('A', 6), tokenOf('B')];
  const pool = await Cluster.of([a]);
  await pool.write('own', replace({ n: 1 }));
  for (const path of ['one', 'two', 'three']) plantUpstream(b, path, 1, { path });
  await pool.plugIn(b, 1);
  assert.equal(pool.members(), ['A']);
  await pool.plugIn(tokenOf('C'), 2);
  assert.equal(pool.members(), ['A', 'C', 'B']);
});

test('a member stays if the others have no room for its secrets, and all can still be read', async () => {
  const [a, b, small] = [tokenOf('A'), tokenOf('B'), tokenOf('C', 6)];
  const pool = await Cluster.of([a, b, small]);
  const paths = ['one', 'three', 'two'];
  for (const path of paths) await pool.write(path, replace({ path }));
  await pool.pull(b);
  await fails(pool.forget('B'), 'NoRoom', /token B holds, so it stays a member.*kubectl hsm backup/);
  assert.equal(await pool.list(), { paths, expiring: [], quorate: true });
  for (const path of paths) assert.ok((await pool.read(path)).quorate);
});

test('only an absent member can be forgotten', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await fails(pool.forget('B'), 'InvalidInput', /unplug it first/);
  await fails(pool.forget('Z'), 'NotFound', /no member has the serial number or id "Z"/);
});

test('forgetting with a majority first copies what the token shared with only one other', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.pull(b);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(c);
  pool.plug(b, pool.nodes[1]);
  await pool.until(() => pool.view().quorate);
  await pool.forget('C');
  assert.equal(pool.members(), ['A', 'B']);
  assert.is(pool.storeOf(b).heads.get('db').version, 1);
});

test('a forgotten token rejoins as new, and undoes no change or delete', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  for (const path of ['kept', 'changed', 'deleted']) await pool.write(path, replace({ n: 1 }));
  await pool.pull(a);
  await pool.forget('A');
  await pool.write('changed', replace({ n: 2 }));
  await pool.write('deleted', DELETE);
  await pool.passDays(2);
  assert.not.ok(pool.storeOf(b).heads.has('deleted'));
  await pool.plugIn(a, 0);
  assert.equal(pool.members(), ['B', 'C', 'A']);
  await pool.pull(b, c);
  assert.equal((await pool.list()).paths, ['changed', 'kept']);
  assert.equal(await pool.values('changed'), { n: '2' });
});

/** A pool that was forced down to A, which had missed three writes to each path. */
async function forcedDown(paths) {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  for (const path of paths) await pool.write(path, replace({ n: 1 }));
  await pool.pull(a);
  for (const n of [2, 3, 4]) for (const path of paths) await pool.write(path, replace({ n }));
  await pool.write('late', replace({ n: 1 }));
  await pool.pull(b, c);
  await pool.plugIn(a, 0);
  for (const serial of ['B', 'C']) await pool.forget(serial);
  return { pool, a, b, c };
}

test('what a forced forget gave up comes back with the token, unless it was written over', async () => {
  const { pool, b } = await forcedDown(['untouched', 'rewritten']);
  assert.equal(await pool.values('untouched'), { n: '1' });
  await pool.write('rewritten', replace({ n: 'afterwards' }));
  await pool.plugIn(b, 1);
  assert.equal(await pool.values('untouched'), { n: '4' });
  assert.equal(await pool.values('late'), { n: '1' });
  assert.equal(await pool.values('rewritten'), { n: 'afterwards' });
  assert.ok((await pool.revisions('rewritten')).includes('4 conflict'));
});

test('a delete after a forced forget stands, even once its tombstone is gone', async () => {
  const { pool, b } = await forcedDown(['db']);
  await pool.write('db', DELETE);
  await pool.passDays(2);
  await pool.plugIn(b, 1);
  await fails(pool.read('db'), 'PathNotFound');
  await pool.write('late', { kind: 'rollback' });
  assert.equal(await pool.values('late'), { n: '1' });
});

test('after two forced forgets, a member that is still away cannot undo newer writes', async () => {
  const [a, b, c, d, e] = tokensOf(5);
  const pool = await Cluster.of([a, b, c, d, e]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(a, b);
  for (const n of [2, 3, 4]) await pool.write('db', replace({ n }));
  await pool.pull(c, d, e);
  await pool.plugIn(a, 0);
  await pool.plugIn(b, 1);
  for (const serial of ['C', 'D']) await pool.forget(serial);
  await pool.write('db', replace({ n: 'afterwards' }));
  await pool.plugIn(e, 4);
  assert.equal(await pool.values('db'), { n: 'afterwards' });
  assert.equal(pool.members(), ['A', 'B', 'E']);
});

test('a forced forget that the cluster did not note has no effect on any token', async () => {
  const [a, b] = tokensOf(2);
  const pool = await Cluster.of([a, b]);
  await pool.pull(b);
  pool.memory = { ...pool.memory, revision: pool.memory.revision + 1 };
  await fails(pool.forget('B'), 'Superseded');
  assert.equal(pool.members(), ['A', 'B']);
});

test('with its only member forgotten, a pool starts afresh on a blank token', async () => {
  const [a, b] = tokensOf(2);
  const pool = await Cluster.of([a]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(a);
  await pool.plugIn(b, 1);
  await fails(pool.read('db'), 'NoToken');
  await pool.forget('A');
  await pool.settle();
  assert.equal((await pool.write('new', replace({ n: 1 }))).holders, ['B']);
});

test('a token of another pool is left untouched and unread until it is added', async () => {
  const stranger = await strangerWith('X', [
    ['theirs', { n: 'theirs' }],
    ...[1, 2, 3].map((n) => ['both', { theirs: n }]),
  ]);
  const pool = await Cluster.of(tokensOf(2));
  await pool.write('both', replace({ n: 'ours' }));
  const labels = stranger.labels();
  await pool.plugIn(stranger, 2);
  await pool.write('ours', replace({ n: 'ours' }));
  await pool.passDays(2);
  assert.equal(stranger.labels(), labels);
  assert.equal(serialsOf(pool.view().foreign), ['X']);
  await fails(pool.read('theirs'), 'PathNotFound');

  await fails(pool.add('Z'), 'NotFound');
  await pool.add('X');
  await pool.settle();
  assert.equal(pool.members(), ['A', 'B', 'X']);
  assert.equal((await pool.list()).paths, ['both', 'ours', 'theirs']);
  assert.equal(await pool.values('both'), { n: 'ours' });
  await pool.write('both', { kind: 'rollback', to: '3' });
  assert.equal(await pool.values('both'), { theirs: '3' });
});

test('an add that is cut short cannot undo a later write', async () => {
  const stranger = await strangerWith(
    'X',
    [1, 2, 3, 4].map((n) => ['db', { theirs: n }]),
  );
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await pool.plugIn(stranger, 0);
  pool.network.drops = (name) => name === 'put' || name === 'fetch';
  await fails(pool.add('X'), 'NoQuorum');
  await pool.pull(a, stranger);
  pool.network.drops = () => false;
  await pool.write('db', replace({ n: 2 }));
  await pool.plugIn(a, 0);
  assert.equal(await pool.values('db'), { n: '2' });
});

test("tokens in upstream's layout form one pool, where the highest version of each path wins", async () => {
  const [a, b, c] = tokensOf(3);
  for (const token of [a, b, c]) plantUpstream(token, 'same', 2, { password: 'same' });
  for (const token of [a, b]) plantUpstream(token, 'db', 1, { password: 'old' });
  plantUpstream(c, 'db', 2, { password: 'new' });
  plantUpstream(b, 'only', 1, { password: 'only' });
  for (const token of [a, c]) plantUpstream(token, 'deleted', 1, { password: 'old' });
  plantUpstream(b, 'deleted', 2, {});
  const pool = new Cluster();
  for (const [at, token] of [a, b, c].entries()) pool.plug(token, pool.nodes[at]);
  await pool.settle();
  assert.equal(pool.members().toSorted(), ['A', 'B', 'C']);
  for (const token of [a, b, c]) assert.ok(token.labels().includes('same/password'));
  await pool.pull(b, c);
  assert.equal((await pool.list()).paths, ['db', 'only', 'same']);
  assert.equal(await pool.values('db'), { password: 'new' });
  assert.equal(await pool.values('only'), { password: 'only' });
});

test.run();
