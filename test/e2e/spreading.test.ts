import { cpSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { CLUSTER_HSM_SECRETS, HSM_DEVICES, NAMESPACES, SECRETS } from '../../api/kube/resource.ts';
import { eventually, scratch } from '../suite.ts';
import { encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('fan-out and push');
const COUNT = 200;
const CERTIFICATE = { 'tls.crt': 'renewed', 'tls.key': MARKER };
const namespace = (name) =>
  stack.kube.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: { team: 'yes' } } });
const copies = async (value) =>
  (await stack.list(SECRETS)).filter(({ metadata, data }) => metadata.name === 'common' && data?.key === btoa(value))
    .length;
const reads = async () => Number(/^hsm_secrets_agent_reads_total (\d+)/m.exec(await stack.metrics())[1]);
const pushing = (key, values, path = 'true') =>
  stack.kube.create(
    SECRETS,
    manifest(SECRETS, key, { data: encoded(values) }, { annotations: { 'hsm.j5t.io/push': path } }),
  );
const pushed = (key, said) =>
  eventually.passes(async () =>
    assert.match((await stack.get(SECRETS, key)).metadata.annotations['hsm.j5t.io/push-status'], said),
  );
const onToken = async (path) => (await stack.api('GET', `/hsm/secrets/${encodeURIComponent(path)}`)).data;

test(`a ClusterHSMSecret reaches ${COUNT} namespaces from one read, and a conflict in one stops no other`, async () => {
  for (let number = 0; number < COUNT; number++) await namespace(`team-${number}`);
  await stack.kube.create(SECRETS, manifest(SECRETS, 'team-7/common', { data: encoded({ key: 'theirs' }) }));
  await stack.store('shared/common', { key: 'one' });
  await stack.apply(
    manifest(CLUSTER_HSM_SECRETS, '/common', {
      spec: { namespaceSelector: { matchLabels: { team: 'yes' } }, hsmPath: 'shared/common' },
    }),
  );
  const { matchedNamespaces, syncedNamespaces, failures } = await stack.reaches(
    '/common',
    'Conflict',
    CLUSTER_HSM_SECRETS,
  );
  assert.equal(
    [matchedNamespaces, syncedNamespaces, failures.map((failure) => failure.namespace)],
    [COUNT, COUNT - 1, ['team-7']],
  );
  await stack.store('shared/common', { key: MARKER });
  await eventually(async () => (await copies(MARKER)) === COUNT - 1);
  await stack.holds('team-7/common', { key: 'theirs' });
  assert.is(await reads(), 2);
  await stack.delete(SECRETS, 'team-7/common');
  await stack.reaches('/common', 'InSync', CLUSTER_HSM_SECRETS);
});

test('it follows new and relabelled namespaces, and repairs its copies', async () => {
  await namespace('team-new');
  await stack.holds('team-new/common', { key: MARKER });
  await stack.kubectl('label namespace team-0 team-');
  await stack.gone(SECRETS, 'team-0/common');
  await stack.delete(SECRETS, 'team-1/common');
  await stack.patch(SECRETS, 'team-2/common', { data: encoded({ key: 'edited', foreign: '' }) });
  for (const name of ['team-1', 'team-2']) await stack.holds(`${name}/common`, { key: MARKER });
  await stack.kubectl('delete clusterhsmsecret common');
  await eventually(async () => (await copies(MARKER)) === 0, 90_000);
});

test("a Secret is pushed inside its namespace's write fence, and its changes follow", async () => {
  await pushing('default/site', { 'tls.crt': 'first', 'tls.key': MARKER });
  await pushing('default/outside', { key: 'x' }, 'shared/common');
  await pushed('default/site', 'PathNotGranted');
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { access: [{ namespaces: ['default'], paths: ['default/**'], write: true }] },
  });
  await pushed('default/site', 'Pushed: version 1');
  await stack.patch(SECRETS, 'default/site', { data: encoded(CERTIFICATE) });
  await pushed('default/site', 'Pushed: version 2');
  assert.equal((await onToken('default/site')).data, encoded(CERTIFICATE));
  await pushed('default/outside', 'PathNotGranted');
});

test('a first push replaces no other data, and a delivered Secret is not pushed back', async () => {
  await pushing('default/rival', { key: 'other' }, 'default/site');
  await pushing('default/twin', CERTIFICATE, 'default/site');
  await pushed('default/rival', 'Conflict');
  await pushed('default/twin', 'Pushed: version 2');
  await stack.apply(hsmSecret('default/copy', { hsmPath: 'default/site' }));
  await stack.reaches('default/copy', 'InSync');
  await stack.kubectl('annotate secret copy hsm.j5t.io/push=default/site');
  await pushed('default/copy', 'could loop');
  await stack.assertSilent();
  assert.is((await onToken('default/site')).version, 2);
});

test('emptying or deleting the Secret wipes nothing, and a new cluster gets it back and goes on pushing', async () => {
  await stack.patch(SECRETS, 'default/site', { data: null });
  await pushed('default/site', 'is empty');
  await stack.delete(SECRETS, 'default/site');
  const [from, dir, [serial]] = [stack.dir, scratch(), stack.serials];
  await stack.stop();

  await stack.start({ dir, tokens: 0 });
  cpSync(join(from, 'tokens', serial), join(dir, 'tokens', serial), { recursive: true });
  await stack.dev(`plug DIR ${serial}`);
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { access: [{ namespaces: ['default'], paths: ['default/**'], write: true }] },
  });
  await stack.apply(hsmSecret('default/site', { secretType: 'kubernetes.io/tls', target: { policy: 'Kept' } }));
  await stack.holds('default/site', CERTIFICATE);
  await stack.kubectl('delete hsmsecret site');
  await stack.kubectl('annotate secret site hsm.j5t.io/push=true');
  await pushed('default/site', 'Pushed');
  await stack.patch(SECRETS, 'default/site', { data: encoded({ 'tls.crt': 'again' }) });
  await eventually.passes(async () => assert.is((await onToken('default/site')).data['tls.crt'], btoa('again')));
});

run();
