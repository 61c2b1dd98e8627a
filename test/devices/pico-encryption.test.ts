// What a thief finds in a Pico HSM's flash, and what encryption costs on it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { bytesOf, dataOf, openStore, write } from '../agent/store/bench.ts';
import { eventually, fails, scratch } from '../suite.ts';
import { INS } from './apdu.ts';
import { CardAgent, moduleFor } from './card-agent.ts';
import { picoSuites, PIN } from './pico-rig.ts';

/** The slow run stores this many on the node. */
const NODE_SECRETS = Number(process.env.NODE_SECRETS ?? 200);
const TELLTALES = /payroll|db-password|hunter2/;

/** The firmware's flash is a file, and the simulation's a map of files. */
const textOf = (flash) => Buffer.concat(flash.files ? [...flash.files.values()] : [flash]).toString('latin1');
const valuesOf = (at) => ({ 'db-password': `hunter2-${at}` });

picoSuites('encrypted records', import.meta.url, (test, rig) => {
  const [card] = rig.cards;
  let agent;
  const agreements = () => card.commands.filter(({ ins }) => ins === INS.decipher).length;

  async function start(options) {
    await card.plug();
    card.resetCounts();
    agent = new CardAgent({ slots: true }, options);
    await agent.ready(1, 120_000);
  }
  async function stop() {
    await agent?.stop();
    agent = undefined;
    return card.save();
  }
  /** Writes until the card is full, and resolves to how many secrets it took. */
  async function fill(store) {
    for (let at = 0; ; at++) {
      const failure = await store(`payroll/${at}`, valuesOf(at)).then(
        () => undefined,
        (error) => error,
      );
      if (failure) return (assert.is(failure.reason, 'NoRoom', failure.message), at);
    }
  }
  async function assertHolds(count) {
    for (let at = 0; at < count; at++) assert.equal(await agent.read(`payroll/${at}`), dataOf(valuesOf(at)));
  }

  test.beforeEach(async () => {
    await card.reset();
    await card.initialise();
  });
  test.afterEach(stop);

  test('leave no value, key or path in the flash, and a full card opens with one ECDH and can do more', async () => {
    await start();
    const count = await fill((path, values) => agent.write(path, values));
    assert.ok(count >= 116, `${count} secrets`);
    // Tombstones use up the reserve.
    await agent.calls.write({ path: `payroll/${count - 1}`, change: { kind: 'delete' } });
    const { remembered } = agent;
    assert.not.match(textOf(await stop()), TELLTALES);

    await start({ remembered });
    await assertHolds(count - 1);
    console.error(`    ${count} secrets fit, and opening and reading them all took ${card.apdus} APDUs`);
    assert.is(agreements(), 1);
    const [{ key }] = agent.discovery.tokens;
    for (let each = 0; each < 5; each++) await key.newDataKey();
    await fails(agent.write('more', { key: bytesOf(1, 9000) }), 'NoRoom');
  });

  test('open on a card whose reserve is used up too', async () => {
    await card.plug();
    const modules = [moduleFor(card), moduleFor(card)];
    const store = await openStore(modules[0], { pin: PIN, encrypted: true });
    const count = await fill((path, values) => write(store, `/${path}`, values));
    assert.is(store.usage().objects, store.usage().maxObjects);
    await modules[0].close();
    const again = await openStore(modules[1], { pin: PIN }).finally(() => modules[1].close());
    assert.equal(again.system(`/payroll/${count - 1}`).data, dataOf(valuesOf(count - 1)));
  });

  test('take over a full card of format 1 through cuts of power, and lose nothing', async () => {
    await card.plug();
    const module = moduleFor(card);
    const store = await openStore(module, { pin: PIN });
    await store.key.ensure(store);
    const large = { key: bytesOf(1, 9000) };
    await write(store, 'large', large);
    // As the pool's own records do.
    for (const path of ['/one', '/two']) await write(store, path, { key: 'x' });
    const count = await fill((path, values) => write(store, path, values));
    for (const path of ['/one', '/two']) await store.destroySystem(path);
    await module.close();
    assert.match(textOf(await card.save()), TELLTALES);

    await card.plug();
    let [changes, cuts] = [0, 0];
    card.onCommand = ({ ins }) => {
      // OpenSC can neither read nor destroy an object whose deletion was cut off, so each cut is at a write.
      if (ins !== INS.update || ++changes % 67 !== 0) return undefined;
      cuts++;
      setImmediate(() => void card.unplug().then(() => card.plug()));
      return 0x6f00;
    };
    agent = new CardAgent({ slots: true });
    await agent.ready(1, 240_000);
    card.onCommand = undefined;
    assert.ok(cuts >= 2, `${cuts} cuts`);
    const { remembered } = agent;
    await stop();

    await start({ remembered });
    await assertHolds(count);
    assert.equal(await agent.read('large'), dataOf(large));
    assert.equal(
      [agent.discovery.states()[0].damaged, agent.discovery.tokens[0].opened.storage.store.inventory.clearChunks],
      [[], 0],
    );
  });

  test(`on the node hold ${NODE_SECRETS} secrets, and no write sends anything to the card`, async () => {
    const records = scratch();
    await start({ records });
    card.resetCounts();
    for (let at = 0; at < NODE_SECRETS; at++) await agent.write(`payroll/${at}`, valuesOf(at));
    // An idle card is asked twice a minute whether it is logged in, and for its flags.
    const isStatus = ({ ins, data }) => (ins === INS.verify && data.length === 0) || ins === INS.select;
    assert.equal(
      card.commands.filter((command) => !isStatus(command)),
      [],
    );
    console.error(`    ${card.apdus} APDUs while ${NODE_SECRETS} secrets were written`);
    assert.ok(card.apdus < NODE_SECRETS / 20);
    const { remembered } = agent;
    const files = readdirSync(records, { recursive: true }).filter((name) => name.includes('/'));
    assert.not.match(
      textOf(await stop()) + files.map((name) => name + readFileSync(join(records, name), 'latin1')).join(),
      TELLTALES,
    );

    await start({ records, remembered });
    await assertHolds(NODE_SECRETS);
    assert.is(agreements(), 1);
    await card.unplug();
    await eventually.passes(() => fails(agent.read('payroll/0'), 'NoToken'));
  });
});
