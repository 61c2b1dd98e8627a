import { mkdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import * as assert from 'uvu/assert';
import { DEPLOYMENTS, EVENTS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { flagsOf } from '../../dev/control-plane.ts';
import { shippedEngineFlags } from '../../dev/install.ts';
import { freeAddress } from '../../dev/ports.ts';
import { metacontrollerPath } from '../../dev/programs.ts';
import { packagePath } from '../../platform/package.ts';
import { read } from '../config/written.ts';
import { encoded, hsmSecret, manifest } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills with the operator', { nodes: 1, tokens: 1 });
const { alerts } = site;

/** The stack has no operator Pod, so this stands for a restart of one: the hooks first, as in the Pod. */
async function restartOperator() {
  const [engine, hooks] = [site.kill('engine'), site.processes.pidOf('hooks')];
  site.kill('hooks')();
  await eventually(() => ![undefined, hooks].includes(site.processes.pidOf('hooks')));
  await site.healthy();
  engine();
}

const versions = () =>
  Promise.all([...site.delivered.keys()].map(async (key) => (await site.get(SECRETS, key)).metadata.resourceVersion));

drill(['When something is wrong', 'HSMResourceNotReady'], async (page) => {
  await site.commit(hsmSecret('default/refused', { hsmPath: 'undelivered' }), site.stored.get('undelivered'));
  await site.reaches('default/refused', 'PathNotGranted');
  await alerts.fires('HSMResourceNotReady');
  await page.prints('kubectl hsm doctor', /FAIL {2}HSMSecrets.*spec\.access/s, { code: 4 });
  await page.prints('kubectl get hsm -A', /refused .*PathNotGranted/);
  await page.prints('kubectl describe', 'add it to spec.access', { more: 'hsmsecret refused' });
  await page.prints('kubectl hsm pool', 'Healthy');

  // The stack has no kubelet to serve logs, so these two are checked for what they select.
  page.says('kubectl -n hsm-secrets logs --prefix --tail=100 -l control-plane=controller-manager -c hooks');
  assert.match(read('config/base/deployment.yaml'), /control-plane: controller-manager.*name: hooks/s);
  page.says('kubectl -n hsm-secrets logs --prefix --tail=100 -l hsm.j5t.io/device=pico');
  assert.match(await site.kubectl('-n hsm-secrets get pods -l hsm.j5t.io/device=dev'), 'dev-discovery');

  await site.configure({ access: [{ namespaces: ['default'], paths: ['undelivered'] }] });
  await alerts.clears('HSMResourceNotReady');
  await page.run('kubectl hsm doctor');
});

drill(['HSMOperatorDown', 'HSMEngineSilent'], async (page) => {
  await alerts.clears('HSMOperatorDown');
  const [engine, hooks] = [site.kill('engine'), site.kill('hooks')];
  await alerts.fires('HSMOperatorDown');
  await page.run('kubectl -n hsm-secrets get pods');
  assert.match(read('config/monitoring/monitor.yaml'), 'name: hsm-secrets\n');
  hooks();
  await alerts.clears('HSMOperatorDown');

  await alerts.fires('HSMEngineSilent');
  page.says('No changes are being delivered');
  await site.secretsHold();
  await site.write('default/db', valueOf('while the engine is silent'));
  engine();
  await alerts.clears('HSMEngineSilent');
});

drill(['HSMHookErrors'], async (page) => {
  await alerts.clears('HSMHookErrors');
  const key = 'hsm-secrets/hsm-secrets-hook-token';
  await site.delete(SECRETS, key);
  await site.kube.create(
    SECRETS,
    manifest(SECRETS, key, { data: encoded({ token: 'a-token-that-the-hooks-never-read' }) }),
  );
  site.kill('engine')();
  await alerts.fires('HSMHookErrors');
  page.says('Their `SyncError` Events give the reason');
  await eventually(async () =>
    (await site.list(EVENTS)).some(({ reason, message }) => reason === 'SyncError' && message.includes('401')),
  );
  page.says('Code 401 means that Metacontroller has an outdated hook token: restart the operator');
  await restartOperator();
  await site.write('default/db', valueOf('with one token again'));
  await alerts.clears('HSMHookErrors');
});

drill(['HSMDeliverySlow'], async (page) => {
  const metrics = await freeAddress();
  async function startEngine(flags) {
    await site.processes.stop('tuned-engine');
    const addresses = { 'metrics-address': metrics, 'health-probe-bind-address': await freeAddress() };
    const args = [...shippedEngineFlags(), ...flagsOf({ ...addresses, ...flags })];
    const env = { KUBECONFIG: join(site.dir, 'pki/operator/kubeconfig') };
    site.processes.start('tuned-engine', { command: metacontrollerPath(), args, env, graceMs: 1000 });
    await site.write('default/db', valueOf(JSON.stringify(flags)));
    await site.secretsHold();
  }
  const names = Array.from({ length: 30 }, (_, at) => `default/reader-${at}`);
  async function change(text) {
    await site.write('default/shared', valueOf(text));
    for (const name of names) await site.holds(name, valueOf(text));
  }
  await site.apply(...names.map((name) => hsmSecret(name, { hsmPath: 'default/shared' })));
  await change('first');
  await alerts.clears('HSMDeliverySlow');

  const release = site.kill('engine');
  page.says('a shared Metacontroller makes five requests a second by default');
  await startEngine({ workers: 5, 'client-go-qps': 5, 'client-go-burst': 10 });
  await Promise.all([change('slowly'), alerts.fires('HSMDeliverySlow')]);
  const [{ status }] = await site.list(PODS, 'hsm-secrets');
  for (const [name, address] of Object.entries({
    hsm_secrets_pkcs11_duration_seconds: `${status.podIP}:9091`,
    workqueue_depth: metrics,
  })) {
    page.says(name);
    assert.ok((await site.metrics(address)).includes(name), name);
  }
  page.says('raise its `--workers`, `--client-go-qps` and `--client-go-burst`');
  await startEngine({ workers: 20, 'client-go-qps': 500, 'client-go-burst': 1000 });
  await change('quickly');
  await alerts.clears('HSMDeliverySlow');
  await site.kubectl(`delete hsmsecret --wait=false ${names.join(' ').replaceAll('default/', '')}`);
  await site.processes.stop('tuned-engine');
  release();
});

drill(["The operator's own Secrets"], async (page) => {
  const labels = { app: 'shop' };
  const containers = [{ name: 'shop', image: 'localhost/shop', envFrom: [{ secretRef: { name: 'db' } }] }];
  const spec = {
    replicas: 0,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };
  await site.apply(
    manifest(DEPLOYMENTS, 'default/shop', { spec }, { annotations: { 'hsm.j5t.io/auto-reload': 'true' } }),
  );
  const { token: session } = await site.api('POST', '/auth/token', { k8s_token: site.token });
  const checksum = async () => (await site.reaches('default/db', 'InSync')).secretChecksum;
  const before = await checksum();
  await site.assertSilent();

  page.says('delete it and restart the Deployment');
  for (const name of ['hsm-secrets-hook-token', 'hsm-secrets-digest-key', 'hsm-secrets-session-key']) {
    page.says(name);
    await site.delete(SECRETS, `hsm-secrets/${name}`);
  }
  await restartOperator();
  page.says('ends every session');
  assert.is((await site.api('GET', '/hsm/secrets', undefined, session)).status, 401);
  page.says('changes every digest and salted hash, and restarts no workload');
  await eventually(async () => (await checksum()) !== before);
  await site.assertSilent();
  assert.not.ok((await site.get(DEPLOYMENTS, 'default/shop')).spec.template.metadata.annotations);
});

// Both ends of this upgrade are this release; upgrade.test.ts starts from the last one.
drill(['upgrade or uninstall'], async (page) => {
  const folder = join(site.dir, 'operator');
  mkdirSync(folder);
  site.file(
    'operator/kustomization.yaml',
    JSON.stringify({ resources: [relative(folder, packagePath('config/default'))] }),
  );
  const before = await versions();
  page.says('Apply the new manifests with the new image');
  await site.kubectl(`apply -k ${folder}`);
  await restartOperator();
  await site.reconfigure({ agent: { image: 'localhost/hsm-secrets:next' } });
  await site.settled();
  page.says('A Secret is rewritten only if its content would differ');
  assert.equal(await versions(), before);

  const releases = [site.kill('engine'), site.kill('hooks')];
  await page.run("kubectl delete -k operator --selector='hsm.j5t.io/keep!=true'");
  page.says('This keeps the CRDs and the namespace, and therefore every HSMDevice, HSMSecret and Secret');
  await eventually(async () => !(await site.kubectl('get compositecontrollers -o name')));
  await site.secretsHold();
  await site.powerOff();
  for (const release of releases) release();
  await site.powerOn();
});

run();
