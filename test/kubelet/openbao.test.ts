import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { OPENBAO_SERVERS, PODS, STATEFUL_SETS } from '../../api/kube/resource.ts';
import { packagePath } from '../../platform/package.ts';
import { manifestsIn } from '../../scripts/generate/manifests.ts';
import { succeed } from '../command.ts';
import { MARKER } from '../e2e/cluster.ts';
import { Bao, shows } from '../e2e/openbao.ts';
import { eventually, suite } from '../suite.ts';
import { applyDevice, cluster, dir, onNode, overlay } from './cluster.ts';

const test = suite('an OpenBaoServer of three members, on a real kubelet');
const KEY = 'default/bao';
const bao = new Bao(cluster, KEY);
const soon = (check) => eventually(check, cluster.patienceMs);
soon.passes = (check) => eventually.passes(check, cluster.patienceMs);
const statusNow = async () => (await cluster.get(OPENBAO_SERVERS, KEY)).status;
const named = (status, state) => status.members.find((member) => member.state === state)?.name;
const pods = () => cluster.list(PODS, 'default');

/** A local volume, which the kubelet hands to the Pod's group as it would a cloud's disk. */
function volume(name) {
  const path = join(dir, name);
  mkdirSync(path);
  const node = { key: 'kubernetes.io/hostname', operator: 'In', values: ['node-1'] };
  const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions: [node] }] } };
  const spec = { capacity: { storage: '2Gi' }, accessModes: ['ReadWriteOnce'], local: { path }, nodeAffinity };
  return { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec };
}

/** From here on, `bao` is asked through its Service. The node has no search domains. */
async function ready() {
  const status = await bao.ready();
  bao.status = { ...status, activeAddress: status.address.replace('.svc', '.svc.cluster.local') };
}

async function isWhole() {
  await soon.passes(async () => {
    const { members } = await statusNow();
    assert.equal(members.map(({ state }) => state).toSorted(), ['Active', 'Standby', 'Standby']);
    const { data } = await bao.ask('GET', 'sys/storage/raft/configuration');
    assert.equal(
      data.config.servers.flatMap((server) => (server.voter ? server.node_id : [])).toSorted(),
      members.map(({ name }) => name),
    );
  });
  await soon.passes(async () => assert.equal(await bao.read('db'), { password: MARKER }));
}

onNode(test);

test('the sample forms a cluster of three voters, in a restricted namespace', async () => {
  await cluster.kubectl(`apply -k ${overlay('default')}`);
  await cluster.kubectl('-n hsm-secrets rollout status deployment/hsm-secrets --timeout=110s');
  await applyDevice('hsm-secrets');
  await cluster.kubectl('label namespace default pod-security.kubernetes.io/enforce=restricted');
  const [server, binding] = manifestsIn(readFileSync(packagePath('config/samples/openbaoserver.yaml'), 'utf8'));
  const spec = { ...server.spec, image: 'localhost/openbao:test' };
  await cluster.apply(...['a', 'b', 'c', 'd'].map((name) => volume(`volume-${name}`)), binding, { ...server, spec });
  await ready();
  console.log(`The server is version ${bao.status.version}`);
  bao.token = await soon(() => bao.tokenOf('admin'));
  await bao.write('db', { password: MARKER });
  await isWhole();
});

test("a ServiceAccount logs in to the sample at each member, reviewed with the server's own token", async () => {
  const login = { role: 'reader', jwt: await cluster.tokenOf('default/default') };
  const member = new Bao(cluster, KEY);
  async function logsInAt(activeAddress) {
    member.status = { ...bao.status, activeAddress };
    const { auth, errors } = await member.ask('POST', 'auth/kubernetes/login', login, '');
    assert.is(errors, undefined);
    assert.equal(await member.read('db', auth.client_token), { password: MARKER });
  }
  await logsInAt((await statusNow()).activeAddress);
  // OpenBao's standbys review tokens themselves, and take up the cluster's CA only every 30 seconds.
  for (const { status } of await pods()) await soon.passes(() => logsInAt(`https://${status.podIP}:8200`));
});

test("the manual's command logs in from inside a Pod", async () => {
  const command = /^kubectl -n shop get secret bao-admin.*\n.*/m.exec(
    readFileSync(packagePath('docs/openbaoserver.md'), 'utf8'),
  )[0];
  const { output } = await succeed('sh', ['-c', command.replaceAll('shop', 'default')], { env: cluster.env });
  await soon.passes(async () => assert.equal(await bao.read('db', output.trim()), { password: MARKER }));
});

test('it survives the loss of its leader, which is unsealed when it comes back', async () => {
  const leader = named(await statusNow(), 'Active');
  await cluster.kubectl('cordon node-1');
  const { status } = await cluster.get(PODS, `default/${leader}`);
  const container = status.containerStatuses[0].containerID.replace('containerd://', '');
  await succeed('ctr', ['-n', 'k8s.io', 'tasks', 'kill', '--signal=SIGKILL', container]);
  const since = Date.now();
  await cluster.kubectl(`delete pod ${leader} --now --wait=false`);
  await soon(async () => {
    const now = await statusNow();
    return now.ready && named(now, 'Active') !== leader && named(now, 'Down') === leader;
  });
  console.log(`Another member led, and the status said so, after ${Date.now() - since} ms`);
  await bao.write('meanwhile', { key: 'value' });
  await shows(cluster, KEY, 'Unsealed', 'Starting');
  await cluster.kubectl('uncordon node-1');
  await isWhole();
});

test('a member that has lost its volume joins again', async () => {
  const standby = named(await statusNow(), 'Standby');
  await cluster.kubectl(`delete persistentvolumeclaim/data-${standby} pod/${standby}`);
  await soon(async () => (await statusNow()).members.some(({ state }) => state === 'Down' || state === 'Empty'));
  await isWhole();
});

test('a new certificate restarts each member in turn', async () => {
  const before = (await pods()).map(({ metadata }) => metadata.uid);
  await cluster.patch(OPENBAO_SERVERS, KEY, { spec: { tls: { hosts: ['bao.example.com'] } } });
  await soon(async () => {
    const { readyReplicas } = (await cluster.get(STATEFUL_SETS, `${KEY}-openbao`)).status;
    return readyReplicas === 3 && (await pods()).every(({ metadata }) => !before.includes(metadata.uid));
  });
  await ready();
  bao.status.address = 'https://bao.example.com';
  await isWhole();
});

test('with every Pod gone at once, it comes back by itself', async () => {
  await cluster.kubectl('delete pods --all --now');
  await isWhole();
  await soon.passes(async () => assert.equal(await bao.read('meanwhile'), { key: 'value' }));
  assert.match(
    (await cluster.tryKubectl('patch openbaoserver bao --type=merge -p {"spec":{"replicas":1}}')).errors,
    'cannot shrink',
  );
});

test.run();
