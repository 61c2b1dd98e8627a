import * as assert from 'uvu/assert';
import { HSM_DEVICES, HSM_POOLS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { ROUTES as TABLE } from '../../api/wire/routes.ts';
import { exchange } from '../../platform/http/client.ts';
import { eventually } from '../suite.ts';
import { hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('access');
const grant = (...access) => stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { access } });
const ROUTES = Object.values(TABLE)
  .filter(({ right }) => right !== 'none')
  .map(({ method, path, right }) => ({
    method: method.toUpperCase(),
    route: path.replace(':path', 'health').replace(':key', 'health'),
    right,
  }));

async function account(key, role) {
  const [namespace, name] = key.split('/');
  await stack.kubectl(`-n ${namespace} create serviceaccount ${name}`);
  if (role)
    await stack.kubectl(
      `-n hsm-secrets create rolebinding ${namespace}-${name} --clusterrole=${role} --serviceaccount=${namespace}:${name}`,
    );
  return stack.tokenOf(key);
}

test.before(async () => {
  for (const namespace of ['shop', 'shop2']) await stack.kubectl(`create namespace ${namespace}`);
  for (const path of ['shop/db', 'shop2/db', 'shared/db', 'shared', 'shared2/db', 'health'])
    await stack.store(path, { key: `${MARKER} ${path}` });
});

test('a namespace reads its own paths, and a prefix of another gains nothing', async () => {
  await stack.apply(
    hsmSecret('shop/db'),
    hsmSecret('shop/other', { hsmPath: 'shop2/db' }),
    hsmSecret('shop2/other', { hsmPath: 'shop/db' }),
  );
  await stack.holds('shop/db', { key: `${MARKER} shop/db` });
  for (const key of ['shop/other', 'shop2/other']) {
    assert.match(
      (await stack.reaches(key, 'PathNotGranted')).ready.message,
      'spec.access of HSMDevice hsm-secrets/dev',
    );
    assert.is(await stack.get(SECRETS, key), undefined);
  }
});

test('a grant takes effect at once, and so does its withdrawal, with no agent restarted', async () => {
  const [{ metadata }] = await stack.list(PODS, 'hsm-secrets');
  await stack.apply(
    ...['shared/db', 'shared', 'shared2/db'].map((hsmPath, at) => hsmSecret(`shop/granted-${at}`, { hsmPath })),
  );
  await stack.reaches('shop/granted-0', 'PathNotGranted');
  await grant({ namespaces: ['sh*p'], paths: ['shared/**'] });
  await stack.holds('shop/granted-0', { key: `${MARKER} shared/db` });
  for (const key of ['shop/granted-1', 'shop/granted-2']) await stack.reaches(key, 'PathNotGranted');

  await grant();
  await stack.reaches('shop/granted-0', 'PathNotGranted');
  await stack.apply(hsmSecret('hsm-secrets/witness', { hsmPath: 'shared/db' }));
  await stack.store('shared/db', { key: 'newer' });
  await stack.holds('hsm-secrets/witness', { key: 'newer' });
  await stack.holds('shop/granted-0', { key: `${MARKER} shared/db` });
  assert.equal(
    (await stack.list(PODS, 'hsm-secrets')).map((pod) => pod.metadata.uid),
    [metadata.uid],
  );
});

test("namespacePaths: false ends a namespace's right to its own paths", async () => {
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { namespacePaths: false } });
  await stack.reaches('shop/db', 'PathNotGranted');
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { namespacePaths: null } });
  await stack.reaches('shop/db', 'InSync');
});

test('every route refuses a caller with no token, a made-up one, or an account with no role', async () => {
  const roleless = await account('hsm-secrets/roleless');
  for (const { method, route } of ROUTES) {
    const statuses = [];
    for (const token of [null, 'made-up', roleless]) statuses.push((await stack.api(method, route, {}, token)).status);
    assert.equal(statuses, [401, 401, 403], `${method} ${route}`);
  }
});

test('only the health and sign-in routes are open', () => {
  assert.equal(
    Object.keys(TABLE).filter((name) => TABLE[name].right === 'none'),
    ['health', 'signIn', 'signInPerson'],
  );
});

test('each shipped role has its own rights and no more', async () => {
  for (const [role, rights] of Object.entries({
    reader: ['list', 'get'],
    writer: ['list', 'get', 'update', 'delete'],
  })) {
    const token = await account(`hsm-secrets/${role}`, `hsm-secrets-${role}`);
    for (const { method, route, right } of ROUTES) {
      const { status } = await stack.api(method, route, {}, token);
      assert.is(status === 403, !rights.includes(right), `${role}: ${method} ${route} gave ${status}`);
    }
  }
});

test("a caller of the API stays inside its namespace's fence, whatever its role", async () => {
  const token = await account('shop/admin', 'hsm-secrets-admin');
  const status = async (method, path) =>
    (await stack.api(method, `/hsm/secrets/${encodeURIComponent(path)}`, { data: { key: 'x' } }, token)).status;
  assert.equal((await stack.api('GET', '/hsm/secrets', undefined, token)).data.secrets, ['shop/db']);
  assert.equal(
    [await status('GET', 'shop/db'), await status('GET', 'shop2/db'), await status('PUT', 'shop/new')],
    [200, 403, 403],
  );
  for (const path of ['shop/../shop2/db', 'shop//db', 'shop/./db', '/token', 'shop/'])
    assert.is(await status('GET', path), 400, path);
  assert.is((await stack.api('POST', '/hsm/backup/identities', { recipients: [] }, token)).status, 403);
  await grant({ namespaces: ['shop'], paths: ['shop/*'], write: true });
  await eventually(async () => (await status('PUT', 'shop/new')) === 201);
});

test("upstream's token exchange gives a bearer that outlasts a restart of the hooks", async () => {
  const { token } = await stack.api('POST', '/auth/token', { k8s_token: stack.token }, null);
  stack.kill('hooks')();
  await eventually(async () => (await stack.api('GET', '/hsm/secrets', undefined, token)).status === 200);
  assert.is(
    (await stack.api('POST', '/auth/token', { k8s_token: 'made-up' }, null)).error.code,
    'TOKEN_GENERATION_FAILED',
  );
});

test('a hook refuses a caller without its token', async () => {
  const own = atob((await stack.get(SECRETS, 'hsm-secrets/hsm-secrets-hook-token')).data.token);
  for (const hook of ['hsmsecret', 'hsmdevice', 'hsmpool']) {
    const statuses = [];
    for (const token of ['', stack.token, own]) {
      const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
      statuses.push(
        (
          await exchange(new URL(`http://${stack.info.hooks}/hooks/${hook}/sync`), {
            method: 'POST',
            headers,
            body: '{}',
          })
        ).status,
      );
    }
    assert.equal(statuses, [401, 401, 400]);
  }
});

test("an agent refuses no token, another account's, and one for another audience", async () => {
  const [{ status }] = await stack.list(PODS, 'hsm-secrets');
  const audience = ['hsm.j5t.io/pool/hsm-secrets/dev'];
  const tokens = [
    '',
    await stack.tokenOf('hsm-secrets/kubectl-hsm', audience),
    await stack.tokenOf('hsm-secrets/hsm-secrets'),
    await stack.tokenOf('hsm-secrets/hsm-secrets', audience),
  ];
  const statuses = [];
  for (const token of tokens) statuses.push(await stack.callAgent(status.podIP, token));
  assert.equal(statuses, [401, 403, 401, 200]);
});

test('an agent may read its PIN and patch its own report, and nothing more', async () => {
  await stack.kubectl('-n hsm-secrets run bystander --image=localhost/none');
  const pod = (await stack.list(PODS, 'hsm-secrets')).find(({ metadata }) => metadata.name !== 'bystander');
  const asAgent = (args) =>
    stack.tryKubectl(`--kubeconfig=${stack.dir}/pods/${pod.metadata.uid}/kubeconfig -n hsm-secrets ${args}`);
  const annotate = (name) => `annotate --overwrite --dry-run=server pod ${name}`;
  for (const args of ['get secret hsm-pin', `${annotate(pod.metadata.name)} hsm.j5t.io/device-report={}`])
    assert.is((await asAgent(args)).errors, '');
  const refused = [
    'get secrets',
    'get secret hsm-secrets-hook-token',
    'annotate secret hsm-pin a=b',
    `${annotate('bystander')} hsm.j5t.io/device-report={}`,
    `${annotate(pod.metadata.name)} a=b`,
    `label pod ${pod.metadata.name} a=b`,
    `set image pod/${pod.metadata.name} agent=localhost/other`,
  ];
  for (const args of refused) assert.match((await asAgent(args)).errors, /forbidden/i, args);
});

test("a namespace's admin may write HSMSecrets and no HSMDevice, which works only in the operator's namespace", async () => {
  await stack.kubectl('-n shop create rolebinding owner --clusterrole=admin --user=owner');
  const may = async (resource) =>
    (await stack.tryKubectl(`auth can-i create ${resource} -n shop --as=owner`)).output.trim();
  assert.equal([await may('hsmsecrets'), await may('hsmdevices')], ['yes', 'no']);
  await stack.apply(hsmDevice('shop/stray'));
  await stack.reaches('shop/stray', 'NamespaceNotAllowed', HSM_DEVICES);
  assert.equal(await stack.list(PODS, 'shop'), []);
  await stack.deliver('shop/unaffected', { key: MARKER });
});

test('a pool that no HSMDevice owns is in Error', async () => {
  await stack.apply(manifest(HSM_POOLS, 'shop/ownerless', { spec: {} }));
  assert.is((await stack.reaches('shop/ownerless', 'DeviceNotFound', HSM_POOLS)).phase, 'Error');
});

run();
