import * as assert from 'uvu/assert';
import * as z from 'zod';
import {
  CLUSTER_HSM_SECRETS,
  CRDS,
  DAEMON_SETS,
  DEPLOYMENTS,
  pathOf,
  ROLLOUTS,
  SECRETS,
  STATEFUL_SETS,
} from '../../api/kube/resource.ts';
import { Watch } from '../../platform/kube/watch.ts';
import { eventually } from '../suite.ts';
import { encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('restarts');
const LONG = `${'long-name.'.repeat(25)}end`;
const OPT_IN = { annotations: { 'hsm.j5t.io/auto-reload': 'true' } };
const app = (more) => ({ name: 'app', image: 'localhost/app', ...more });
const fromSecret = (name) => ({ containers: [app({ envFrom: [{ secretRef: { name } }] })] });

/** Each reads the path default/app in another way. */
const WORKLOADS = {
  env: [
    DEPLOYMENTS,
    { containers: [app({ env: [{ name: 'KEY', valueFrom: { secretKeyRef: { name: 'app', key: 'key' } } }] })] },
  ],
  'env-from': [STATEFUL_SETS, fromSecret(LONG)],
  volume: [
    DAEMON_SETS,
    { nodeSelector: { none: 'none' }, containers: [app()], volumes: [{ name: 'v', secret: { secretName: 'app' } }] },
  ],
  projected: [
    DEPLOYMENTS,
    { containers: [app()], volumes: [{ name: 'v', projected: { sources: [{ configMap: { name: 'app-config' } }] } }] },
  ],
  init: [DEPLOYMENTS, { containers: [app({ name: 'main' })], initContainers: fromSecret('cluster-wide').containers }],
  rollout: [ROLLOUTS, fromSecret('app')],
};
const BYSTANDERS = { 'opted-out': [DEPLOYMENTS, fromSecret('app'), {}], unrelated: [DEPLOYMENTS, fromSecret('other')] };

function create(name, [resource, pod, metadata = OPT_IN]) {
  const spec = {
    ...(resource !== DAEMON_SETS && { replicas: 0 }),
    selector: { matchLabels: { name } },
    template: { metadata: { labels: { name } }, spec: pod },
  };
  return stack.kube.request(
    'POST',
    pathOf(resource, { namespace: 'default' }),
    z.any(),
    manifest(resource, `default/${name}`, { spec }, metadata),
  );
}

const all = () =>
  Promise.all(
    Object.entries({ ...WORKLOADS, ...BYSTANDERS }).map(([name, [resource]]) => stack.get(resource, `default/${name}`)),
  );
const restartEvents = async () =>
  Promise.all(
    Object.keys({ ...WORKLOADS, ...BYSTANDERS }).map(
      async (name) => (await stack.events(`default/${name}`)).filter(({ reason }) => reason === 'Restarting').length,
    ),
  );
const stampOf = ({ spec }) => spec.template.metadata.annotations?.['hsm.j5t.io/restart'];
const stamps = async () => (await all()).map(stampOf);

/** By workload, every stamp that its Pod template has had. An Event can be lost, and a watch misses no change. */
const history = new Map(Object.keys({ ...WORKLOADS, ...BYSTANDERS }).map((name) => [name, []]));
const watches = [];
async function recordStamps() {
  for (const resource of [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, ROLLOUTS]) {
    const onChange = (current, previous) => {
      const stamp = current && stampOf(current);
      if (stamp !== (previous && stampOf(previous))) history.get((current ?? previous).metadata.name).push(stamp);
    };
    watches.push(new Watch(stack.kube, { resource, schema: z.any(), namespace: 'default', onChange }));
  }
  await Promise.all(watches.map(({ synced }) => synced));
}

/** Each user has been restarted exactly this often, and still has once the operator has gone quiet. */
async function restarted(times) {
  const expected = [...Object.keys(WORKLOADS).map(() => times), 0, 0];
  const counts = () => [...history.values()].map(({ length }) => length);
  await eventually(() => counts().every((count, at) => count >= expected[at]));
  await stack.assertSilent();
  assert.equal(counts(), expected);
  assert.equal(await restartEvents(), expected);
}

test.after(() => watches.forEach((watch) => watch.stop()));
test.before(async () => {
  // Only the kind: Argo's own controller does not run here.
  const version = {
    name: 'v1alpha1',
    served: true,
    storage: true,
    schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
  };
  const spec = {
    group: 'argoproj.io',
    scope: 'Namespaced',
    names: { kind: 'Rollout', plural: 'rollouts' },
    versions: [version],
  };
  await stack.apply(manifest(CRDS, '/rollouts.argoproj.io', { spec }));
  await stack.kubectl('wait crd/rollouts.argoproj.io --for=condition=Established');
  const [hooks, engine] = [stack.kill('hooks'), stack.kill('engine')];
  hooks();
  await eventually(() => stack.kubectl('get decoratorcontroller hsm-secrets-restart-rollouts'));
  engine();
  await recordStamps();

  await stack.deliver('default/app', { key: MARKER });
  await stack.deliver('default/other', { key: MARKER });
  const cluster = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'default' } },
    hsmPath: 'default/app',
  };
  await stack.apply(
    hsmSecret('default/long', { hsmPath: 'default/app', secretName: LONG }),
    hsmSecret('default/app-config', {
      hsmPath: 'default/app',
      template: { data: { size: '{{ .key | len }}' } },
      target: { kind: 'ConfigMap' },
    }),
    manifest(CLUSTER_HSM_SECRETS, '/cluster-wide', { spec: cluster }),
  );
  for (const [name, workload] of Object.entries({ ...WORKLOADS, ...BYSTANDERS })) await create(name, workload);
});

test('opting in restarts nothing', async () => {
  await eventually(
    async () =>
      (await all()).filter(({ metadata }) => metadata.annotations?.['hsm.j5t.io/reload-baseline']?.includes('hmac'))
        .length === 7,
  );
  await stack.assertSilent();
  assert.equal((await stamps()).filter(Boolean), []);
});

test('a burst of changes restarts each user once, with the last value, however it reads the data', async () => {
  for (const key of ['1', '22', '333']) {
    await stack.store('default/app', { key });
    await stack.holds('default/app', { key });
  }
  await restarted(1);
  assert.is((await stamps()).filter(Boolean).length, 6);
});

test('a repair, a resync, a version with the same data, and restarts of the operator restart nothing', async () => {
  await stack.patch(SECRETS, 'default/app', { data: encoded({ key: 'edited' }) });
  await stack.holds('default/app', { key: '333' });
  await stack.kubectl('annotate hsmsecret app hsm.j5t.io/force-sync=now');
  await stack.api('PATCH', '/hsm/secrets/default%2Fapp', { data: { key: '333' }, metadata: { description: 'new' } });
  // A new key changes every digest.
  await stack.delete(SECRETS, 'hsm-secrets/hsm-secrets-digest-key');
  const { secretChecksum } = await stack.reaches('default/app', 'InSync');
  for (const name of ['hooks', 'engine', 'hsm-secrets.dev-discovery.node-1']) stack.kill(name)();
  await eventually(
    async () => (await stack.reaches('default/app', 'InSync')).secretChecksum !== secretChecksum,
    60_000,
  );
  await restarted(1);
});

test('a change whose restart was due when the hooks died still restarts, once', async () => {
  await stack.store('default/app', { key: '4444' });
  await stack.holds('default/app', { key: '4444' });
  stack.kill('hooks')();
  await restarted(2);
});

run();
