import * as assert from 'uvu/assert';
import { suite } from '../../suite.ts';
import { Cluster, DAY_MS, DELETE, replace, tokensOf } from './sim/cluster.ts';

const test = suite('a token that was written elsewhere');

/** C leaves with version 1. `away` writes to it and to the pool, and it comes back. */
async function reunion(away, options) {
  const tokens = tokensOf(3);
  const pool = await Cluster.of(tokens, options);
  await pool.write('db', replace({ by: 'nobody' }));
  await pool.pull(tokens[2]);
  await away(pool, (change, skew) => pool.writeDirectly(tokens[2], 'db', change, skew));
  await pool.plugIn(tokens[2], 2);
  const heads = tokens.map((token) => pool.storeOf(token).heads.get('db'));
  for (const head of heads) assert.equal(head, heads[0]);
  const conflicts = new Set(tokens.flatMap((token) => pool.storeOf(token).conflicts()).map(({ version }) => version));
  return { pool, conflicts: [...conflicts] };
}

test('its change spreads, with no conflict, if the pool left the path alone', async () => {
  const { pool, conflicts } = await reunion((_pool, direct) => direct(replace({ by: 'laptop' })));
  assert.equal(await pool.values('db'), { by: 'laptop' });
  assert.equal(conflicts, []);
});

test('its delete spreads too', async () => {
  const { pool } = await reunion((_pool, direct) => direct(DELETE));
  assert.equal((await pool.list()).paths, []);
});

test('where both wrote, every node has the same winner, and the loser is listed and can be restored', async () => {
  for (const [skew, winner, loser] of [
    [DAY_MS, 'laptop', 'pool'],
    [-DAY_MS, 'pool', 'laptop'],
  ]) {
    const { pool, conflicts } = await reunion(async (cluster, direct) => {
      await cluster.write('db', replace({ by: 'pool' }));
      await direct(replace({ by: 'laptop' }), skew);
    });
    for (const at of [0, 1, 2]) {
      assert.equal(await pool.values('db', pool.agent(at)), { by: winner });
      assert.equal(await pool.revisions('db', pool.agent(at)), ['2 current', '2.1 conflict', '1 earlier']);
    }
    assert.equal(conflicts, [2]);
    await pool.write('db', { kind: 'rollback', to: '2.1' });
    assert.equal(await pool.values('db'), { by: loser });
  }
});

test('the side with more writes wins, whatever the clocks say', async () => {
  const { pool, conflicts } = await reunion(async (cluster, direct) => {
    for (const n of [1, 2]) await cluster.write('db', replace({ by: 'pool', n }));
    await direct(replace({ by: 'laptop' }), 4000 * DAY_MS);
  });
  assert.equal(await pool.values('db'), { by: 'pool', n: '2' });
  assert.equal(conflicts, [2]);
});

test('the loser is kept even where no history is', async () => {
  const { pool } = await reunion(
    async (cluster, direct) => {
      await cluster.write('db', replace({ by: 'pool' }));
      for (const n of [1, 2]) await direct(replace({ by: 'laptop', n }));
    },
    { history: 0 },
  );
  assert.equal(await pool.revisions('db'), ['3 current', '2 conflict']);
});

test('a direct write is listed as lost however far the pool has moved on', async () => {
  const { conflicts } = await reunion(async (cluster, direct) => {
    for (let n = 0; n < 20; n++) await cluster.write('db', replace({ by: 'pool', n }));
    await direct(replace({ by: 'laptop' }));
  });
  assert.equal(conflicts, [2]);
});

test("the pool's write is kept and listed however far the direct writes have moved on", async () => {
  const { pool, conflicts } = await reunion(
    async (cluster, direct) => {
      await cluster.write('db', replace({ by: 'pool' }));
      for (let n = 0; n < 5; n++) await direct(replace({ by: 'laptop', n }));
    },
    { history: 1 },
  );
  assert.equal(conflicts, [2]);
  assert.ok((await pool.revisions('db')).includes('2 conflict'));
});

test.run();
