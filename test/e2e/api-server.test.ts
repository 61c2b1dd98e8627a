// What needs a real API server, and nothing else of a stack.
import { mkdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { KubeObject } from '../../api/kube/object.ts';
import { CONFIG_MAPS } from '../../api/kube/resource.ts';
import { startControlPlane } from '../../dev/control-plane.ts';
import { Credentials } from '../../dev/credentials.ts';
import { Processes } from '../../dev/processes.ts';
import { Kube } from '../../platform/kube/client.ts';
import { Watch, WATCH_TIMING } from '../../platform/kube/watch.ts';
import { eventually, scratch, suite } from '../suite.ts';
import { manifest } from './cluster.ts';

const test = suite('a real API server');
const dir = scratch();
const processes = new Processes(dir);
let cluster;

test.before(async () => {
  for (const folder of ['run', 'log']) mkdirSync(join(dir, folder));
  cluster = await startControlPlane(dir, processes);
});
test.after(async () => {
  for (const name of ['kube-apiserver', 'etcd']) await processes.stop(name, 0);
});

/** A load balancer that can forget its connections without closing them. */
async function loadBalancer() {
  const pairs = [];
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(cluster.server).port), '127.0.0.1');
    for (const socket of [client, upstream]) socket.on('error', () => undefined);
    client.pipe(upstream).pipe(client);
    pairs.push([client, upstream]);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const url = `https://127.0.0.1:${server.address().port}`;
  return {
    kube: new Kube({ kubeconfig: new Credentials(dir).kubeconfig(join(dir, 'via'), url, { certificate: 'admin' }) }),
    connections: () => pairs.length,
    forget: () => pairs.flat().map((socket) => socket.unpipe()),
    close: () => [server.close(), ...pairs.flat().map((socket) => socket.destroy())],
  };
}

test('a watch is renewed on one connection, and outlives a silent one, all with one list', async () => {
  const balancer = await loadBalancer();
  const { kube } = balancer;
  const count = { request: 0, stream: 0 };
  for (const method of Object.keys(count))
    kube[method] = (...args) => (count[method]++, Kube.prototype[method].apply(kube, args));
  const options = { resource: CONFIG_MAPS, schema: KubeObject, namespace: 'default' };
  const watch = new Watch(kube, options, { ...WATCH_TIMING, watchSeconds: [3, 3], graceMs: 5000 });
  try {
    await eventually(() => count.stream >= 3);
    assert.is(balancer.connections(), 1);

    await Promise.all([1, 2, 3].map(() => kube.get(CONFIG_MAPS, { namespace: 'default', name: 'none' }, KubeObject)));
    balancer.forget();
    const before = count.stream;
    let streams;
    watch.subscribe(() => (streams ??= count.stream - before));
    await cluster.kube.create(CONFIG_MAPS, manifest(CONFIG_MAPS, 'default/unheard', {}));
    await eventually(() => watch.items.has('default/unheard'));
    assert.is(streams, 1, 'no idle connection, as dead as the first, is tried');
    assert.is(count.request, 1);
  } finally {
    watch.stop();
    balancer.close();
  }
});

test.run();
