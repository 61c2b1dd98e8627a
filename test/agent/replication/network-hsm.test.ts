import * as assert from 'uvu/assert';
import { openBackupWith } from '../../../platform/backup.ts';
import { seal } from '../../../platform/envelope.ts';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { eventually, suite } from '../../suite.ts';
import { LivePool } from '../envelope/live-pool.ts';
import { Cluster, decoded, merge, tokenOf } from './sim/cluster.ts';

const test = suite('one network HSM seen from three nodes');

test.beforeEach((context) => {
  const [pool, hsm] = [new LivePool(), new FakeToken()];
  const start = (name) => pool.start(name, new FakeLibrary([hsm]).module(), { pin: FAKE_PIN });
  Object.assign(context, { pool, hsm, start });
});
test.afterEach(({ pool }) => pool.stop());

async function everywhere({ start }) {
  const nodes = await Promise.all(['a', 'b', 'c'].map(start));
  await eventually(() => nodes.every(({ keyring }) => keyring.identities.length === 1));
  return nodes;
}

test('it is one member, with one id and one key', async (context) => {
  const nodes = await everywhere(context);
  for (const { coordinator, tokenReplica, keyring } of nodes) {
    const { roster, members, joining, foreign } = coordinator.view();
    assert.equal([roster.members.length, members.length, joining.length, foreign.length], [1, 1, 0, 0]);
    assert.equal([tokenReplica.membership.id, keyring.recipient], [roster.members[0].id, nodes[0].keyring.recipient]);
  }
  assert.is(context.hsm.labels().filter((label) => label.includes('envelope')).length, 2);
});

test('what is written through one node is read through each, and outlives the first', async (context) => {
  const nodes = await everywhere(context);
  for (const [at, { calls }] of nodes.entries()) await calls.write({ path: 'db', change: merge({ [at]: 1 }) });
  await context.pool.stop(nodes.slice(0, 1));
  assert.is((await nodes[2].calls.write({ path: 'db', change: merge({ last: 1 }) })).version, 4);
  for (const { calls } of nodes.slice(1))
    assert.equal(Object.keys(decoded((await calls.read({ path: 'db' })).record.data)), ['0', '1', '2', 'last']);
  await eventually(() => nodes[2].tokenReplica.store.heads.get('db')?.version === 4);
});

test('each node opens envelopes with the key that another made', async (context) => {
  const nodes = await everywhere(context);
  const backup = { format: 1, createdAt: '', secrets: [] };
  const file = await seal('backup', JSON.stringify(backup), nodes[0].keyring.identities);
  for (const { calls } of nodes) assert.equal(await openBackupWith(file, calls.backupKey), backup);
});

test('nodes that find it blank at the same moment agree on its id', async () => {
  for (let seed = 1; seed <= 40; seed++) {
    const [pool, hsm] = [new Cluster({ seed }), tokenOf('HSM')];
    for (const { agent } of pool.nodes) agent.mount(hsm);
    await pool.settle();
    const ids = pool.nodes.map(({ agent }) => agent.mounts.get(hsm).tokenReplica.membership.id);
    assert.equal(
      [...new Set(ids)],
      pool.view().roster.members.map(({ id }) => id),
      `seed ${seed}`,
    );
    assert.is(new Set(ids).size, 1, `seed ${seed}`);
  }
});

test('nodes that cannot reach each other both write to it, and of two writes at once the loser is kept', async () => {
  const outcomes = new Set();
  for (let seed = 1; seed <= 30; seed++) {
    const [pool, hsm] = [new Cluster({ seed, nodes: 2 }), tokenOf('HSM')];
    const agents = pool.nodes.map(({ agent }) => agent);
    for (const agent of agents) agent.mount(hsm);
    await pool.settle();
    await pool.partition([0], [1]);
    const writes = agents.map(({ coordinator }, at) =>
      coordinator.primary.write({ path: 'db', change: merge({ [at]: 1 }) }),
    );
    await pool.run(Promise.all(writes));
    await pool.run(agents[0].mounts.get(hsm).tokenReplica.store.rescan());
    const keys = Object.keys(await pool.values('db', agents[0])).length;
    outcomes.add(`${keys} of 2 keys: ${(await pool.revisions('db', agents[0])).join(', ')}`);
  }
  assert.ok(outcomes.delete('1 of 2 keys: 1 current, 1.1 conflict'));
  outcomes.delete('2 of 2 keys: 2 current, 1 earlier');
  assert.equal([...outcomes], []);
});

test.run();
