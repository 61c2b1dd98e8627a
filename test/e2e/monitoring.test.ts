import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { NEW_STATUS } from '../../api/kinds/kind.ts';
import { HSM_DEVICES, HSM_ISSUERS, HSM_POOLS, HSM_SECRETS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { freeAddress } from '../../dev/ports.ts';
import { exchange } from '../../platform/http/client.ts';
import { packagePath } from '../../platform/package.ts';
import { endingIn } from '../certificates.ts';
import { execute, succeed } from '../command.ts';
import { ALERTS, writeRules } from '../config/alerts.ts';
import { eventually } from '../suite.ts';
import { luaPath, prometheusPath, promtoolPath } from '../tools.ts';
import { hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('Prometheus and GitOps');
const tools = [luaPath(), prometheusPath(), promtoolPath()];
const [lua, prometheus, promtool] = tools;
let address;
let targets;

async function query(expression) {
  const reply = JSON.parse(
    (await exchange(new URL(`http://${address}/api/v1/query?query=${encodeURIComponent(expression)}`), {})).body,
  );
  assert.is(reply.status, 'success', reply.error);
  return reply.data.result;
}

function luaOf(value) {
  if (typeof value === 'string') return `[====[${value}]====]`;
  if (Array.isArray(value)) return `{${value.map(luaOf).join()}}`;
  return value instanceof Object
    ? `{${Object.entries(value)
        .map(([key, member]) => `[ ${luaOf(key)} ]=${luaOf(member)}`)
        .join()}}`
    : String(value ?? 'nil');
}

async function argoHealth(object) {
  const script = readFileSync(packagePath('config/gitops/argocd/health.lua'), 'utf8');
  return (
    await succeed(lua, ['-'], { input: `obj = ${luaOf(object)}\nio.write((function()\n${script}\nend)().status)` })
  ).output;
}

test.before(async () => {
  await stack.deliver('default/watched', { key: 'one' });
  await stack.store('default/watched', { key: MARKER });
  await stack.store('default/certificate', { 'tls.crt': await endingIn(90) });
  const issuer = manifest(HSM_ISSUERS, '/lab', { spec: { commonName: 'Lab', allow: [{ dnsNames: ['lab.example'] }] } });
  await stack.apply(hsmSecret('default/awaited'), issuer);
  await stack.hsm('backup first.age');
  address = await freeAddress();
  targets = [stack.info.metrics, `${(await stack.list(PODS, 'hsm-secrets'))[0].status.podIP}:9091`];
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [writeRules(stack.dir, (rule) => ({ ...rule, for: '1s' }))],
    scrape_configs: [{ job_name: 'hsm-secrets', static_configs: [{ targets }] }],
  };
  writeFileSync(join(stack.dir, 'prometheus.json'), JSON.stringify(config));
  stack.processes.start('prometheus', {
    command: prometheus,
    args: ['--config.file=prometheus.json', '--storage.tsdb.path=prometheus', `--web.listen-address=${address}`],
  });
});

test("promtool finds no fault in the hooks' or the agent's metrics", async () => {
  for (const target of targets) {
    const { code, errors } = await execute(promtool, ['check', 'metrics'], { input: await stack.metrics(target) });
    assert.is(code, 0, errors);
  }
});

test('every dashboard query has a result, and every alert names metrics that exist', async () => {
  const { panels } = JSON.parse(readFileSync(packagePath('config/monitoring/dashboard.json'), 'utf8'));
  const expressions = [
    ...panels.flatMap((panel) => panel.targets.map(({ expr }) => expr)),
    ...ALERTS.flatMap(({ expr }) => expr.match(/hsm_secrets_\w+/g)),
  ];
  for (const expression of expressions)
    await eventually.passes(async () => assert.ok((await query(expression)).length > 0, expression));
  assert.equal(
    (await query('hsm_secrets_delivery_delay_seconds_count')).map(({ value }) => value[1]),
    ['1'],
  );
});

test('series do not grow with healthy secrets', async () => {
  const series = async () =>
    (await stack.metrics())
      .split('\n')
      .filter((line) => line.startsWith('hsm_secrets_'))
      .map((line) => line.replace(/ \S+$/, ''));
  const before = await series();
  for (let number = 0; number < 5; number++) await stack.deliver(`default/healthy-${number}`, { key: MARKER });
  await eventually.passes(async () =>
    assert.equal(
      (await series()).filter((name) => !before.includes(name)),
      [],
    ),
  );
});

test("Argo CD's check, and the fields that Flux reads, tell the truth about real objects", async () => {
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/taken', {}));
  await stack.apply(hsmSecret('default/taken', { hsmPath: 'default/watched' }), hsmDevice('default/misplaced'));
  await stack.deliver('default/paused', { key: 'one' }, { autoSync: false });
  await stack.store('default/paused', { key: 'two' });
  const cases = [
    [HSM_SECRETS, 'default/watched', 'InSync', 'Healthy'],
    [HSM_SECRETS, 'default/awaited', 'PathNotFound', 'Progressing'],
    [HSM_SECRETS, 'default/taken', 'Conflict', 'Degraded'],
    [HSM_SECRETS, 'default/paused', 'Paused', 'Suspended'],
    [HSM_DEVICES, 'hsm-secrets/dev', 'Serving', 'Healthy'],
    [HSM_POOLS, 'hsm-secrets/dev-pool', 'Serving', 'Healthy'],
    [HSM_ISSUERS, '/lab', 'Signing', 'Healthy'],
    [HSM_DEVICES, 'default/misplaced', 'NamespaceNotAllowed', 'Degraded'],
  ];
  for (const [resource, key, reason, health] of cases) {
    const { conditions } = await stack.reaches(key, reason, resource);
    assert.is(await argoHealth(await stack.get(resource, key)), health, key);
    assert.is(
      conditions.some(({ type }) => type === 'Stalled'),
      reason === 'NamespaceNotAllowed',
    );
  }
  const unseen = JSON.parse(
    await stack.kubectl('create --dry-run=server -o json -f -', JSON.stringify(hsmSecret('default/new'))),
  );
  assert.equal([unseen.status, await argoHealth(unseen)], [NEW_STATUS, 'Progressing']);
});

test('a manifest does not drift, and its tracking labels are not copied to children', async () => {
  const tracking = {
    labels: { 'app.kubernetes.io/instance': 'tracked' },
    annotations: { 'argocd.argoproj.io/tracking-id': 'tracked' },
  };
  const inGit = JSON.stringify(
    manifest(HSM_SECRETS, 'default/from-git', { spec: { hsmPath: 'default/late' } }, tracking),
  );
  await stack.kubectl('apply --server-side -f -', inGit);
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { metadata: tracking });
  await stack.reaches('default/from-git', 'PathNotFound');
  await stack.store('default/late', { key: MARKER });
  await stack.reaches('default/from-git', 'InSync');
  assert.equal(
    JSON.parse(await stack.kubectl('apply --server-side --dry-run=server -o json -f -', inGit)),
    JSON.parse(await stack.kubectl('get hsmsecret from-git -o json')),
  );
  assert.equal((await stack.get(HSM_SECRETS, 'default/from-git')).spec, { hsmPath: 'default/late' });
  assert.not.match(await stack.kubectl('get secrets,daemonsets,hsmpools,roles -A -o json'), 'tracked');
});

test('unplugging a token fires an alert that names it, until it is back', async () => {
  const firing = async () =>
    (await query('ALERTS{alertname="HSMTokenMissing",alertstate="firing"}')).map(({ metric }) => metric.serial);
  assert.equal(await firing(), []);
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await eventually.passes(async () => assert.equal(await firing(), stack.serials));
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await eventually.passes(async () => assert.equal(await firing(), []));
  await stack.processes.stop('prometheus');
});

test.after(() => stack.processes?.stop('prometheus'));

run(tools.every(Boolean) ? undefined : 'it needs lua5.1, prometheus and promtool on PATH, or apt-get to fetch them');
