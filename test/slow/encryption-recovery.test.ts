import { copyFileSync, cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { restorePath } from '../../api/wire/encryption.ts';
import { configPath } from '../../api/wire/kms-node.ts';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { MARKER } from '../e2e/cluster.ts';
import { Encrypting } from '../e2e/encrypting.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('a control plane whose keys are on the token');
const encryption = new Encrypting(stack);
const settled = () => encryption.settles('EncryptionCompleted', { hurry: true });
const backup = () => join(stack.dir, 'etcd-backup');

/** Stops every process, and starts them again with nothing in memory. */
async function coldStart(meanwhile) {
  await stack.stop();
  meanwhile();
  await stack.start({ dir: stack.dir });
}

test('a key is not used until the node has opened it', async () => {
  await encryption.write('default/first');
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await eventually(async () => (await stack.pool()).availableDevices === 0);
  const file = encryption.file(1);
  await encryption.create({ type: 'kms' });
  await eventually.passes(async () =>
    assert.match((await encryption.condition('Ready')).reason, /^(NoToken|KmsKeyNotOpen)$/),
  );
  assert.equal(encryption.file(1), file);
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await settled();
  assert.equal(await encryption.prefixes(), ['k8s:enc:kms:v2:1_secrets:']);
});

test('a snapshot shows no value, though the Secret was first stored in plaintext', async () => {
  const snapshot = await encryption.snapshot();
  assert.equal([snapshot.includes('/registry/secrets/default/first'), snapshot.includes(MARKER)], [true, false]);
});

test('it starts cold from the token', async () => {
  await coldStart(() => cpSync(join(stack.dir, 'etcd'), backup(), { recursive: true }));
  await encryption.reads('default/first');
});

test('and without it, reads nothing until it is plugged in', async () => {
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  for (const name of ['kms-plugin.node-1', 'kube-apiserver']) stack.kill(name)();
  await eventually.passes(async () => {
    const { message } = await encryption.reads('default/first').then(
      () => ({ message: '' }),
      (error) => error,
    );
    assert.match(message, ': 500 ');
  }, 90_000);
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await eventually.passes(() => encryption.reads('default/first'), 120_000);
});

test('a new recovery recipient gets two new keys, so that it opens each one in the file', async () => {
  const recoveryRecipients = [await identityToRecipient(await generateIdentity())];
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { recoveryRecipients } });
  await eventually(async () => (await encryption.status()).keys[0].reason === 'kms-recipients-changed', 120_000);
  assert.equal((await settled()).resources[0].readKeys, ['3', '2']);
});

test("a backup from before the configuration's oldest key is restored with the node's kept keys", async () => {
  await encryption.write('default/later');
  await coldStart(() => {
    rmSync(join(stack.dir, 'etcd'), { recursive: true });
    renameSync(backup(), join(stack.dir, 'etcd'));
    copyFileSync(restorePath(encryption.folder(1)), configPath(encryption.folder(1)));
  });
  await encryption.reads('default/first');
  assert.not.ok(await stack.get(SECRETS, 'default/later'));
  // The restored status describes the day of the backup.
  await encryption.change({ objectsPerSecond: 100 });
  await eventually(async () => (await encryption.status()).keys[0].id === 4 || (await settled(), false), 300_000);
  assert.equal((await settled()).resources[0].readKeys, ['4', '3']);
  assert.equal(await encryption.prefixes(), ['k8s:enc:kms:v2:4_secrets:']);
});

run();
