import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { CLUSTER_ENCRYPTIONS, HSM_DEVICES, PODS, SECRETS } from '../../api/kube/resource.ts';
import { DEFAULT_ENCRYPTION_DIR, DEFAULT_PIN_FILE } from '../../api/names.ts';
import { commandPath } from '../../dev/layout.ts';
import { Node } from '../agent/kms-plugin/node.ts';
import { execute, succeed } from '../command.ts';
import { PIN } from '../devices/pico-card.ts';
import { nodesIn, pcscdViews } from '../devices/usb-nodes.ts';
import { encoded, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { eventually, suite } from '../suite.ts';
import { cluster, dir, onNode, overlay, restart } from './cluster.ts';
import { STATIC_PODS } from './node.ts';
import { AUTH, REGISTRY, startRegistry } from './registry.ts';
import { chip, nodeAt, UsbCard } from './usb-card.ts';

const test = suite(`${chip.name} in a real Pod, with a private image`);
const [DEVICE, USB] = ['hsm-secrets/pico', '/dev/bus/usb'];
const REPOSITORY = `${REGISTRY}/team/hsm-secrets`;
const MANIFEST = join(STATIC_PODS, 'hsm-secrets-kms.yaml');
const soon = (check) => eventually(check, cluster.patienceMs);
soon.passes = (check) => eventually.passes(check, cluster.patienceMs);
const card = new UsbCard();
const node = Object.assign(new Node(), { dir: DEFAULT_ENCRYPTION_DIR, pinFile: DEFAULT_PIN_FILE });
let stopRegistry, steps;

const agents = async () =>
  (await cluster.list(PODS, 'hsm-secrets')).filter(({ metadata }) => metadata.name.startsWith('pico-'));
const plugin = async () => (await cluster.get(PODS, 'kube-system/hsm-secrets-kms-node-1'))?.status.containerStatuses[0];
const step = (wanted) => steps.find(({ name }) => name === wanted).shell;
const inShell = (script) => [
  'sh',
  ['-c', script],
  { env: { ...cluster.env, PATH: `${dir}/bin:${cluster.env.PATH}` }, cwd: dir },
];

/** Waits until the agent has opened the card, at this address on the bus. */
const isOpenAt = (address) =>
  soon.passes(async () => {
    card.podIp = (await agents())[0].status.podIP ?? card.podIp;
    const { aggregatedDevices = [], reportingPods } = await cluster.pool('pico');
    const seen = aggregatedDevices.map(({ devicePath, health }) => [devicePath, health]);
    assert.equal([seen, reportingPods[0].error], [[[nodeAt(address), 'Healthy']], undefined]);
    assert.equal(pcscdViews(USB), [[nodeAt(address).slice(-7)]]);
  });

async function change(value) {
  await soon(() => cluster.hsm(`update default/app --from-literal password=${value}`));
  await cluster.holds('default/app', { password: value });
}

/** Ends a container as a crash would. The kubelet starts another, on the same volumes. */
async function crash({ containerID }) {
  await succeed('ctr', ['-n', 'k8s.io', 'tasks', 'kill', '--signal=KILL', containerID.replace('containerd://', '')]);
}

test.after(async () => {
  stopRegistry?.();
  await card.close();
});
onNode(test);

test("a card that is plugged in at the agent's start becomes a Secret, and pcscd sees no other device", async () => {
  await card.plug();
  stopRegistry = await startRegistry('localhost/vendor:test');
  await cluster.kubectl(`apply -k ${overlay('default')}`);
  const config = JSON.stringify({ auths: { [REGISTRY]: { auth: AUTH }, 'other.example.com': { auth: 'YTpi' } } });
  const pull = { type: 'kubernetes.io/dockerconfigjson', data: encoded({ '.dockerconfigjson': config }) };
  await cluster.apply(
    manifest(SECRETS, 'hsm-secrets/pull', pull),
    manifest(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded({ pin: PIN }) }),
  );
  const patch = JSON.stringify({ spec: { template: { spec: { imagePullSecrets: [{ name: 'pull' }] } } } });
  await cluster.kubectl(`-n hsm-secrets patch deployment hsm-secrets -p ${patch}`);
  await cluster.kubectl('-n hsm-secrets rollout status deployment/hsm-secrets --timeout=110s');
  const pkcs11 = { pinSecret: { name: 'hsm-pin', key: 'pin' }, nodePinFile: DEFAULT_PIN_FILE };
  const agent = { image: `${REPOSITORY}:test`, mounts: card.mounts };
  await cluster.apply(manifest(HSM_DEVICES, DEVICE, { spec: { deviceType: 'PicoHSM', pkcs11, agent } }));
  await isOpenAt(2);
  const given = await cluster.kubectl(`-n hsm-secrets exec daemonset/pico-discovery -- find ${USB} -type c`);
  assert.equal(
    given.trim().split('\n').toSorted(),
    nodesIn(USB).map((name) => join(USB, name)),
  );

  await cluster.reaches(DEVICE, 'Serving', HSM_DEVICES);
  await cluster.hsm(`create default/app --from-literal password=${MARKER}`);
  await cluster.apply(hsmSecret('default/app'));
  await cluster.holds('default/app', { password: MARKER });
});

test('it is followed to an address that the container has no node for, and opens again after a crash', async () => {
  await card.replug(4);
  await isOpenAt(4);
  await change('replugged');
  await crash((await agents())[0].status.containerStatuses[0]);
  await soon(async () => (await agents())[0].status.containerStatuses[0].restartCount === 1);
  await change('restarted');
  await isOpenAt(4);
});

test("the kubelet refuses the static Pod the agents' image, so setup installs it only after a credential", async () => {
  ({ steps } = await cluster.hsm.json('encryption setup'));
  await succeed(...inShell(step('files')));
  assert.match((await execute(...inShell(step('plugin')))).errors, `the kubelet has no credential for ${REGISTRY}`);
  writeFileSync(MANIFEST, /<<'END'\n(.*)^END$/ms.exec(step('plugin'))[1]);
  await soon.passes(async () => assert.match((await plugin()).state.waiting.reason, /ErrImagePull|ImagePullBackOff/));
  rmSync(MANIFEST);
  await soon(async () => (await plugin()) === undefined);

  mkdirSync(join(dir, 'bin'));
  writeFileSync(
    join(dir, 'bin/kubectl-hsm'),
    `#!/bin/sh\nexec ${process.execPath} ${commandPath('kubectl-hsm')} "$@"\n`,
    { mode: 0o755 },
  );
  await succeed(...inShell(step('registry')));
  const config = readFileSync(join(dir, 'kubelet-config.json'), 'utf8');
  assert.equal(JSON.parse(config), { auths: { [REPOSITORY]: { auth: AUTH } } });
  assert.not.match(JSON.stringify(steps), AUTH);
  writeFileSync('/var/lib/kubelet/config.json', config);
  await restart('kubelet');
  await succeed(...inShell(step('plugin')));
  await soon(async () => (await plugin()).ready);
});

test('with no agent and no registry, the static Pod starts again and opens its key with the card', async () => {
  await soon.passes(() => assert.is(readFileSync(DEFAULT_PIN_FILE, 'utf8'), `${PIN}\n`));
  await node.prepare((await cluster.pool('pico')).recipients, PIN);
  await node.addKey(1);
  await node.serves(1);
  const { reads } = await node.stored(1);

  await cluster.patch(HSM_DEVICES, DEVICE, { spec: { nodeSelector: { absent: 'true' } } });
  await soon(async () => (await agents()).length === 0);
  stopRegistry();
  card.podIp = '127.0.0.1';
  // A key that it cannot open keeps the plugin on the card.
  await node.addKey(2, { recipients: node.recipients.slice(-1) });
  await crash(await plugin());
  await soon(async () => (await plugin()).restartCount === 1);
  await node.serves(1);
  await reads();
  assert.equal(pcscdViews(USB), [['001/004']]);
});

test("the encryption agent starts with its SELinux type, and reports the node's file", async () => {
  const spec = { type: 'aescbc', nodeSelector: { 'kubernetes.io/hostname': 'node-1' } };
  await cluster.apply({
    apiVersion: 'hsm.j5t.io/v1alpha1',
    kind: 'ClusterEncryption',
    metadata: { name: 'cluster' },
    spec,
  });
  // This node's API server is not at the usual address.
  await cluster.reaches('/cluster', 'APIServerSilent', CLUSTER_ENCRYPTIONS);
});

test('through all that, the host kept every one of its device nodes', () => {
  assert.equal(nodesIn(USB), ['001/001', '001/003', '001/004', '002/001']);
});

test.run();
