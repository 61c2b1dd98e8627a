import * as assert from 'uvu/assert';
import { fails, suite } from '../../suite.ts';
import { Cluster, DAY_MS, DELETE, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite('tombstones');

async function withDeleted(tokens) {
  const pool = await Cluster.of(tokens);
  for (const n of [1, 2]) await pool.write('db', replace({ n }));
  await pool.write('db', DELETE);
  return pool;
}

test('one stays for a day, and then goes with everything under it', async () => {
  const tokens = tokensOf(3);
  const pool = await withDeleted(tokens);
  await pool.passDays(0.9);
  assert.equal(await pool.revisions('db'), ['3 deleted', '2 earlier', '1 earlier']);
  await pool.passDays(0.2);
  await fails(pool.revisions('db'), 'PathNotFound');
  assert.equal(
    tokens.map(({ objects }) => objects.size),
    [1, 1, 1],
  );
});

for (const [whose, nodes] of [
  ["the primary's", [0]],
  ["every node's", [0, 1, 2]],
])
  test(`a jump of ${whose} clock takes no undo away`, async () => {
    const pool = await withDeleted(tokensOf(3));
    await pool.settle();
    for (const at of nodes) pool.nodes[at].skew += 30 * DAY_MS;
    await pool.settle();
    await pool.write('db', { kind: 'rollback' });
    assert.equal(await pool.values('db'), { n: '2' });
  });

for (const days of [-30, 30])
  test(`one that was written by a clock ${days} days off stays for a day too`, async () => {
    const pool = await Cluster.of(tokensOf(3));
    await pool.write('db', replace({ n: 1 }));
    pool.nodes[0].skew = days * DAY_MS;
    await pool.write('db', DELETE);
    pool.nodes[0].skew = 0;
    await pool.passDays(0.9);
    assert.equal(await pool.revisions('db'), ['2 deleted', '1 earlier']);
    await pool.passDays(0.2);
    await fails(pool.revisions('db'), 'PathNotFound');
  });

test("a path's versions never start again", async () => {
  const pool = await withDeleted(tokensOf(3));
  await pool.passDays(2);
  assert.is((await pool.write('db', replace({ n: 3 }))).version, 4);
});

test('none is collected while a member is away', async () => {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  await pool.pull(c);
  await pool.write('db', DELETE);
  await pool.passDays(100);
  assert.ok(pool.storeOf(a).heads.get('db').deleted);
  await pool.plugIn(c, 2);
  assert.equal(
    [a, b, c].map((token) => pool.storeOf(token).heads.size),
    [0, 0, 0],
  );
});

test('a collection that is cut short is finished later', async () => {
  const tokens = tokensOf(3);
  const pool = await withDeleted(tokens);
  pool.network.drops = (name) => name === 'purge';
  await pool.settle();
  pool.scheduler.skipped += 1e9;
  await pool.until(() => pool.storeOf(tokens[0]).heads.size === 0);
  pool.crash(pool.nodes[0]);
  pool.network.drops = () => false;
  await pool.settle();
  pool.start(pool.nodes[0]);
  await pool.passDays(2);
  assert.equal(
    tokens.map(({ objects }) => objects.size),
    [1, 1, 1],
  );
});

test('a full pool can always delete, and the next write takes the room at once', async () => {
  const pool = await Cluster.of(tokensOf(3, 7));
  for (const path of ['one', 'two', 'three']) await pool.write(path, replace({ path }));
  await fails(pool.write('four', replace({ n: 4 })), 'NoRoom');
  await pool.write('two', DELETE);
  await pool.write('four', replace({ n: 4 }));
  assert.equal((await pool.list()).paths, ['four', 'one', 'three']);
});

test('tombstones of secrets that a small token never held do not use up the room that keeps it a member', async () => {
  const [a, b, small] = [tokenOf('A'), tokenOf('B'), tokenOf('C', 6)];
  const pool = await Cluster.of([a, b, small]);
  const paths = ['one', 'two', 'three', 'four', 'five', 'six', 'seven'];
  for (const path of paths) await pool.write(path, replace({ path }));
  for (const path of paths.slice(2)) await pool.write(path, DELETE);
  await pool.pull(a);
  await pool.write('one', DELETE);
  await pool.plugIn(a, 0);
  await pool.passDays(2);
  assert.equal(
    [a, b, small].map((token) => [...pool.storeOf(token).heads.keys()]),
    [['two'], ['two'], ['two']],
  );
});

test.run();
