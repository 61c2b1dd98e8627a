// A cluster's life, by the manual, under the real Flux and External Secrets. The stack has installed the operator itself.
import { dirname } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { DEPLOYMENTS, HSM_SECRETS, NAMESPACES, SECRETS } from '../../api/kube/resource.ts';
import { freeAddress } from '../../dev/ports.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { succeed } from '../command.ts';
import { hsmDevice, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually, scratch } from '../suite.ts';
import { sopsPath } from '../tools.ts';
import { GitServer } from './git-server.ts';
import { startPeer } from './peer.ts';

const NEEDS = ['FLUX_SOURCE_BIN', 'FLUX_KUSTOMIZE_BIN', 'FLUX_CRDS', 'ESO_BIN', 'ESO_CRDS'];
const { env } = process;
const { test, stack, run } = onStack('under Flux');
const kindOf = (apiVersion, kind, plural = `${kind.toLowerCase()}s`) => ({ apiVersion, kind, plural });
const REPOSITORIES = kindOf('source.toolkit.fluxcd.io/v1', 'GitRepository', 'gitrepositories');
const KUSTOMIZATIONS = kindOf('kustomize.toolkit.fluxcd.io/v1', 'Kustomization');
const EXTERNAL = kindOf('external-secrets.io/v1', 'ExternalSecret');
const [repository, stops, histories] = [new GitServer(), [], {}];
const NEW_PIN = `rotated-${MARKER}`;
let sopsKey;

const unplaced = (resource, name, body, metadata) =>
  manifest(resource, `/${name}`, body, { namespace: undefined, ...metadata });
const EXTERNAL_SECRET = unplaced(EXTERNAL, 'db', {
  spec: {
    secretStoreRef: { kind: 'ClusterSecretStore', name: 'old' },
    dataFrom: [{ extract: { key: 'db' } }],
    target: { template: { data: { url: 'postgres://{{ .user }}:{{ .password }}@db' } } },
  },
});

async function writeUnderSops(file, secret) {
  repository.write({ [file]: secret });
  const options = ['--age', await identityToRecipient(sopsKey), '--encrypted-regex', '^(data|stringData)$'];
  await succeed(sopsPath(), ['--encrypt', '--in-place', ...options, file], { cwd: repository.folder });
}
const writePin = (stringData) =>
  writeUnderSops('devices/pin.yaml', manifest(SECRETS, 'hsm-secrets/hsm-pin', { stringData }));

/** Commits, and waits until Flux has applied that, pruned, and found everything Ready. */
async function push() {
  const revision = repository.commit();
  for (const name of ['devices', 'shop'])
    await eventually.passes(async () => {
      const { status } = await stack.get(KUSTOMIZATIONS, `flux-system/${name}`);
      assert.is(status.lastAppliedRevision, `main@sha1:${revision}`, JSON.stringify(status.conditions));
    }, 120_000);
}

async function assertUndisturbed() {
  for (const states of Object.values(histories))
    for (const state of states)
      assert.equal([state?.metadata.uid, state?.data], [states[0].metadata.uid, states[0].data]);
  assert.is((await stack.list({ ...DEPLOYMENTS, plural: 'replicasets' }, 'shop')).length, 1);
}

test.before(async () => {
  sopsKey = await generateIdentity();
  await repository.start(`flux:${MARKER}`);
  await stack.kubectl(`apply --server-side -f ${env.FLUX_CRDS} -f ${env.ESO_CRDS}`);
  await stack.kubectl('wait crd --all --for=condition=Established');
  await stack.apply(manifest(NAMESPACES, '/flux-system'), manifest(NAMESPACES, '/shop'));
  const local = async (health) => ({ 'metrics-addr': await freeAddress(), [health]: await freeAddress() });
  const address = await freeAddress();
  const storage = { 'storage-path': scratch(), 'storage-addr': address, 'storage-adv-addr': address };
  stops.push(
    startPeer(stack, 'source', env.FLUX_SOURCE_BIN, { ...(await local('health-addr')), ...storage }),
    startPeer(stack, 'kustomize', env.FLUX_KUSTOMIZE_BIN, await local('health-addr')),
    startPeer(stack, 'eso', env.ESO_BIN, await local('live-addr')),
  );
});
test.after(() => [...stops, repository.stop].forEach((stop) => stop()));

test("Flux's own credentials come from a token at a laptop, and the operator then takes them over", async () => {
  await stack.store('flux-system/git', { username: 'flux', password: MARKER });
  await stack.store('flux-system/sops', { 'key.agekey': sopsKey });
  repository.write({
    'devices/git.yaml': hsmSecret('flux-system/git'),
    'devices/sops.yaml': hsmSecret('flux-system/sops'),
    'devices/device.yaml': hsmDevice('hsm-secrets/dev'),
  });
  await writePin({ pin: DEV_PIN });
  const [serial] = stack.serials;
  unplug(stack.dir, serial);
  await eventually(async () => (await stack.pool()).mirroring.missing.length > 0);
  for (const file of ['git', 'sops']) {
    const { output } = await stack.direct(serial)('render --adopt', { input: repository.read(`devices/${file}.yaml`) });
    await stack.kubectl('create -f -', output);
  }
  plug(stack.dir, serial, 1);

  const value = JSON.stringify({ user: 'shop', password: MARKER });
  const store = manifest(kindOf(EXTERNAL.apiVersion, 'ClusterSecretStore'), '/old', {
    spec: { provider: { fake: { data: [{ key: 'db', value }] } } },
  });
  const containers = [
    { name: 'app', image: 'localhost/app', envFrom: ['db', 'api'].map((name) => ({ secretRef: { name } })) },
  ];
  const spec = {
    replicas: 0,
    selector: { matchLabels: { app: 'a' } },
    template: { metadata: { labels: { app: 'a' } }, spec: { containers } },
  };
  repository.write({
    'shop/kustomization.yaml': { namespace: 'shop', resources: ['db.yaml', 'api.yaml', 'app.yaml'] },
    'shop/db.yaml': EXTERNAL_SECRET,
    'shop/app.yaml': unplaced(DEPLOYMENTS, 'app', { spec }, { annotations: { 'reloader.stakater.com/auto': 'true' } }),
  });
  await writeUnderSops('shop/api.yaml', unplaced(SECRETS, 'api', { stringData: { token: MARKER } }));
  const following = {
    sourceRef: { kind: REPOSITORIES.kind, name: 'git' },
    interval: '10m',
    retryInterval: '2s',
    prune: true,
    wait: true,
  };
  const decryption = { provider: 'sops', secretRef: { name: 'sops' } };
  await stack.kube.create(kindOf(store.apiVersion, store.kind), store);
  await stack.apply(
    manifest(REPOSITORIES, 'flux-system/git', {
      spec: { url: repository.url, ref: { branch: 'main' }, interval: '1s', secretRef: { name: 'git' } },
    }),
    ...['devices', 'shop'].map((path) =>
      manifest(KUSTOMIZATIONS, `flux-system/${path}`, { spec: { ...following, decryption, path } }),
    ),
  );
  await push();
  assert.is((await stack.get(SECRETS, 'flux-system/git')).metadata.ownerReferences[0].kind, 'HSMSecret');
  for (const key of ['shop/db', 'shop/api']) histories[key] = await stack.record(key);
});

test('one command and one commit cut over from External Secrets, SOPS and Reloader', async () => {
  const own = { SOPS_AGE_KEY: sopsKey, PATH: `${dirname(sopsPath())}:${stack.env.PATH}` };
  await stack.hsm(`convert -f ${repository.folder}/shop/db.yaml --path-prefix shop --dry-run`, { env: own });
  await stack.hsm(`convert -f ${repository.folder}/shop --path-prefix shop --values --in-place`, { env: own });
  await push();
  for (const key of Object.keys(histories)) await stack.reaches(key, 'InSync');
  await stack.gone(EXTERNAL, 'shop/db');
  await eventually(
    async () => (await stack.get(DEPLOYMENTS, 'shop/app')).metadata.annotations['hsm.j5t.io/reload-baseline'],
  );
  await assertUndisturbed();
});

test('two commits rotate the PIN', async () => {
  await writePin({ pin: NEW_PIN, 'old-pin': DEV_PIN });
  await push();
  await eventually(async () => !(await stack.get(SECRETS, 'hsm-secrets/hsm-pin')).data['old-pin']);
  await writePin({ pin: NEW_PIN });
  await push();
  await stack.deliver('default/after', { key: MARKER });
  unplug(stack.dir, stack.serials[0]);
  await eventually(async () => (await stack.pool()).mirroring.missing.length > 0);
  await stack.direct(stack.serials[0], NEW_PIN)('get default/after');
  plug(stack.dir, stack.serials[0], 1);
  await assertUndisturbed();
});

test('two commits lead back out', async () => {
  const ours = parse(repository.read('shop/db.yaml'));
  repository.write({ 'shop/db.yaml': { ...ours, spec: { ...ours.spec, target: { policy: 'Kept' } } } });
  await push();
  repository.write({ 'shop/db.yaml': EXTERNAL_SECRET });
  await push();
  await stack.gone(HSM_SECRETS, 'shop/db');
  await eventually(
    async () => (await stack.get(SECRETS, 'shop/db')).metadata.ownerReferences[0].kind === EXTERNAL.kind,
  );
  await assertUndisturbed();
});

run(NEEDS.every((name) => env[name]) ? undefined : `it needs ${NEEDS.join(', ')}`);
