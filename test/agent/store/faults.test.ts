// The model: each path has the values of its last acknowledged write, or of one that was tried after it.
import { isDeepStrictEqual } from 'node:util';
import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { FakeLibrary, FakeToken, FAULTS } from '../../fakes/token.ts';
import { suite } from '../../suite.ts';
import { bytesOf, dataOf, next, openStore, read, seededRandom, upstreamObjects, write } from './bench.ts';

const { CKA_LABEL, CKA_VALUE } = pkcs11;
const CAPACITY = { objectBytes: 512 };
const small = (seed) => ({ user: `user ${seed}`, password: bytesOf(seed, 16) });
const large = (seed) => ({ user: `user ${seed}`, key: bytesOf(seed, 900) });

const plant = (token, rows) => rows.map((row) => token.plant(...row));
const writeAll = async (store, path, ...versions) => {
  for (const values of versions) await write(store, path, values);
};

/** Each changes the path `app`, to `values` or else by purging it. */
const OPERATIONS = {
  'a first write': { values: small(1) },
  'a write in chunks': { values: large(1) },
  'a replacement that prunes history': {
    prepare: (store) => writeAll(store, 'app', large(1), small(2)),
    values: large(3),
  },
  'a replacement with no history': { history: 0, prepare: (store) => write(store, 'app', large(1)), values: small(2) },
  'a deletion': { prepare: (store) => writeAll(store, 'app', small(1), large(2)), values: {} },
  'a purge': { prepare: (store) => writeAll(store, 'app', large(1), {}) },
  'a purge of a small secret': { prepare: (store) => writeAll(store, 'app', small(1), {}) },
  "replacing upstream's layout": { upstream: true, values: small(2) },
  "deleting upstream's layout": { upstream: true, history: 0, values: {} },
  "a purge over what is left of upstream's layout": {
    prepare: async (store, token) => {
      await writeAll(store, 'app', small(1), {});
      plant(token, upstreamObjects('app', small(0), 1));
    },
  },
  'making room': {
    capacity: { objects: 10 },
    prepare: (store) => writeAll(store, 'app', large(1), small(2)),
    values: large(3),
  },
  'making room on a token that is fuller than it says': {
    prepare: (store) => writeAll(store, 'app', large(1), small(2)),
    spareObjects: 1,
    values: large(3),
  },
  'a deletion on a token with no room at all': {
    prepare: (store) => write(store, 'app', large(1)),
    spareObjects: 0,
    values: {},
  },
  "deleting upstream's layout with no room at all": { upstream: true, spareObjects: 0, values: {} },
};

/** The faults that differ from one another at this call. */
function faultsAt(call, upstream) {
  if (call === 'C_CreateObject') return FAULTS;
  if (call === 'C_DestroyObject') return FAULTS.filter((fault) => fault !== 'torn' && fault !== 'short');
  // Upstream's layout has no checksum, so nothing can tell that a module has cut one of its values short.
  const short = call === 'C_FindObjects' || (call === 'C_GetAttributeValue' && !upstream);
  return ['crash', 'error', 'silent', 'unplug', ...(short ? ['short'] : [])];
}

/** Whether the work was acknowledged. Any failure must be one that the product has words for. */
const succeeds = (work) =>
  work.then(
    () => true,
    (error) => {
      if (error instanceof Fault) return false;
      throw error;
    },
  );

async function mustHold(store, allowed, when) {
  await store.open();
  for (const [path, choices] of Object.entries(allowed)) {
    const data = await read(store, path).catch((error) => assert.unreachable(`${when}: ${error.message}`));
    if (!choices.some((choice) => isDeepStrictEqual(choice, data))) assert.equal(data, choices[0], `${when}: ${path}`);
  }
  if (store.damaged().length > 0) assert.equal(store.damaged(), [], when);
}

for (const caches of [false, true]) {
  const test = suite(`a fault at any call, on a ${caches ? 'caching' : 'plain'} module`);
  const open = async (token, options) => {
    const library = new FakeLibrary([token], { caches });
    return Object.assign(await openStore(library.module(), options), { library });
  };

  for (const [name, operation] of Object.entries(OPERATIONS)) {
    test(`loses nothing and mixes nothing in ${name}`, async () => {
      const { prepare, upstream, values, spareObjects = Infinity, history } = operation;
      const options = { history, capacity: { ...CAPACITY, ...operation.capacity } };
      const start = new FakeToken();
      const foreign = start.plant('app-db', 'not ours', 'another program');
      if (upstream) plant(start, upstreamObjects('app', small(1), 7));
      await prepare?.(await open(start, { capacity: CAPACITY }), start);
      start.limits = { objects: start.objects.size + spareObjects, bytes: Infinity };

      const rehearsal = await open(start.copy(), options);
      const [before, after] = [await read(rehearsal, 'app'), dataOf(values ?? {})];
      const [record, tombstone] = [values && next(rehearsal, 'app', values), rehearsal.heads.get('app')];
      const act = (store) => (record ? store.put(record) : store.purge(tombstone));
      const calls = [];
      rehearsal.library.onCall = (call) => void calls.push(call);
      await act(rehearsal);
      assert.ok(calls.includes(record ? 'C_CreateObject' : 'C_DestroyObject'));

      // Most faults leave the token in one of a few states, and what a restart reads depends on nothing else.
      const checked = new Set();
      async function mustHoldAfterRestart(token, allowed, when) {
        const objects = [...token.objects].map((object) => `${object.get(CKA_LABEL)} ${object.get(CKA_VALUE).length}`);
        const state = JSON.stringify([allowed, objects]).replaceAll(/hsms1\.\w+\.\w+/g, '');
        if (!checked.has(state)) await mustHold(await open(token.copy(), options), allowed, `${when}, then a restart`);
        checked.add(state);
      }

      for (const [at, call] of calls.entries()) {
        for (const fault of faultsAt(call, upstream)) {
          const when = `${fault} at call ${at + 1} (${call})`;
          const token = start.copy();
          const store = await open(token, options);
          store.library.inject(at + 1, fault);
          const acknowledged = await succeeds(act(store));
          token.present = true;
          const allowed = { app: acknowledged ? [after] : [before, after], 'app-db': [dataOf({ data: 'not ours' })] };
          await mustHoldAfterRestart(token, allowed, when);
          await mustHold(store, allowed, when);
          await act(store);
          await mustHoldAfterRestart(token, { app: [after] }, `${when}, then a second try`);
          assert.ok(token.objects.has(foreign), when);
        }
      }
    });
  }

  test('never makes a read or a rescan show a secret as absent, older or changed', async () => {
    const start = new FakeToken();
    const writer = await open(start, { capacity: CAPACITY });
    await writeAll(writer, 'app', small(1), large(2));
    plant(start, upstreamObjects('old', small(3), 1));
    const allowed = { app: [dataOf(large(2))], old: [dataOf(small(3))] };
    const act = async (store) => {
      assert.equal(await read(store, 'app'), allowed.app[0]);
      await store.rescan();
    };
    const calls = [];
    const rehearsal = await open(start, { capacity: CAPACITY });
    rehearsal.library.onCall = (call) => void calls.push(call);
    await act(rehearsal);
    for (const [at, call] of calls.entries()) {
      for (const fault of faultsAt(call, true)) {
        const token = start.copy();
        const store = await open(token, { capacity: CAPACITY });
        store.changes.length = 0;
        store.library.inject(at + 1, fault);
        await succeeds(act(store));
        token.present = true;
        await mustHold(store, allowed, `${fault} at call ${at + 1} (${call})`);
        assert.equal(store.changes, [], `${fault} at call ${at + 1} (${call})`);
      }
    }
  });

  test('loses nothing over long random histories, and leaves no orphan chunks for good', async () => {
    for (let seed = 0; seed < Number(process.env.SEEDS ?? 12); seed++) {
      const { below, pick } = seededRandom(seed);
      const options = { history: below(3), capacity: { ...CAPACITY, objects: pick([14, 100]) } };
      const token = new FakeToken({ limits: { objects: pick([12, 100]), bytes: Infinity } });
      const allowed = { app: [{}], 'app-db': [{}], 'app/db': [{}] };
      let store = await open(token, options);
      for (let step = 0; step < 50; step++) {
        const path = pick(Object.keys(allowed));
        const values = pick([small, large, () => ({})])(`${seed} ${step}`);
        const head = store.heads.get(path);
        const purging = head?.deleted && below(2) === 0;
        store.library.inject(1 + below(caches ? 150 : 25), pick(FAULTS));
        const acknowledged = await succeeds(purging ? store.purge(head) : write(store, path, values));
        store.library.onCall = undefined;
        token.present = true;
        if (!purging) allowed[path] = [dataOf(values), ...(acknowledged ? [] : allowed[path])];
        if (below(3) === 0) store = await open(token, options);
        await mustHold(store, allowed, `seed ${seed}, step ${step}`);
        // What has been read once is never taken back.
        allowed[path] = [await read(store, path)];
      }
      await store.rescan();
      store.clock.now += 600_000;
      await store.sweep();
      const labels = token.labels();
      for (const label of labels) assert.ok(labels.includes(label.replace(/\d+$/, '0')) && label, `seed ${seed}`);
    }
  });

  test.run();
}
