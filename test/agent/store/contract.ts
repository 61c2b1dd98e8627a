// What a store does on every kind of token. `prepare` resolves to a token: see `withReusedWorkers`.
import * as assert from 'uvu/assert';
import { encodeRecord } from '../../../agent/store/record.ts';
import { LIMITS } from '../../../api/secret.ts';
import { fails, suite } from '../../suite.ts';
import { bytesOf, dataOf, next, openStore, read, upstreamObjects, write } from './bench.ts';

const TEN_MINUTES = 600_000;

/** The token's data objects, as another program would list them. */
function objectsOn({ session }) {
  return session.exclusively(async () => {
    const handles = await session.find('data');
    const [described, values] = [await session.describe(handles), await session.values(handles)];
    return handles.map((handle, at) => ({ handle, ...described[at], value: values[at] }));
  });
}
const labelsOn = async (store) => (await objectsOn(store)).map(({ label }) => label).toSorted();
const versionsOf = (store, path) => store.versions(path).map(({ version }) => version);

/** Changes or destroys one object behind the store's back. */
async function tamper(store, pattern, change) {
  const { session } = store;
  const { handle, label, value } = (await objectsOn(store)).find((object) => pattern.test(object.label));
  await session.exclusively(async () => {
    await session.destroy(handle);
    if (change) await session.create(label, change(value));
  });
}
const flipLastBit = (value) => Buffer.concat([value.subarray(0, -1), Buffer.of(value.at(-1) ^ 1)]);

export function storeContract(name, prepare, suiteOf = suite) {
  const test = suiteOf(`the store on ${name}`);
  let token;
  const modules = [];
  /** A store in a new process. */
  const open = (options) => {
    modules.push(token.module());
    return openStore(modules.at(-1), { pin: token.pin, ...options });
  };
  const chunked = { capacity: { objectBytes: 512 } };

  test.before(async () => (token = await prepare()));
  test.after(() => token.close?.());
  test.beforeEach(() => token.erase());
  test.afterEach(() => Promise.all(modules.splice(0).map((module) => module.close())));

  test('gives back every kind of value, with its metadata, after a restart', async () => {
    const values = { empty: '', binary: Buffer.of(0, 255, 0), text: 'héllo ☃\n', chunked: bytesOf(1, 5000) };
    const path = 'long/'.repeat(60).slice(0, LIMITS.pathLength - 1) + 'x';
    const record = await write(await open(chunked), path, values, { description: 'orders', labels: { team: 'shop' } });
    assert.equal(await (await open()).fetch(path), record);
  });

  test('holds the largest secret that is allowed', async () => {
    const keys = Array.from({ length: LIMITS.keys }, (_, at) => [
      `${at}`.padEnd(LIMITS.keyLength, 'k'),
      bytesOf(at, 1024),
    ]);
    const capacity = { bytes: 4_000_000, objectBytes: 256 * 1024 };
    const record = await write(await open({ capacity }), 'large', Object.fromEntries(keys));
    assert.ok(encodeRecord(await (await open()).fetch('large')).equals(encodeRecord(record)));
  });

  test('puts no path, key or value in a label', async () => {
    const store = await open();
    await write(store, 'payroll', { password: 'hunter2' });
    assert.match((await labelsOn(store)).join(), /^hsms1\.\d{11}\.[0-9a-f]{8}\.1\.1\.0$/);
  });

  test('keeps as many earlier versions as it is told to, and reads them by id', async () => {
    const store = await open({ history: 2 });
    const records = [];
    for (const value of ['one', 'two', 'three', 'four']) records.push(await write(store, 'app', { value }));
    const again = await open({ history: 0 });
    assert.equal(versionsOf(again, 'app'), [4, 3, 2]);
    assert.equal(await again.fetch('app', records[1].head.id), records[1]);
    await write(again, 'app', { value: 'five' });
    assert.is((await labelsOn(again)).length, 1);
  });

  test('takes a repeated or outdated write without a change', async () => {
    const store = await open({ history: 0 });
    const records = [await write(store, 'app', { value: 'one' }), await write(store, 'app', { value: 'two' })];
    const before = await labelsOn(store);
    for (const record of records) await store.put(record);
    assert.equal(await labelsOn(store), before);
  });

  test('purges a tombstone with its history, unless the path was written again', async () => {
    const store = await open();
    await write(store, 'app', { value: 'one' });
    const { head } = await write(store, 'app', {});
    await write(store, 'app', { value: 'two' });
    await store.purge(head);
    assert.equal(await read(store, 'app'), dataOf({ value: 'two' }));
    await store.purge((await write(store, 'app', {})).head);
    assert.equal([await labelsOn(store), store.heads.size], [[], 0]);
  });

  test('leaves "app-db" and "app/db" alone when "app" is written, deleted and purged', async () => {
    const store = await open();
    for (const path of ['app-db', 'app/db', 'app']) await write(store, path, { path });
    await store.purge((await write(store, 'app', {})).head);
    const again = await open();
    assert.equal([...again.heads.keys()].toSorted(), ['app-db', 'app/db']);
    for (const path of again.heads.keys()) assert.equal(await read(again, path), dataOf({ path }));
  });

  for (const [unit, capacity] of Object.entries({
    objects: { objects: 10, objectBytes: 512 },
    bytes: { bytes: 8192 },
  })) {
    test(`refuses a write that needs too many ${unit}, before it touches anything`, async () => {
      const store = await open({ capacity });
      for (const value of ['one', 'two']) await write(store, 'app', { value });
      const before = await labelsOn(store);
      const why = new RegExp(`is full: the write needs \\d+ ${unit}, and \\d+ of ${capacity[unit]} are free; delete a`);
      await fails(write(store, 'app', { value: bytesOf(1, 6000) }), 'NoRoom', why);
      assert.match(store.shortage({ bytes: 6000, mayUseReserve: false }), why);
      assert.equal(await labelsOn(store), before);
    });
  }

  test('drops the oldest history first when room is short, and no more than it must', async () => {
    const store = await open({ capacity: { objects: 8 } });
    for (const path of ['a', 'a', 'b', 'b', 'c', 'd']) await write(store, path, { path });
    assert.equal([versionsOf(store, 'a'), versionsOf(store, 'b')], [[2], [2, 1]]);
  });

  test('can delete every secret of a full token, and reports its use', async () => {
    const store = await open({ capacity: { objects: 8 } });
    const paths = ['a', 'b', 'c', 'd', 'e'];
    for (const path of paths) await write(store, path, { path });
    await fails(write(store, 'f', { path: 'f' }), 'NoRoom');
    const { secrets, objects, maxObjects } = store.usage();
    assert.equal([secrets, objects, maxObjects], [5, 5, 8]);
    for (const path of paths) await write(store, path, {});
    assert.is((await open()).usage().secrets, 0);
  });

  for (const [harm, pattern, change] of [
    ['a changed bit', /\.2\.3\.1$/, flipLastBit],
    ['a missing chunk', /\.2\.3\.2$/],
    ['an overwritten header', /\.2\.3\.0$/, (value) => bytesOf(0, value.length)],
  ]) {
    test(`names a record with ${harm}, serves none of it, and can go back or on`, async () => {
      const store = await open(chunked);
      const first = await write(store, 'app', { value: 'one' });
      await write(store, 'app', { value: bytesOf(1, 1000) });
      await write(store, 'other', { value: 'fine' });
      await tamper(store, pattern, change);
      for (const reader of [store, await open()]) {
        await fails(reader.fetch('app'), 'RecordDamaged', /version 2 of "app" is damaged.*kubectl hsm rollback app/);
        assert.equal(reader.damaged(), ['app']);
        assert.equal(await reader.fetch('app', first.head.id), first);
        assert.equal(await read(reader, 'other'), dataOf({ value: 'fine' }));
      }
      await write(store, 'app', { value: 'three' });
      assert.equal([store.damaged(), versionsOf(store, 'app')], [[], [3, 1]]);
    });
  }

  test('reports a record whose path is unreadable by its label, and as damaged to whoever asks for that path', async () => {
    const store = await open();
    await write(store, 'app', { value: 'one' });
    await tamper(store, /./, (value) => bytesOf(0, value.length));
    const again = await open();
    assert.equal(again.damaged(), [(await labelsOn(again))[0].replace(/\.0$/, '')]);
    await fails(again.fetch('app'), 'RecordDamaged');
  });

  test('is repaired by an intact copy of a damaged version', async () => {
    const store = await open();
    const record = await write(store, 'app', { value: 'one' });
    await tamper(store, /./, flipLastBit);
    const again = await open();
    await again.put(record);
    assert.equal([await again.fetch('app'), (await labelsOn(again)).length], [record, 1]);
  });

  test('destroys the chunks of an unfinished write, but only after ten minutes', async () => {
    const writer = await open(chunked);
    await write(writer, 'app', { value: 'one' });
    await write(writer, 'app', { value: bytesOf(1, 1000) });
    await tamper(writer, /\.2\.3\.0$/);
    const store = await open();
    assert.equal([await read(store, 'app'), store.damaged()], [dataOf({ value: 'one' }), []]);
    await store.sweep();
    assert.is((await labelsOn(store)).length, 3);
    store.clock.now += TEN_MINUTES;
    await store.sweep();
    assert.is((await labelsOn(store)).length, 1);
  });

  test("never destroys another program's objects or keys, even at a path that it writes", async () => {
    await token.plant([
      ['app/password', 'theirs', 'another program'],
      ['not a path!', 'theirs', ''],
      ['', 'theirs', 'another program'],
      ['gone/_metadata', '{}', 'another program'],
    ]);
    const store = await open({ history: 0, capacity: { objects: 12 } });
    const { session } = store;
    // opencryptoki's software token has no elliptic curves.
    const generate = () => session.module.call('generateKeyPair', session.handle, Buffer.of(1));
    const keys = await session.exclusively(generate).then(
      () => 2,
      ({ code }) => (code === 'CKR_MECHANISM_INVALID' ? 0 : code),
    );
    await store.rescan();
    const theirs = await labelsOn(store);
    await write(store, 'app', { password: 'ours' });
    await store.purge((await write(store, 'app', {})).head);
    await store.purge(store.heads.get('gone'));
    await fails(async () => {
      for (let at = 0; ; at++) await write(store, `filler-${at}`, { at: 'x' });
    }, 'NoRoom');
    store.clock.now += TEN_MINUTES;
    await store.sweep();
    assert.equal(await read(await open(), 'app'), {});
    assert.equal(
      (await labelsOn(store)).filter((label) => !label.startsWith('hsms1.')),
      theirs,
    );
    assert.is((await session.exclusively(() => session.find('keys'))).length, keys);
  });

  test("reads upstream's values, metadata, versions and tombstones, and rewrites nothing", async () => {
    await token.plant([
      ...upstreamObjects('app', { data: 'bare' }, 1),
      ...upstreamObjects('app-db', { user: 'shop', password: 'x' }, 1_751_000_000, {
        description: 'orders',
        labels: { team: 'shop' },
      }),
      ...upstreamObjects('gone', {}, 0, { labels: { 'sync.deleted': 'true' } }),
      ['deep/er/key', 'from before there was metadata', ''],
    ]);
    const store = await open();
    await store.rescan();
    assert.equal(await read(store, 'app'), dataOf({ data: 'bare' }));
    assert.equal(await read(store, 'deep/er'), dataOf({ key: 'from before there was metadata' }));
    const { head, metadata, data } = await store.fetch('app-db');
    assert.equal([head.version, head.writtenAt], [1_751_000_000, '2026-07-07T12:00:00Z']);
    assert.equal(
      [metadata, data],
      [{ description: 'orders', labels: { team: 'shop' } }, dataOf({ user: 'shop', password: 'x' })],
    );
    assert.is(store.heads.get('gone').deleted, true);
    assert.is((await labelsOn(store)).length, 7);
  });

  test("replaces exactly one path's objects of upstream's, and keeps that version as history", async () => {
    const neighbours = [
      ...upstreamObjects('app-db', { user: 'shop' }, 1),
      ...upstreamObjects('app/db', { user: 'shop' }, 1),
    ];
    await token.plant([
      ...upstreamObjects('app', { data: 'bare', key: 'old' }, 3),
      ['app/early', 'old', ''],
      ...neighbours,
    ]);
    const store = await open();
    const old = await store.fetch('app');
    await write(store, 'app', { key: 'new' });
    const again = await open();
    assert.equal([versionsOf(again, 'app'), await again.fetch('app', old.head.id)], [[4, 3], old]);
    const left = (await labelsOn(again)).filter((label) => !label.startsWith('hsms1.'));
    assert.equal(left, neighbours.map(([label]) => String(label)).toSorted());
  });

  test('sees past the 100th object, where upstream stops', async () => {
    const paths = Array.from({ length: 40 }, (_, at) => `secret-${at}`);
    await token.plant(paths.flatMap((path) => upstreamObjects(path, { a: path, b: path }, 1)));
    const store = await open();
    for (const path of paths) assert.equal(await read(store, path), dataOf({ a: path, b: path }));
  });

  test("finds another process's changes at a rescan, and names just those paths", async () => {
    const [store, other] = [await open({ history: 0 }), await open({ history: 0 })];
    for (const path of ['same', 'changed', 'purged']) await write(store, path, { path });
    await other.rescan();
    await other.purge((await write(other, 'purged', {})).head);
    for (const path of ['changed', 'new', 'changed']) await write(other, path, { value: `${path} again` });
    store.changes.length = 0;
    await store.rescan();
    assert.equal(store.changes.map(String).toSorted(), ['changed', 'new', 'purged']);
    assert.equal(await read(store, 'changed'), dataOf({ value: 'changed again' }));
  });

  test('refuses a token that a newer release wrote, and says so', async () => {
    await token.plant([['hsms3.00000000000.whatever', 'x', 'hsm-secrets']]);
    await fails(open(), 'TokenFailed', /written by a newer release; upgrade/);
  });

  test('keeps a write that lost to one that never saw it, and reports the conflict', async () => {
    const store = await open({ history: 0 });
    await write(store, 'app', { value: 'base' });
    const [loser, winner] = [next(store, 'app', { value: 'a' }), next(store, 'app', { value: 'b' })];
    for (const record of [winner, loser]) await store.put(record);
    assert.equal([await store.fetch('app'), await store.fetch('app', loser.head.id)], [winner, loser]);
    assert.equal(store.conflicts(), [{ path: 'app', version: 2 }]);
  });

  return test;
}
