import * as assert from 'uvu/assert';
import { read } from '../../../agent/replication/reader.ts';
import { restoreEarlier } from '../../../agent/replication/restore.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, decoded, DELETE, encoded, replace, tokensOf } from './sim/cluster.ts';

const test = suite('restoring to a pool');
const saved = (version) => ({
  path: 'db',
  version,
  writtenAt: '2020-01-01T00:00:00.000Z',
  metadata: {},
  data: encoded({ key: `saved-${version}` }),
});

const newest = (pool, version, earlier, ifVersion) =>
  pool.run(pool.primary().coordinator.primary.restore({ ...saved(version), earlier: earlier ?? [], ifVersion }));
const earlier = (pool, version) =>
  pool.run(pool.primary().coordinator.primary.lead((term) => restoreEarlier(term, saved(version))));
const valueAt = async (pool, version) =>
  decoded((await pool.run(read(pool.primary().quorum(), 'db', version))).record.data).key;

test('versions keep their numbers on every member, and the newest is current throughout', async () => {
  const tokens = tokensOf(3);
  const pool = await Cluster.of(tokens);
  assert.is((await newest(pool, 7, [6, 4])).version, 7);
  for (const version of [6, 4, 6]) {
    await earlier(pool, version);
    assert.is(await valueAt(pool), 'saved-7');
  }
  assert.equal(await pool.revisions('db'), ['7 current', '6 earlier', '4 earlier']);
  assert.is(await valueAt(pool, 4), 'saved-4');
  for (const token of tokens) {
    assert.is(pool.storeOf(token).versions('db').length, 3);
    assert.equal(pool.storeOf(token).conflicts(), []);
  }
  assert.is((await pool.write('db', replace({ key: 'next' }))).version, 8);
});

test('over an older version, the ones between are filled in and none is replaced', async () => {
  const pool = await Cluster.of(tokensOf(3));
  await pool.write('db', replace({ key: 'own' }));
  await fails(newest(pool, 3, [2, 1], 0), 'VersionMismatch');
  await newest(pool, 3, [2, 1], 1);
  for (const version of [2, 1]) await earlier(pool, version);
  assert.equal(await pool.revisions('db'), ['3 current', '2 earlier', '1 earlier']);
  assert.is(await valueAt(pool, 1), 'own');
});

test('history is never slipped beneath a version that was written in another way', async () => {
  const pool = await Cluster.of(tokensOf(1));
  await newest(pool, 5);
  await earlier(pool, 4);
  assert.equal(await pool.revisions('db'), ['5 current']);
});

test('a number that the pool has used is not used again, and a pinned version still has its value', async () => {
  const pool = await Cluster.of(tokensOf(3));
  for (const change of [replace({ key: 1 }), replace({ key: 2 }), DELETE]) await pool.write('db', change);
  await pool.passDays(2);
  const { version } = await newest(pool, 2);
  await earlier(pool, 2);
  assert.ok(version > 3);
  assert.equal([await valueAt(pool), await valueAt(pool, 2)], ['saved-2', 'saved-2']);
});

test('a restore that reached one token alone does not undo a later write', async () => {
  const tokens = tokensOf(3);
  const pool = await Cluster.of(tokens);
  pool.network.drops = (name) => name === 'put' || name === 'fetch';
  await fails(newest(pool, 50), 'WriteUnconfirmed');
  await pool.pull(tokens[0]);
  pool.network.drops = () => false;
  await pool.write('db', replace({ key: 'acknowledged' }));
  await pool.plugIn(tokens[0], 0);
  assert.is(await valueAt(pool), 'acknowledged');
});

test.run();
