// No peer's controller runs here: its Secrets are made as it leaves them, and its kind is only a CRD.
import * as assert from 'uvu/assert';
import {
  CONFIG_MAPS,
  CRDS,
  DEPLOYMENTS,
  HSM_DEVICES,
  HSM_SECRETS,
  pathOf,
  SECRETS,
  STATEFUL_SETS,
} from '../../api/kube/resource.ts';
import { eventually } from '../suite.ts';
import { at, encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('switching from other operators');
const EXTERNAL = { apiVersion: 'external-secrets.io/v1', kind: 'ExternalSecret', plural: 'externalsecrets' };
const ALL = { 'hsm.j5t.io/auto-reload': 'all' };

function workload(resource, name, pod, { annotations, ofPods, ...spec }) {
  const containers = [{ name: 'app', image: 'localhost/app', envFrom: pod }];
  const template = { metadata: { labels: { name }, annotations: ofPods }, spec: { containers } };
  return manifest(
    resource,
    `default/${name}`,
    { spec: { replicas: 0, selector: { matchLabels: { name } }, template, ...spec } },
    { annotations },
  );
}
const create = (resource, key, body, metadata) => stack.kube.create(resource, manifest(resource, key, body, metadata));
const annotationsOf = async (key, resource = DEPLOYMENTS) =>
  (await stack.get(resource, key)).metadata.annotations ?? {};
const stampOf = async (key) =>
  (await stack.get(DEPLOYMENTS, key)).spec.template.metadata.annotations?.['hsm.j5t.io/restart'];
const isWatched = (key, resource) =>
  eventually(async () => (await annotationsOf(key, resource))['hsm.j5t.io/reload-baseline']);
const reasonsFor = async (key) =>
  (await stack.events(key)).map(({ reason }) => reason).filter((reason) => reason.startsWith('Restart'));

async function deliveredByPeer(key, spec, values, body) {
  const peer = manifest(EXTERNAL, key, {
    spec: { secretStoreRef: { kind: 'ClusterSecretStore', name: 'old' }, ...spec },
  });
  await stack.apply(peer);
  const { uid } = (await stack.get(EXTERNAL, key)).metadata;
  const ownerReferences = [
    { apiVersion: EXTERNAL.apiVersion, kind: EXTERNAL.kind, name: at(key).name, uid, controller: true },
  ];
  await create(SECRETS, key, { data: encoded(values), ...body }, { labels: { team: 'till' }, ownerReferences });
  return JSON.stringify(peer);
}

test.before(async () => {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const names = { kind: EXTERNAL.kind, plural: EXTERNAL.plural };
  const spec = {
    group: 'external-secrets.io',
    scope: 'Namespaced',
    names,
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  };
  await stack.apply(manifest(CRDS, '/externalsecrets.external-secrets.io', { spec }));
  await stack.kubectl('wait crd/externalsecrets.external-secrets.io --for=condition=Established');
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { access: [{ namespaces: ['default'], paths: ['default/**'], write: true }] },
  });
});

test.alongside("a peer's Secret is taken over as it is, even if the peer's object goes first", async () => {
  const [key, type] = ['default/db', 'kubernetes.io/basic-auth'];
  const data = { username: '{{ .db_user }}', password: 'x:{{ .db_pw }}' };
  const dataFrom = [{ extract: { key: 'db' }, rewrite: [{ regexp: { source: '(.*)', target: 'db_$1' } }] }];
  const values = { username: 'shop', password: `x:${MARKER}` };
  const input = await deliveredByPeer(key, { target: { template: { type, data } }, dataFrom }, values, { type });
  await stack.apply(workload(DEPLOYMENTS, 'user', [{ secretRef: { name: 'db' } }], { annotations: ALL }));
  await isWatched('default/user');
  const states = await stack.record(key);

  const dry = await stack.hsm('convert -f - --path-prefix default --dry-run', { input });
  assert.is(dry.output, 'to store default/db: user, pw\nsame     default/db: password, username\n');
  await stack.hsm.refused('get default/db', 3, 'no secret');
  assert.is(states.length, 1);

  const { output, errors } = await stack.hsm('convert -f - --path-prefix default --values', { input });
  assert.not.match(output + errors, MARKER);
  await stack.kubectl('delete externalsecret db');
  await stack.kubectl('apply -f -', output);
  await stack.reaches(key, 'InSync');
  const essenceOf = (state) => [state?.metadata.uid, state?.type, state?.data, state?.metadata.labels.team];
  for (const state of states) assert.equal(essenceOf(state), essenceOf(states[0]));
  assert.equal(
    (await stack.get(SECRETS, key)).metadata.ownerReferences.map(({ kind }) => kind),
    ['HSMSecret'],
  );

  await stack.store(key, { user: 'shop', pw: 'new' });
  await eventually(() => stampOf('default/user'));
  await eventually.passes(async () => assert.equal(await reasonsFor('default/user'), ['Restarting']));
});

test.alongside('a Secret that would change is not taken over, until it may be overwritten', async () => {
  const key = 'default/api';
  const input = await deliveredByPeer(key, { dataFrom: [{ extract: { key } }] }, { token: MARKER });
  await stack.store(key, { token: 'other' });
  await stack.hsm.refused('convert -f - --values', 1, '"token" would be changed', { input });
  await stack.apply(hsmSecret(key));
  assert.match((await stack.reaches(key, 'Conflict')).ready.message, 'hsm.j5t.io/take-over');
  await stack.kubectl('annotate secret api hsm.j5t.io/take-over=true');
  await eventually.passes(async () =>
    assert.match((await stack.reaches(key, 'Conflict')).ready.message, '"token" would be changed'),
  );
  await stack.holds(key, { token: MARKER });
  await stack.kubectl('annotate secret api hsm.j5t.io/adopt=true');
  await stack.holds(key, { token: 'other' });
});

test.alongside("a ConfigMap's template is followed, from before it exists", async () => {
  const key = 'default/config';
  await stack.store(key, { all: '{"port": 5432}' });
  await stack.apply(
    hsmSecret(key, {
      hsmPath: undefined,
      sources: [{ path: key, spread: ['all'] }],
      template: { from: [{ configMap: 'templates' }] },
    }),
  );
  await stack.reaches(key, 'TemplateFailed');
  await create(CONFIG_MAPS, 'default/templates', { data: { url: 'db:{{ .port }}' } });
  await stack.holds(key, { url: 'db:5432' });
  await stack.patch(CONFIG_MAPS, 'default/templates', { data: { url: 'other:{{ .port }}' } });
  await stack.holds(key, { url: 'other:5432' });
});

test.alongside(
  'a Secret that is delivered once is renewed by another, pushed back, and outlives its HSMSecret',
  async () => {
    const key = 'default/tls';
    await stack.store(key, { crt: 'first' });
    await stack.apply(hsmSecret(key, { target: { policy: 'Once' }, pushBack: true }));
    await stack.holds(key, { crt: 'first' });
    await stack.patch(SECRETS, key, { data: encoded({ crt: 'renewed' }) });
    await eventually(async () => (await stack.hsm('get default/tls --key crt')).output === 'renewed\n');
    await stack.reaches(key, 'HandedOver');
    await stack.delete(HSM_SECRETS, key);
    assert.not.ok((await stack.holds(key, { crt: 'renewed' })).metadata.ownerReferences);
  },
);

test.alongside("someone else's Secret is neither pushed nor taken without its consent", async () => {
  await create(SECRETS, 'default/private', { data: encoded({ k: MARKER }) });
  await stack.apply(hsmSecret('default/private', { target: { policy: 'Once' }, pushBack: true }));
  await stack.reaches('default/private', 'Conflict');
  await stack.store('default/private', { k: 'other' });
  await stack.patch(HSM_SECRETS, 'default/private', { spec: { target: null, pushBack: null } });
  assert.match((await stack.reaches('default/private', 'Conflict')).ready.message, 'belongs to someone else');
  await stack.holds('default/private', { k: MARKER });
  assert.not.ok((await annotationsOf('default/private', SECRETS))['hsm.j5t.io/push']);
});

test.alongside(
  "anyone's ConfigMap restarts a workload whose Pod template opts in, and OnDelete gets a warning",
  async () => {
    await create(CONFIG_MAPS, 'default/settings', { data: { a: '1' } });
    const uses = [{ configMapRef: { name: 'settings' } }];
    await stack.apply(
      workload(DEPLOYMENTS, 'by-template', uses, { ofPods: ALL }),
      workload(STATEFUL_SETS, 'on-delete', uses, { annotations: ALL, updateStrategy: { type: 'OnDelete' } }),
    );
    await Promise.all([isWatched('default/by-template'), isWatched('default/on-delete', STATEFUL_SETS)]);
    await stack.patch(CONFIG_MAPS, 'default/settings', { data: { a: '2' } });
    await eventually(() => stampOf('default/by-template'));
    await eventually.passes(async () => assert.equal(await reasonsFor('default/on-delete'), ['RestartNeeded']));
  },
);

test.alongside('a workload that is replaced just before or after its restart still gets it', async () => {
  const key = 'default/replaced';
  await create(SECRETS, key, { data: encoded({ k: '1' }) });
  const object = workload(DEPLOYMENTS, 'replaced', [{ secretRef: { name: 'replaced' } }], { annotations: ALL });
  // Without --raw, kubectl adds the version that it has just read, and fails if the operator writes in between.
  const replace = () => stack.kubectl(`replace --raw ${pathOf(DEPLOYMENTS, at(key))} -f -`, JSON.stringify(object));
  await stack.apply(object);
  await isWatched(key);
  await stack.patch(SECRETS, key, { data: encoded({ k: '2' }) });
  await eventually(async () => (await annotationsOf(key))['hsm.j5t.io/reload-pending']);
  await replace();
  const stamp = await eventually(() => stampOf(key));
  await replace();
  await eventually(async () => (await stampOf(key)) === stamp);
});

test.alongside('an HSMSecret that is deleted and made again with new data restarts its user', async () => {
  const key = 'default/again';
  await stack.deliver(key, { k: '1' });
  await stack.apply(
    workload(DEPLOYMENTS, 'again', [{ secretRef: { name: 'again' } }], {
      annotations: { 'hsm.j5t.io/auto-reload': 'true' },
    }),
  );
  await isWatched(key);
  await stack.delete(HSM_SECRETS, key);
  await stack.gone(SECRETS, key);
  await stack.deliver(key, { k: '2' });
  await eventually(() => stampOf(key));
});

test.alongside('the default path, and seal in a namespace with no HSMDevice, give the right advice', async () => {
  await stack.apply(hsmSecret('default/bare', { hsmPath: undefined }));
  assert.match(
    (await stack.reaches('default/bare', 'PathNotGranted')).ready.message,
    /^spec.hsmPath is not set.*"default\/bare"/,
  );
  const input = JSON.stringify({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'sealed' },
    stringData: { k: MARKER },
  });
  await stack.kubectl('apply -f -', (await eventually(() => stack.hsm('seal -n default', { input }))).output);
  await stack.holds('default/sealed', { k: MARKER });
});

test('a change of metadata and a restart of the hooks restart nothing', async () => {
  const stamp = await stampOf('default/by-template');
  await stack.kubectl('label configmap settings a=b');
  stack.kill('hooks')();
  await eventually.passes(() => stack.deliver('default/probe', { k: '1' }));
  await stack.assertSilent();
  assert.is(await stampOf('default/by-template'), stamp);
});

run();
