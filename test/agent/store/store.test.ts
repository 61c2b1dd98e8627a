import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { calls } from '../../../agent/pkcs11/timing.ts';
import { FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { openStore, read, write } from './bench.ts';
import { storeContract } from './contract.ts';
import { softHsmToken, withReusedWorkers } from './real-token.ts';

for (const caches of [false, true]) {
  storeContract(`a fake ${caches ? 'caching' : 'plain'} token`, () => {
    const token = new FakeToken();
    return {
      module: () => new FakeLibrary([token], { caches }).module(),
      erase: () => token.objects.clear(),
      plant: (rows) => rows.map((row) => token.plant(...row)),
    };
  }).run();
}

storeContract('SoftHSM', async () => withReusedWorkers(await softHsmToken())).run();

const test = suite('an object whose value gives an error');
const spoil = (object) => object.set(pkcs11.CKA_SENSITIVE, true);

test('damages its own path, hides no other, and is not taken for orphan chunks', async () => {
  const token = new FakeToken();
  for (const label of ['theirs/key', '']) spoil(token.plant(label, 'value'));
  const writer = await openStore(new FakeLibrary([token]).module());
  const { data } = await write(writer, 'other', { key: 'fine' });
  for (const key of ['one', 'two']) await write(writer, 'app', { key });
  spoil([...token.objects].at(-1));
  const store = await openStore(new FakeLibrary([token]).module());
  assert.equal([store.damaged().toSorted(), await read(store, 'other')], [['app', 'theirs'], data]);
  await fails(store.fetch('app'), 'RecordDamaged');
  store.clock.now += 600_000;
  await store.sweep();
  assert.is(token.objects.size, 5);
});

test('that OpenSC cannot destroy stops no write, and keeps the tombstone above it', async () => {
  const token = new FakeToken();
  const open = () => openStore(new FakeLibrary([token], { caches: true }).module(), { history: 0 });
  await write(await open(), 'app', { key: 'one' });
  spoil([...token.objects][0]);
  const store = await open();
  await write(store, 'app', { key: 'two' });
  await store.purge((await write(store, 'app', {})).head);
  const again = await open();
  assert.equal([await read(again, 'app'), again.damaged(), token.objects.size], [{}, [], 2]);
});

test.run();

const rescans = suite('a rescan of SoftHSM');

rescans('asks the same few calls however many secrets there are, and still sees another program at work', async () => {
  const token = await softHsmToken();
  const modules = [token.module(), token.module()];
  const [store, other] = [await openStore(modules[0], token), await openStore(modules[1], token)];
  try {
    for (let each = 0; each < 100; each++) await write(other, `app-${each}`, { key: `${each}` });
    const operations = async () => {
      const made = [];
      const note = (operation) => made.push(operation);
      calls.on('call', note);
      await store.rescan().finally(() => calls.off('call', note));
      return made;
    };
    assert.is((await operations()).filter((operation) => operation === 'values').length, 4);
    assert.equal(await operations(), ['find', 'confirm']);
    assert.is(store.usage().secrets, 100);

    store.changes.length = 0;
    await other.purge((await write(other, 'app-1', {})).head);
    await write(other, 'instead', { key: 'as many objects as before' });
    await store.rescan();
    assert.equal([store.changes.toSorted(), store.usage().secrets], [['app-1', 'instead'], 100]);
  } finally {
    await Promise.all(modules.map((module) => module.close()));
  }
});

rescans.run();
