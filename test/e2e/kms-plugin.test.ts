import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { pathOf, SECRETS } from '../../api/kube/resource.ts';
import { configPath, socketEndpoint } from '../../api/wire/kms-node.ts';
import { startControlPlane } from '../../dev/control-plane.ts';
import { Credentials } from '../../dev/credentials.ts';
import { Processes } from '../../dev/processes.ts';
import { installPrograms } from '../../dev/programs.ts';
import { exchange } from '../../platform/http/client.ts';
import { Node } from '../agent/kms-plugin/node.ts';
import { eventually, scratch, suite } from '../suite.ts';
import { at, encoded, manifest, MARKER } from './cluster.ts';

const test = suite('the KMS plugin under a real API server');
const dir = scratch();
const processes = new Processes(dir);
let node, kube;

async function startServer() {
  const flags = { 'encryption-provider-config': configPath(node.dir) };
  ({ kube } = await startControlPlane(dir, processes, undefined, flags));
}

/** Everything starts again, with nothing in memory. */
async function powerCut() {
  await Promise.all([processes.stop('kube-apiserver', 0), node.stop('SIGKILL')]);
  await processes.stop('etcd');
  await node.start();
}

async function inEtcd(key) {
  const command = readFileSync(`/proc/${processes.pidOf('etcd')}/cmdline`, 'utf8');
  const pki = (file) => readFileSync(new Credentials(dir).path(file));
  const { body } = await exchange(new URL('/v3/kv/range', /--listen-client-urls=([\w:/.]+)/.exec(command)[1]), {
    method: 'POST',
    body: JSON.stringify({ key: btoa(`/registry/secrets/${key}`) }),
    ca: pki('etcd-ca.crt'),
    cert: pki('etcd.crt'),
    key: pki('etcd.key'),
  });
  return atob(JSON.parse(body).kvs[0].value);
}

const data = encoded({ value: MARKER });
const write = (key) =>
  eventually(() =>
    kube.request('POST', pathOf(SECRETS, { namespace: 'default' }), z.any(), manifest(SECRETS, key, { data })),
  );
const reads = async (key) => assert.equal((await kube.get(SECRETS, at(key), z.any())).data, data);

test.before(async () => {
  installPrograms();
  for (const folder of ['run', 'log']) mkdirSync(join(dir, folder));
  node = await Node.create();
  await node.addKey(1);
  const kms = { apiVersion: 'v2', name: 'key-1', endpoint: socketEndpoint(node.dir, 1) };
  const resources = [{ resources: ['secrets'], providers: [{ kms }] }];
  const config = { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration', resources };
  writeFileSync(configPath(node.dir), JSON.stringify(config));
  await node.start();
  await startServer();
});
test.after(() => Promise.all([processes.stopAll(), node.stop()]));

test('etcd holds a Secret under the prefix and the key_id, and not its value', async () => {
  await write('default/first');
  const stored = await inEtcd('default/first');
  assert.ok(stored.startsWith('k8s:enc:kms:v2:key-1:'));
  assert.match(stored, (await node.call(1, 'Status')).keyId);
  assert.not.match(stored, MARKER);
});

test('it starts cold from the token alone', async () => {
  await powerCut();
  await startServer();
  await reads('default/first');
});

test('with the token pulled, reads and writes go on, even through a restart of the API server', async () => {
  node.unplug();
  await write('default/second');
  await processes.stop('kube-apiserver', 0);
  await processes.stop('etcd');
  await startServer();
  for (const key of ['default/first', 'default/second']) await reads(key);
});

test('with no token it waits, and starts cold from a recovery key', async () => {
  await powerCut();
  await node.waits(1, 'NoToken');
  const logged = readFileSync(processes.logPath('kube-apiserver')).length;
  const starting = startServer();
  await eventually(() => readFileSync(processes.logPath('kube-apiserver')).includes('kms-1.sock', logged), 60_000);
  await node.hsm(['encryption', 'recover', '--dir', node.dir, '--identity', node.recoveryFile]);
  await starting;
  for (const key of ['default/first', 'default/second']) await reads(key);
});

test.run();
