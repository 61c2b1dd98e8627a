import { isDeepStrictEqual } from 'node:util';
import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { FAKE_PIN, FakeLibrary, FakeToken, FAULTS } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { openToken } from '../envelope/live-pool.ts';
import { bytesOf, dataOf, encrypt, openStore, read, upstreamObjects, write } from './bench.ts';
import { softHsmToken } from './real-token.ts';

const { CKA_CLASS, CKA_LABEL, CKA_VALUE } = pkcs11;
const CHUNKED = { capacity: { objectBytes: 512 } };

async function open(token, { caches = false, ...options } = {}) {
  const library = new FakeLibrary([token], { caches });
  return Object.assign(await openStore(library.module(), options), { library });
}
const labelOf = (object) => String(object.get(CKA_LABEL));
const objectsOf = (token, pattern) => [...token.objects].filter((object) => pattern.test(labelOf(object)));
const holds = (token, text) =>
  objectsOf(token, /./).some((object) => [CKA_LABEL, CKA_VALUE].some((type) => object.get(type)?.includes(text)));
/** Objects are shared between copies of a token, so one is replaced, and never edited. */
function alter(token, object, value) {
  token.objects.delete(object);
  if (value) token.objects.add(new Map(object).set(CKA_VALUE, value));
}
const flipped = (bytes, at) =>
  Buffer.from(bytes).fill(
    bytes.at(at) ^ 1,
    (bytes.length + at) % bytes.length,
    ((bytes.length + at) % bytes.length) + 1,
  );
const convertAll = async (store, format) => {
  while (await store.convert(format));
};

async function encryptedToken() {
  const token = new FakeToken();
  const store = await open(token, { encrypted: true });
  await write(store, 'payroll/db', { password: 'hunter2' }, { description: 'salaries' });
  await write(store, 'other', { key: 'fine' });
  return token;
}

const test = suite('records in format 2');

test('have no value, key, path or metadata in clear, and only labels that an older release refuses', async () => {
  const token = await encryptedToken();
  for (const text of ['hunter2', 'password', 'payroll', 'salaries']) assert.not.ok(holds(token, text), text);
  assert.equal(
    token.labels().filter((label) => !/^hsms2\.[\w-]{11}\./.test(label)),
    ['hsm-secrets-envelope-1', 'hsm-secrets-envelope-1'],
  );
  assert.equal(await read(await open(token), 'payroll/db'), dataOf({ password: 'hunter2' }));
});

test('cost one ECDH when the token is opened, and none for a read, a write or a rescan', async () => {
  const library = new FakeLibrary([await encryptedToken()], { caches: true });
  let agreements = 0;
  library.onCall = (name) => void (agreements += Number(name === 'C_DeriveKey'));
  const { store } = (await openToken(library.module(), { pin: FAKE_PIN })).opened.tokenReplica;
  await write(store, 'other', { key: 'again' });
  await store.rescan();
  assert.equal([await read(store, 'other'), agreements], [dataOf({ key: 'again' }), 1]);
});

test('are damaged, and named, with any byte changed or with their values swapped', async () => {
  const start = await encryptedToken();
  const [first, second] = objectsOf(start, /\.0$/);
  const { length } = first.get(CKA_VALUE);
  for (let at = 0; at < length; at += 7) {
    const token = start.copy();
    alter(token, first, flipped(first.get(CKA_VALUE), at));
    const store = await open(token);
    await fails(store.fetch('payroll/db'), 'RecordDamaged');
    assert.equal(await read(store, 'other'), dataOf({ key: 'fine' }));
    if (at > 100) assert.equal(store.damaged(), ['payroll/db']);
  }
  alter(start, first, second.get(CKA_VALUE));
  alter(start, second, first.get(CKA_VALUE));
  for (const path of ['payroll/db', 'other']) await fails((await open(start)).fetch(path), 'RecordDamaged');
});

const keysOf = (token) => [...token.objects].filter((object) => object.get(CKA_CLASS) !== pkcs11.CKO_DATA);
for (const [what, harm, message] of [
  ['is gone', (token) => keysOf(token).forEach((key) => token.objects.delete(key)), /key pair that opens them is gone/],
  ["has another's private half", (token) => alter(token, keysOf(token)[0], bytesOf(1, 32)), /does not open them/],
  [
    'was made again',
    async (token) => {
      for (const key of keysOf(token)) token.objects.delete(key);
      for (const key of keysOf(await encryptedToken())) token.objects.add(key);
    },
    /key pair that opens them is gone/,
  ],
])
  test(`close a token whose key pair ${what}, and nothing is written to it`, async () => {
    const token = await encryptedToken();
    await harm(token);
    const before = [...token.objects];
    await fails(openToken(new FakeLibrary([token]).module(), { pin: FAKE_PIN }), 'TokenFailed', message);
    assert.equal([...token.objects], before);
  });

test('do not depend on the mark, which is written again', async () => {
  for (const value of [undefined, bytesOf(1, 28)]) {
    const token = await encryptedToken();
    alter(token, objectsOf(token, /\.key$/)[0], value);
    const store = await open(token);
    await write(store, 'later', { key: 'hunter3' });
    await encrypt(store);
    assert.equal(
      [await read(store, 'other'), holds(token, 'hunter3'), store.inventory.marks.length],
      [dataOf({ key: 'fine' }), false, 1],
    );
  }
});

test('are never followed by one in clear, on a token that was emptied behind the store', async () => {
  const token = await encryptedToken();
  const store = await open(token);
  token.objects.clear();
  await fails(store.rescan(), 'NoToken');
  await fails(write(store, 'later', { key: 'hunter3' }), 'NoToken');
  assert.is(token.objects.size, 0);
});

test("take upstream's objects over under the same version, and leave another program's alone", async () => {
  const token = new FakeToken();
  for (const row of upstreamObjects('app', { user: 'shop', password: 'hunter2' }, 7)) token.plant(...row);
  token.plant('theirs/key', 'not ours', 'another program');
  const store = await open(token, { encrypted: true });
  const before = await store.fetch('app');
  assert.is(await store.takeOverUpstream(), 1);
  assert.equal(
    [await (await open(token)).fetch('app'), holds(token, 'hunter2'), holds(token, 'not ours')],
    [before, false, true],
  );
});

test('work on SoftHSM, from format 1 and back', async () => {
  const token = await softHsmToken();
  const module = token.module();
  try {
    const store = await openStore(module, { ...token, ...CHUNKED });
    const record = await write(store, 'app', { key: bytesOf(1, 2000) });
    await encrypt(store);
    for (const [format, clear] of [
      [2, 0],
      [1, 5],
    ]) {
      await convertAll(store, format);
      await store.session.close();
      const again = await openStore(module, token);
      assert.equal(
        [await again.fetch('app'), again.inventory.clearChunks, again.inventory.objects.size],
        [record, clear, clear || 6],
      );
      await again.session.close();
    }
  } finally {
    await module.close();
  }
});

/** A token in format 1, with this many objects free. */
async function withRoom(free, prepare) {
  const token = new FakeToken();
  await prepare?.(await openToken(new FakeLibrary([token]).module(), { pin: FAKE_PIN }));
  await openToken(new FakeLibrary([token]).module(), { pin: FAKE_PIN });
  const capacity = { objects: token.objects.size + free, objectBytes: 4096 };
  return { token, ...(await openToken(new FakeLibrary([token]).module(), { pin: FAKE_PIN, capacity })).opened };
}

test('callers that encrypt a token at once give it one key pair and one mark', async () => {
  const { token, storage, keyring } = await withRoom(20);
  await Promise.all([storage.encrypt(), keyring.ensureKey(), storage.encrypt()]);
  assert.equal([objectsOf(token, /envelope/).length, objectsOf(token, /\.key$/).length], [2, 1]);
});

test('a key pair leaves the reserve alone, and the mark leaves an object for the next epoch', async () => {
  const withKey = ({ opened }) => opened.keyring.ensureKey();
  const outcomes = [];
  for (const [free, prepare] of [[4], [5], [1, withKey], [2, withKey]]) {
    const { storage } = await withRoom(free, prepare);
    await storage.encrypt();
    outcomes.push(storage.state.obstacle ?? storage.state.format);
  }
  const [noKey, noMark] = ['it has no room for a key pair', 'it is too full to be marked'];
  assert.equal(outcomes, [`${noKey}; delete a secret`, 2, `${noMark}; delete a secret`, 2]);
});

test.run();

for (const caches of [false, true]) {
  const conversion = suite(`a change of format, on a ${caches ? 'caching' : 'plain'} module`);
  const options = { caches, ...CHUNKED };

  /** With one free object, besides the mark's. */
  async function fullToken() {
    const token = new FakeToken();
    const store = await open(token, options);
    await store.key.ensure(store);
    const records = [
      await write(store, 'app', { key: 'hunter1' }),
      await write(store, 'app', { key: `hunter2${'.'.repeat(400)}` }),
    ];
    token.limits = { objects: token.objects.size + 2, bytes: Infinity };
    return { token, records };
  }

  for (const format of [2, 1]) {
    conversion(`to ${format} loses no version on a full token, with a fault at any call`, async () => {
      const { token: start, records } = await fullToken();
      const change = async (store, to) => {
        if (to === 2) await encrypt(store);
        await convertAll(store, to);
      };
      if (format === 1) await change(await open(start, options), 2);
      async function mustHoldAll(store, when) {
        await store.open();
        const found = await Promise.all(records.map(({ head }) => store.fetch('app', head.id).catch(String)));
        if (!isDeepStrictEqual([found, store.damaged()], [records, []]))
          assert.equal([found, store.damaged()], [records, []], when);
      }

      const [rehearsal, calls] = [await open(start.copy(), options), []];
      rehearsal.library.onCall = (call) => void calls.push(call);
      await change(rehearsal, format);
      assert.ok(calls.includes('C_DestroyObject'));
      for (const [at, call] of calls.entries()) {
        const changes = ['C_CreateObject', 'C_DestroyObject'].includes(call);
        // A caching module makes many times the calls, nearly all of them to read.
        if (!changes && caches && at % 5 !== 0) continue;
        for (const fault of changes ? FAULTS : ['crash', 'silent', 'short']) {
          const [token, when] = [start.copy(), `${fault} at call ${at + 1} (${call})`];
          const store = await open(token, options);
          store.library.inject(at + 1, fault);
          await change(store, format).catch((error) => assert.instance(error, Fault, `${when}: ${error.stack}`));
          token.present = true;
          if (changes) await mustHoldAll(await open(token.copy(), options), `${when}, then a restart`);
          await store.rescan();
          // An object that was cut short has no label, and holds the free place until it is swept.
          store.clock.now += 600_000;
          await store.sweep();
          await change(store, format).catch((error) =>
            assert.unreachable(`${when}, then a second try: ${error.message}`),
          );
          await store.rescan();
          await change(store, format);
          await mustHoldAll(await open(token.copy(), options), `${when}, then a second try`);
          assert.equal(
            [holds(token, 'hunter'), objectsOf(token, /^hsms2/).length > 0],
            [format === 1, format === 2],
            when,
          );
        }
      }
    });
  }

  conversion('that stopped half way leaves no copy that could bring a purged secret back', async () => {
    const { token } = await fullToken();
    token.limits.objects = Infinity;
    const store = await open(token, options);
    await encrypt(store);
    store.library.onCall = (call) => (call === 'C_DestroyObject' ? 'crash' : undefined);
    await fails(store.convert(2), 'TokenFailed');
    const again = await open(token, options);
    await again.purge((await write(again, 'app', {})).head);
    assert.equal([(await open(token, options)).heads.size, objectsOf(token, /^hsms/).length], [0, 1]);
  });

  conversion.run();
}
