// What needs a real API server, and nothing else of a stack.
import { generateKeyPairSync } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { bech32 } from '@scure/base';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { callerCheck } from '../../agent/server/caller.ts';
import { crdOf } from '../../api/kinds/crd.ts';
import { HSM_DEVICE_KIND } from '../../api/kinds/hsm-device.ts';
import { KubeObject } from '../../api/kube/object.ts';
import { CONFIG_MAPS, CRDS, HSM_DEVICES, pathOf, SECRETS, SERVICE_ACCOUNTS } from '../../api/kube/resource.ts';
import { accountSubject } from '../../api/names.ts';
import { checkMonitoring } from '../../cli/doctor/monitoring.ts';
import { startControlPlane } from '../../dev/control-plane.ts';
import { Credentials } from '../../dev/credentials.ts';
import { installKinds, installOperator } from '../../dev/install.ts';
import { kubeconfigPath } from '../../dev/layout.ts';
import { Processes } from '../../dev/processes.ts';
import { programPath } from '../../dev/programs.ts';
import { deviceController } from '../../hooks/controllers/hsmdevice/controller.ts';
import { loadCertificate } from '../../hooks/runtime/keys.ts';
import { exchange, networkCause } from '../../platform/http/client.ts';
import { close, listen, newApp, serverOf } from '../../platform/http/server.ts';
import { Kube } from '../../platform/kube/client.ts';
import { Watch, WATCH_TIMING } from '../../platform/kube/watch.ts';
import { packagePath } from '../../platform/package.ts';
import { manifestsIn } from '../../scripts/generate/manifests.ts';
import { succeed } from '../command.ts';
import { device, digest } from '../hooks/objects.ts';
import { eventually, fails, scratch, suite } from '../suite.ts';
import { helmPath } from '../tools.ts';
import { manifest } from './cluster.ts';

const test = suite('a real API server');
const dir = scratch();
const processes = new Processes(dir);
let cluster;

const OPERATOR = { namespace: 'hsm-secrets', name: 'hsm-secrets' };
const AGENT = { namespace: 'hsm-secrets', name: 'pico-hsm-agent' };
const kubeconfig = `--kubeconfig=${kubeconfigPath(dir)}`;
const kubectl = (...args) => succeed(programPath('kubectl'), [kubeconfig, `--cache-dir=${dir}/cache`, ...args]);
const put = ({ apiVersion, kind, ...rest }, plural = `${kind.toLowerCase()}s`, kube = cluster.kube) =>
  kube.request('APPLY', pathOf({ apiVersion, plural }, rest.metadata), KubeObject, { apiVersion, kind, ...rest });
const namespace = (name, more) => put({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, ...more } });

async function clientOf(account) {
  await cluster.kube.create(SERVICE_ACCOUNTS, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: account });
  const { KUBECONFIG } = cluster.actingAs(scratch(), await cluster.kube.tokenFor(account, {}));
  return new Kube({ kubeconfig: KUBECONFIG });
}

async function stop() {
  for (const name of ['kube-apiserver', 'etcd']) await processes.stop(name, 0);
}

test.before(async () => {
  for (const folder of ['run', 'log']) mkdirSync(join(dir, folder));
  // With an issuer that is not an https URL, it publishes no keys.
  cluster = await startControlPlane(dir, processes, undefined, {
    'service-account-issuer': 'kubernetes/serviceaccount',
  });
  await installOperator(dir);
});
test.after(stop);

/** A load balancer that can forget its connections without closing them. */
async function loadBalancer() {
  const pairs = [];
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(cluster.server).port), '127.0.0.1');
    for (const socket of [client, upstream]) socket.on('error', () => undefined);
    client.pipe(upstream).pipe(client);
    pairs.push([client, upstream]);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const url = `https://127.0.0.1:${server.address().port}`;
  return {
    kube: new Kube({ kubeconfig: new Credentials(dir).kubeconfig(join(dir, 'via'), url, { certificate: 'admin' }) }),
    connections: () => pairs.length,
    forget: () => pairs.flat().map((socket) => socket.unpipe()),
    close: () => [server.close(), ...pairs.flat().map((socket) => socket.destroy())],
  };
}

test('a watch is renewed on one connection, and outlives a silent one, all with one list', async () => {
  const balancer = await loadBalancer();
  const { kube } = balancer;
  const count = { request: 0, stream: 0 };
  for (const method of Object.keys(count))
    kube[method] = (...args) => (count[method]++, Kube.prototype[method].apply(kube, args));
  const options = { resource: CONFIG_MAPS, schema: KubeObject, namespace: 'default' };
  const watch = new Watch(kube, options, { ...WATCH_TIMING, watchSeconds: [3, 3], graceMs: 5000 });
  try {
    await eventually(() => count.stream >= 3);
    assert.is(balancer.connections(), 1);

    await Promise.all([1, 2, 3].map(() => kube.get(CONFIG_MAPS, { namespace: 'default', name: 'none' }, KubeObject)));
    balancer.forget();
    const before = count.stream;
    let streams;
    watch.subscribe(() => (streams ??= count.stream - before));
    await cluster.kube.create(CONFIG_MAPS, manifest(CONFIG_MAPS, 'default/unheard', {}));
    await eventually(() => watch.items.has('default/unheard'));
    assert.is(streams, 1, 'no idle connection, as dead as the first, is tried');
    assert.is(count.request, 1);
  } finally {
    watch.stop();
    balancer.close();
  }
});

const TRUST = { audience: 'pool', subjects: [accountSubject(OPERATOR)] };
const tokenOf = (account, audience = 'pool') => cluster.kube.tokenFor(account, { audiences: [audience] });

test('where it publishes no keys, an agent has tokens reviewed', async () => {
  const agent = await clientOf(AGENT);
  await fails(agent.request('GET', '/openid/v1/jwks', z.unknown()), 'NotFound');
  const check = callerCheck(agent, TRUST);
  const [token, another] = [await tokenOf(OPERATOR), await tokenOf(AGENT)];
  await check(token);
  await fails(check(another), 'Forbidden');
  await fails(check(await tokenOf(OPERATOR, 'other')), 'Unauthenticated');
  await fails(check(token.replace(/[^.]*$/, another.split('.')[2])), 'Unauthenticated');
});

test('an agent of another namespace that may not review tokens names a fix that works', async () => {
  await namespace('rack');
  const check = callerCheck(await clientOf({ ...AGENT, namespace: 'rack' }), TRUST);
  const token = await tokenOf(OPERATOR);
  await fails(check(token), 'KubernetesFailed', /system:serviceaccounts:NAMESPACE.*hsm-secrets-token-review/);
  await kubectl(
    'set',
    'subject',
    'clusterrolebinding',
    'hsm-secrets-token-review',
    '--group=system:serviceaccounts:rack',
  );
  await eventually(() => check(token).then(() => true));
});

test("agents of another namespace get the login for the operator's image, and the operator may write all they need", async () => {
  await namespace('rack');
  await kubectl(
    '-n=rack',
    'create',
    'rolebinding',
    'devices',
    '--clusterrole=hsm-secrets-devices',
    '--serviceaccount=hsm-secrets:hsm-secrets',
  );
  const login = (server) => ['--docker-username=user', `--docker-password=of-${server}`, `--docker-server=${server}`];
  for (const name of ['ours', 'other'])
    await kubectl('-n=hsm-secrets', 'create', 'secret', 'docker-registry', name, ...login(`${name}.example`));
  const imagePullSecrets = ['other', 'missing', 'ours'].map((name) => ({ name }));
  const install = { image: 'ours.example/hsm-secrets:1', imagePullSecrets, operator: OPERATOR };
  const operator = await clientOf(OPERATOR);
  const controller = deviceController({ kube: operator, pools: { namespaces: ['rack'] }, install, digest });
  const hsm = device('rack/nitrokey', { agent: { image: 'other.example/theirs' } });
  const { children } = controller.decide(await eventually(() => controller.fetch(hsm, [], new Date())));
  const stored = {};
  for (const child of children.filter(({ kind }) => kind !== 'HSMPool'))
    stored[child.kind] = await put(child, undefined, operator);
  const [{ name }] = stored.DaemonSet.spec.template.spec.imagePullSecrets;
  const { type, data } = await cluster.kube.get(SECRETS, { namespace: 'rack', name }, KubeObject);
  const { auths } = JSON.parse(atob(data['.dockerconfigjson']));
  assert.is(type, 'kubernetes.io/dockerconfigjson');
  assert.equal(
    Object.values(auths).map(({ password }) => password),
    ['of-ours.example'],
  );
});

test("the hooks' certificate is for the host of --hook-url, and a replica with the earlier host keeps its own", async () => {
  const operator = await clientOf(OPERATOR);
  const certificateFor = (host) => loadCertificate(operator, 'hsm-secrets', host);
  async function calledAs(servername, tls) {
    const server = await listen(
      serverOf(
        newApp().use((_request, response) => response.end('answered')),
        tls,
      ),
      '127.0.0.1:0',
    );
    const reply = exchange(new URL(`https://127.0.0.1:${server.address().port}`), {
      ca: tls.cert,
      servername,
      agent: false,
    });
    return reply.then(({ body }) => body, networkCause).finally(() => close(server));
  }
  const [first, second] = [await certificateFor('first.svc'), await certificateFor('second.svc')];
  assert.is(await calledAs('second.svc', first), 'ERR_TLS_CERT_ALTNAME_INVALID');
  assert.is(await calledAs('second.svc', second), 'answered');
  assert.is(await calledAs(undefined, await certificateFor('127.0.0.1')), 'answered');
  assert.equal([await certificateFor('first.svc'), await certificateFor('second.svc')], [first, second]);
});

/** Stand-ins for the Prometheus Operator's CRDs, which take any spec. */
async function installMonitoringKinds() {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const [group, versions] = ['monitoring.coreos.com', [{ name: 'v1', served: true, storage: true, schema }]];
  const kinds = { Prometheus: 'prometheuses', PodMonitor: 'podmonitors', PrometheusRule: 'prometheusrules' };
  for (const [kind, plural] of Object.entries(kinds)) {
    const spec = { group, versions, scope: 'Namespaced', names: { kind, plural } };
    await put({ apiVersion: CRDS.apiVersion, kind: CRDS.kind, metadata: { name: `${plural}.${group}` }, spec });
  }
  await kubectl('wait', 'customresourcedefinitions', '--all', '--for=condition=Established');
}

/** With the selectors that kube-prometheus-stack gives it. */
function prometheus(release, more) {
  const selector = { matchLabels: { release } };
  const spec = {
    podMonitorSelector: selector,
    podMonitorNamespaceSelector: {},
    ruleSelector: selector,
    ruleNamespaceSelector: {},
    ...more,
  };
  const metadata = { namespace: 'default', name: 'main' };
  return put({ apiVersion: 'monitoring.coreos.com/v1', kind: 'Prometheus', metadata, spec }, 'prometheuses');
}

test('doctor says whether a Prometheus selects the PodMonitor and the rules, and names a fix that works', async () => {
  const check = () => checkMonitoring(cluster.kube, 'hsm-secrets');
  const BOTH = /default.main selects the PodMonitor, and .* selects the PrometheusRule/;
  assert.match(await check(), 'no PodMonitor is installed');
  await installMonitoringKinds();
  await kubectl('apply', '--server-side', '-k', packagePath('config/monitoring'));
  assert.match(await check(), 'there is no Prometheus');
  await prometheus('kube-prometheus-stack');
  assert.match(await check(), BOTH);
  assert.match(await checkMonitoring(await clientOf(AGENT), 'hsm-secrets'), 'not checked');

  for (const more of [{}, { ruleNamespaceSelector: { matchLabels: { watched: 'yes' } } }]) {
    await prometheus('metrics', more);
    const { message } = await fails(check(), 'NotFound', 'no Prometheus selects');
    await kubectl(.../`kubectl (.*?)`/.exec(message)[1].split(' '));
    assert.match(await check(), BOTH);
  }
  await prometheus('metrics', { ruleSelector: undefined });
  await fails(check(), 'NotFound', 'set spec.ruleSelector of Prometheus default/main');
  await prometheus('metrics', { podMonitorNamespaceSelector: undefined });
  await fails(check(), 'NotFound', 'set spec.podMonitorNamespaceSelector');
  for (const [operator, values, selects] of [
    ['In', ['metrics'], true],
    ['In', ['other'], false],
    ['NotIn', ['metrics'], false],
    ['NotIn', ['other'], true],
    ['Exists', [], true],
    ['DoesNotExist', [], false],
  ]) {
    await prometheus('metrics', { ruleSelector: { matchExpressions: [{ key: 'release', operator, values }] } });
    assert.is(
      await check().then(
        () => true,
        () => false,
      ),
      selects,
      `${operator} ${values}`,
    );
  }
});

test('a recovery key that cannot be used is refused, unless the object already has it', async () => {
  const keyOf = (prefix, bytes) => bech32.encode(prefix, bech32.toWords(Buffer.alloc(bytes, 2)), false);
  const [classic, tagged, plugin] = [keyOf('age', 32), keyOf('age1tag', 33), keyOf('age1yubikey', 33)];
  const withKeys = (name, recoveryRecipients, more) =>
    put(manifest(HSM_DEVICES, `default/${name}`, { spec: { deviceType: 'Any', recoveryRecipients, ...more } }));
  const refused = (work) => work.then(assert.unreachable, ({ message }) => assert.match(message, 'use a whole key'));
  await installKinds(dir);
  await withKeys('good', [classic, tagged]);
  for (const bad of [plugin, classic.slice(0, -1), keyOf('age1pq', 1216)]) {
    await refused(withKeys('new', [bad]));
    await refused(withKeys('good', [classic, bad]));
  }

  const crd = crdOf(HSM_DEVICE_KIND);
  const lenient = structuredClone(crd);
  const { recoveryRecipients } = lenient.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
  delete recoveryRecipients['x-kubernetes-validations'];
  const useSchema = ({ spec }) => cluster.kube.patch(CRDS, { name: crd.metadata.name }, { spec });
  await useSchema(lenient);
  await eventually(() => withKeys('old', [plugin]));
  await useSchema(crd);
  await eventually.passes(() => refused(withKeys(`new-${Date.now()}`, [plugin])));
  await withKeys('old', [plugin], { history: 2 });
  await kubectl(
    'patch',
    'hsmdevice/old',
    '--subresource=status',
    '--type=merge',
    '-p={"status":{"observedGeneration":2}}',
  );
  await withKeys('old', [classic]);
  await refused(withKeys('old', [plugin]));
});

test('a status is one managed field, and a manifest that was saved with a status still applies', async () => {
  const saved = manifest(HSM_DEVICES, 'default/saved', { spec: { deviceType: 'Any' } });
  const [file, status] = [join(dir, 'saved.json'), { observedGeneration: 1 }];
  await installKinds(dir);
  await put(saved);
  await kubectl('patch', 'hsmdevice/saved', '--subresource=status', '--type=merge', `-p=${JSON.stringify({ status })}`);
  writeFileSync(file, JSON.stringify({ ...saved, status: { observedGeneration: 7 } }));
  await kubectl('apply', '--server-side', '-f', file);
  const stored = await cluster.kube.get(HSM_DEVICES, saved.metadata, z.any());
  const { fieldsV1 } = stored.metadata.managedFields.find(({ subresource }) => subresource === 'status');
  assert.equal([stored.status, fieldsV1], [status, { 'f:status': {} }]);
});

const helm = helmPath();
if (!helm) console.log("Skipped the chart's monitoring labels: helm is not on PATH, and there is no micromamba");
else
  test("the chart gives the labels that the cluster's Prometheus selects by, unless the user gives others", async () => {
    await installMonitoringKinds();
    await prometheus('found', { ruleSelector: { matchLabels: { role: 'alerts' } } });
    async function labelsWith(...flags) {
      const args = [
        'template',
        'hsm',
        packagePath('config/chart'),
        kubeconfig,
        '--dry-run=server',
        '--take-ownership',
        '--namespace=hsm-secrets',
      ];
      const { output } = await succeed(helm, [...args, '--set=monitoring.enabled=true', ...flags]);
      return manifestsIn(output)
        .filter(({ apiVersion }) => apiVersion.startsWith('monitoring.'))
        .map(({ metadata }) => metadata.labels);
    }
    assert.equal(await labelsWith(), [{ release: 'found' }, { release: 'kube-prometheus-stack', role: 'alerts' }]);
    assert.equal(await labelsWith('--set=monitoring.labels.release=mine'), [
      { release: 'mine' },
      { release: 'mine', role: 'alerts' },
    ]);
  });

test('once it has withdrawn a key, an agent that knew the key refuses its tokens', async () => {
  const issuer = { 'service-account-issuer': 'https://kubernetes.default.svc' };
  await stop();
  cluster = await startControlPlane(dir, processes, undefined, issuer);
  let [agent, ahead] = [await clientOf(AGENT), 0];
  const paths = new Set();
  const kube = { request: (...args) => (paths.add(args[1]), agent.request(...args)) };
  const check = callerCheck(kube, TRUST, () => Date.now() + ahead);
  const old = await tokenOf(OPERATOR);
  await check(old);

  await stop();
  ahead += 60_000;
  await check(old);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  writeFileSync(new Credentials(dir).path('sa.key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  cluster = await startControlPlane(dir, processes, undefined, issuer);
  agent = await clientOf(AGENT);
  ahead += 60_000;
  await eventually(() => fails(check(old), 'Unauthenticated'));
  await check(await tokenOf(OPERATOR));
  assert.equal([...paths], ['/openid/v1/jwks']);
});

test.run();
