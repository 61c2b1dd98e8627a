import * as assert from 'uvu/assert';
import { ADOPTION_DELAY_MS, PROVISIONAL_MS, STARTUP_WAIT_MS } from '../../../agent/replication/pool-choice.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, replace, tokenOf, tokensOf } from './sim/cluster.ts';

const test = suite('which pool an HSMDevice serves');

const serialsOf = (replicas) => replicas.map(({ state }) => state.serial);

async function stranger() {
  const token = tokenOf('X');
  const staging = await Cluster.of([token], { seed: 77 });
  for (const n of [1, 2, 3]) await staging.write('db', replace({ password: `staging ${n}` }));
  return token;
}

/** Node 0, which sorts first, is left free. */
async function production(count = 3) {
  const [pool, tokens] = [new Cluster({ nodes: 4 }), tokensOf(count)];
  for (const [at, token] of tokens.entries()) await pool.plugIn(token, at + 1);
  await pool.write('db', replace({ password: 'real' }));
  return { pool, tokens };
}

/** Stops every agent, and loses the state Secret. */
function wipe(pool) {
  for (const node of pool.nodes) pool.crash(node);
  pool.setMemory({ revision: 0 });
}

function startAll(pool) {
  for (const node of pool.nodes) if (!node.agent) pool.start(node);
  return pool.pass(ADOPTION_DELAY_MS);
}

/** Takes a token to another cluster, forces the others out there, and writes to it. */
async function fork(pool, token) {
  await pool.pull(token);
  const drill = await Cluster.of([token], { seed: 78 });
  for (const { serial } of drill.view().missing) await drill.forget(serial);
  for (const n of [1, 2, 3]) await drill.write('db', replace({ password: `drill ${n}` }));
  await drill.write('only-there', replace({ n: 1 }));
}

const servesReal = async (pool) => assert.equal(await pool.values('db'), { password: 'real' });

async function isAmbiguous(pool) {
  assert.ok(pool.view().ambiguous);
  for (const { agent } of pool.nodes) await fails(pool.read('db', agent), 'NoToken');
}

test('a pool with no secret but an identity keeps a stray token out, and gives it nothing', async () => {
  const [x, tokens] = [await stranger(), tokensOf(3)];
  const pool = await Cluster.of(tokens);
  const before = [x.labels(), x.identities, tokens[0].identities];
  await pool.plugIn(x, 0);
  await pool.passDays(1);
  assert.equal([pool.members(), serialsOf(pool.view().foreign)], [['A', 'B', 'C'], ['X']]);
  assert.equal([x.labels(), x.identities, tokens[0].identities], before);
  assert.is(tokens[0].identities.length, 1);
});

for (const [what, memory] of [
  ['deleted', () => ({ revision: 0 })],
  ["replaced by an older one that names the stray's pool", (roster) => ({ revision: 1, roster })],
])
  test(`running agents put the pool back in a state Secret that is ${what}`, async () => {
    const [{ pool }, x] = [await production(), await stranger()];
    await pool.plugIn(x, 0);
    const { roster } = pool.memory;
    pool.setMemory(memory(pool.mountOf(x).tokenReplica.membership.roster));
    await pool.until(() => pool.nodes.every(({ agent }) => agent.remembered === pool.memory));
    await servesReal(pool);
    await pool.settle();
    assert.equal(pool.memory.roster, roster);
  });

test('with no state Secret and tokens of two pools, nothing is read or changed until a person chooses', async () => {
  const [{ pool, tokens }, x] = [await production(), await stranger()];
  await pool.plugIn(x, 0);
  const blank = tokenOf('BLANK');
  const contents = () => [x, ...tokens].map((token) => [token.labels(), token.identities]);
  const before = contents();
  wipe(pool);
  pool.plug(blank, pool.nodes[0]);
  await startAll(pool);
  await pool.passDays(1);
  await isAmbiguous(pool);
  assert.equal([contents(), blank.identities], [before, undefined]);
  await fails(pool.use('BLANK'), 'InvalidInput', /belongs to no pool/);
  await fails(pool.use('Z'), 'NotFound');
  await pool.use('B');
  await servesReal(pool);
  assert.equal([pool.members(), serialsOf(pool.view().foreign)], [['A', 'B', 'C', 'BLANK'], ['X']]);
});

test('the choice is not made by unplugging, since ours may be the tokens that are away', async () => {
  const [{ pool, tokens }, x] = [await production(), await stranger()];
  await pool.plugIn(x, 0);
  wipe(pool);
  await startAll(pool);
  await pool.pull(...tokens);
  await pool.passDays(1);
  await isAmbiguous(pool);
});

test('a stray whose agent starts first is not taken on while the other agents may be starting', async () => {
  const [{ pool }, x] = [await production(), await stranger()];
  await pool.plugIn(x, 0);
  wipe(pool);
  pool.start(pool.nodes[0]);
  await pool.pass(STARTUP_WAIT_MS - 10_000);
  await fails(pool.read('db'), 'NoToken');
  await startAll(pool);
  await isAmbiguous(pool);
});

test('a node that stays down holds a move up for a minute only', async () => {
  const { pool } = await production();
  wipe(pool);
  for (const node of pool.nodes.slice(1)) pool.start(node);
  await pool.pass(STARTUP_WAIT_MS);
  await servesReal(pool);
});

test('a stray that is plugged in seconds before ours is never read', async () => {
  const [{ tokens }, x, pool] = [await production(), await stranger(), new Cluster()];
  await pool.plugIn(x, 0);
  await pool.settle();
  await fails(pool.read('db'), 'NoToken');
  await pool.plugIn(tokens[0], 1);
  await isAmbiguous(pool);
});

test('one that came minutes before is read no more once one of ours is there', async () => {
  const [{ tokens }, x] = [await production(), await stranger()];
  const pool = await Cluster.of([x]);
  await pool.pass(PROVISIONAL_MS / 2);
  await pool.plugIn(tokens[0], 1);
  await isAmbiguous(pool);
  await pool.use('A');
  await servesReal(pool);
});

test('a stray stops neither a larger pool that has just moved, nor a small one that has settled', async () => {
  for (const [count, waitMs] of [
    [3, 0],
    [1, PROVISIONAL_MS],
  ]) {
    const pool = await Cluster.of((await production(count)).tokens);
    await pool.pass(waitMs);
    await pool.plugIn(await stranger(), 0);
    await servesReal(pool);
  }
});

test('a member that was forced into a pool of its own elsewhere is foreign, until it is added as a new token', async () => {
  const { pool, tokens } = await production();
  await fork(pool, tokens[2]);
  await pool.plugIn(tokens[2], 0);
  await servesReal(pool);
  assert.equal([serialsOf(pool.view().members), serialsOf(pool.view().foreign)], [['A', 'B'], ['C']]);
  await fails(pool.read('only-there'), 'PathNotFound');
  await pool.add('C');
  await pool.settle();
  assert.equal(serialsOf(pool.view().members), ['A', 'B', 'C']);
  await pool.pull(tokens[0], tokens[1]);
  await servesReal(pool);
  assert.equal(await pool.values('only-there'), { n: '1' });
});

test('so is one whose own cluster has forced it out meanwhile', async () => {
  const { pool, tokens } = await production(2);
  await fork(pool, tokens[1]);
  await pool.forget('B');
  await pool.plugIn(tokens[1], 0);
  await servesReal(pool);
  assert.equal([pool.members(), serialsOf(pool.view().foreign)], [['A'], ['B']]);
});

test('with no state Secret, a person chooses between a pool and its fork', async () => {
  const { pool, tokens } = await production();
  await fork(pool, tokens[2]);
  await pool.plugIn(tokens[2], 0);
  wipe(pool);
  await startAll(pool);
  await isAmbiguous(pool);
  await pool.use('A');
  await servesReal(pool);
});

test('without a majority, a token is forgotten only by force, and the refusal says what is at stake', async () => {
  for (const [count, away, stake] of [
    [3, 2, /1 of the pool's 3 tokens.*away: A, B.*will be lost/],
    [2, 1, /No acknowledged write is lost/],
    [1, 1, /serves none of its secrets/],
  ]) {
    const { pool, tokens } = await production(count);
    await pool.pull(...tokens.slice(0, away));
    await fails(pool.forget('A', false), 'NoQuorum', stake);
    assert.is(pool.members().length, count);
  }
});

test.run();
