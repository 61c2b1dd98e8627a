import { EventEmitter } from 'node:events';
import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { HSM_SECRETS } from '../../../../api/kube/resource.ts';
import { prepare, removesTargets, rollbackOf } from '../../../../hooks/delivery/prepare.ts';
import { parseDelivered } from '../../../../hooks/delivery/revision.ts';
import { isRecorded } from '../../../../hooks/delivery/status.ts';
import { findLastCopies } from '../../../../hooks/providers/hsm/last-copies.ts';
import { followedPool, holdOf } from '../../../../hooks/providers/hsm/lineage.ts';
import { hsmProvider } from '../../../../hooks/providers/hsm/provider.ts';
import { HsmSource } from '../../../../hooks/providers/hsm/source.ts';
import { encoded } from '../../../agent/replication/sim/cluster.ts';
import { suite } from '../../../suite.ts';
import { digest, meta, NOW } from '../../objects.ts';

const test = suite('a target whose pool is replaced, on fake pools');
const RESTORED = { pool: 'new', restoredFrom: ['old'] };
const ACCEPTED = { pool: 'new', restoredFrom: [], accepted: true };

/** `paths` has each path's versions from 1 on; a null is a deletion. */
function poolOf(id, paths, { followed, lineage, otherDevice } = {}) {
  const headOf = (path, version = paths[path].length) => ({
    path,
    version,
    epoch: 1,
    id: `${version}`,
    deleted: !paths[path][version - 1],
  });
  const heads = new Map(Object.keys(paths).map((path) => [path, headOf(path)]));
  const view = { quorate: true, roster: { pool: id }, members: [{ heads, state: {}, membership: { floor: 0 } }] };
  async function call(_name, { path, version = paths[path]?.length }) {
    const values = paths[path]?.[version - 1];
    if (!values) throw new Fault(paths[path] ? 'VersionNotKept' : 'PathNotFound', 'made up');
    return { pool: id, quorate: true, record: { head: headOf(path, version), data: encoded(values), metadata: {} } };
  }
  const client = { state: { view }, call, limiter: { run: (work) => work() } };
  const annotations = lineage ? { 'hsm.j5t.io/lineage': JSON.stringify(lineage) } : {};
  const object = { metadata: { annotations }, status: { followedPool: followed } };
  const [device, other] = [{ metadata: meta('shop/device') }, { metadata: meta('shop/other') }];
  const pools = Object.assign(new EventEmitter(), {
    active: [device, other],
    choose: () => ({ device, client }),
    find: () => ({ device, client }),
    objectOf: (which) => (which === device ? object : { status: { followedPool: otherDevice } }),
    holdOf: () => holdOf(device.metadata, object, view),
  });
  return {
    client,
    object,
    view,
    provider: hsmProvider({ pools, hsm: new HsmSource(pools, { agentReads: { inc() {} } }) }, { subscribe() {} }),
  };
}

async function sync({ provider }, parent) {
  const { value: reading, write } = await provider.read(parent);
  const inputs = { parent, reading, digest, now: NOW };
  const target = { at: { kind: 'Secret' }, found: { metadata: meta('shop/db') } };
  const prepared = rollbackOf(inputs, { resource: HSM_SECRETS, parent }, target) ?? prepare(inputs);
  return { prepared, write, removes: removesTargets(inputs) };
}

const OLD = {
  db: [{ key: 'one' }, { key: 'two' }],
  'flags/a': [{ key: 'a' }],
  'flags/b': [{ key: 'b' }],
  user: [
    { name: 'shop', hash: 'abcd' },
    { name: 'root', hash: 'abcd' },
  ],
};
async function delivered(sources, more) {
  const parent = { metadata: meta('shop/db'), spec: { sources, ...more } };
  const { revision, checksum, data } = (await sync(poolOf('old', OLD), parent)).prepared;
  return { ...parent, data, status: { revision, secretChecksum: checksum, syncedGeneration: 1 } };
}

const PATH = [{ path: 'db' }];
const PINNED = [{ path: 'db', version: 1 }];
const OPTIONAL = [{ path: 'db', optional: true }];
const GLOB = [{ glob: 'flags/*', prefixWithPath: true, optional: true }];
const GENERATING = [{ path: 'db', optional: true, generate: { key: {} } }];

for (const [what, sources] of Object.entries({ PATH, PINNED, OPTIONAL, GLOB, GENERATING }))
  test(`${what}: another pool is not followed, whether the HSMPool or only the target remembers the old one`, async () => {
    const parent = await delivered(sources, { target: { onSourceDeleted: 'Delete' } });
    for (const followed of ['old', undefined])
      for (const paths of [{}, OLD, { db: [{ key: 'x' }, { key: 'y' }, { key: 'z' }] }, { db: [null] }]) {
        const { prepared, write, removes } = await sync(poolOf('new', paths, { followed }), parent);
        assert.equal([prepared.reason, write, removes], ['PoolChanged', undefined, false]);
      }
  });

test('a key that the same pool has lost stays in its target, and one that it has deleted goes', async () => {
  const reasonOf = async (sources, paths, floor = 0) => {
    const pool = poolOf('old', paths);
    pool.view.members[0].membership.floor = floor;
    return (await sync(pool, await delivered(sources))).prepared.reason;
  };
  const [a, deleted] = [{ 'flags/a': OLD['flags/a'] }, [...OLD['flags/b'], null]];
  assert.equal(
    [await reasonOf(GLOB, a), await reasonOf(OPTIONAL, {}), await reasonOf(OPTIONAL, { db: [null] })],
    ['SourceBehind', 'SourceBehind', 'SourceBehind'],
  );
  assert.equal(
    [await reasonOf(GLOB, { ...a, 'flags/b': deleted }), await reasonOf(GLOB, a, 2)],
    [undefined, undefined],
  );
});

test('a new object generates nothing on a pool that awaits its restore, and does on a first pool', async () => {
  const parent = { metadata: meta('shop/db'), spec: { sources: GENERATING } };
  assert.is((await sync(poolOf('new', {}, { followed: 'old' }), parent)).write, undefined);
  assert.is((await sync(poolOf('new', {}), parent)).write.length, 1);
});

for (const [what, sources, paths, reason] of [
  ['the same value', PATH, OLD],
  ['a later value, with the delivered one in its history', PATH, { db: [...OLD.db, { key: 'three' }] }],
  ['the pinned value', PINNED, OLD],
  ['every match of a glob', GLOB, OLD],
  ['a deletion since', OPTIONAL, { db: [{ key: 'one' }, null] }],
  ['an older value', PATH, { db: [{ key: 'one' }] }, 'SourceBehind'],
  ['an older value under a higher number', PATH, { db: [{ key: 'x' }, { key: 'y' }, { key: 'one' }] }, 'SourceBehind'],
  ['no such path', PATH, {}, 'SourceBehind'],
  ['no such optional path', OPTIONAL, {}, 'SourceBehind'],
  ['one match fewer', GLOB, { 'flags/a': OLD['flags/a'] }, 'SourceBehind'],
  ['another value under the pinned number', PINNED, { db: [{ key: 'two' }] }, 'SourceBehind'],
])
  test(`a restored pool with ${what} is ${reason ?? 'followed'}`, async () => {
    const pool = poolOf('new', paths, { followed: 'old', lineage: RESTORED });
    assert.is((await sync(pool, await delivered(sources))).prepared.reason, reason);
  });

test('an accepted pool is followed, but accepting gives up no last copy after a restore', async () => {
  const reasonWith = async (lineage) =>
    (await sync(poolOf('new', { db: [{ key: 'x' }] }, { followed: 'old', lineage }), await delivered(PATH))).prepared
      .reason;
  assert.is(await reasonWith(ACCEPTED), undefined);
  assert.is(await reasonWith({ ...ACCEPTED, ...RESTORED }), 'SourceBehind');
  assert.is(await reasonWith({ ...ACCEPTED, pool: 'third' }), 'PoolChanged');
});

test("an edit of the spec moves a target from another HSMDevice's pool, and from no other", async () => {
  const parent = await delivered(PATH);
  const edited = { ...parent, metadata: { ...parent.metadata, generation: 2 } };
  const reasonOf = async (object, otherDevice) =>
    (await sync(poolOf('new', OLD, { otherDevice }), object)).prepared.reason;
  assert.equal(
    [await reasonOf(edited, 'old'), await reasonOf(parent, 'old'), await reasonOf(edited)],
    [undefined, 'PoolChanged', 'PoolChanged'],
  );
});

test('a restore, or a status that records no pinned version, is no new content', async () => {
  const parent = await delivered([...PINNED, { path: 'user' }]);
  const { prepared } = await sync(poolOf('new', OLD, { lineage: RESTORED }), parent);
  assert.ok(isRecorded(parent.status, prepared));
  assert.ok(isRecorded({ ...parent.status, revision: parent.status.revision.split(' ')[1] }, prepared));
});

test('a path that a forced forget has lost is behind, and does not pass for one that was never stored', async () => {
  for (const sources of [PATH, GLOB]) {
    const { prepared } = await sync(poolOf('old', { user: OLD.user }), await delivered(sources));
    assert.is(prepared.reason, 'SourceBehind');
  }
});

test('a pool is followed from its first secret on, until another is linked to it', () => {
  const followedBy = ({ object, view }) => followedPool(object, view);
  assert.is(followedBy(poolOf('old', {})), undefined);
  assert.is(followedBy(poolOf('old', OLD)), 'old');
  assert.is(followedBy(poolOf('new', OLD, { followed: 'old' })), 'old');
  assert.is(followedBy(poolOf('new', {}, { followed: 'old', lineage: RESTORED })), 'new');
});

const BACKED_UP = { db: OLD.db.slice(0, 1), 'flags/a': OLD['flags/a'], user: OLD.user.slice(0, 1) };
for (const [what, sources, expected, more] of [
  ['one path', PATH, { db: OLD.db[1] }],
  ['a pinned version that was restored', PINNED, {}],
  ['a glob', GLOB, { 'flags/b': OLD['flags/b'][0] }],
  ['two paths', [...PATH, { path: 'user' }], { db: OLD.db[1], user: OLD.user[1] }],
  ['some keys', [{ path: 'user', keys: ['name'] }], { user: OLD.user[1] }],
  [
    'changed keys',
    [{ path: 'user', prefix: 'p_', rename: { name: 'n' }, decode: { hash: 'hex' } }],
    { user: OLD.user[1] },
  ],
  ['a template', PATH, { db: undefined }, { template: { data: { key: 'x{{ .key }}' } } }],
])
  test(`the last copies in a target of ${what} are read back exactly, or not at all`, async () => {
    const parent = await delivered(sources, more);
    const recipient = {
      name: 'it',
      parent,
      delivered: parseDelivered(parent.status.revision),
      fetchTarget: () => parent,
    };
    const options = { restoredFrom: ['old'], withData: true };
    const copies = await findLastCopies({ digest }, poolOf('new', BACKED_UP).client, [recipient], options);
    assert.equal(
      copies.map(({ path, data }) => [path, data]),
      Object.entries(expected).map(([path, values]) => [path, values && encoded(values)]),
    );
  });

test.run();
