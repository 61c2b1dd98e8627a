import * as assert from 'uvu/assert';
import { CONFIG_MAPS, LEASES, NODES, SECRETS } from '../../api/kube/resource.ts';
import { CONFIG_SECRET, STATE_SECRET } from '../../api/wire/encryption.ts';
import { manifest } from '../e2e/cluster.ts';
import { Encrypting } from '../e2e/encrypting.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('two API servers through outages', { apiServers: 2 });
const encryption = new Encrypting(stack);
const settled = () => encryption.settles('EncryptionCompleted', { hurry: true });
const MAPS = 250;

test('a migration shows its progress, and goes on from there when the hooks are killed', async () => {
  await encryption.write('default/first');
  for (let number = 0; number < MAPS; number++)
    await stack.kube.create(CONFIG_MAPS, manifest(CONFIG_MAPS, `default/map-${number}`, {}));
  await encryption.create({ type: 'secretbox', resources: ['configmaps', 'secrets'], objectsPerSecond: 10 });
  await encryption.settles('Migrating', { hurry: true });
  const { rewritten, remaining } = await eventually(async () => {
    const [maps] = (await encryption.status()).resources;
    return maps.rewritten >= 100 && maps;
  }, 90_000);
  assert.ok(remaining > 0 && rewritten + remaining >= MAPS);
  assert.equal(await encryption.prefixes('configmaps'), ['k8s:enc:secretbox:v1:1:', 'plaintext']);
  assert.is((await encryption.condition('Encrypted')).reason, 'EncryptionInProgress');
  // A page is done again if a node's report changes during it, as after a server's restart.
  const firstPatches = () => stack.writes().filter(({ objectRef }) => objectRef?.name === 'map-0').length;
  const before = firstPatches();
  stack.kill('hooks')();
  await encryption.change({ objectsPerSecond: 1000 });
  await settled();
  assert.equal(await encryption.prefixes('configmaps'), ['k8s:enc:secretbox:v1:1:']);
  assert.ok(before > 0);
  assert.is(firstPatches(), before, 'the first page was gone through again');
});

test('a removed resource is decrypted, and then dropped', async () => {
  await encryption.change({ resources: ['secrets'] });
  assert.equal(
    (await settled()).resources.map(({ name }) => name),
    ['secrets'],
  );
  assert.equal(await encryption.prefixes('configmaps'), ['plaintext']);
  const reasons = await encryption.reasons();
  assert.ok(reasons.has('EncryptionKeyRemoved') && reasons.has('EncryptionResourceRemoved'));
});

test('with one server stopped, a rotation waits and names it', async () => {
  const release = stack.kill('kube-apiserver-2');
  await stack.hsm('encryption rotate');
  const { ready } = await encryption.settles('APIServerSilent');
  assert.match(ready.message, /^node node-2: its API server does not answer/);
  await encryption.restart(1);
  await encryption.write('default/meanwhile');
  assert.equal(await encryption.prefixes(), ['k8s:enc:secretbox:v1:1:']);
  assert.is((await encryption.condition('Encrypted')).status, 'True');
  await stack.hsm.refused('encryption forget node-2', 6, 'still of the control plane');
  release();
  await settled();
  assert.equal(await encryption.prefixes(), ['k8s:enc:secretbox:v1:2:']);
});

test('deleting the ClusterEncryption with every Secret of its own loses nothing', async () => {
  await encryption.delete();
  for (const name of [STATE_SECRET, 'hsm-secrets-encryption-key-1', 'hsm-secrets-encryption-key-2'])
    await stack.delete(SECRETS, `hsm-secrets/${name}`);
  await encryption.reads('default/first', 'default/meanwhile');
  await encryption.create({ type: 'secretbox' });
  const { keys, resources } = await settled();
  assert.equal([keys[0].reason, resources[0].readKeys], ['encryption-config-key-2-not-backed-by-secret', ['3', '2']]);
  assert.equal(await encryption.prefixes(), ['k8s:enc:secretbox:v1:3:']);
  assert.is((await stack.get(SECRETS, `hsm-secrets/${CONFIG_SECRET}`)).data['config.yaml'], btoa(encryption.file(2)));
  await encryption.reads('default/first', 'default/meanwhile');
});

test('a node that is gone is waited for until a person forgets it', async () => {
  stack.kill('kube-apiserver-2');
  await encryption.settles('APIServerSilent');
  stack.kill('hsm-secrets.hsm-secrets-encryption-agent.node-2');
  await stack.delete(NODES, '/node-2');
  await stack.hsm.refused('encryption forget node-2', 6, 'was running in the last two minutes');
  const leases = await stack.list(LEASES, 'kube-system');
  const { metadata } = leases.find((lease) => lease.metadata.labels?.['kubernetes.io/hostname'] === 'node-2');
  await stack.kube.patch(LEASES, metadata, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
  await stack.hsm('encryption forget node-2');
  assert.equal(
    (await settled()).servers.map(({ node }) => node),
    ['node-1'],
  );
  await stack.hsm.refused('encryption forget node-2', 3, 'nothing is known');
});

run();
