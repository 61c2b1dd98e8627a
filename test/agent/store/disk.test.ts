import { appendFileSync, cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { foldersIn } from '../../../agent/store/disk/folder.ts';
import { Fault } from '../../../api/fault.ts';
import { log } from '../../../platform/log.ts';
import { fakeCheckpoints, FakeDisk } from '../../fakes/disk.ts';
import { FAKE_PIN, FakeLibrary, FakeToken, FAULTS } from '../../fakes/token.ts';
import { fails, scratch, suite } from '../../suite.ts';
import { openToken } from '../envelope/live-pool.ts';
import { bytesOf, dataOf, read, write } from './bench.ts';

const test = suite('records on a node');
test.before((context) => void ([context.level, log.level] = [log.level, 'error']));
test.after(({ level }) => void (log.level = level));

async function open(token, folders, options, prepare) {
  const library = new FakeLibrary([token]);
  prepare?.(library);
  const own = await openToken(library.module(), { pin: FAKE_PIN, startsOn: 'node', folders, history: 9, ...options });
  const { storage, tokenReplica } = own.opened;
  return Object.assign(storage.store, { own, library, storage, tokenReplica, id: tokenReplica.membership.id });
}

/** A member on real files, with two versions of `app` and one of `other`. `early` is its folder before the last write. */
async function member() {
  const [token, root, early, checkpoints] = [new FakeToken(), scratch(), scratch(), fakeCheckpoints()];
  const again = (options) => open(token, foldersIn(root), { checkpoints, ...options });
  const store = await again();
  const folder = store.storage.disk.folder.path;
  await write(store, 'other', { key: 'fine' });
  await write(store, 'payroll/app', { password: 'hunter1' });
  cpSync(folder, early, { recursive: true });
  await write(store, 'payroll/app', { password: 'hunter2' });
  const [other, first, second] = readdirSync(folder)
    .filter((name) => name !== 'journal')
    .toSorted((a, b) => Number.parseInt(a) - Number.parseInt(b))
    .slice(-3)
    .map((name) => join(folder, name));
  return { token, root, folder, early, store, again, other, first, second, journal: join(folder, 'journal') };
}

test('have nothing in clear, and a write asks nothing of the token', async () => {
  const { store, folder, again } = await member();
  const { calls } = store.library;
  await store.tokenReplica.calls.inspect({ path: 'payroll/app', writeBytes: 100 });
  await write(store, 'payroll/app', { password: 'hunter3' });
  assert.is(store.library.calls, calls);
  const everything = readdirSync(folder).map((name) => name + readFileSync(join(folder, name), 'latin1'));
  assert.not.match(everything.join(), /hunter|password|payroll/);
  const reopened = await again();
  assert.equal([await read(reopened, 'payroll/app'), reopened.id], [dataOf({ password: 'hunter3' }), store.id]);
});

test('are not all gone through before a write', async () => {
  const { store } = await member();
  store.storage.disk.find = () => assert.unreachable('every file was listed');
  await store.tokenReplica.calls.inspect({ path: 'payroll/app', writeBytes: 100 });
  await write(store, 'payroll/app', { password: 'hunter3' });
  assert.equal(await read(store, 'payroll/app'), dataOf({ password: 'hunter3' }));
});

test('keep ten versions', async () => {
  const store = await open(new FakeToken(), new FakeDisk().mount());
  for (let version = 1; version <= 12; version++) await write(store, 'app', { version: `${version}` });
  assert.equal(
    store.versions('app').map(({ version }) => version),
    [12, 11, 10, 9, 8, 7, 6, 5, 4, 3],
  );
});

test('are not read once the token is gone, nor with another token', async () => {
  const { store, token, root, folder } = await member();
  token.present = false;
  await fails(store.tokenReplica.calls.inspect({ path: 'other' }), 'NoToken');
  const other = new FakeToken();
  const theirs = (await open(other, foldersIn(root))).storage.disk.folder.path;
  rmSync(theirs, { recursive: true });
  renameSync(folder, theirs);
  await fails(open(other, foldersIn(root)), 'TokenFailed', /does not open them/);
});

test('of a wiped disk, or of another node, are those of a new member', async () => {
  const { store, token, folder, again } = await member();
  assert.is.not((await open(token, foldersIn(scratch()))).id, store.id);
  rmSync(folder, { recursive: true });
  await fails(store.tokenReplica.calls.inspect({ path: 'other' }), 'NoToken');
  await store.own.tend(true);
  assert.is.not(store.own.opened.tokenReplica.membership.id, store.id);
  assert.is.not((await again()).id, store.id);
});

test('are said to be elsewhere, and not absent, to a process that lacks the folder', async () => {
  const { token } = await member();
  assert.match((await open(token, undefined, { startsOn: undefined })).storage.unreachable.message, /--records/);
  await fails(
    open(token, undefined, { startsOn: 'token' }),
    'NoToken',
    /on a node's disk; set the HSMDevice's `storage`/,
  );
});

for (const [what, harm] of [
  ['edited', ({ second }) => appendFileSync(second, 'x')],
  ['emptied', ({ second }) => writeFileSync(second, '')],
  ['deleted', ({ second }) => rmSync(second)],
  ["replaced by another path's", ({ second, other }) => cpSync(other, second)],
  ['put back to its earlier version', ({ first, second }) => cpSync(first, second)],
])
  test(`a file that was ${what} is damage, and no older version is served in its place`, async () => {
    const parts = await member();
    harm(parts);
    for (const store of [parts.store, await parts.again()]) {
      await fails(store.fetch('payroll/app'), 'RecordDamaged');
      assert.equal([store.damaged(), await read(store, 'other')], [['payroll/app'], dataOf({ key: 'fine' })]);
    }
  });

test("a path's only file that was deleted is damage, and not absence", async () => {
  const { other, again } = await member();
  rmSync(other);
  const store = await again();
  await fails(store.fetch('other'), 'RecordDamaged');
  assert.is(store.damaged().length, 1);
});

test('the files of a purged secret that are put back do not bring it back', async () => {
  const { store, other, again } = await member();
  const bytes = readFileSync(other);
  await store.purge((await write(store, 'other', {})).head);
  writeFileSync(other, bytes);
  assert.not.ok((await again()).heads.has('other'));
});

const lines = (file) => readFileSync(file, 'utf8').split(/(?<=\n)/);
for (const [what, harm, why, password] of [
  [
    'put back whole',
    ({ folder, early }) => (rmSync(folder, { recursive: true }), cpSync(early, folder, { recursive: true })),
    /it was put back/,
    'hunter1',
  ],
  ['given its earlier journal', ({ early, journal }) => cpSync(join(early, 'journal'), journal), /put back/, 'hunter2'],
  [
    'given a much earlier journal',
    ({ journal }) => writeFileSync(journal, lines(journal)[0]),
    /its journal was put back/,
    'hunter2',
  ],
  ['left without its journal', ({ journal }) => rmSync(journal), /missing or altered/, 'hunter2'],
  [
    'given a journal that lacks a line',
    ({ journal }) => writeFileSync(journal, lines(journal).toSpliced(-2, 1).join('')),
    /missing or altered/,
    'hunter2',
  ],
])
  test(`a folder that was ${what} is not used until a person takes it`, async () => {
    const parts = await member();
    harm(parts);
    await fails(parts.store.confirm(), 'NoToken');
    const store = await parts.again();
    const before = readdirSync(parts.folder);
    const { twinCheck } = store.tokenReplica;
    twinCheck.screen(() => []);
    assert.equal([store.own.state().membership, store.own.state().duplicateOf], [undefined, parts.store.id]);
    assert.match(store.own.state().fault.message, why);
    await fails(write(store, 'other', { key: 'again' }), 'TokenFailed');
    assert.equal(readdirSync(parts.folder), before);

    await twinCheck.release();
    const taken = await parts.again();
    assert.equal([taken.storage.disk.doubt, await read(taken, 'payroll/app')], [undefined, dataOf({ password })]);
  });

test('survive a power cut or a full disk at any step of a write', async () => {
  const [token, start] = [new FakeToken(), new FakeDisk()];
  const options = { history: 0 };
  await write(await open(token, start.mount(), options), 'app', { key: 'before' });
  const [before, after] = ['before', 'after'].map((key) => dataOf({ key }));
  for (let step = 1, reached = true; reached; step++) {
    for (const fault of ['cut', 'torn', 'zeros', 'done', 'ENOSPC', 'EIO']) {
      const [disk, checkpoints, when] = [start.copy(), fakeCheckpoints(), `${fault} at step ${step}`];
      const store = await open(token, disk.mount(), { ...options, checkpoints });
      let steps = 0;
      // After a power cut the process does nothing more.
      disk.onChange = () => (++steps === step ? fault : steps > step && !fault.startsWith('E') ? 'cut' : undefined);
      const failure = await write(store, 'app', { key: 'after' }).then(
        () => undefined,
        (error) => error,
      );
      assert.ok(!failure || failure instanceof Fault, when);
      reached = steps >= step;
      disk.onChange = () => undefined;
      const again = await open(token, disk.mount(), { ...options, checkpoints });
      assert.equal([again.storage.disk.doubt, again.damaged(), again.id], [undefined, [], store.id], when);
      const found = await read(again, 'app');
      assert.ok(
        [after, ...(failure ? [before] : [])].some((each) => isDeepStrictEqual(each, found)),
        when,
      );
      await write(again, 'app', { key: 'last' });
      assert.is([...disk.folders.values()][0].size, 4, when);
    }
    assert.ok(reached || step > 4);
  }
});

test('the journal stays in proportion to the files', async () => {
  const [token, disk, checkpoints] = [new FakeToken(), new FakeDisk(), fakeCheckpoints()];
  const store = await open(token, disk.mount(), { history: 0, checkpoints });
  for (let at = 0; at < 700; at++) await write(store, 'app', { key: `${at}` });
  assert.ok([...disk.folders.values()][0].get('journal').bytes.toString().split('\n').length < 1000);
  const again = await open(token, disk.mount(), { checkpoints });
  assert.equal([again.storage.disk.doubt, await read(again, 'app')], [undefined, dataOf({ key: '699' })]);
});

test('serve a token that takes no data object, under a key that it already has', async () => {
  const [token, disk] = [new FakeToken(), new FakeDisk()];
  await open(token, new FakeDisk().mount());
  const keys = [...token.objects].filter((object) => object.get(pkcs11.CKA_CLASS) !== pkcs11.CKO_DATA);
  token.objects = new Set(keys.map((key) => new Map(key).set(pkcs11.CKA_LABEL, Buffer.from('Key Management'))));
  const refuseWrites = (library) => {
    library.onCall = (name) => (['C_CreateObject', 'C_GenerateKeyPair'].includes(name) ? 'error' : undefined);
  };
  await fails(open(token, disk.mount(), {}, refuseWrites), 'TokenFailed', /has no key of its own/);
  const options = { keyLabel: 'Key Management' };
  await write(await open(token, disk.mount(), options, refuseWrites), 'app', { key: 'value' });
  const again = await open(token, disk.mount(), { ...options, startsOn: undefined }, refuseWrites);
  assert.equal([await read(again, 'app'), token.objects.size], [dataOf({ key: 'value' }), 2]);
});

for (const [from, move] of [
  ['token', 'moveToNode'],
  ['node', 'moveToToken'],
])
  test(`a move from the ${from} keeps the member and its secrets, with a fault at any change`, async () => {
    const [startToken, startDisk] = [new FakeToken(), new FakeDisk()];
    const options = { startsOn: from, capacity: { objectBytes: 512 } };
    const first = await open(startToken, startDisk.mount(), options);
    const records = [await write(first, 'app', { key: 'one' }), await write(first, 'app', { key: bytesOf(1, 600) })];
    const attempt = ({ storage, tokenReplica }) => storage[move](tokenReplica.membership);
    async function mustHold(token, disk, when) {
      const store = await open(token, disk.mount(), options);
      const found = await Promise.all(records.map(({ head }) => store.fetch('app', head.id).catch(String)));
      assert.equal(
        [store.id, found, store.damaged(), store.storage.disk?.doubt],
        [first.id, records, [], undefined],
        when,
      );
      return store;
    }

    for (let step = 1, reached = true; reached; step++) {
      for (const fault of FAULTS) {
        const [token, disk, when] = [startToken.copy(), startDisk.copy(), `${fault} at change ${step}`];
        const store = await open(token, disk.mount(), options);
        let steps = 0;
        store.library.onCall = (name) => (/Create|Destroy|Generate/.test(name) && ++steps === step ? fault : undefined);
        disk.onChange = () => (++steps === step ? (fault.endsWith('after') ? 'done' : 'torn') : undefined);
        await attempt(store).catch((error) => assert.instance(error, Fault, `${when}: ${error.stack}`));
        reached = steps >= step;
        [token.present, disk.onChange] = [true, () => undefined];
        const after = await mustHold(token, disk, when);
        // The store that was open must take no write that the next one would not see.
        if (after.storage.place !== from) assert.ok(store.isClosed, when);
        else await attempt(after);
        const moved = await mustHold(token, disk, `${when}, then a second try`);
        assert.is.not(moved.storage.place, from, when);
        while (await moved.storage.eraseLeftover(moved.tokenReplica.membership));
        if (from === 'token') assert.is(token.labels().filter((label) => /^hsms.*\d$/.test(label)).length, 1, when);
      }
    }
  });

test('do not move to a token that is too small for them', async () => {
  const store = await open(new FakeToken(), new FakeDisk().mount(), { capacity: { objects: 12 } });
  for (let at = 0; at < 10; at++) await write(store, `app-${at}`, { key: 'value' });
  await fails(store.storage.moveToToken(store.tokenReplica.membership), 'NoRoom', /its 10 secrets need/);
  await write(store, 'more', { key: 'value' });
});

test.run();
