import * as assert from 'uvu/assert';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { deliver } from '../../../hooks/delivery/deliver.ts';
import { fetchTargets } from '../../../hooks/delivery/fetch-targets.ts';
import { shapeOf } from '../../../hooks/delivery/shape.ts';
import { withHashes } from '../../../hooks/delivery/target.ts';
import { seeded } from '../../seeded.ts';
import { suite } from '../../suite.ts';
import { digest, meta, outage, ownedBy } from '../objects.ts';

const test = suite('the one delivery');
const OWNER = { resource: HSM_SECRETS, parent: { metadata: meta('shop/db') }, digest, hasChildren: true };
const [ONE, TWO] = [{ a: btoa('one') }, { b: btoa('two') }].map((data) => shapeOf({}, data, ''));

const spec = (name, policy, kind = 'Secret') => ({ at: { kind, namespace: 'shop', name }, policy });
const object = (name, more, data = {}) => ({
  kind: 'Secret',
  type: 'Opaque',
  metadata: meta(`shop/${name}`, more),
  data,
});

function run(targets, desired, { owner = OWNER, formerChildren = [], orphanedTargets = [], mayPrune, refusals } = {}) {
  const observed = targets.map((target) => ({ observed: true, ...target }));
  const { states, writes } = deliver(
    { owner, targets: observed, formerChildren, orphanedTargets, refusals },
    () => desired,
    mayPrune,
  );
  const done = [
    ...writes.children.map(({ metadata }) => `apply ${metadata.name}`),
    ...writes.kept.map(({ metadata }) => `keep ${metadata.name}`),
    ...writes.effects.map(({ effect, target, manifest }) => `${effect} ${(target ?? manifest.metadata).name}`),
  ];
  return { states: states.map((state) => state.reason ?? state), done, ...writes };
}

/** A JSON merge patch, as the API server applies it. */
function patched(value, patch) {
  if (!(patch instanceof Object) || Array.isArray(patch)) return patch;
  const merged = Object.entries(patch).map(([key, each]) => [key, patched(value?.[key], each)]);
  return Object.fromEntries(
    Object.entries({ ...value, ...Object.fromEntries(merged) }).filter(([, each]) => each !== null),
  );
}

/** The target with its object as it is after one sync. */
function written(target, shape, options) {
  const {
    children: [child],
    effects: [effect],
  } = run([target], shape, options);
  const owned = { metadata: { labels: { 'controller-uid': 'uid-db' }, ownerReferences: ownedBy('HSMSecret', 'db') } };
  const change = child ? patched(child, owned) : (effect.manifest ?? effect.patch);
  return { ...target, found: patched(target.found ?? object(target.at.name), change) };
}

test('only an owned Secret of a kind with children is a child, and all else is written by effects', () => {
  const targets = [spec('owned', 'Owned'), spec('kept', 'Kept'), spec('map', 'Owned', 'ConfigMap')];
  assert.equal(run(targets, ONE).done, ['apply owned', 'create kept', 'create map']);
  const { done, effects } = run(targets, ONE, { owner: { ...OWNER, hasChildren: false } });
  assert.equal(done, ['create owned', 'create kept', 'create map']);
  assert.equal(
    effects.map(({ manifest }) => manifest.metadata.ownerReferences.length),
    [1, 0, 1],
  );
});

for (const policy of ['Owned', 'Kept']) {
  test(`a target that is ${policy} counts as delivered once it is seen to hold its shape`, () => {
    const target = written(spec('db', policy), ONE);
    assert.equal([run([target], ONE).states, run([target], ONE).effects], [['delivered'], []]);
    assert.equal(run([target], TWO).states, ['writing']);
  });

  test(`a target that is ${policy} outlives an outage and a pause, and goes only when it is to be removed`, () => {
    const target = written(spec('db', policy), ONE);
    for (const desired of [outage('NoQuorum'), 'keep'])
      assert.equal(run([target], desired).done, policy === 'Owned' ? ['keep db'] : []);
    assert.equal(run([target], 'remove').done, policy === 'Owned' ? [] : ['delete db']);
  });

  test(`a stranger's object is neither overwritten nor removed for a target that is ${policy}, and stops no other`, () => {
    const targets = [{ ...spec('theirs', policy), found: object('theirs') }, spec('free', 'Kept')];
    const { states, done } = run(targets, ONE);
    assert.equal([states, done], [['Conflict', 'writing'], ['create free']]);
    assert.equal(run(targets, 'remove').done, []);
  });

  test(`after a rename to a target that is ${policy}, the old objects stay until it is delivered`, () => {
    const old = {
      formerChildren: [written(spec('child', 'Owned'), ONE).found],
      orphanedTargets: [written(spec('orphan', 'Owned'), ONE, { owner: { ...OWNER, hasChildren: false } }).found],
    };
    const about = ({ done }) => done.filter((each) => !each.endsWith(' db'));
    assert.equal(about(run([spec('db', policy)], ONE, old)), ['keep child']);
    assert.equal(about(run([spec('db', policy)], outage('NoQuorum'), old)), ['keep child']);
    assert.equal(about(run([written(spec('db', policy), ONE)], ONE, old)), ['delete orphan']);
    assert.equal(about(run([spec('db', policy)], ONE, { ...old, mayPrune: () => true })), [
      'keep child',
      'delete orphan',
    ]);
  });
}

test('a Kept target that the spec no longer names keeps its data, and loses only our mark', () => {
  const { found } = written(spec('old', 'Kept'), ONE);
  const { data, metadata } = patched(found, run([], ONE, { orphanedTargets: [found] }).effects[0].patch);
  assert.equal([data, metadata.labels], [ONE.data, ONE.labels]);
  assert.equal(run([], ONE, { orphanedTargets: [{ ...found, metadata }] }).done, []);
});

test('a child that becomes Kept is released by a patch, while Metacontroller is told to change nothing', () => {
  const child = { ...written(spec('db', 'Owned'), ONE), policy: 'Kept' };
  assert.is(run([child], ONE).leave, true);
  const released = written(child, ONE);
  assert.equal(
    [released.found.metadata.ownerReferences, released.found.metadata.labels['controller-uid']],
    [[], undefined],
  );
  assert.equal([run([released], ONE).states, run([released], ONE).leave], [['delivered'], false]);
});

test('a copy that someone labels as a child is repaired, and not returned, by a kind that has no children', () => {
  const owner = { ...OWNER, hasChildren: false };
  assert.equal(run([written(spec('db', 'Owned'), ONE)], ONE, { owner }).done, ['patch db']);
});

test("a merge needs consent, and adds and removes only the parent's own keys", () => {
  const theirs = { own: btoa('theirs') };
  const merging = (annotations) => ({ ...spec('app', 'Merged'), found: object('app', { annotations }, theirs) });
  assert.equal(run([spec('app', 'Merged'), merging({})], ONE).states, ['Conflict', 'Conflict']);
  const first = written(merging({ 'hsm.j5t.io/merge': 'true' }), ONE);
  assert.equal(first.found.data, { ...theirs, ...ONE.data });
  const second = written(first, TWO);
  assert.equal(second.found.data, { ...theirs, ...TWO.data });
  assert.equal(written(second, 'remove').found.data, theirs);
});

const ownerNamed = (name) => ({
  ...OWNER,
  hasChildren: false,
  parent: { metadata: meta(`shop/${name}`) },
  exists: () => true,
});

test('any two or three parents of one object end in a state that none of them writes again', () => {
  const random = seeded(20);
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  for (let round = 0; round < 500; round++) {
    const consent = () => pick('true', 'a', 'b', 'a,b', '');
    let found = object('app', { annotations: { 'hsm.j5t.io/merge': consent(), 'hsm.j5t.io/adopt': consent() } });
    const anySpec = (name) => {
      const target = {
        policy: pick('Owned', 'Kept', 'Merged'),
        labels: { team: pick('x', 'z') },
        annotations: { note: pick('x', 'z') },
      };
      return {
        owner: ownerNamed(name),
        policy: target.policy,
        shape: shapeOf({ target }, { [pick(name, 'shared')]: btoa(name) }, ''),
      };
    };
    // The second time, every spec has been edited.
    for (const parents of [1, 2].map(() => ['a', 'b', 'c'].map(anySpec))) {
      const sync = ({ owner, policy, shape }) => run([{ ...spec('app', policy), found }], shape, { owner });
      for (let writes = 0, due; (due = parents.filter((each) => sync(each).effects.length > 0)).length > 0; writes++) {
        assert.ok(writes < 12, `round ${round} never settles`);
        found = patched(found, sync(pick(...due)).effects[0].patch);
      }
      for (const parent of parents) {
        const [state] = sync(parent).states;
        if (state === 'delivered') assert.equal(found.data, { ...found.data, ...parent.shape.data });
        else assert.is(state, 'Conflict');
      }
    }
  }
});

test('two parents that merge one label can change it, one after the other', () => {
  let target = { ...spec('app', 'Merged'), found: object('app', { annotations: { 'hsm.j5t.io/merge': 'true' } }) };
  const shape = (name, team) => shapeOf({ target: { policy: 'Merged', labels: { team } } }, { [name]: '' }, '');
  const sync = (name, team) => {
    target = written(target, shape(name, team), { owner: ownerNamed(name) });
    return [target.found.metadata.labels.team, ...run([target], shape(name, team), { owner: ownerNamed(name) }).states];
  };
  assert.equal([sync('a', 'x'), sync('b', 'x'), sync('a', 'z'), sync('b', 'z'), sync('a', 'z')].map(String), [
    'x,delivered',
    'x,delivered',
    'x,Conflict',
    'z,delivered',
    'z,delivered',
  ]);
});

test('a copy of a target, under another name or in another namespace, is not ours', () => {
  const merged = { ...spec('app', 'Merged'), found: object('app', { annotations: { 'hsm.j5t.io/merge': 'true' } }) };
  for (const target of [merged, spec('app', 'Kept'), spec('app', 'Owned', 'ConfigMap')]) {
    const { found } = written(target, ONE);
    for (const elsewhere of [{ name: 'copy' }, { namespace: 'other' }])
      assert.equal(
        run([], ONE, { orphanedTargets: [{ ...found, metadata: { ...found.metadata, ...elsewhere } }] }).done,
        [],
      );
  }
  const { found: child } = written(spec('db', 'Owned'), ONE);
  const copy = { ...child, metadata: { ...child.metadata, name: 'copy', uid: 'uid-copy' } };
  const { leave, effects } = run([], ONE, { formerChildren: [copy] });
  const { data, metadata } = patched(copy, effects[0].patch);
  assert.equal(
    [leave, data, metadata.ownerReferences, metadata.labels['controller-uid']],
    [true, ONE.data, [], undefined],
  );
});

for (const policy of ['Owned', 'Kept']) {
  test(`an immutable target that is ${policy} is replaced in one effect, and stays if that is refused`, () => {
    const target = written(spec('db', policy), { ...ONE, immutable: true });
    const next = { ...TWO, immutable: true };
    assert.equal(
      run([target], next).effects.map(({ effect, manifest }) => [effect, manifest.data]),
      [['replace', TWO.data]],
    );
    const { states, done, leave } = run([target], next, {
      refusals: new Map([['Secret/shop/db', outage('Forbidden')]]),
    });
    assert.equal([states, done, leave], [['WriteFailed'], policy === 'Owned' ? ['keep db'] : [], false]);
  });

  test(`a target that is ${policy}, and that admission changes, is delivered only if it has all of its values`, () => {
    const target = written(spec('db', policy), ONE);
    const refusals = new Map([['Secret/shop/db', outage('Mutated')]]);
    for (const [data, state] of [
      [{ added: '' }, 'delivered'],
      [{ a: '' }, 'Mutated'],
    ]) {
      const changed = { ...target, found: patched(target.found, { data }) };
      assert.ok(run([changed], ONE).effects[0].repair);
      assert.equal(
        [run([changed], ONE, { refusals }).states, run([changed], ONE, { refusals }).effects],
        [[state], []],
      );
    }
  });
}

test('the hashes of its values are enough to tell what a target needs', () => {
  const target = written(spec('db', 'Kept'), ONE);
  const summary = { ...target, found: { ...target.found, data: withHashes(target.found.data) } };
  assert.equal(run([summary], ONE).states, ['delivered']);
  assert.equal(run([summary], TWO).effects[0].patch.data, { a: null, ...TWO.data });
});

test('one sync writes at most 250 targets', () => {
  const { effects, states } = run(
    Array.from({ length: 300 }, (_, at) => spec(`copy-${at}`, 'Kept')),
    ONE,
  );
  assert.equal([effects.length, new Set(states)], [250, new Set(['writing'])]);
});

async function fetched(specs, lookup, { live = {}, cached = {} } = {}) {
  const reads = [];
  const kube = { get: async (_resource, { name }) => (reads.push(name), live[name]) };
  const readers = {
    kube,
    written: {
      summaryAt: ({ name }) => cached[name],
      at() {},
      summarise: (target) => target,
      orphanedTargets: () => [],
    },
  };
  return { ...(await fetchTargets(readers, OWNER, specs, lookup)), reads };
}

test('a child is read live unless it is known to be current, and any other target only if no cache has it', async () => {
  const { found: child } = written(spec('db', 'Owned'), ONE);
  const specs = [spec('db', 'Owned'), spec('cached', 'Kept'), spec('new', 'Kept')];
  const readsOf = async (lookup) => (await fetched(specs, lookup, { cached: { cached: object('cached') } })).reads;
  assert.equal(await readsOf({ children: [child] }), ['db', 'new']);
  assert.equal(await readsOf({ children: [child], isCurrent: () => true }), ['new']);
  assert.equal(await readsOf({ mayRead: () => false }), ['db']);
});

test("a child that Metacontroller's cache still shows after its release is noticed", async () => {
  const child = { ...written(spec('db', 'Owned'), ONE), policy: 'Kept' };
  const released = async ({ found }) =>
    (await fetched([child], { children: [child.found] }, { live: { db: found } })).childReleased;
  assert.equal([await released(child), await released(written(child, ONE))], [false, true]);
});

test.run();
