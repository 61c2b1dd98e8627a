import * as assert from 'uvu/assert';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { eventually, fails, suite } from '../../suite.ts';
import { LivePool } from '../envelope/live-pool.ts';
import { Cluster, replace, tokensOf } from './sim/cluster.ts';

const test = suite('two tokens with one id');

const isDuplicate = (pool, token) => pool.mountOf(token).state().duplicateOf !== undefined;
const nodesOf = (pool) => pool.view().members.map(({ node }) => node);

/** A pool of three, and a copy of C from before the last write. */
async function withCopy() {
  const [a, b, c] = tokensOf(3);
  const pool = await Cluster.of([a, b, c]);
  await pool.write('db', replace({ n: 1 }));
  const copy = c.copy();
  await pool.write('db', replace({ n: 2 }));
  return { pool, a, b, c, copy };
}

for (const [where, at] of [
  ['a node that sorts earlier', 1],
  ["the member's own node", 2],
])
  test(`a copy on ${where} is a duplicate, and the member takes the writes`, async () => {
    const { pool, a, b, c } = await withCopy();
    const copy = c.copy();
    await pool.pull(b);
    await pool.plugIn(copy, at);
    assert.equal([isDuplicate(pool, copy), isDuplicate(pool, c), nodesOf(pool)], [true, false, ['node-0', 'node-2']]);
    await pool.write('new', replace({ n: 1 }));
    await pool.pull(a, copy);
    await pool.plugIn(b, 1);
    assert.equal(await pool.values('new'), { n: '1' });
  });

test('it stays one when the member is away, on any node', async () => {
  const { pool, b, c, copy } = await withCopy();
  await pool.plugIn(copy, 1);
  await pool.pull(b, c, copy);
  await pool.plugIn(copy, 2);
  assert.ok(isDuplicate(pool, copy));
  await fails(pool.write('db', replace({ n: 3 })), 'NoQuorum');
});

test('of two that start at the same moment, neither counts', async () => {
  const { pool, c, copy } = await withCopy();
  await pool.partition([0, 2], [1]);
  await pool.plugIn(copy, 1);
  await pool.partition([0, 1, 2]);
  assert.equal(nodesOf(pool), ['node-0', 'node-1']);
  assert.equal(
    pool.view().missing.map(({ serial }) => serial),
    ['C'],
  );
  await pool.pass(5000);
  assert.equal([isDuplicate(pool, copy), isDuplicate(pool, c)], [true, true]);
});

test('a copy that stood in for the member does not stay it when the member returns with more', async () => {
  const { pool, a, b, c, copy } = await withCopy();
  await pool.pull(a, b, c);
  await pool.plugIn(copy, 1);
  await pool.plugIn(c, 2);
  assert.equal([isDuplicate(pool, copy), isDuplicate(pool, c)], [true, true]);
});

test('a duplicate that a person adds in place of the member joins as a new token', async () => {
  const [live, tokens] = [new LivePool(), ['A', 'B', 'C'].map((serial) => new FakeToken({ serial }))];
  const start = (name, token) => live.start(name, new FakeLibrary([token]).module(), { pin: FAKE_PIN });
  try {
    const nodes = [];
    for (const token of tokens) nodes.push(await start(token.serial, token));
    const members = () => nodes[0].coordinator.view().members;
    await eventually(() => members().length === 3 && nodes[2].keyring.identities.length === 1);
    const stale = tokens[2].copy();
    await nodes[0].calls.write({ path: 'db', change: replace({ n: 1 }) });
    const copy = await start('AA', stale);
    await eventually(() => copy.token.state().duplicateOf);
    assert.is(copy.token.state().membership, undefined);
    await fails(copy.calls.exportIdentities({ recipients: [] }), 'NoToken');

    await live.stop([nodes[2]]);
    await copy.calls.addMember({ serial: 'C' });
    await eventually(() => members().length === 3);
    assert.equal([members()[2].node, copy.tokenReplica.store.heads.has('db')], ['AA', true]);
  } finally {
    await live.stop();
  }
});

test('a node that opens a network HSM later is no duplicate, and the HSM is never missing meanwhile', async () => {
  const [pool, [hsm]] = [new Cluster(), tokensOf(1)];
  await pool.plugIn(hsm, 2);
  pool.agent(0).mount(hsm);
  await pool.until(() => {
    assert.ok(pool.agent(1).coordinator.view().quorate);
    return pool.agent(1).coordinator.view().members[0].node === 'node-0';
  });
});

test.run();
