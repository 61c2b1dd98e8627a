import * as assert from 'uvu/assert';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { syncSingleTarget } from '../../../hooks/delivery/single-target.ts';
import { HSM_ROLLBACK, metadataOf, secretOf } from '../../../hooks/providers/hsm/snapshot.ts';
import { digestWith } from '../../../hooks/runtime/digest.ts';
import { suite } from '../../suite.ts';
import { digest as usualDigest, meta, NOW, outage, ownedBy, readyOf } from '../objects.ts';

const test = suite('a parent with one target');

function fetched(version, data, { quorate = true, metadata = {}, path = 'shop/db' } = {}) {
  const head = { path, version, epoch: 1, id: `id-${version}`, writtenAt: '', replaces: [] };
  return { record: { head, data, metadata }, pool: 'pool', quorate };
}

function sync(result, { target, spec = {}, status, former = [], now = NOW, digest = usualDigest } = {}) {
  const parent = { metadata: meta('shop/db'), spec, status };
  const at = { kind: 'Secret', namespace: 'shop', name: 'db' };
  const reads = [{ source: { path: 'shop/db' }, secrets: result instanceof Error ? [] : [secretOf(result, false)] }];
  return syncSingleTarget({
    parent,
    reading: {
      result: result instanceof Error ? result : { reads, metadata: metadataOf(result.record), rollback: HSM_ROLLBACK },
    },
    owner: { resource: HSM_SECRETS, parent, digest, hasChildren: true, deliveredUid: status?.secretRef?.uid },
    targets: [{ at, policy: 'Owned', found: target && { kind: 'Secret', ...target }, observed: Boolean(target) }],
    formerChildren: former,
    orphanedTargets: [],
    digest,
    now,
  });
}

/** The Secret and the status once `result` has been delivered. */
function delivered(result) {
  const [{ metadata, type, data }] = sync(result).children;
  const labels = { ...metadata.labels, 'controller-uid': 'uid-db' };
  const target = {
    metadata: meta('shop/db', { ...metadata, labels, uid: 'uid-secret', ownerReferences: ownedBy('HSMSecret', 'db') }),
    type,
    data,
  };
  return { target, status: sync(result, { target }).status };
}

const [ONE, TWO] = [fetched(1, { key: btoa('one') }), fetched(2, { key: btoa('two') })];
const returned = ({ children, kept }) => [...children, ...kept].map(({ data }) => data);

test('Ready waits until the Secret is seen', () => {
  assert.is(readyOf(sync(ONE)).status, 'Unknown');
  assert.is(readyOf(delivered(ONE)).status, 'True');
  assert.is(readyOf(sync(TWO, delivered(ONE))).status, 'Unknown');
});

test('an unchanged source gives an unchanged status', () => {
  const state = delivered(ONE);
  assert.equal(sync(ONE, { ...state, now: new Date('2030-01-01') }).status, state.status);
});

for (const reason of [
  'NoToken',
  'NoQuorum',
  'AgentUnreachable',
  'PathNotFound',
  'PathNotGranted',
  'RecordDamaged',
  'PinRefused',
  'Internal',
]) {
  test(`${reason} keeps the data, and is Ready's reason`, () => {
    const decision = sync(outage(reason), delivered(ONE));
    assert.equal(returned(decision), [ONE.record.data]);
    assert.equal([readyOf(decision).status, readyOf(decision).reason, decision.status.version], ['False', reason, 1]);
  });
}

test('a Secret that admission has added to does not go back to an unconfirmed version, though status is behind', () => {
  const { target } = delivered(fetched(3, { key: btoa('three') }));
  const state = { status: delivered(ONE).status, target: { ...target, data: { ...target.data, 'ca.crt': 'eA==' } } };
  const decision = sync(fetched(2, TWO.record.data, { quorate: false }), state);
  assert.equal([readyOf(decision).reason, returned(decision)], ['SourceBehind', [state.target.data]]);
  // Whoever can edit the Secret can also raise its revision, and must not pin it against the pool.
  assert.is.not(readyOf(sync(TWO, state)).reason, 'SourceBehind');
});

test('an older version is not delivered, even over an edited Secret', () => {
  const state = delivered(TWO);
  const edited = { ...state, target: { ...state.target, data: { key: btoa('edited') } } };
  for (const each of [state, edited]) {
    assert.is(readyOf(sync(ONE, each)).reason, 'SourceBehind');
    assert.equal(returned(sync(ONE, each)), [each.target.data]);
  }
});

test('deleting the Secret accepts an older version from a majority alone', () => {
  const { status } = delivered(TWO);
  assert.equal(returned(sync(ONE, { status })), [ONE.record.data]);
  assert.equal(returned(sync({ ...ONE, quorate: false }, { status })), []);
});

const PAUSED = { spec: { autoSync: false } };

test('a pause outlasts a new digest key, and an edit is still noticed afterwards', () => {
  const state = { ...delivered(ONE), ...PAUSED, digest: digestWith('another key') };
  const { effects, children = [] } = sync(TWO, state);
  assert.equal([effects.map(({ patch }) => Object.keys(patch)), children], [[['metadata']], []]);
  const annotations = { ...state.target.metadata.annotations, ...effects[0].patch.metadata.annotations };
  const target = { ...state.target, metadata: { ...state.target.metadata, annotations } };
  assert.equal(
    [readyOf(sync(TWO, { ...state, target })).reason, returned(sync(TWO, { ...state, target }))],
    ['Paused', [ONE.record.data]],
  );
  assert.is(readyOf(sync(TWO, { ...state, target: { ...target, data: { key: '' } } })).reason, 'Delivering');
});

test('a paused parent whose Secret was repaired says what that Secret holds', () => {
  const decision = sync(TWO, { ...PAUSED, status: delivered(ONE).status, target: delivered(TWO).target });
  assert.equal([readyOf(decision).reason, decision.status.version], ['InSync', 2]);
});

test('a Secret that is ahead of the status is not turned back, even under a new digest key', () => {
  for (const digest of [usualDigest, digestWith('another key')]) {
    const decision = sync(ONE, { status: delivered(ONE).status, target: delivered(TWO).target, digest });
    assert.equal([readyOf(decision).reason, returned(decision)], ['SourceBehind', [TWO.record.data]]);
  }
});

const foreign = (more) => ({
  metadata: meta('shop/db', { uid: 'uid-foreign', ...more }),
  type: 'Opaque',
  data: { theirs: '' },
});
const OWNERSHIP = [
  ['an unmarked Secret', foreign(), false],
  ['one that consents to another HSMSecret', foreign({ annotations: { 'hsm.j5t.io/adopt': 'other' } }), false],
  [
    'one that consents but has another controller',
    foreign({ annotations: { 'hsm.j5t.io/adopt': 'true' }, ownerReferences: ownedBy('HSMSecret', 'other') }),
    false,
  ],
  [
    'one orphaned by another HSMSecret',
    foreign({ annotations: { 'hsm.j5t.io/owner': 'HSMSecret/shop/other' } }),
    false,
  ],
  ['one that consents', foreign({ annotations: { 'hsm.j5t.io/adopt': 'true' } }), true],
  [
    'one orphaned by an HSMSecret of this name',
    foreign({ annotations: { 'hsm.j5t.io/owner': 'HSMSecret/shop/db' } }),
    true,
  ],
];
for (const [what, target, adopted] of OWNERSHIP) {
  test(`${what} is ${adopted ? 'adopted by a guarded patch' : 'a conflict'}, and is not returned as a child`, () => {
    const decision = sync(ONE, { target });
    assert.equal(returned(decision), []);
    assert.is(readyOf(decision).reason, adopted ? 'Delivering' : 'Conflict');
    assert.equal(
      decision.effects.map((effect) => effect.target.resourceVersion),
      adopted ? ['1'] : [],
    );
  });
}

test('after a rename, the old Secret stays until the new one is there', () => {
  const { target } = delivered(ONE);
  const former = [{ kind: 'Secret', ...target, metadata: { ...target.metadata, name: 'before' } }];
  assert.equal(
    sync(ONE, { former }).kept.map(({ metadata }) => metadata.name),
    ['before'],
  );
  assert.equal(sync(ONE, { former, target }).kept, []);
});

test("a token's labels cannot replace ours, or make the Secret invalid", () => {
  const labels = {
    'controller-uid': 'x',
    'managed-by': 'x',
    'app.kubernetes.io/instance': 'x',
    'has space': 'x',
    long: 'x'.repeat(64),
    team: 'shop',
  };
  const [child] = sync(fetched(1, { key: '' }, { metadata: { labels }, path: `${'a'.repeat(62)}/b` })).children;
  assert.equal(child.metadata.labels, {
    team: 'shop',
    'managed-by': 'hsm-secrets-operator',
    'hsm-path': 'a'.repeat(62),
    'sync.version': '1',
  });
});

test('data that its type forbids is refused without quoting it', () => {
  const decision = sync(fetched(1, { '.dockerconfigjson': btoa('hunter2') }), {
    spec: { secretType: 'kubernetes.io/dockerconfigjson' },
  });
  assert.is(readyOf(decision).reason, 'InvalidSecret');
  assert.not.match(JSON.stringify(decision), /hunter2|aHVudGVy/);
});

test.run();
