// Each contender has a control plane of its own, and the same Secrets to deliver.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { COMPOSITE_CONTROLLERS, CRDS, HSM_SECRETS, SERVICE_ACCOUNTS } from '../../api/kube/resource.ts';
import { ENGINE_LABEL, OPERATOR_ACCOUNT, OPERATOR_NAMESPACE } from '../../api/names.ts';
import { flagsOf, startControlPlane } from '../../dev/control-plane.ts';
import { installKinds, shippedEngineFlags } from '../../dev/install.ts';
import { LONG_TOKEN_SECONDS } from '../../dev/pod-runner.ts';
import { freeAddress } from '../../dev/ports.ts';
import { Processes } from '../../dev/processes.ts';
import { metacontrollerPath } from '../../dev/programs.ts';
import { Pools } from '../../hooks/providers/hsm/pools.ts';
import { exchange } from '../../platform/http/client.ts';
import { manifestsIn } from '../../scripts/generate/manifests.ts';
import { at, encoded, hsmSecret, manifest } from '../e2e/cluster.ts';
import { Stack } from '../e2e/stack.ts';
import { eventually, scratch } from '../suite.ts';
import { Informers } from '../../hooks/runtime/informers.ts';

const BINDINGS = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
};

/** hsm-secrets, on the local stack with one SoftHSM token. */
export class Product {
  name = 'hsm-secrets';
  resource = HSM_SECRETS;
  parts = { engine: 'engine', hooks: 'hooks', agent: 'hsm-secrets.dev-discovery.node-1' };
  manifest = (key, path = key) => hsmSecret(key, { hsmPath: path });

  async start(layout) {
    this.stack = await new Stack().start(layout);
    ({ kube: this.kube, processes: this.processes, dir: this.dir } = this.stack);
    // The REST API limits its callers' rate, so this writes as the hooks do.
    this.informers = new Informers(this.kube);
    this.pools = new Pools(this.kube, this.informers, { namespace: OPERATOR_NAMESPACE, name: OPERATOR_ACCOUNT }, [
      OPERATOR_NAMESPACE,
    ]);
    await this.pools.ready();
    this.release = this.stack.kill('engine');
  }

  seed = (key) => this.write(key, 'first');

  async write(path, password) {
    const change = { kind: 'replace', data: encoded({ user: 'shop', host: 'db', password }) };
    await this.pools.choose(undefined).client.writes.write({ path, change }, { namespace: '' });
  }

  async tokenCalls() {
    const [{ status }] = this.pools.podsOf(at('hsm-secrets/dev'));
    const counts = (await this.stack.metrics(`${status.podIP}:9091`)).matchAll(
      /^hsm_secrets_pkcs11_duration_seconds_count.* (\d+)$/gm,
    );
    return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
  }

  agentReads = async () => Number(/^hsm_secrets_agent_reads_total (\d+)/m.exec(await this.stack.metrics())[1]);

  async stop() {
    this.informers?.stop();
    this.pools?.stop();
    await this.stack?.stop();
  }
}

/** An earlier hsm-secrets, run from the built checkout in RELEASE_BUILD. */
export class LastRelease extends Product {
  name = 'last release';

  start() {
    return super.start({ build: process.env.RELEASE_BUILD });
  }
}

/** Another program, on a bare control plane. */
export class Peer {
  async startCluster() {
    this.dir = scratch();
    this.processes = new Processes(this.dir);
    this.processes.note('supervisor', process.pid);
    const cluster = await startControlPlane(this.dir, this.processes);
    this.kube = cluster.kube;
    // As the product does, it shows a ServiceAccount's token. The admin's certificate would skip fairness and RBAC.
    const account = at('kube-system/peer');
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' };
    const subjects = [{ kind: 'ServiceAccount', ...account }];
    await eventually(() => this.kube.create(SERVICE_ACCOUNTS, manifest(SERVICE_ACCOUNTS, 'kube-system/peer')));
    await this.kube.create(BINDINGS, manifest(BINDINGS, '/peer', { roleRef, subjects }));
    const token = await this.kube.tokenFor(account, { expirationSeconds: LONG_TOKEN_SECONDS });
    return { cluster, env: cluster.actingAs(join(this.dir, 'pki/peer'), token) };
  }

  async stop() {
    this.processes.closed = true;
    await this.processes.stopAll();
  }
}

/** What reads from source.ts, and hears of a change by a patch of its object. */
class Patched extends Peer {
  seed = () => undefined;

  async start() {
    const { cluster, env } = await this.startCluster();
    for (const crd of this.crds()) await this.kube.create(CRDS, crd);
    await installKinds(this.dir);
    cluster.startControllers();
    const address = await freeAddress();
    this.source = `http://${address}`;
    const args = [
      '--import',
      import.meta.resolve('tsx'),
      join(import.meta.dirname, 'source.ts'),
      address.split(':')[1],
    ];
    this.processes.start('source', { command: process.execPath, args, env });
    await eventually(() => exchange(new URL(this.source), {}));
    await this.kube.create(...this.setup());
    const hold = join(this.dir, 'run/engine.hold');
    writeFileSync(hold, '');
    this.processes.start('engine', { ...(await this.launch()), env });
    this.release = () => rmSync(hold);
  }

  async write(key, password) {
    await exchange(new URL(`${this.source}/${key}`), { method: 'PUT', body: JSON.stringify(password) });
    this.waking = this.kube.patch(this.resource, at(key), { metadata: { annotations: { 'force-sync': password } } });
  }
}

/** A bare hook behind the same Metacontroller, with the same flags. */
export class Floor extends Patched {
  name = 'floor';
  resource = { apiVersion: 'bench.example/v1', kind: 'Floor', plural: 'floors' };
  parts = { engine: 'engine', hooks: 'source' };
  restarts = ['engine'];
  manifest = (key) => manifest(this.resource, key, { spec: {} });

  crds() {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v1', served: true, storage: true, subresources: { status: {} }, schema }];
    const spec = { group: 'bench.example', scope: 'Namespaced', names: { kind: 'Floor', plural: 'floors' }, versions };
    return [manifest(CRDS, '/floors.bench.example', { spec })];
  }

  setup() {
    const spec = {
      generateSelector: true,
      parentResource: { apiVersion: this.resource.apiVersion, resource: 'floors', ignoreStatusChanges: true },
      childResources: [{ apiVersion: 'v1', resource: 'secrets', updateStrategy: { method: 'InPlace' } }],
      hooks: { sync: { version: 'v2', webhook: { url: this.source } } },
    };
    return [
      COMPOSITE_CONTROLLERS,
      manifest(COMPOSITE_CONTROLLERS, '/floor', { spec }, { labels: { [ENGINE_LABEL]: 'hsm-secrets' } }),
    ];
  }

  async launch() {
    const addresses = { 'metrics-address': await freeAddress(), 'health-probe-bind-address': await freeAddress() };
    return { command: metacontrollerPath(), args: [...shippedEngineFlags(), ...flagsOf(addresses)], graceMs: 1000 };
  }
}

/** External Secrets Operator with its webhook provider: 16 workers, 2,000 QPS, Secrets cached, and every change forced. */
export class ExternalSecrets extends Patched {
  name = 'External Secrets';
  resource = { apiVersion: 'external-secrets.io/v1', kind: 'ExternalSecret', plural: 'externalsecrets' };
  parts = { controller: 'engine' };
  crds = () => manifestsIn(readFileSync(process.env.ESO_CRDS, 'utf8'));

  manifest = (key) =>
    manifest(this.resource, key, {
      spec: {
        secretStoreRef: { kind: 'ClusterSecretStore', name: 'source' },
        refreshInterval: '1h',
        dataFrom: [{ extract: { key } }],
      },
    });

  setup() {
    const store = { ...this.resource, kind: 'ClusterSecretStore', plural: 'clustersecretstores' };
    const webhook = { url: `${this.source}/{{ .remoteRef.key }}`, result: { jsonPath: '$' } };
    return [store, manifest(store, '/source', { spec: { provider: { webhook } } })];
  }

  async launch() {
    const addresses = { 'metrics-addr': await freeAddress(), 'live-addr': await freeAddress() };
    const tuned = { concurrent: 16, 'client-qps': 2000, 'client-burst': 4000, 'enable-secrets-caching': true };
    return { command: process.env.ESO_BIN, args: flagsOf({ ...addresses, ...tuned }), graceMs: 1000 };
  }
}
