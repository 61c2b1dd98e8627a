import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { STARTUP_WAIT_MS } from '../../../agent/replication/pool-choice.ts';
import { FAKE_PIN } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { Cluster, replace, tokenOf, tokensOf } from './sim/cluster.ts';
import { forge } from './sim/theft.ts';

const test = suite('revoking a token');
const NEW_PIN = 'the-new-user-pin';

const revoke = async (cluster, name) => (
  await cluster.run(cluster.primary().coordinator.revoke(name)),
  cluster.settle()
);
const faultOf = (cluster, token) => cluster.mountOf(token).own.fault?.reason;
const snapshotOf = (token) => [token.labels(), token.identities, token.pin];
const keysOf = (token) => [...token.objects].filter((object) => object.get(pkcs11.CKA_CLASS) !== pkcs11.CKO_DATA);

async function approve(cluster, token) {
  const approval = await cluster.run(cluster.mountOf(token).own.examine());
  await cluster.run(cluster.primary().coordinator.approve(approval));
  await cluster.settle();
}

/** A pool of A and B, from which C has been stolen and revoked. */
async function robbed() {
  const [a, b, stolen] = tokensOf(3);
  const cluster = await Cluster.of([a, b, stolen], { encrypts: true });
  await cluster.write('db', replace({ by: 'before' }));
  const note = cluster.memory;
  await cluster.pull(stolen);
  await revoke(cluster, 'C');
  await cluster.write('db', replace({ by: 'after' }));
  return { cluster, a, b, stolen, note };
}

test('starts a new generation, which each member that stays gets', async () => {
  const { cluster, a, b, stolen } = await robbed();
  const [{ id }] = cluster.memory.roster.revoked;
  const [newest] = a.identities.filter((identity) => a.generations[identity] === id);
  assert.equal(
    [cluster.members(), b.identities, a.identities],
    [['A', 'B'], a.identities, [...stolen.identities, newest]],
  );
});

test('needs a majority, and takes a token that was forgotten for lack of one', async () => {
  const [a, b] = tokensOf(2);
  const cluster = await Cluster.of([a, b], { encrypts: true });
  await cluster.pull(b);
  await fails(revoke(cluster, 'B'), 'NoQuorum', /pool forget B/);
  await fails(revoke(cluster, 'Z'), 'NotFound');
  await cluster.forget('B');
  await revoke(cluster, 'B');
  await cluster.plugIn(b, 1);
  assert.equal([cluster.members(), faultOf(cluster, b)], [['A'], 'Revoked']);
  await fails(revoke(cluster, 'A'), 'NoQuorum', /must prove their keys/);
});

test('closes a token that is still plugged in', async () => {
  const tokens = tokensOf(3);
  const cluster = await Cluster.of(tokens, { encrypts: true });
  await revoke(cluster, 'A');
  const before = snapshotOf(tokens[0]);
  await cluster.write('db', replace({ by: 'after' }));
  await cluster.settle();
  assert.equal(
    [cluster.members(), faultOf(cluster, tokens[0]), snapshotOf(tokens[0])],
    [['B', 'C'], 'Revoked', before],
  );
  assert.is(tokens[0].identities.length, 1);
});

for (const [how, change] of [
  ['unchanged', () => undefined],
  ['initialised again', (token) => token.objects.clear()],
  ['initialised again under another serial number', (token) => Object.assign(token, { serial: 'X' }).objects.clear()],
  ['with a forged roster', (token, { scheduler }) => forge(scheduler, token)],
])
  test(`gives the token no record, identity or PIN when it returns ${how}`, async () => {
    const { cluster, a, stolen } = await robbed();
    await change(stolen, cluster);
    const [before, offered] = [snapshotOf(stolen), stolen.offered.length];
    cluster.secrets.pins = { current: NEW_PIN, previous: FAKE_PIN };
    await cluster.plugIn(stolen, 2);
    await cluster.write('db', replace({ by: 'later' }));
    await cluster.settle();
    assert.equal(
      [snapshotOf(stolen), stolen.offered.length, cluster.members(), a.pin],
      [before, offered, ['A', 'B'], NEW_PIN],
    );
    assert.is(faultOf(cluster, stolen), stolen.serial === 'C' ? 'Revoked' : 'NotApproved');
  });

test("is not got round with a member's serial number, id and public key", async () => {
  const { cluster, b, stolen } = await robbed();
  const [, publicHalf] = keysOf(b);
  const [privateHalf] = keysOf(stolen);
  const id = cluster.memory.roster.members[1].id;
  await cluster.pull(b);
  await forge(cluster.scheduler, stolen, { id });
  const impostor = tokenOf('B');
  impostor.objects = new Set([new Map(privateHalf).set(pkcs11.CKA_ID, publicHalf.get(pkcs11.CKA_ID)), publicHalf]);
  for (const token of [Object.assign(stolen, { serial: 'B' }), impostor]) {
    const before = snapshotOf(token);
    await cluster.plugIn(token, 1);
    assert.equal([snapshotOf(token), cluster.view().quorate], [before, false]);
    assert.match(faultOf(cluster, token), /Revoked|NotApproved/);
    await fails(approve(cluster, token), token === stolen ? 'NoQuorum' : 'TokenFailed');
    await cluster.pull(token);
  }
});

test('lets a new token in only once a person approves it, and the revoked one only with a new key', async () => {
  const { cluster, a, stolen } = await robbed();
  const fresh = tokenOf('D');
  await cluster.plugIn(fresh, 2);
  assert.equal([fresh.offered, fresh.labels()], [[], []]);
  await approve(cluster, fresh);
  assert.equal(
    [cluster.members(), fresh.identities, cluster.storeOf(fresh).heads.size],
    [['A', 'B', 'D'], a.identities, 1],
  );

  await cluster.plugIn(stolen, 0);
  await fails(approve(cluster, stolen), 'Revoked', /initialise it again/);
  await cluster.pull(stolen);
  stolen.objects.clear();
  await cluster.plugIn(stolen, 0);
  await approve(cluster, stolen);
  assert.equal(cluster.members(), ['A', 'B', 'D', 'C']);
});

for (const [what, noteOf] of [
  ['goes back to before it', ({ note }) => note],
  ['is lost', () => ({ revision: 0 })],
])
  for (const [how, forgery, isAmbiguous] of [
    ['unchanged', undefined, false],
    ['with a forged roster', {}, false],
    ['with a forged revocation', { revoked: [{ id: 'guess', serial: 'A' }] }, true],
  ])
    test(`holds when the state Secret ${what}, and the token returns ${how}`, async () => {
      const parts = await robbed();
      const { cluster, stolen } = parts;
      if (forgery) await forge(cluster.scheduler, stolen, forgery);
      for (const node of cluster.nodes) cluster.crash(node);
      cluster.setMemory(noteOf(parts));
      for (const node of cluster.nodes) cluster.start(node);
      await cluster.run(cluster.scheduler.sleep(2000));
      const before = snapshotOf(stolen);
      await cluster.plugIn(stolen, 2);
      await cluster.pass(STARTUP_WAIT_MS);
      if (cluster.view().ambiguous) {
        assert.ok(isAmbiguous);
        await cluster.use('A');
      }
      await cluster.write('db', replace({ by: 'later' }));
      await cluster.settle();
      assert.equal([cluster.members(), snapshotOf(stolen), faultOf(cluster, stolen)], [['A', 'B'], before, 'Revoked']);
    });

test.run();
