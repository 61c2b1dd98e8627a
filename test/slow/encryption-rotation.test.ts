// No server is restarted here, so each of the thirteen revisions takes the API servers' own minute.
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { SECRETS } from '../../api/kube/resource.ts';
import { pause } from '../../platform/schedule.ts';
import { at, encoded, manifest, MARKER } from '../e2e/cluster.ts';
import { Encrypting } from '../e2e/encrypting.ts';
import { onStack } from '../e2e/stack.ts';

const { test, stack, run } = onStack('two API servers under load', { apiServers: 2, tokens: 2 });
const encryption = new Encrypting(stack);
const RESTING = Array.from({ length: 150 }, (_, number) => `default/resting-${number}`);

const load = { stop: new AbortController(), workers: Promise.resolve([]), failures: [], requests: 0 };
test.after(() => load.stop.abort());

/** Creates, changes and deletes through one server, and reads each result through the other. Nothing is tried twice. */
async function work(writing, reading) {
  const [writer, reader] = [encryption.client(writing), encryption.client(reading)];
  for (let round = 0; !load.stop.signal.aborted; round++) {
    const key = `default/busy-${writing}-${round % 20}`;
    const data = encoded({ value: `${MARKER}-${round}` });
    try {
      if (round % 60 < 20) assert.ok(await writer.create(SECRETS, manifest(SECRETS, key, { data })));
      else await writer.patch(SECRETS, at(key), { data });
      assert.equal((await reader.get(SECRETS, at(key), z.any())).data, data);
      assert.ok(await reader.get(SECRETS, at(RESTING[round % RESTING.length]), z.any()));
      load.requests += 3;
      if (round % 60 >= 40) await stack.delete(SECRETS, key);
      if (round % 20 === 0) await reader.list(SECRETS, z.unknown());
    } catch (error) {
      load.failures.push(error.message);
    }
    await pause(100);
  }
}

function step(title, change, reason, prefix, readKeys) {
  test(title, async () => {
    const [began, before] = [Date.now(), load.requests];
    await change();
    const { resources } = await encryption.settles(reason);
    assert.equal([await encryption.prefixes(), resources[0].readKeys], [[prefix], readKeys]);
    assert.equal(encryption.file(1), encryption.file(2));
    assert.equal(load.failures, []);
    assert.ok(load.requests > before + 100);
    console.log(`${title}: ${Math.round((Date.now() - began) / 1000)} s, ${load.requests - before} requests`);
  });
}

const rotate = () => stack.hsm('encryption rotate');
const [ON, OFF] = ['EncryptionCompleted', 'DecryptionCompleted'];

async function enable() {
  await encryption.create({ type: 'aescbc' });
  for (const key of RESTING) await encryption.write(key);
  assert.equal(await encryption.prefixes(), ['plaintext']);
  load.workers = Promise.all([work(1, 2), work(2, 1)]);
}

step('enable', enable, ON, 'k8s:enc:aescbc:v1:1:', ['1']);
step('rotate', rotate, ON, 'k8s:enc:aescbc:v1:2:', ['2', '1']);
step('change to kms', () => encryption.change({ type: 'kms' }), ON, 'k8s:enc:kms:v2:3_secrets:', ['3', '2']);
step('rotate the kms key', rotate, ON, 'k8s:enc:kms:v2:4_secrets:', ['4', '3']);
step('turn off', () => encryption.change({ type: 'identity' }), OFF, 'plaintext', ['4']);

test('every Secret is as it was, and each step was announced', async () => {
  load.stop.abort();
  await load.workers;
  assert.equal(load.failures, []);
  await encryption.reads(...RESTING);
  const reasons = await encryption.reasons();
  const triggers = ['WriteKeyTriggeredExternal', 'WriteKeyTriggeredInternal'];
  for (const reason of ['ResourceAdded', 'KeyPromoted', 'WriteKeyChanged', 'ReadKeysChanged', ...triggers])
    assert.ok(reasons.has(`Encryption${reason}`), reason);
});

run();
