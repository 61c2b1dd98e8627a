import * as assert from 'uvu/assert';
import { ADOPTION_DELAY_MS } from '../../../agent/replication/pool-choice.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, DELETE, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite('moving to a new cluster');

/** The tokens of a pool whose cluster is gone. */
async function orphans(count) {
  const tokens = tokensOf(count);
  const old = await Cluster.of(tokens, { seed: 77 });
  await old.write('db', replace({ password: 'first' }));
  await old.write('db', replace({ password: 'real' }));
  await old.write('tls', replace({ key: 'real' }));
  await old.write('gone', replace({ n: 1 }));
  await old.write('gone', DELETE);
  return { tokens, reading: await old.read('db') };
}

test('one token of three gives every secret back, and takes writes once the others are forgotten', async () => {
  const { tokens, reading } = await orphans(3);
  const pool = await Cluster.of([tokens[1]]);
  assert.equal(await pool.read('db'), { ...reading, quorate: false, holders: 1 });
  assert.equal((await pool.list()).paths, ['db', 'tls']);
  await fails(pool.write('db', replace({ password: 'new' })), 'NoQuorum', /plug in A, C/);
  await pool.forget('A');
  await fails(pool.write('db', replace({ password: 'new' })), 'NoQuorum', /pool forget C/);
  await pool.forget('C');
  assert.is((await pool.write('db', replace({ password: 'new' }))).version, 3);

  await pool.plugIn(tokens[0], 1);
  await pool.plugIn(tokens[2], 2);
  assert.equal(pool.members(), ['B', 'A', 'C']);
  assert.equal(await pool.values('db'), { password: 'new' });
});

test('two tokens of three need no command', async () => {
  const { tokens } = await orphans(3);
  const pool = await Cluster.of([tokens[2], tokens[0]]);
  assert.equal((await pool.write('db', replace({ password: 'new' }))).holders.toSorted(), ['A', 'C']);
});

test('a blank token that came first has handed out a recipient, so a person changes to the real pool', async () => {
  const { tokens, reading } = await orphans(1);
  const pool = await Cluster.of([tokenOf('BLANK'), tokens[0]]);
  await fails(pool.read('db'), 'PathNotFound');
  await pool.use('A');
  assert.equal(await pool.read('db'), reading);
  await pool.add('BLANK');
  await pool.settle();
  assert.equal(pool.members(), ['A', 'BLANK']);
  assert.equal(await pool.read('db'), { ...reading, holders: 2 });
});

test('one that is plugged in with the real token waits outside while the real pool has no majority', async () => {
  const { tokens, reading } = await orphans(3);
  const pool = new Cluster();
  for (const [at, token] of [tokenOf('BLANK'), tokens[0]].entries()) pool.plug(token, pool.nodes[at]);
  await pool.pass(ADOPTION_DELAY_MS);
  assert.equal(await pool.read('db'), { ...reading, quorate: false, holders: 1 });
  for (const serial of ['B', 'C']) await pool.forget(serial);
  await pool.settle();
  assert.equal(pool.members(), ['A', 'BLANK']);
});

test('a blank token that has been written to keeps its pool, and overwrites nothing on the real token', async () => {
  const { tokens } = await orphans(3);
  const pool = await Cluster.of([tokenOf('BLANK')]);
  await pool.write('db', replace({ password: 'placeholder' }));
  const labels = tokens[0].labels();
  await pool.plugIn(tokens[0], 1);
  await pool.passDays(2);
  assert.equal(tokens[0].labels(), labels);
  assert.equal(pool.members(), ['BLANK']);

  await pool.add('A');
  await pool.settle();
  assert.equal(await pool.values('tls'), { key: 'real' });
  assert.equal(await pool.values('db'), { password: 'placeholder' });
  await pool.write('db', { kind: 'rollback', to: '2' });
  assert.equal(await pool.values('db'), { password: 'real' });
});

test('forgetting that blank token hands the cluster to the real pool as it is', async () => {
  const { tokens, reading } = await orphans(1);
  const blank = tokenOf('BLANK');
  const pool = await Cluster.of([blank]);
  await pool.write('db', replace({ password: 'placeholder' }));
  await pool.plugIn(tokens[0], 1);
  await pool.pull(blank);
  await pool.forget('BLANK');
  await pool.pass(ADOPTION_DELAY_MS);
  assert.equal(await pool.read('db'), reading);
});

test.run();
