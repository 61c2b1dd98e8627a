import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { ClusterEncryptionStatus } from '../../../../api/kinds/cluster-encryption.ts';
import { Secret } from '../../../../api/kube/object.ts';
import { keyIdIn, keySecretOf, storedKeyIn } from '../../../../hooks/controllers/clusterencryption/key-secret.ts';
import { plan } from '../../../../hooks/controllers/clusterencryption/plan.ts';
import { syncEncryption } from '../../../../hooks/controllers/clusterencryption/sync.ts';
import { suite } from '../../../suite.ts';
import { digest, meta, outage } from '../../objects.ts';
import { ago, handWritten, key, materialOf, ours, reportOf, worldOf } from './world.ts';

const test = suite("ClusterEncryption's hook");

const install = { image: 'image', operator: { namespace: 'hsm-secrets', name: 'hsm-secrets' } };
const settled = { file: ours('3,2,id'), keys: '3,2', migrated: 3 };
const OFF = { type: 'identity' };

function stored(each, more) {
  const { metadata, ...secret } = keySecretOf(each, each.material, 'hsm-secrets');
  return Secret.parse({ ...secret, metadata: meta(`hsm-secrets/${metadata.name}`, { ...metadata, ...more }) });
}

function sync({ status, material = materialOf(0), migrating = [], terminating, ...given }) {
  const world = worldOf(given);
  world.state.migrating = new Map(migrating);
  const parent = { metadata: meta('/cluster'), spec: { type: 'aescbc', ...given.spec }, status };
  const planned = plan(world);
  const decision = syncEncryption({
    parent,
    world,
    plan: planned,
    pool: outage('DeviceNotFound'),
    material: planned.newKey && material,
    keySecrets: world.keys.map((each) => stored(each, { deletionTimestamp: terminating })),
    stateSecret: {},
    version: 'v',
    children: [],
    occupants: [],
    install,
    digest,
  });
  const { conditions } = ClusterEncryptionStatus.parse(decision.status);
  const of = (type) => conditions.find((each) => each.type === type);
  return {
    ...decision,
    of,
    says: (type) => `${of(type).status} ${of(type).reason}`,
    events: decision.effects.flatMap(({ reason }) => reason?.replace('Encryption', '') ?? []),
    raised: conditions.flatMap(({ type, status: holds }) =>
      holds === 'True' && type.startsWith('Encryption') ? type.slice(10) : [],
    ),
  };
}

// prettier-ignore
for (const [step, given, events] of [
  ['the first key', {}, ['KeyCreated']],
  ['the first file', { file: handWritten('id'), keys: '1' }, ['ResourceAdded']],
  ['the first write key', { file: ours('id,1'), keys: '1' }, ['KeyPromoted']],
  ['a new read key', { ...settled, keys: '4,3,2' }, ['ReadKeysChanged']],
  ['a rotation by the clock', { file: ours('3,4,id'), keys: '4,3' }, ['WriteKeyChanged', 'WriteKeyTriggeredInternal']],
  ['a rotation that was asked for', { file: ours('3,4,id'), keys: [key('4', { internalReason: 'external-reason-changed' })] }, ['WriteKeyChanged', 'WriteKeyTriggeredExternal']],
  ['turning off', { file: ours('3,id,z4'), keys: 'z4,3', spec: OFF }, ['WriteKeyChanged', 'WriteKeyTriggeredInternal']],
  ['a resource that starts to leave', { ...settled, file: ours({ configmaps: '3,id', secrets: '3,id' }) }, ['KeyRemoved']],
  ['and has left', { ...settled, file: ours({ configmaps: 'id,3', secrets: '3,id' }, { leaving: ['configmaps'] }), migrated: { configmaps: 3, secrets: 3 } }, ['ResourceRemoved']],
  ['pruning', { file: ours('13,12,id'), keys: '13,12,11,10,9,8,7,6,5,4,3,2,1', migrated: 13 }, ['KeysPruned']],
  ['rest', settled, []],
])
  test(`the Events of ${step}`, () => assert.equal(sync(given).events, events));

test('a key is made by an effect, with no owner, and is no child', () => {
  const { effects, children } = sync({});
  assert.equal(
    children.map(({ kind }) => kind),
    ['DaemonSet'],
  );
  const [{ effect, manifest }] = effects;
  assert.equal([effect, manifest.metadata.name, manifest.immutable], ['create', 'hsm-secrets-encryption-key-1', true]);
  assert.not.ok(manifest.metadata.ownerReferences);
});

test('a Secret is a key only if it is whole and has the label', () => {
  for (const name of ['3', 'z3']) assert.is(storedKeyIn(stored(key(name))).mode, key(name).mode);
  for (const material of ['', btoa('short')]) assert.not.ok(storedKeyIn(stored(key('3', { material }))));
  assert.not.ok(storedKeyIn(stored(key('3'), { annotations: {} })));
  assert.not.ok(keyIdIn(stored(key('3'), { labels: {} })));
});

test('Encrypted follows enabling, stays True through a rotation and an outage, and follows turning off', () => {
  const silent = { ...reportOf('b', ours('1,id')), server: undefined, fault: outage('APIServerSilent').toJSON() };
  // prettier-ignore
  const story = [
    [{ spec: OFF }, 'False EncryptionDisabled', 'True EncryptionDisabled'],
    [{ file: ours('id,1'), keys: '1' }, 'False EncryptionInProgress', 'Unknown APIServerRevisionNotConverged'],
    [{ file: ours('1,id'), keys: '1' }, 'False EncryptionInProgress', 'Unknown Migrating'],
    [{ file: ours('1,id'), keys: '1', migrated: 1 }, 'True EncryptionCompleted', 'True EncryptionCompleted'],
    [{ file: ours('1,id'), keys: '1', b: silent }, 'True EncryptionCompleted', 'False APIServerSilent'],
    [{ file: ours('2,1,id'), keys: '2,1', migrated: 1, mark: { epoch: 'old' } }, 'True EncryptionCompleted', 'Unknown Migrating'],
    [{ ...settled, spec: { resources: ['configmaps', 'secrets'] } }, 'False EncryptionInProgress', 'Unknown APIServerRevisionNotConverged'],
    [{ file: ours('id,2,z3'), keys: 'z3,2', spec: OFF }, 'False DecryptionInProgress', 'Unknown Migrating'],
    [{ file: ours('id,2,z3'), keys: 'z3,2', spec: OFF, migrated: 3 }, 'False DecryptionCompleted', 'True DecryptionCompleted'],
  ];
  let status;
  for (const [given, ...expected] of story) {
    const decision = sync({ ...given, status });
    assert.equal(['Encrypted', 'Ready'].map(decision.says), expected);
    ({ status } = decision);
  }
});

test('each controller is degraded by its own trouble', () => {
  const failed = { epoch: 'now', nodes: ['a', 'b'], rewritten: 0, cursor: '', fault: outage('Forbidden').toJSON() };
  const kms = (age) => ({ keys: [key('k1', { createdAt: ago(age).toISOString() })], spec: { type: 'kms' } });
  // prettier-ignore
  const troubles = [
    [settled, []],
    [{ material: outage('NoToken') }, ['KeyControllerDegraded']],
    [{ ...settled, b: { ...reportOf('b'), file: btoa('{') } }, ['StateControllerDegraded']],
    [{ ...settled, migrated: {} }, ['MigrationControllerProgressing']],
    [{ ...settled, migrated: {}, migrating: [['secrets', failed]] }, ['MigrationControllerDegraded', 'MigrationControllerProgressing']],
    [{ ...settled, terminating: ago(99).toISOString() }, ['PruneControllerDegraded']],
    [kms(1), ['KMSPreflightControllerProgressing']],
    [kms(99), ['KMSPreflightControllerDegraded', 'KMSPreflightControllerProgressing']],
  ];
  for (const [given, raised] of troubles) assert.equal(sync(given).raised, raised);
});

test('a key that cannot be made is announced once', () => {
  const material = new Fault('NoToken', 'plug in a token');
  const first = sync({ material });
  assert.equal([first.events, first.says('Ready')], [['KeyCreateFailed'], 'False NoToken']);
  assert.equal(sync({ material, status: first.status }).effects, []);
});

test('of two resources, status shows which is done and how far the other is', () => {
  const running = { epoch: 'now', nodes: ['a', 'b'], rewritten: 100, remaining: 7, cursor: 'on' };
  const file = ours({ configmaps: '3,id', secrets: '3,id' });
  const { status, of } = sync({
    ...settled,
    file,
    spec: { resources: ['configmaps', 'secrets'] },
    migrating: [['configmaps', running]],
  });
  assert.equal(
    status.resources.map(({ rewritten, remaining, migratedAt }) => [rewritten, remaining, migratedAt !== undefined]),
    [
      [100, 7, false],
      [9, undefined, true],
    ],
  );
  assert.is(of('EncryptionMigrationControllerProgressing').message, 'rewriting configmaps');
});

test('a resource that is not served is named, and holds up nothing', () => {
  const unserved = { ...settled, mark: { served: false } };
  assert.is(sync(unserved).says('Ready'), 'False ResourceNotServed');
  assert.equal(sync({ ...unserved, age: 1e7 }).events, ['KeyCreated']);
});

test("an aggregated API's resource is never called encrypted, and holds up nothing", () => {
  const aggregated = { ...settled, mark: { served: false, aggregated: true } };
  assert.equal(['Ready', 'Encrypted'].map(sync(aggregated).says), Array(2).fill('False ResourceAggregated'));
  assert.equal(sync({ ...aggregated, age: 1e7 }).events, ['KeyCreated']);
});

test('no key is in status or in an Event', () => {
  const { status, effects } = sync({ file: handWritten('key1,2,id'), keys: '3' });
  for (const id of ['key1', 2, 3]) assert.not.match(JSON.stringify([status, effects]), materialOf(id));
});

test.run();
