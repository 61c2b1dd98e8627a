import * as assert from 'uvu/assert';
import { fails, suite } from '../../suite.ts';
import { Cluster, DAY_MS, DELETE, merge, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite('writing to a pool');

/** Leaves a write on the first token alone, and takes that token away. */
async function strand(pool, token, path, change) {
  pool.network.drops = (name) => name === 'put' || name === 'fetch';
  await fails(pool.write(path, change), 'WriteUnconfirmed', /may still take effect/);
  await pool.pull(token);
  pool.network.drops = () => false;
}

test('a write reaches every member that is present', async () => {
  const pool = await Cluster.of(tokensOf(3));
  const written = await pool.write('db', replace({ user: 'shop', password: 'one' }));
  assert.equal(
    { ...written, holders: written.holders.toSorted() },
    { version: 1, keys: 2, changed: true, holders: ['A', 'B', 'C'] },
  );
  assert.equal(await pool.values('db', pool.agent(2)), { user: 'shop', password: 'one' });
});

test('a merge keeps the other keys and the metadata, and removing the last key deletes the secret', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', { ...replace({ user: 'shop', password: 'one' }), metadata: { description: 'orders' } });
  await pool.write('db', merge({ password: 'two', host: 'db' }, ['user']));
  assert.equal(await pool.values('db'), { password: 'two', host: 'db' });
  assert.equal((await pool.read('db')).record.metadata, { description: 'orders' });
  await fails(pool.write('db', merge({}, ['user'])), 'NotFound', /has no key "user"/);
  await fails(pool.write('other', { ...merge({ a: 1 }), mustExist: true }), 'PathNotFound');
  await fails(pool.write('db', replace({})), 'InvalidInput', /at least one key/);
  await pool.write('db', merge({}, ['password', 'host']));
  await fails(pool.read('db'), 'PathNotFound');
});

test('merges through different agents at once lose no key', async () => {
  let mostWinners = 0;
  for (let seed = 1; seed <= 5; seed++) {
    const pool = await Cluster.of(tokensOf(3), { seed });
    const outcomes = await pool.run(
      Promise.allSettled(
        [0, 1, 2].map((at) => pool.agent(at).coordinator.primary.write({ path: 'db', change: merge({ [at]: 1 }) })),
      ),
    );
    // Three rivals can also supersede each other until all give up.
    const won = [0, 1, 2].filter((at) => outcomes[at].status === 'fulfilled');
    for (const at of won) assert.ok((await pool.values('db'))[at], `seed ${seed}`);
    mostWinners = Math.max(mostWinners, won.length);
  }
  assert.ok(mostWinners > 1);
});

test('writing what is there already touches no token', async () => {
  const tokens = tokensOf(3);
  const pool = await Cluster.of(tokens);
  await pool.write('db', replace({ password: 'one' }));
  const labels = tokens.map((token) => token.labels());
  const { version, changed } = await pool.write('db', replace({ password: 'one' }));
  assert.equal([version, changed], [1, false]);
  assert.is((await pool.write('never', DELETE)).changed, false);
  await pool.passDays(3);
  assert.equal(
    tokens.map((token) => token.labels()),
    labels,
  );
});

test('compare-and-set wants the current version, or 0 for a new path', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', replace({ n: 1 }), { ifVersion: 0 });
  await fails(pool.write('db', replace({ n: 2 }), { ifVersion: 0 }), 'VersionMismatch', /is at version 1/);
  await pool.write('db', replace({ n: 2 }), { ifVersion: 1 });
  await fails(pool.write('db', replace({ n: 3 }), { ifVersion: 1 }), 'VersionMismatch', /is at version 2/);
  assert.equal(await pool.values('db'), { n: '2' });
});

test('compare-and-set never accepts a number that two versions have had', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await strand(pool, a, 'db', replace({ n: 'unconfirmed' }));
  await pool.write('db', replace({ n: 'acknowledged' }));
  await pool.plugIn(a, 0);
  assert.equal(await pool.revisions('db'), ['2 current', '2.1 conflict', '1 earlier']);
  await fails(pool.write('db', replace({ n: 'blind' }), { ifVersion: 2 }), 'VersionMismatch', /is at version 3/);
  assert.equal(await pool.values('db'), { n: 'acknowledged' });
  assert.is((await pool.write('db', replace({ n: 'informed' }), { ifVersion: 3 })).version, 4);
});

test('history keeps the newest versions, and a rollback is a new version with old values', async () => {
  const pool = await Cluster.of(tokensOf(3), { history: 2 });
  for (const n of [1, 2, 3, 4]) await pool.write('db', replace({ n }));
  assert.equal(await pool.revisions('db'), ['4 current', '3 earlier', '2 earlier']);
  await fails(pool.write('db', { kind: 'rollback', to: '1' }), 'NotFound', /no readable version 1/);
  assert.is((await pool.write('db', { kind: 'rollback', to: '2' })).version, 5);
  assert.equal(await pool.values('db'), { n: '2' });
  await pool.write('db', { kind: 'rollback' });
  assert.equal(await pool.values('db'), { n: '4' });
  await fails(pool.write('never', { kind: 'rollback' }), 'PathNotFound');
});

test('a rollback brings a deleted secret back', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', replace({ n: 1 }));
  await pool.write('db', DELETE);
  assert.equal(await pool.revisions('db'), ['2 deleted', '1 earlier']);
  await pool.write('db', { kind: 'rollback' });
  assert.equal(await pool.values('db'), { n: '1' });
});

test('a write from a node whose clock is years behind still replaces the one that it saw', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  pool.nodes[0].skew = 4000 * DAY_MS;
  pool.nodes[1].skew = -4000 * DAY_MS;
  await pool.write('db', replace({ from: 'the future' }));
  await pool.pull(a);
  await pool.write('db', replace({ from: 'the past' }));
  await pool.plugIn(a, 0);
  for (const at of [0, 1, 2]) assert.equal(await pool.values('db', pool.agent(at)), { from: 'the past' });
  assert.equal(pool.storeOf(a).conflicts(), []);
});

test('a write that reached one token of three loses to the next acknowledged one', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  pool.nodes[0].skew = DAY_MS;
  await pool.write('db', replace({ n: 1 }));
  await strand(pool, a, 'db', replace({ n: 'unconfirmed' }));
  await pool.write('db', replace({ n: 2 }));
  await pool.plugIn(a, 0);
  assert.equal(await pool.values('db'), { n: '2' });
  assert.equal(await pool.revisions('db'), ['2 current', '2.1 conflict', '1 earlier']);
});

for (const [name, change, shown] of [
  ['write', replace({ n: 2 }), { n: '2' }],
  ['delete', DELETE, 'PathNotFound'],
])
  test(`once a read has shown an unconfirmed ${name}, it stays, although its one token goes`, async () => {
    const [a, b, c] = tokensOf(3);
    const pool = await Cluster.of([a, b, c]);
    const seen = () => pool.values('db').catch(({ reason }) => reason);
    await pool.write('db', replace({ n: 1 }));
    pool.network.drops = (call) => call === 'put' || call === 'fetch';
    await fails(pool.write('db', change), 'WriteUnconfirmed');
    pool.network.drops = (call) => call === 'fetch';
    assert.equal(await seen(), shown);
    await pool.pull(a);
    assert.equal(await seen(), shown);
  });

test('a read that cannot get an unconfirmed write onto a majority says that it has none', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', replace({ n: 1 }));
  pool.network.drops = (call) => call === 'put' || call === 'fetch';
  await fails(pool.write('db', replace({ n: 2 })), 'WriteUnconfirmed');
  assert.is((await pool.read('db')).quorate, false);
});

test('a write is never built on one that only a minority holds', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  pool.network.drops = (name) => name === 'put' || name === 'fetch';
  await fails(pool.write('db', replace({ n: 'unconfirmed' })), 'WriteUnconfirmed');
  await fails(pool.write('db', replace({ n: 'on top of it' })), 'NoQuorum');
  assert.is(pool.storeOf(a).heads.get('db').version, 2);
});

test('an unconfirmed write loses even when the acknowledged write had nothing to change', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await strand(pool, a, 'db', replace({ n: 'unconfirmed' }));
  assert.is((await pool.write('db', replace({ n: 1 }))).changed, false);
  await pool.plugIn(a, 0);
  assert.equal(await pool.values('db'), { n: '1' });
});

test('an unconfirmed creation does not surface after an acknowledged delete', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await strand(pool, a, 'db', replace({ n: 'unconfirmed' }));
  await pool.write('db', DELETE);
  await pool.plugIn(a, 0);
  await fails(pool.read('db'), 'PathNotFound');
});

test('a creation above a floor that only one token has reached does not beat a later one', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  for (const n of [1, 2, 3, 4]) await pool.write('old', replace({ n }));
  await pool.write('old', DELETE);
  pool.network.drops = (name, { floor, claim }) => name === 'advance' && claim && floor > 0;
  await pool.settle();
  pool.scheduler.skipped += 2 * DAY_MS;
  await pool.until(() => pool.mountOf(a).tokenReplica.membership.floor > 0);
  // A new agent counts the tombstone's age afresh, and so leaves the collection unfinished.
  pool.crash(pool.nodes[0]);
  pool.start(pool.nodes[0]);
  await pool.settle();
  await strand(pool, a, 'db', replace({ n: 'unconfirmed' }));
  await pool.write('db', replace({ n: 'acknowledged' }));
  await pool.plugIn(a, 0);
  assert.equal(await pool.values('db'), { n: 'acknowledged' });
});

test('a write that a majority has no room for is refused before any token is touched', async () => {
  const tokens = [tokenOf('A'), tokenOf('B', 6), tokenOf('C', 6)];
  const pool = await Cluster.of(tokens);
  for (const path of ['one', 'two']) await pool.write(path, replace({ path }));
  await fails(pool.write('three', replace({ n: 3 })), 'NoRoom', /token [BC] is full/);
  assert.equal([...pool.storeOf(tokens[0]).heads.keys()], ['one', 'two']);
});

test('one small token falls behind and says why, and the others go on', async () => {
  const [a, b, small] = [tokenOf('A'), tokenOf('B'), tokenOf('C', 6)];
  const pool = await Cluster.of([a, b, small]);
  for (const path of ['one', 'two', 'three']) await pool.write(path, replace({ path }));
  await pool.settle();
  assert.match(pool.mountOf(small).syncError, /token C is full/);
  await pool.write('one', DELETE);
  await pool.passDays(2);
  assert.equal([...pool.storeOf(small).heads.keys()], ['two', 'three']);
  assert.is(pool.mountOf(small).syncError, undefined);
});

test.run();
