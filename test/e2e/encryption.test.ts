import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { CLUSTER_ENCRYPTIONS, DAEMON_SETS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { CONFIG_SECRET, ENCRYPTION_AGENT, STATE_SECRET, stateIn } from '../../api/wire/encryption.ts';
import { configPath } from '../../api/wire/kms-node.ts';
import { keySecretOf } from '../../hooks/controllers/clusterencryption/key-secret.ts';
import { Kube } from '../../platform/kube/client.ts';
import { eventually, fails } from '../suite.ts';
import { at, manifest, MARKER } from './cluster.ts';
import { Encrypting } from './encrypting.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('ClusterEncryption');
const encryption = new Encrypting(stack);
const OLD_KEY = randomBytes(32);

/** With no bytes, it is not a whole key, and the next one has to get past its id. */
const keySecret = (id, bytes) =>
  keySecretOf({ id, mode: 'aescbc', internalReason: '', externalReason: '' }, bytes, 'hsm-secrets');

const HAND_WRITTEN = `\uFEFF# Written long ago.
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aescbc:
          keys:
            - { name: key1, secret: ${OLD_KEY.toString('base64')} }
      - identity: {}
`.replaceAll('\n', '\r\n');

test('the API server refuses another name, a wildcard, and what is needed for repairs', async () => {
  const create = (name, spec) =>
    stack.kube.create(
      CLUSTER_ENCRYPTIONS,
      manifest(CLUSTER_ENCRYPTIONS, `/${name}`, { spec: { type: 'kms', ...spec } }),
    );
  await fails(create('other'), 'KubernetesFailed', 'must be named "cluster"');
  await fails(create('cluster', { resources: ['*.*'] }), 'KubernetesFailed', 'spec.resources[0]');
  await fails(create('cluster', { resources: ['hsmpools.hsm.j5t.io'] }), 'KubernetesFailed', 'cannot be encrypted');
  await stack.hsm.refused('encryption status', 3, 'no ClusterEncryption');
});

test('a hand-written file is left alone until the spec lists what it encrypts', async () => {
  await encryption.write('default/plain');
  writeFileSync(configPath(encryption.folder(1)), HAND_WRITTEN);
  await encryption.restart(1);
  await encryption.write('default/old');
  assert.equal(await encryption.prefixes(), ['k8s:enc:aescbc:v1:key1:', 'plaintext']);

  await stack.kube.create(SECRETS, keySecret(20, ''));
  await encryption.create({ type: 'kms', resources: ['configmaps'] });
  assert.match((await encryption.settles('ImportRefused', { ms: 90_000 })).ready.message, 'encrypts secrets');
  assert.is(encryption.file(1).toString(), HAND_WRITTEN);
  const { reports } = stateIn((await stack.get(SECRETS, `hsm-secrets/${STATE_SECRET}`)).data);
  assert.ok(reports.get('node-1').server.encrypts);
  assert.not.ok(await stack.get(SECRETS, `hsm-secrets/${CONFIG_SECRET}`));
});

test('it is then imported, and everything moves to a key that only the token opens', async () => {
  await encryption.change({ resources: ['secrets'] });
  const { resources } = await encryption.settles('EncryptionCompleted', { hurry: true, ms: 240_000 });
  assert.equal([resources[0].writeKey, resources[0].readKeys], ['21', ['21', 'key1']]);
  assert.equal(await encryption.prefixes(), ['k8s:enc:kms:v2:21_secrets:']);
  await encryption.reads('default/plain', 'default/old');
  assert.match((await stack.hsm('encryption status')).output, /Encrypted: True.*secrets +21 +21,key1 /s);
  const reasons = await encryption.reasons();
  for (const reason of ['KeyCreated', 'ReadKeysChanged', 'WriteKeyChanged'])
    assert.ok(reasons.has(`Encryption${reason}`), reason);
});

test('it is not Ready while its node has no token, and it and doctor miss a recovery key', async () => {
  await stack.hsm.refused('doctor', 1, 'no recovery key');
  assert.match((await stack.hsm('encryption status')).output, /CanStartCold: True.*Recoverable: False/s);
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  // The agent reports the token as closed before it finds it gone.
  await eventually.passes(async () => assert.match((await encryption.condition('Ready')).message, /node-1.*no token/));
  await encryption.settles('CannotStartCold', { ms: 30_000 });
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await encryption.settles('EncryptionCompleted', { ms: 30_000 });
});

test('all but ten old keys are pruned', async () => {
  for (let id = 1; id <= 12; id++) await stack.kube.create(SECRETS, keySecret(id, OLD_KEY.toString('base64')));
  const kept = async () => (await encryption.status()).keys.map(({ id }) => id);
  await eventually.passes(async () => assert.equal(await kept(), [21, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3]), 90_000);
});

test('a snapshot of etcd shows no value and no key', async () => {
  const snapshot = await encryption.snapshot();
  assert.ok(snapshot.includes('/registry/secrets/default/old'));
  for (const secret of [MARKER, OLD_KEY, OLD_KEY.toString('base64'), 'age-encryption.org'])
    assert.not.ok(snapshot.includes(secret));
});

test("an agent may write its own node's report, and nothing else", async () => {
  const pod = (await stack.list(PODS, 'hsm-secrets')).find(({ metadata }) =>
    metadata.name.startsWith(ENCRYPTION_AGENT),
  );
  const agent = new Kube({ kubeconfig: `${stack.dir}/pods/${pod.metadata.uid}/kubeconfig` });
  const state = at(`hsm-secrets/${STATE_SECRET}`);
  for (const data of [{ 'node.v1.node-2': '' }, { 'migrated.v1.secrets': null }])
    await fails(agent.patch(SECRETS, state, { data }), 'Forbidden', "only its own node's report");
  await fails(agent.get(SECRETS, at('hsm-secrets/hsm-secrets-encryption-key-21'), z.any()), 'Forbidden');
});

test('deleting the configuration Secret or the ClusterEncryption changes no node', async () => {
  const [file, config] = [encryption.file(1), `hsm-secrets/${CONFIG_SECRET}`];
  const { data } = await stack.get(SECRETS, config);
  const isBack = () =>
    eventually.passes(async () => assert.equal((await stack.get(SECRETS, config))?.data, data), 90_000);
  await stack.delete(SECRETS, config);
  await isBack();
  await encryption.delete();
  await encryption.create({ type: 'kms' });
  await isBack();
  assert.is((await encryption.settles('EncryptionCompleted', { ms: 90_000 })).keys[0].id, 21);
  assert.equal(encryption.file(1), file);
});

test('one that is deleted without its children, and made again, takes them back, and then it is silent', async () => {
  await stack.kubectl('delete clusterencryption cluster --cascade=orphan');
  await encryption.create({ type: 'kms' });
  await encryption.settles('EncryptionCompleted', { ms: 90_000 });
  const { uid } = (await stack.get(CLUSTER_ENCRYPTIONS, '/cluster')).metadata;
  for (const [resource, name] of [
    [SECRETS, CONFIG_SECRET],
    [DAEMON_SETS, ENCRYPTION_AGENT],
  ]) {
    const { ownerReferences } = (await stack.get(resource, `hsm-secrets/${name}`)).metadata;
    assert.equal(
      ownerReferences.map((owner) => owner.uid),
      [uid],
    );
  }
  await stack.assertSilent();
});

run();
