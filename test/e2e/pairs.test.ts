// One story that takes every kind through its main states, and compares each settled request and answer with a
// recording from the real Metacontroller. The cluster, the token and Vault are real, and the KMS server is a fake.
import * as assert from 'uvu/assert';
import {
  CLUSTER_HSM_SECRETS,
  CONFIG_MAPS,
  DEPLOYMENTS,
  HSM_DEVICES,
  HSM_SECRETS,
  KMS_SECRETS,
  NAMESPACES,
  OPENBAO_SERVERS,
  REMOTE_OPENBAOS,
  SECRETS,
  VAULT_SECRETS,
  VAULTS,
} from '../../api/kube/resource.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { FakeKms, PROJECT, TROUBLE } from '../fakes/kms.ts';
import { eventually } from '../suite.ts';
import { RealVault, SERVER_NAME } from '../vault.ts';
import { encoded, manifest } from './cluster.ts';
import { Encrypting } from './encrypting.ts';
import { Fixture } from './pairs/fixture.ts';
import { Recorder } from './pairs/recorder.ts';
import { onStack } from './stack.ts';

const [vault, kms, recorder] = [new RealVault(), new FakeKms(), new Recorder()];
const { test, stack, run } = onStack(
  'recorded pairs',
  async () => void (await Promise.all([vault.start(), kms.start()])),
);
const [fixture, encryption] = [new Fixture(stack, recorder), new Encrypting(stack)];

const create = (resource, key, body, metadata) => stack.kube.create(resource, manifest(resource, key, body, metadata));
const declare = (resource, key, spec) => create(resource, key, { spec });
const edit = (resource, key, spec) => stack.patch(resource, key, { spec });
const pushing = (key, path) =>
  create(SECRETS, key, { data: encoded({ key: 'pushed-value' }) }, { annotations: { 'hsm.j5t.io/push': path } });
const vaultSecret = (key, spec) =>
  declare(VAULT_SECRETS, key, { vaultRef: { name: 'main' }, syncInterval: 5, ...spec });
const ref = (secretName, more) => ({ secretName, secretNamespace: 'default', ...more });
const kmsSecret = (key, targets, { login = 'kms-login', ...spec } = {}) =>
  declare(KMS_SECRETS, key, {
    hostAPI: kms.origin,
    syncConfig: { resyncInterval: '5s' },
    authentication: {
      universalAuth: {
        credentialsRef: ref(login),
        secretsScope: { projectSlug: PROJECT.slug, envSlug: 'prod', secretsPath: '/' },
      },
    },
    managedKubeSecretReferences: targets,
    ...spec,
  });

/** With a fixed key, the recording holds the checksums themselves. A changed one would restart users' workloads. */
async function fixDigestKey() {
  const [key, before] = ['hsm-secrets/hsm-secrets-digest-key', stack.processes.pidOf('hooks')];
  const release = stack.kill('hooks');
  await stack.delete(SECRETS, key);
  await create(SECRETS, key, { stringData: { key: 'the digest key of the recorded pairs' } });
  release();
  await eventually(() => ![undefined, before].includes(stack.processes.pidOf('hooks')));
  await eventually(() => stack.log('hooks').split('the hooks are running').length > 2);
}

async function setSources(value) {
  kms.set('/', { KEY: value });
  await Promise.all([vault.put('shop/db', { key: value }), stack.store('default/db', { key: value })]);
}

test.before(async () => {
  fixture.names = { serial: stack.serials[0], dir: stack.dir, module: softHsmModule(), vault: vault.version };
  await fixDigestKey();
  await recorder.start(stack);
  kms.logins['universal-auth'] = ({ clientSecret }) => clientSecret === 'login-value';
  await vault.allow('shop', 'secret/data/shop/*', 'secret/metadata/shop/*');
  await create(SECRETS, 'default/vault-login', { stringData: await vault.appRole('shop') });
  await create(CONFIG_MAPS, 'default/ca', { data: { 'ca.crt': vault.ca.cert } });
  await create(SECRETS, 'default/kms-login', { stringData: { clientId: 'id', clientSecret: 'login-value' } });
  await create(SECRETS, 'default/theirs', { data: encoded({ key: 'their-value' }) });
  for (const name of ['/one', '/two']) await create(NAMESPACES, name, {}, { labels: { team: 'yes' } });
  await setSources('first-value');
});
test.after(() => (kms.stop(), vault.stop(), recorder.stop()));

test('before there is a source or a grant, each kind says what it lacks', async () => {
  await encryption.create({ type: 'identity' });
  await declare(HSM_SECRETS, 'default/missing', { hsmPath: 'default/none' });
  await declare(HSM_SECRETS, 'default/denied', { hsmPath: 'other/db' });
  await declare(CLUSTER_HSM_SECRETS, '/missing', { namespaceSelector: { matchLabels: { team: 'yes' } } });
  await declare(VAULTS, 'default/main', { backendRef: { kind: 'RemoteOpenBao', name: 'main' } });
  await vaultSecret('default/vault', { path: 'secret/shop/db' });
  await vaultSecret('default/no-vault', { path: 'secret/shop/db', vaultRef: { name: 'none' } });
  await kmsSecret('default/no-login', [ref('no-login')], { login: 'none' });
  await kmsSecret('one/no-consent', [ref('no-consent')]);
  await pushing('default/pushed', 'true');
  await fixture.holds('1-lacking', {
    'hsmdevice hsm-secrets/dev': 'Serving',
    'hsmpool hsm-secrets/dev-pool': 'Serving',
    'clusterencryption /cluster': 'EncryptionDisabled',
    'hsmsecret default/missing': 'PathNotFound',
    'hsmsecret default/denied': 'PathNotGranted',
    'clusterhsmsecret /missing': 'PathNotFound',
    'vault default/main': 'BackendUnbound',
    'vaultsecret default/vault': 'BackendUnbound',
    'vaultsecret default/no-vault': 'VaultNotFound',
    'kmssecret default/no-login': 'CredentialMissing',
    'kmssecret one/no-consent': 'ConsentMissing',
    'push default/pushed': 'PathNotGranted',
  });
});

const DELIVERED = {
  'hsmsecret default/db': 'InSync',
  'hsmsecret default/kept': 'InSync',
  'clusterhsmsecret /common': 'InSync',
  'vaultsecret default/vault': 'InSync',
  'kmssecret default/kms': 'InSync',
};
const TARGETS = ['ConfigMap default/kept', 'Secret one/common', 'Secret default/kms', 'Secret default/kms-orphan'];

test('every kind delivers', async () => {
  // The API server looks at its file once a minute, so this goes on beside the rest.
  await encryption.change({ type: 'aescbc' });
  await edit(HSM_DEVICES, 'hsm-secrets/dev', {
    access: [{ namespaces: ['default'], paths: ['default/**'], write: true }],
  });
  await declare(OPENBAO_SERVERS, 'default/bao', {
    init: { shares: 3, threshold: 2 },
    declared: { secretMounts: [{ path: 'secret', type: 'kv' }] },
  });
  const login = (key) => ({ name: 'vault-login', key });
  await declare(REMOTE_OPENBAOS, 'default/main', {
    url: vault.url,
    tls: { enabled: true, caBundleRef: { kind: 'ConfigMap', name: 'ca' }, serverName: SERVER_NAME },
    auth: { method: 'approle', approle: { roleIdRef: login('role_id'), secretIdRef: login('secret_id') } },
    probeInterval: 5,
  });
  await declare(HSM_SECRETS, 'default/db', { hsmPath: 'default/db' });
  await declare(HSM_SECRETS, 'default/paused', { hsmPath: 'default/db', autoSync: false });
  await declare(HSM_SECRETS, 'default/kept', {
    sources: [{ path: 'default/db', prefix: 'db_' }],
    template: { data: { url: 'db://{{ .db_key }}' } },
    target: { kind: 'ConfigMap', policy: 'Kept', labels: { app: 'shop' } },
  });
  await declare(CLUSTER_HSM_SECRETS, '/common', {
    hsmPath: 'default/db',
    namespaceSelector: { matchLabels: { team: 'yes' } },
  });
  await kmsSecret('default/kms', [ref('kms', { creationPolicy: 'Owner' }), ref('kms-orphan')]);
  await fixture.holds(
    '2-delivered',
    {
      ...DELIVERED,
      'hsmsecret default/paused': 'InSync',
      'remoteopenbao default/main': 'Ready',
      'vault default/main': 'BackendReady',
      'push default/pushed': 'Pushed',
      'openbaoserver default/bao': 'Ready',
    },
    TARGETS,
  );
});

test('a workload that opts in is watched', async () => {
  const labels = { app: 'shop' };
  const envFrom = ['db', 'vault', 'kms'].map((name) => ({ secretRef: { name } }));
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'localhost/app', envFrom }] } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  await create(DEPLOYMENTS, 'default/shop', { spec }, { annotations: { 'hsm.j5t.io/auto-reload': 'true' } });
  await fixture.holds('3-watched', { 'restart default/shop': 'Watched' });
});

test('a change is delivered, restarts a workload, and waits where it is paused', async () => {
  await setSources('second-value');
  await fixture.holds(
    '4-changed',
    { ...DELIVERED, 'hsmsecret default/paused': 'Paused', 'restart default/shop': 'Restarted' },
    TARGETS,
  );
});

test("someone else's target is left alone, and a refusal is reported", async () => {
  await declare(HSM_SECRETS, 'default/clash', { hsmPath: 'default/db', secretName: 'theirs' });
  await declare(CLUSTER_HSM_SECRETS, '/clash', {
    hsmPath: 'default/db',
    secretName: 'theirs',
    namespaceSelector: {
      matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: ['default', 'one'] }],
    },
  });
  await vaultSecret('default/clash', { path: 'secret/shop/db', secretName: 'db' });
  await vaultSecret('default/missing', { path: 'secret/shop/none' });
  await vaultSecret('default/denied', { path: 'secret/other' });
  await kmsSecret('default/clash', [ref('theirs'), ref('kms-beside')]);
  await pushing('default/rival', 'default/db');
  await fixture.holds(
    '5-refused',
    {
      'hsmsecret default/clash': 'Conflict',
      'clusterhsmsecret /clash': 'Conflict',
      'vaultsecret default/clash': 'Conflict',
      'vaultsecret default/missing': 'PathNotFound',
      'vaultsecret default/denied': 'PermissionDenied',
      'kmssecret default/clash': 'Conflict',
      'push default/rival': 'Conflict',
    },
    ['Secret default/theirs', 'Secret one/theirs', 'Secret default/kms-beside'],
  );
  // It would take the path once that is deleted.
  await stack.delete(SECRETS, 'default/rival');
});

test('an outage keeps every target', async () => {
  await edit(OPENBAO_SERVERS, 'default/bao', { suspend: true });
  kms.trouble.list = TROUBLE.broken('down');
  await Promise.all([vault.must('PUT', 'sys/seal'), stack.dev(`unplug DIR ${stack.serials[0]}`)]);
  await fixture.holds(
    '6-outage',
    {
      'hsmpool hsm-secrets/dev-pool': 'NoToken',
      'hsmsecret default/db': 'NoToken',
      'hsmsecret default/kept': 'NoToken',
      'clusterhsmsecret /common': 'NoToken',
      'remoteopenbao default/main': 'Sealed',
      'vault default/main': 'BackendNotReady',
      'vaultsecret default/vault': 'Sealed',
      'kmssecret default/kms': 'ServerFailed',
    },
    TARGETS,
  );
});

test('everything heals', async () => {
  kms.trouble = {};
  await Promise.all([vault.unseal(), stack.dev(`plug DIR ${stack.serials[0]}`)]);
  await fixture.holds('7-healed', DELIVERED, TARGETS);
});

test('a deleted or suspended source keeps its targets', async () => {
  await edit(REMOTE_OPENBAOS, 'default/main', { suspend: true });
  assert.is((await stack.api('DELETE', '/hsm/secrets/default%2Fdb')).status, 200);
  await fixture.holds(
    '8-deleted',
    {
      'hsmsecret default/db': 'PathNotFound',
      'clusterhsmsecret /common': 'PathNotFound',
      'remoteopenbao default/main': 'Suspended',
      'vaultsecret default/vault': 'Suspended',
      'openbaoserver default/bao': 'Ready',
    },
    ['Secret one/common'],
  );
});

test('encryption at rest completes, and by then every hook has been compared', async () => {
  await encryption.settles('EncryptionCompleted', { ms: 240_000 });
  await fixture.holds('9-encrypted', { 'clusterencryption /cluster': 'EncryptionCompleted' });
  assert.equal([...fixture.compared].toSorted(), [...recorder.hooks].toSorted());
});

run();
