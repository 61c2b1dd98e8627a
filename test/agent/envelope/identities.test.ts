import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { openBackupWith } from '../../../platform/backup.ts';
import { seal, unseal } from '../../../platform/envelope.ts';
import { openIdentities } from '../../../agent/envelope/keyring.ts';
import { openValue, sealValue } from '../../../agent/envelope/sealed-value.ts';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { log } from '../../../platform/log.ts';
import { eventually, fails, suite } from '../../suite.ts';
import { softHsmToken } from '../store/real-token.ts';
import { LivePool } from './live-pool.ts';

const test = suite("a pool's identities");

// Several of these tokens fail on purpose.
test.before((context) => {
  context.level = log.level;
  log.level = 'error';
});
test.after(({ level }) => void (log.level = level));
test.beforeEach((context) => void (context.pool = new LivePool()));
test.afterEach(({ pool }) => pool.stop());

const openAt = (calls, { file }) => openBackupWith(Buffer.from(file, 'base64'), calls.backupKey);
const BACKUP = { format: 1, createdAt: '2030-01-01T00:00:00Z', secrets: [] };
const backupTo = async (recipients) => ({
  file: (await seal('backup', JSON.stringify(BACKUP), recipients)).toString('base64'),
});
const write = ({ calls }, path) => calls.write({ path, change: { kind: 'replace', data: { key: 'AA==' } } });
const memberCount = ({ coordinator }) => coordinator.view().members.length;

async function founder(pool, name, token) {
  const node = await pool.start(name, token.module());
  await eventually(() => node.keyring.identities.length === 1);
  return node;
}

test('a token added later opens what was sealed before it joined, with the first token gone', async ({ pool }) => {
  const first = await founder(pool, 'a', await softHsmToken());
  const backup = await backupTo(first.keyring.identities);
  const later = await pool.start('b', (await softHsmToken('second')).module());
  await eventually(() => memberCount(later) === 2 && later.keyring.identities.length === 1);
  assert.is.not(later.keyring.recipient, first.keyring.recipient);
  await pool.stop([first]);
  assert.equal(await openAt(later.calls, backup), BACKUP);
});

test('none passes to or from a token of another pool until it is added, and then all do', async ({ pool }) => {
  const [elsewhere, travelling] = [new LivePool(), await softHsmToken('second')];
  const before = await founder(elsewhere, 'x', travelling).finally(() => elsewhere.stop());
  const theirs = await backupTo(before.keyring.identities);
  const member = await founder(pool, 'a', await softHsmToken());
  await write(member, 'db');
  const ours = await backupTo(member.keyring.identities);

  const stranger = await pool.start('b', travelling.module());
  const [memberId, strangerId] = [member, stranger].map(({ tokenReplica }) => tokenReplica.membership.id);
  await fails(member.calls.shareIdentities({ token: memberId, withToken: strangerId }), 'Superseded');
  await fails(member.calls.shareIdentities({ token: memberId, withToken: 'unknown' }), 'Superseded');
  await fails(stranger.calls.shareIdentities({ token: strangerId, withToken: memberId }), 'Superseded');
  await fails(openAt(member.calls, theirs), 'InvalidInput', /sealed to other keys/);
  await fails(openAt(stranger.calls, theirs), 'NoToken');
  const { recipients } = await member.calls.exportIdentities({ recipients: [] });
  assert.equal(recipients, [...member.keyring.identities, member.keyring.recipient]);

  await member.calls.addMember({ serial: stranger.token.serial });
  await eventually(() => memberCount(member) === 2 && member.keyring.identities.length === 2);
  for (const node of [member, stranger])
    for (const backup of [ours, theirs]) assert.equal(await eventually(() => openAt(node.calls, backup)), BACKUP);
});

test('they leave only sealed, and a new pool that adopts them opens the old envelopes', async ({ pool }) => {
  const [old, recovery] = [new LivePool(), await generateIdentity()];
  const recipients = [await identityToRecipient(recovery)];
  const lost = await founder(old, 'x', await softHsmToken());
  const { sealed } = await lost.calls.exportIdentities({ recipients }).finally(() => old.stop());
  const backup = await backupTo(lost.keyring.identities);
  assert.not.match(Buffer.from(sealed, 'base64').toString('latin1'), 'AGE-SECRET-KEY');

  const heir = await founder(pool, 'a', await softHsmToken());
  await fails(heir.calls.adoptIdentities({ sealed, identities: [] }), 'InvalidInput', /sealed to other keys/);
  await fails(heir.calls.adoptIdentities({ identities: ['nonsense'] }), 'InvalidInput', /not an age key/);
  const identities = await openIdentities(sealed, [recovery]);
  await heir.calls.adoptIdentities({ identities });
  await heir.calls.adoptIdentities({ identities });
  assert.is(heir.keyring.identities.length, 2);
  assert.equal(await openAt(heir.calls, backup), BACKUP);
});

test('an agent gives the key of a backup of any size from its start alone', async ({ pool }) => {
  const { keyring, calls } = await founder(pool, 'a', await softHsmToken());
  const bare = JSON.stringify(BACKUP).length + 'hsm-secrets/1 backup pool\n'.length;
  for (const padding of [0, 65_535 - bare, 65_536 - bare, 65_537 - bare, 2_000_000]) {
    const file = await seal('backup', JSON.stringify(BACKUP) + ' '.repeat(padding), keyring.identities);
    const backupKey = (input) => (assert.ok(input.start.length < 100_000), calls.backupKey(input));
    assert.equal(await openBackupWith(file, backupKey), BACKUP);
    await fails(openBackupWith(file.subarray(0, -1), backupKey), 'InvalidInput', /cut short or altered/);
  }
});

test('the call that opens backups does not give out an identity', async ({ pool }) => {
  const { calls, tokenReplica } = await founder(pool, 'a', await softHsmToken());
  const token = tokenReplica.membership.id;
  const [{ sealed: one }] = (await calls.shareIdentities({ token, withToken: token })).identities;
  const { sealed: all } = await calls.exportIdentities({ recipients: [] });
  for (const file of [one, all]) await fails(openAt(calls, { file }), 'InvalidInput', /not a backup/);
});

test('after a revocation only the new generation is sealed to, whatever is restored, and the old still opens', async () => {
  const pool = new LivePool({ encrypts: true });
  try {
    const first = await pool.start('a', without('', 'A'), { pin: FAKE_PIN });
    const stolen = await pool.start('b', without('', 'B'), { pin: FAKE_PIN });
    await eventually(() => memberCount(first) === 2 && stolen.keyring.identities.length === 1);
    const [old, thief] = [first.keyring.identities, await stolen.keyring.openers()];
    const object = { namespace: 'shop', name: 'db' };
    const value = await sealValue(Buffer.from('hunter2'), old, 'shop/db');
    const { sealed: saved } = await first.calls.exportIdentities({ recipients: [] });
    const another = await generateIdentity();

    await first.calls.revokeMember({ serial: 'B' });
    await eventually(() => first.keyring.identities.length === 2);
    await first.calls.adoptIdentities({ sealed: saved, identities: [another] });
    const { recipients, sealed } = await first.calls.exportIdentities({ recipients: [] });
    assert.equal(
      [recipients, stolen.keyring.identities],
      [[first.keyring.identities[1], first.keyring.recipient], old],
    );
    await fails(openIdentities(sealed, [...thief, another]), 'InvalidInput', /sealed to other keys/);

    const { sealed: resealed } = await first.calls.resealValue({ sealed: value });
    await fails(openValue('key', resealed, object, thief), 'SealRefused', /other keys/);
    const { data } = await first.calls.openValues({ object, sealed: { value, resealed } });
    assert.equal(Object.values(data).map(atob), ['hunter2', 'hunter2']);
    await fails(first.calls.openValues({ object: { ...object, name: 'other' }, sealed: { resealed } }), 'SealRefused');
    assert.equal(await first.calls.resealValue({ sealed: resealed }), { sealed: resealed });
    await fails(first.calls.resealValue({ sealed }), 'InvalidInput', /not a sealed value/);
  } finally {
    await pool.stop();
  }
});

/** A fake token whose module fails one function. */
function without(name, serial) {
  const library = new FakeLibrary([new FakeToken({ serial })]);
  library.onCall = (called) => (called === name ? 'error' : undefined);
  return library.module();
}

test('a token that cannot make a key still mirrors secrets', async ({ pool }) => {
  const first = await pool.start('a', without('', 'A'), { pin: FAKE_PIN });
  await eventually(() => first.keyring.identities.length === 1);
  await write(first, 'db');
  const keyless = await pool.start('b', without('C_GenerateKeyPair', 'B'), { pin: FAKE_PIN });
  await eventually(() => memberCount(first) === 2 && keyless.token.syncError === undefined);
  assert.ok(keyless.tokenReplica.store.heads.has('db'));
  assert.is(keyless.keyring.recipient, undefined);
});

test('nothing is sealed to a token that can make a key and cannot use it, and its pool still grows', async ({
  pool,
}) => {
  const broken = await pool.start('a', without('C_DeriveKey', 'A'), { pin: FAKE_PIN });
  await eventually.passes(() => assert.match(broken.storage.state.obstacle ?? '', /do ECDH with one/));
  const second = await pool.start('b', without('', 'B'), { pin: FAKE_PIN });
  await eventually(() => memberCount(second) === 2 && second.keyring.identities.length === 1);
  assert.equal([broken.keyring.recipient, broken.keyring.identities], [undefined, []]);
});

test('a token that is too small for the secrets still gets them', async ({ pool }) => {
  const first = await pool.start('a', without('', 'A'), { pin: FAKE_PIN });
  await eventually(() => first.keyring.identities.length === 1);
  for (let n = 0; n < 10; n++) await write(first, `app/${n}`);
  const small = await pool.start('b', without('', 'B'), { pin: FAKE_PIN, capacity: { objects: 10 } });
  await eventually(() => small.keyring.identities.length === 1 && /is full/.test(small.token.syncError?.message));
  const file = await seal('backup', 'text', first.keyring.identities);
  assert.is(await unseal('backup', file, await small.keyring.openers()), 'text');
});

test.run();
