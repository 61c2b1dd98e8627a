// evanjarrett/hsm-secrets-operator on SoftHSM, with its defaults but without TLS. It listens on every interface and
// starts /usr/sbin/pcscd, so it runs in namespaces of its own, where a stand-in for pcscd only makes the socket's file.
import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { CRDS, HSM_DEVICES, HSM_SECRETS, pathOf, PODS, SECRETS } from '../../api/kube/resource.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import { ANNOTATION } from '../../api/names.ts';
import { flagsOf } from '../../dev/control-plane.ts';
import { createNodes } from '../../dev/install.ts';
import { DEV_PIN, initialiseToken, softHsmIn } from '../../dev/softhsm.ts';
import { exchange } from '../../platform/http/client.ts';
import { Job } from '../../platform/jobs/job.ts';
import { manifestsIn } from '../../scripts/generate/manifests.ts';
import { at, hsmDevice, manifest } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { Peer } from './contenders.ts';
import { Scale } from './scale.ts';

/** It sees no more than 100 objects. */
export const UPSTREAM_COUNT = 20;
const [OPERATOR, API] = ['default/upstream', 'http://127.0.0.1:8090/api/v1'];

class Upstream extends Peer {
  name = 'upstream';
  resource = HSM_SECRETS;
  parts = { manager: 'manager', agent: 'agent' };
  /** It looks every 30 s, so changes are spread over that time and not waited for one by one. */
  pollsEveryMs = 30_000;
  manifest = (key) => manifest(HSM_SECRETS, key, { spec: { parentRef: at(OPERATOR) } });
  seed = (key) => this.write(key, 'first');

  async start() {
    const { cluster, env } = await this.startCluster();
    for (const file of readdirSync(process.env.UPSTREAM_CRDS))
      for (const crd of manifestsIn(readFileSync(join(process.env.UPSTREAM_CRDS, file), 'utf8')))
        await this.kube.create(CRDS, crd);
    cluster.startControllers();
    await createNodes(this.dir, this.kube, 1);
    const token = softHsmIn(join(this.dir, 'token'));
    await initialiseToken(token, 'upstream');
    await this.kube.create(SECRETS, manifest(SECRETS, 'default/hsm-pin', { stringData: { pin: DEV_PIN } }));
    const discovery = { usb: [{ vendorId: '20a0', productId: '4230' }] };
    const device = hsmDevice('default/pico', { tokenLabel: 'upstream' }, { deviceType: 'PicoHSM', discovery });
    await eventually(() => this.kube.create(HSM_DEVICES, device));

    const own = {
      ...env,
      ...token.env,
      POD_NAMESPACE: 'default',
      OPERATOR_NAME: 'upstream',
      SERVICE_ACCOUNT_NAME: 'default',
    };
    const start = (mode, flags) =>
      this.processes.start(mode, { command: process.env.UPSTREAM_BIN, args: flagsOf({ mode, ...flags }), env: own });
    start('agent', { 'device-name': 'pico', 'pkcs11-library': token.library, 'token-label': 'upstream' });
    start('manager', { 'agent-tls-enabled': false, 'agent-image': 'none', 'discovery-image': 'none' });
    this.kubelet = new Job('standing in for a kubelet', 1000, () => this.#runPods());

    const k8sToken = await eventually(() => this.kube.tokenFor(at('default/default'), {}));
    this.bearer = (await eventually(() => this.#post('/auth/token', { k8s_token: k8sToken }), 120_000)).token;
    await eventually.passes(() => this.write('default/warm', 'up'), 300_000);
    await this.kubelet.stop();
  }

  /** Says that its Pods run here, and reports for its USB discovery, which finds no SoftHSM. */
  async #runPods() {
    const now = timestampOf(new Date());
    const found = { devicePath: '/dev/none', serialNumber: 'one', nodeName: 'node-1', lastSeen: now, available: true };
    const report = { hsmDeviceName: 'pico', reportingNode: 'node-1', discoveredDevices: [found], lastReportTime: now };
    const annotations = { [ANNOTATION.report]: JSON.stringify({ ...report, discoveryStatus: 'completed' }) };
    const status = { phase: 'Running', podIP: '127.0.0.1', conditions: [{ type: 'Ready', status: 'True' }] };
    for (const pod of await this.kube.list(PODS, z.any())) {
      if (pod.status.phase === 'Running') continue;
      await this.kube.patch(PODS, pod.metadata, { metadata: { annotations } });
      await this.kube.request('MERGE', `${pathOf(PODS, pod.metadata)}/status`, z.unknown(), { status });
    }
  }

  async #post(route, body) {
    const headers = { authorization: `Bearer ${this.bearer}`, 'content-type': 'application/json' };
    const reply = await exchange(new URL(API + route), { method: 'POST', headers, body: JSON.stringify(body) });
    if (reply.status >= 300) throw new Error(`upstream answered ${reply.status}: ${reply.body}`);
    return JSON.parse(reply.body);
  }

  write = (key, password) =>
    this.#post(`/hsm/secrets/${at(key).name}`, { data: { user: 'shop', host: 'db', password } });
}

const mounts = () => readlinkSync('/proc/self/ns/mnt');

/** Runs this file again in new namespaces, and gives its figures. */
export function measureUpstream(options) {
  const self = [
    process.execPath,
    '--import',
    import.meta.resolve('tsx'),
    import.meta.filename,
    JSON.stringify(options),
    mounts(),
  ];
  const { status, stdout } = spawnSync('unshare', ['--map-root-user', '--net', '--mount', ...self], {
    stdio: ['ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
  });
  if (status !== 0)
    throw new Error('upstream failed; see above. It needs unshare, ip, and the right to make namespaces');
  return JSON.parse(stdout);
}

if (process.argv[1] === import.meta.filename) {
  if ((process.argv[3] ?? mounts()) === mounts()) throw new Error('run it through npm run bench');
  execFileSync('ip', ['link', 'set', 'lo', 'up']);
  for (const folder of ['/run', '/usr/sbin']) execFileSync('mount', ['-t', 'tmpfs', 'tmpfs', folder]);
  execFileSync('mkdir', ['/run/lock']);
  writeFileSync('/usr/sbin/pcscd', '#!/bin/sh\n: >/run/pcscd/pcscd.comm\n', { mode: 0o755 });
  console.log(JSON.stringify(await new Scale(new Upstream(), JSON.parse(process.argv[2])).run()));
}
