import { randomBytes } from 'node:crypto';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { KubeObject } from '../../api/kube/object.ts';
import { EVENTS, HSM_DEVICES, HSM_POOLS, HSM_SECRETS, pathOf, SECRETS } from '../../api/kube/resource.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { Kube } from '../../platform/kube/client.ts';
import { Watch } from '../../platform/kube/watch.ts';
import { execute, plugin, succeed } from '../command.ts';
import { eventually } from '../suite.ts';

/** Values in tests carry this, and every stack is searched for it before it stops. */
export const MARKER = `marker${randomBytes(6).toString('hex')}`;

export const encoded = (values) =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]));

export const at = (key) => ({ namespace: key.split('/')[0], name: key.split('/')[1] });
export const manifest = ({ apiVersion, kind }, key, body, metadata) => ({
  apiVersion,
  kind,
  metadata: { ...at(key), ...metadata },
  ...body,
});
export const hsmSecret = (key, spec) => manifest(HSM_SECRETS, key, { spec: { hsmPath: key, ...spec } });
export const hsmDevice = (key, pkcs11, spec) =>
  manifest(HSM_DEVICES, key, {
    spec: {
      deviceType: 'SoftHSM',
      discovery: { slots: true },
      pkcs11: { libraryPath: softHsmModule(), pinSecret: { name: 'hsm-pin', key: 'pin' }, ...pkcs11 },
      ...spec,
    },
  });

/** What a test does to any cluster, as its admin. */
export class Cluster {
  patienceMs = 30_000;
  #watches = [];

  connect(dir, env) {
    this.dir = dir;
    this.env = { ...process.env, ...env, KUBECACHEDIR: `${dir}/kubectl-cache` };
    this.kube = new Kube({ kubeconfig: env.KUBECONFIG, fieldManager: 'test' });
    this.hsm = plugin([], { env: this.env, cwd: dir });
  }

  disconnect() {
    for (const watch of this.#watches) watch.stop();
  }

  kubectl = async (args, input) => (await succeed('kubectl', args.split(' '), { env: this.env, input })).output;
  tryKubectl = (args, input) => execute('kubectl', args.split(' '), { env: this.env, input });
  apply = (...items) => this.kubectl('apply -f -', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  get = (resource, key) => this.kube.get(resource, at(key), z.any());
  list = async (resource, namespace) =>
    (await this.kube.request('GET', pathOf(resource, { namespace }), z.any())).items;
  patch = (resource, key, patch) => this.kube.patch(resource, at(key), patch);
  delete = (resource, key) => this.kube.request('DELETE', pathOf(resource, at(key)), z.any());
  tokenOf = (account, audiences) => this.kube.tokenFor(at(account), { audiences });
  pool = async (device = 'dev') => (await this.get(HSM_POOLS, `hsm-secrets/${device}-pool`)).status;
  events = async (key) =>
    (await this.list(EVENTS, at(key).namespace)).filter(({ involvedObject }) => involvedObject.name === at(key).name);

  /** Waits for a `Ready` with this reason that describes the object as it is now. */
  reaches = (key, reason, resource = HSM_SECRETS) =>
    eventually(async () => {
      const { metadata, status } = await this.get(resource, key);
      const ready = status?.conditions?.find(({ type }) => type === 'Ready');
      assert.is(ready?.reason, reason, `${key} is ${ready?.reason}, not ${reason}: ${ready?.message}`);
      assert.is(status.observedGeneration, metadata.generation);
      return { ...status, ready };
    }, this.patienceMs);

  holds = (key, values) =>
    eventually(async () => {
      const secret = await this.get(SECRETS, key);
      assert.equal(secret?.data, encoded(values));
      return secret;
    }, this.patienceMs);

  gone = (resource, key) => eventually(async () => !(await this.get(resource, key)), this.patienceMs);

  /** Every state that a Secret is in from now on. A deletion is `undefined`. */
  async record(key) {
    const states = [];
    const { namespace, name } = at(key);
    const watch = new Watch(this.kube, {
      resource: SECRETS,
      schema: KubeObject,
      namespace,
      fieldSelector: `metadata.name=${name}`,
      onChange: (secret) => states.push(secret),
    });
    this.#watches.push(watch);
    await watch.synced;
    return states;
  }
}
