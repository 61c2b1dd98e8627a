import * as assert from 'uvu/assert';
import { plan } from '../../../../hooks/controllers/clusterencryption/plan.ts';
import { suite } from '../../../suite.ts';
import { NOW } from '../../objects.ts';
import { ago, handWritten, key, materialOf, ours, reportOf, shown, worldOf } from './world.ts';

const BOTH = { resources: ['configmaps', 'secrets'] };
const [OFF, KMS] = [{ type: 'identity' }, { type: 'kms' }];
const WEEK = 7 * 86_400;
const ids = (from) => Array.from({ length: from }, (_, at) => from - at).join();

/** The step in a few words. */
function stepOf(given) {
  const { next, newKey, waiting, migrate, prune } = plan(worldOf(given));
  if (next) return shown(next);
  if (newKey) return `key ${newKey.id} ${newKey.mode}: ${newKey.internalReason}`;
  if (waiting) return `${waiting[0].reason}: ${waiting[0].message}`;
  if (migrate) return `migrate ${migrate.map(({ resource }) => resource).join()}`;
  return prune?.length ? `prune ${prune.join()}` : 'nothing';
}

function table(name, rows) {
  const test = suite(name);
  for (const [title, given, expected] of rows)
    test(title, () =>
      expected instanceof RegExp ? assert.match(stepOf(given), expected) : assert.equal(stepOf(given), expected),
    );
  test.run();
}

const settled = { file: ours('3,2,id'), keys: '3,2,1', migrated: 3 };
const onKms = { file: ours('k2,1,id'), keys: 'k2,1', migrated: 2, open: [2], spec: KMS };
const off = { file: ours('id,3,z4'), keys: 'z4,3', migrated: 4, spec: OFF };

// prettier-ignore
table('the next configuration', [
  ['with no file and no key, nothing is written while encryption is off', { spec: OFF }, 'nothing'],
  ['a file with no key stays while encryption is off', { file: handWritten('id'), spec: OFF }, 'nothing'],
  ['the first key is for reading', { keys: '1' }, 'id,1'],
  ['also in place of a file with no key', { file: handWritten({ configmaps: 'id' }), keys: '1' }, 'id,1'],
  ['a key that all can read is promoted', { file: ours('id,1'), keys: '1' }, '1,id'],
  ['a new key is added for reading only', { file: ours('2,1,id'), keys: '3,2,1', migrated: 2 }, '2,3,1,id'],
  ['and then promoted', { file: ours('2,3,1,id'), keys: '3,2,1', migrated: 2 }, '3,2,1,id'],
  ['a promoted key is held until it is migrated', { file: ours('3,2,1,id'), keys: '3,2,1' }, 'migrate secrets'],
  ['then all but one older key are cut', { file: ours('3,2,1,id'), keys: '3,2,1', migrated: 3 }, '3,2,id'],
  ['but only once every resource is migrated', { file: ours({ configmaps: '3,2,1,id', secrets: '3,2,1,id' }), keys: '3,2,1', migrated: 3, spec: BOTH }, 'migrate configmaps'],
  ['a migration of another epoch does not count', { ...settled, mark: { epoch: 'earlier' } }, 'migrate secrets'],
  ['nor one from before a server joined', { ...settled, mark: { nodes: ['a'] } }, 'migrate secrets'],
  ['identity is appended where it lacks', { file: handWritten('1'), keys: '1' }, '1,id'],
  ['an added resource gets the key, and leaves the others intact', { ...settled, spec: BOTH }, { configmaps: 'id,3', secrets: '3,2,id' }],
  ['a removed resource is first written in plaintext', { ...settled, file: ours({ configmaps: '3,2,id', secrets: '3,2,id' }) }, { configmaps: 'id,3,2', secrets: '3,2,id' }],
  ['then decrypted', { ...settled, file: ours({ configmaps: 'id,3,2', secrets: '3,2,id' }, { leaving: ['configmaps'] }) }, 'migrate configmaps'],
  ['and only then dropped', { ...settled, file: ours({ configmaps: 'id,3,2', secrets: '3,2,id' }, { leaving: ['configmaps'] }), migrated: { configmaps: 3, secrets: 3 } }, '3,2,id'],
  ['one that is wanted again stops leaving before it is encrypted', { ...settled, file: ours('id,3,2', { leaving: ['secrets'] }) }, 'id,3,2'],
  ['turning off is a rotation to a key that does not encrypt', { ...settled, keys: 'z4,3,2', spec: OFF }, '3,2,id,z4'],
  ['which is promoted', { file: ours('3,2,id,z4'), keys: 'z4,3,2', spec: OFF }, 'id,3,2,z4'],
  ['migrated', { file: ours('id,3,2,z4'), keys: 'z4,3,2', spec: OFF }, 'migrate secrets'],
  ['and trimmed, and the file stays', { ...off, file: ours('id,3,2,z4') }, 'id,3,z4'],
  ['a lost file is rebuilt from the keys since the last migration, and one more', { keys: '5,4,3,2,1', migrated: { configmaps: 4, secrets: 3 }, spec: BOTH }, { configmaps: 'id,5,4,3,2', secrets: 'id,5,4,3,2' }],
  ['or from all, if there was none', { keys: '3,2,1' }, 'id,3,2,1'],
  ['but not from one that was given up', { keys: [key('2', { abandons: 1 }), key('k1')] }, 'id,2'],
  ['a write key whose Secret is gone still writes', { file: handWritten('5,4,3,id'), keys: '4,3,2,1', migrated: 3 }, '5,4,3,2,id'],
  ['a kms key is added once every node has opened it', { file: ours('1,id'), keys: 'k2,1', open: [2], spec: KMS }, '1,k2,id'],
  ['and not before', { file: ours('1,id'), keys: 'k2,1', a: reportOf('a', ours('1,id'), { open: [2] }), spec: KMS }, /^KmsKeyNotOpen: node b: key 2/],
  ['it is promoted', { ...onKms, file: ours('1,k2,id') }, 'k2,1,id'],
  ['held', { ...onKms, migrated: {} }, 'migrate secrets'],
  ['and settles with the static key as its backup', onKms, 'nothing'],
  ['as a static key does with the kms key', { file: ours('3,k2,1,id'), keys: '3,k2,1', migrated: 3, open: [2] }, '3,k2,id'],
]);

// prettier-ignore
table('the next key', [
  ['the first', {}, 'key 1 aescbc: key-does-not-exist'],
  ['none after a recent migration', { ...settled, age: WEEK - 1 }, 'nothing'],
  ['one a week after it', { ...settled, age: WEEK }, 'key 4 aescbc: rotation-interval-has-passed'],
  ['or after the interval of the spec', { ...settled, age: 5400, spec: { rotationInterval: '1h30m' } }, /^key 4/],
  ['none by time with an interval of zero', { ...settled, age: 99 * WEEK, spec: { rotationInterval: '0s' } }, 'nothing'],
  ['none by time while off', { ...off, age: 99 * WEEK }, 'nothing'],
  ['one for a new reason', { ...settled, spec: { rotationReason: 'leak' } }, 'key 4 aescbc: external-reason-changed'],
  ['none for the same reason', { ...settled, keys: [key('3', { externalReason: 'leak' })], spec: { rotationReason: 'leak' } }, 'nothing'],
  ['one while off, to drop the last real key', { ...off, spec: { ...OFF, rotationReason: 'x' } }, 'key 5 identity: external-reason-changed'],
  ['one for another type', { ...settled, spec: { type: 'secretbox' } }, 'key 4 secretbox: encryption-mode-changed'],
  ['to kms', { ...settled, spec: KMS }, 'key 4 kms: encryption-mode-changed'],
  ['and from it', { ...onKms, spec: {} }, 'key 3 aescbc: encryption-mode-changed'],
  ['even turning off waits for a running rotation', { ...settled, migrated: {}, spec: OFF }, 'migrate secrets'],
  ['but not for a kms key that no node has used', { ...settled, keys: 'k4,3,2' }, 'key 5 aescbc: encryption-mode-changed'],
  ['kms keys rotate by time too', { ...onKms, age: WEEK }, 'key 3 kms: rotation-interval-has-passed'],
  ['and for new recipients', { ...onKms, recipients: ['age1pool', 'age1safe'] }, 'key 3 kms: kms-recipients-changed'],
  ['but not because the pool is away', { ...onKms, recipients: [] }, 'nothing'],
  ['one for a lost Secret', { ...settled, keys: '2,1' }, 'key 4 aescbc: encryption-config-key-3-not-backed-by-secret'],
  ['one for a Secret with other bytes', { ...settled, keys: [key('3', { material: materialOf(99) })] }, /^key 4 .*-3-not-backed/],
  ['one for an envelope that differs on a node', { ...onKms, keys: [key('k2', { material: materialOf(99) })] }, /^key 3 .*-2-not-backed/],
  ['one for an invalid Secret', { ...settled, invalidKeys: [4] }, 'key 5 aescbc: key-secret-4-is-invalid'],
  ['its id is above any envelope on a node', { ...settled, open: [9], age: WEEK }, /^key 10 /],
  ['ten old keys are kept', { file: ours('12,11,id'), keys: ids(12), migrated: 12 }, 'nothing'],
  ['of fifteen with two in use, the oldest three go', { file: ours('15,14,id'), keys: ids(15), migrated: 15 }, 'prune 3,2,1'],
  ['with a leftover key and encryption off, it still runs', { ...settled, spec: OFF }, 'key 4 identity: encryption-mode-changed'],
]);

const due = { ...settled, age: WEEK };
const { file } = settled;
const following = ours('3,4,2,id', { revision: 8, parents: [file.hash] });
const silent = {
  ...reportOf('b', file),
  server: undefined,
  fault: { reason: 'APIServerSilent', message: 'no answer' },
};
const leases = (...more) => [{ name: 'a', host: 'a', renewedAt: NOW }, ...more];

// prettier-ignore
table('convergence', [
  ['with every server on one file, it goes on', due, /^key 4/],
  ['not with no node', { ...due, nodes: [], leases: [], a: null, b: null }, /^NoAgent/],
  ['not while an agent has not reported', { ...due, b: null }, /^AgentSilent: node b/],
  ['not while a server has an older file loaded', { ...due, b: reportOf('b', file, { hash: 'sha256:old' }) }, /^APIServerRevisionNotConverged: node b/],
  ['not while it fails to load its file', { ...due, b: reportOf('b', file, { hash: 'sha256:old', reloadFailed: true }) }, /^ConfigurationRefused: node b/],
  ['not from what was published, but not written', { ...due, published: following }, /^APIServerRevisionNotConverged: node a: .* revision 8/],
  ['not while a server is silent', { ...due, b: silent }, /^APIServerSilent: node b: no answer/],
  ['even if its Node is gone', { ...due, b: silent, nodes: ['a'], leases: leases() }, /^APIServerSilent: node b.*forget b/],
  ['not on the old report of a dead node', { ...due, leases: leases({ name: 'b', host: 'b', renewedAt: ago(121) }) }, /^APIServerSilent: node b/],
  ['not with a server that has no agent', { ...due, nodes: ['a'], b: null, leases: leases({ name: 'c', host: 'host-c', renewedAt: NOW }) }, /^APIServerUnknown: .* host-c/],
  ['not if two agents ask one server', { ...due, b: reportOf('a', file) }, /^APIServerUnknown: node a: .* same API server as node b/],
  ['not on a server before 1.34', { ...due, b: reportOf('b', file, { provable: false, id: undefined, hash: undefined }) }, /^APIServerTooOld: node b/],
  ['not if a server lacks the flags', { ...due, b: reportOf('b', file, { id: undefined, hash: undefined }) }, /^APIServerNotConfigured: node b/],
  ['not if a server has a file from elsewhere', { b: reportOf('b', undefined, { hash: 'sha256:other' }) }, /^APIServerNotConfigured: node b: .* elsewhere/],
  ['or encrypts without saying with what', { b: reportOf('b', undefined, { encrypts: true }) }, /^APIServerNotConfigured: node b: .* elsewhere/],
  ['not with a file that cannot be read', { ...due, b: { ...reportOf('b', file), file: btoa('{') } }, /^ConfigurationRefused: node b: .* YAML/],
]);

// prettier-ignore
table('files of unknown history', [
  ['a hand-written key gets a successor', { file: handWritten('key1,id') }, 'key 1 aescbc: key-does-not-exist'],
  ['whose id is above any that the file has', { file: handWritten('7,id') }, /^key 8 /],
  ['it goes on writing while that is added', { file: handWritten('key2,key1,id'), keys: '1' }, 'key2,1,key1,id'],
  ['and is the backup after the migration', { file: ours('1,key2,key1,id'), keys: '1', migrated: 1 }, '1,key2,id'],
  ['what it encrypts must be in the spec', { file: handWritten({ configmaps: 'key1,id' }) }, /^ImportRefused: .* configmaps/],
  ['hand-written files must be alike', { file: handWritten('key1,id'), b: reportOf('b', handWritten('key2,id')) }, /^ImportRefused: .* differ/],
  ['files that have forked are joined', { ...settled, a: reportOf('a', following), b: reportOf('b', ours('3,id', { revision: 8 })) }, '3,4,2,id'],
  ['a node from before a restore does not bring an old write key back', { ...settled, b: reportOf('b', ours('1,id', { revision: 99 })) }, '3,2,1,id'],
  ['a node that joins with no key does not turn encryption off', { ...settled, b: reportOf('b', handWritten('id')) }, '3,2,id'],
]);

const test = suite('what is published');

test("a lost configuration Secret gets the nodes' latest file back, byte for byte, with its envelopes", () => {
  const planned = plan(worldOf({ ...onKms, keys: '1', published: undefined }));
  assert.equal([planned.config.bytes, [...planned.sealed]], [onKms.file.bytes, [[2, materialOf(2)]]]);
  assert.equal(
    plan(worldOf({ ...due, published: undefined, b: reportOf('b', following) })).config.bytes,
    following.bytes,
  );
});

test('a Secret that a restore has turned back gives way to the nodes, once all have been heard', () => {
  const given = { keys: '4,3', file: following, published: ours('2,id', { revision: 3 }) };
  assert.is(plan(worldOf(given)).next.lineage.revision, 9);
  assert.is(plan(worldOf({ ...given, b: null })).config.lineage.revision, 3);
});

test('before the first key, there is none', () => {
  const { config, sealed } = plan(worldOf({ file: handWritten('key1,id') }));
  assert.equal([config, sealed.size], [undefined, 0]);
});

test('a new write key, or a file of unknown history, begins a new epoch, and a new read key does not', () => {
  const epochOf = (given) => plan(worldOf({ keys: '3,2', ...given })).next.rules.get('secrets').epoch;
  assert.is(epochOf({ file: ours('2,id') }), 'now');
  for (const other of [ours('2,3,id'), handWritten('3,2,id')]) assert.match(epochOf({ file: other }), /^[0-9a-f]{16}$/);
});

// prettier-ignore
for (const [name, given, seconds] of [
  ['the first key, which was stored in plaintext,', { file: ours('1,id'), keys: '1', migrated: 1 }, 900],
  ['the first key after encryption was off', { file: ours('3,id,z2'), keys: '3,z2', migrated: 3 }, 900],
  ['the second key', { file: ours('2,1,id'), keys: '2,1', migrated: 2 }, WEEK],
  ['a first kms key', { file: ours('k1,id'), keys: 'k1', migrated: 1, open: [1], spec: { type: 'kms' } }, WEEK],
])
  test(`${name} is rotated after ${seconds} s`, () => {
    assert.equal(plan(worldOf({ ...given, age: 0 })).rotationDue, ago(-Number(seconds)));
    assert.ok(plan(worldOf({ ...given, age: seconds })).newKey);
  });

test.run();
