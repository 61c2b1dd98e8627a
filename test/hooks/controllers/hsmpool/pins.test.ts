import * as assert from 'uvu/assert';
import { fetchOldPin } from '../../../../hooks/controllers/hsmpool/old-pin.ts';
import { syncPool } from '../../../../hooks/controllers/hsmpool/sync.ts';
import { digestWith } from '../../../../hooks/runtime/digest.ts';
import { viewOf } from '../../../../platform/pool/view.ts';
import { suite } from '../../../suite.ts';
import { device, meta, NOW, ownedBy, readyOf } from '../../objects.ts';

const test = suite('an HSMPool and its PIN Secret');
const roster = { pool: 'p', members: [...'abc'].map((id) => ({ id, serial: id.toUpperCase() })), stamp: [0, 0, 0] };

/** `open` has the state of each open token, by id. The Secret is at version 7. */
function liveOf(open, holders) {
  const replicas = Object.entries(open).map(([id, more]) => ({
    node: id,
    state: { serial: id.toUpperCase(), pin: 'Accepted', pinVersion: '7', ...more },
    membership: { id, roster },
    heads: new Map(),
  }));
  const oldPin = holders && { pinVersion: '7', holders };
  return { view: viewOf(replicas, { roster }), tokens: replicas, silent: new Map(), oldPin };
}

/** Each further live state is of another HSMDevice that names the same Secret. */
async function sync(lives, { metadata, ...more } = {}) {
  const spec = { pkcs11: { pinSecret: { name: 'pin', key: 'pin' } } };
  const active = lives.map((_live, at) => ({ ...device(`hsm/pico${at}`), spec }));
  const data = { pin: btoa('new'), 'old-pin': btoa('old') };
  const kube = {
    get: async () => ({ metadata: meta('hsm/pin', { resourceVersion: '7', ...metadata }), data, ...more }),
  };
  const pools = { active, clientOf: ({ name }) => ({ state: lives[name.at(-1)] }) };
  const oldPin = await fetchOldPin({ kube, pools, digest: digestWith('key') }, active[0]);
  const pool = { metadata: meta('hsm/pico0-pool', { ownerReferences: ownedBy('HSMDevice', 'pico0') }) };
  return syncPool({ pool, owner: { device: active[0], pods: [], plugins: [], live: lives[0] }, oldPin, now: NOW });
}

const done = liveOf({ a: {}, b: {}, c: {} }, []);

for (const [what, live, neededBy] of [
  ['a member that is away with it', liveOf({ a: {}, b: {} }, ['c']), ['C']],
  ['a member that has yet to change', liveOf({ a: {}, b: {}, c: { pin: 'Rotating' } }, []), ['C']],
  ['a member whose agent has not seen this Secret', liveOf({ a: {}, b: {}, c: { pinVersion: '6' } }, []), ['C']],
  ['a token that is joining', liveOf({ a: {}, b: {}, c: {}, d: { pin: 'Rotating' } }, []), ['D']],
  ['a pool with no member open', liveOf({}, []), undefined],
]) {
  test(`the old PIN stays for ${what}`, async () => {
    const { status, effects } = await sync([live]);
    assert.equal([status.oldPin.neededBy, effects], [neededBy, []]);
  });
}

for (const [what, live] of [
  ['every member has the new one', done],
  ['the member that is away has the new one', liveOf({ a: {}, b: {} }, [])],
  ['an agent that keeps no record has the member open with the new one', liveOf({ a: {}, b: {}, c: {} }, ['c'])],
]) {
  test(`the old PIN is removed when ${what}`, async () => {
    const [{ target, patch }] = (await sync([live])).effects;
    assert.equal([target.name, target.resourceVersion, patch.data], ['pin', '7', { 'old-pin': null }]);
  });
}

test('it stays until every HSMDevice that shares the Secret is done', async () => {
  for (const other of [liveOf({ a: {}, b: {} }, ['c']), liveOf({ a: {} }), undefined])
    assert.equal((await sync([done, other])).effects, []);
  assert.is((await sync([done, done])).effects.length, 1);
});

test('it stays in a Secret that is immutable, that Git has put it back in, or that the agents have yet to see', async () => {
  const [{ patch }] = (await sync([done])).effects;
  for (const secret of [{ immutable: true }, { metadata: patch.metadata }, { metadata: { resourceVersion: '8' } }])
    assert.equal((await sync([done], secret)).effects, []);
  assert.ok((await sync([done], { metadata: { resourceVersion: '8' } })).recheckSeconds);
});

test('a Secret that would not open a member turns Ready False, and goes before the advice to forget tokens', async () => {
  const healthy = await sync([liveOf({ a: {}, b: {}, c: {} })]);
  assert.equal([readyOf(healthy).status, healthy.status.oldPin], ['True', undefined]);
  for (const reason of ['PinMissing', 'PinMismatch']) {
    const fault = { reason, message: 'why' };
    const closed = liveOf({ a: {} });
    closed.tokens.push({ state: { serial: 'B', pin: 'Untried', fault } });
    for (const live of [liveOf({ a: {}, b: { pinFault: fault }, c: {} }), closed]) {
      const ready = readyOf(await sync([live]));
      assert.equal([ready.status, ready.reason], ['False', reason]);
    }
  }
});

test.run();
