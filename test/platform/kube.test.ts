import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { certify } from '../../platform/http/certificate.ts';
import { exchange, networkCause } from '../../platform/http/client.ts';
import { listen } from '../../platform/http/server.ts';
import { accessTo } from '../../platform/kube/access.ts';
import { fails, scratch, suite } from '../suite.ts';

const test = suite('reaching the API server');
let ca, server;

test.before(async () => {
  ca = await certify({ subject: 'CN=ca' });
  server = createServer(await certify({ subject: 'CN=api', hosts: ['127.0.0.1'], issuer: ca }), (request, response) => {
    if (request.url === '/') response.end(request.headers.authorization);
    if (request.url === '/half') response.write('half');
    if (request.url === '/cut') response.write('half', () => response.destroy());
  });
  await listen(server, '127.0.0.1:0');
});
test.after(() => server.close().closeAllConnections());

function podWith(authority, host = '127.0.0.1') {
  const folder = scratch();
  writeFileSync(join(folder, 'ca.crt'), authority.cert);
  writeFileSync(join(folder, 'token'), 'of-the-pod\n');
  const port = `${server.address().port}`;
  return { HSM_SECRETS_ACCOUNT_DIR: folder, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port };
}

async function ask(env, path, ms) {
  const access = await accessTo({}, env);
  const reply = exchange(new URL(access.server + path), await access.optionsWith({}), ms);
  return reply.then(({ body }) => body, networkCause);
}

test("a Pod shows its account's token, and only to a server that its CA vouches for", async () => {
  assert.is(await ask(podWith(ca), '/'), 'Bearer of-the-pod');
  assert.match(await ask(podWith(await certify({ subject: 'CN=other' })), '/'), /^UNABLE_TO_/);
});

test('an IPv6 address is put in brackets', async () => {
  assert.match((await accessTo({}, podWith(ca, 'fd00::1'))).server, /^https:\/\/\[fd00::1\]:\d+$/);
});

test("a kubeconfig that is named goes before the Pod's account", () =>
  fails(accessTo({ kubeconfig: join(scratch(), 'none') }, podWith(ca)), 'InvalidInput', 'cannot read the kubeconfig'));

test('an answer that never begins or never ends times out, and one that is cut short is no answer', async () => {
  assert.is(await ask(podWith(ca), '/silent', 200), 'timed out');
  assert.is(await ask(podWith(ca), '/half', 200), 'timed out');
  assert.is(await ask(podWith(ca), '/cut'), 'ECONNRESET');
});

test.run();
