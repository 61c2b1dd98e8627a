// What only the real Metacontroller can show, started here with other flags than the local stack gives it.
import { spawn } from 'node:child_process';
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { COMPOSITE_CONTROLLERS, CONFIG_MAPS, LEASES, SECRETS } from '../../api/kube/resource.ts';
import { LAST_APPLIED } from '../../api/names.ts';
import { shippedEngineFlags } from '../../dev/install.ts';
import { metacontrollerPath } from '../../dev/programs.ts';
import { Informers } from '../../hooks/runtime/informers.ts';
import { followEngineLease } from '../../hooks/runtime/leader.ts';
import { NO_UPDATES } from '../../hooks/runtime/shared-engine.ts';
import { encoded, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('other Metacontrollers');
let engine, informers;

function startEngine(...flags) {
  engine?.kill('SIGKILL');
  const quiet = ['--metrics-address=127.0.0.1:0', '--health-probe-bind-address=127.0.0.1:0'];
  engine = spawn(metacontrollerPath(), [...shippedEngineFlags(), ...quiet, ...flags], {
    env: stack.env,
    stdio: 'ignore',
  });
}

test.before(() => void stack.kill('engine'));
test.after(() => (engine?.kill('SIGKILL'), informers?.stop()));

test('under dynamic apply, the copy of the values leaves the annotations, and no other is made', async () => {
  startEngine('--apply-strategy=dynamic-apply');
  assert.ok((await stack.deliver('default/before', { key: MARKER })).metadata.annotations[LAST_APPLIED]);
  const states = await stack.record('default/before');
  const childResources = [{ apiVersion: 'v1', resource: 'secrets', updateStrategy: { method: NO_UPDATES } }];
  await stack.patch(COMPOSITE_CONTROLLERS, '/hsm-secrets-hsmsecret', { spec: { childResources } });
  await eventually(() => !states.at(-1).metadata.annotations[LAST_APPLIED]);
  await stack.store('default/before', { other: 'changed' });
  await stack.holds('default/before', { other: 'changed' });
  await stack.patch(SECRETS, 'default/before', { data: encoded({ other: 'edited', foreign: '' }) });
  await stack.holds('default/before', { other: 'changed' });
  await stack.api('DELETE', '/hsm/secrets/default%2Fbefore');
  await stack.reaches('default/before', 'PathNotFound');
  assert.ok(states.every((secret) => Object.keys(secret.data).length > 0));
  assert.not.ok(states.at(-1).metadata.annotations[LAST_APPLIED]);

  const large = { key: 'x'.repeat(500_000) };
  await stack.deliver('default/large', large);
  await stack.apply(hsmSecret('default/large', { secretName: 'renamed' }));
  assert.not.ok((await stack.holds('default/renamed', large)).metadata.annotations[LAST_APPLIED]);
  await stack.gone(SECRETS, 'default/large');
  await stack.kubectl('delete hsmsecret large');
  await stack.gone(SECRETS, 'default/renamed');
});

test('a restore of etcd that is too quick for the Lease to lapse still restarts the engine', async () => {
  const lease = { namespace: 'hsm-secrets', name: 'hsm-secrets-engine' };
  const start = () =>
    startEngine(
      '--leader-election',
      `--leader-election-id=${lease.name}`,
      `--leader-election-namespace=${lease.namespace}`,
    );
  start();
  await stack.deliver('default/db', { key: 'old' });
  informers = new Informers(stack.kube);
  followEngineLease(stack.kube, informers, lease, 'no-pod');
  const [data, snapshot] = ['etcd', 'snapshot'].map((name) => join(stack.dir, name));
  process.kill(stack.processes.pidOf('etcd'), 'SIGSTOP');
  cpSync(data, snapshot, { recursive: true });
  process.kill(stack.processes.pidOf('etcd'), 'SIGCONT');
  for (let at = 0; at < 500; at++)
    await stack.kube.create(CONFIG_MAPS, manifest(CONFIG_MAPS, `default/later-${at}`, {}));
  await stack.deliver('default/db', { key: 'new' });
  const { resourceVersion } = (await stack.get(LEASES, 'hsm-secrets/hsm-secrets-engine')).metadata;
  await eventually(
    async () =>
      (await stack.get(LEASES, 'hsm-secrets/hsm-secrets-engine')).metadata.resourceVersion !== resourceVersion,
  );

  // Frozen, it cannot count the time that the restore takes on a busy machine.
  engine.kill('SIGSTOP');
  const releases = ['kube-apiserver', 'etcd'].map((name) => stack.kill(name));
  await eventually(() => !stack.processes.pidOf('etcd'));
  rmSync(data, { recursive: true });
  renameSync(snapshot, data);
  for (const release of releases) release();
  await eventually(
    async () => (await stack.get(LEASES, 'hsm-secrets/hsm-secrets-engine')).spec.holderIdentity === 'etcd-restored',
    120_000,
  );
  engine.kill('SIGCONT');
  await eventually(() => engine.exitCode !== null);
  start();
  await stack.holds('default/db', { key: 'new' });
  await stack.deliver('default/fresh', { key: 'fresh' });
});

run(metacontrollerPath() ? undefined : 'METACONTROLLER_BIN is not set');
