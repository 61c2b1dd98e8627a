import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { once } from 'node:events';
import * as assert from 'uvu/assert';
import { Reach } from '../../../hooks/rest/rights.ts';
import { SECRET_HANDLERS } from '../../../hooks/rest/secret-routes.ts';
import { restApp } from '../../../hooks/rest/server.ts';
import { certify } from '../../../platform/http/certificate.ts';
import { exchange } from '../../../platform/http/client.ts';
import { isLoopback, withOptionalTls } from '../../../platform/http/optional-tls.ts';
import { close, listen, serverOf } from '../../../platform/http/server.ts';
import { plugin } from '../../command.ts';
import { meta } from '../objects.ts';
import { scratch, suite } from '../../suite.ts';

const test = suite("the REST API's port, with a fake pool and fake callers");
const folder = scratch();
let server, certificate, port, peer, written;

test.before(async () => {
  certificate = await certify({ subject: 'CN=api', hosts: ['127.0.0.1'] });
  const write = async ({ path, change }, { namespace }) => {
    written.push({ path, namespace, bytes: atob((change.data ?? change.set).key).length });
    return { version: 1, keys: 1, changed: true };
  };
  const pools = {
    active: [],
    choose: () => ({ device: { metadata: meta('hsm/dev'), spec: {} }, client: { writes: { write } } }),
  };
  const callers = { identify: async () => ({ username: 'admin' }) };
  const rights = async (user, right, device) => new Reach(device, user, right, ['hsm']);
  server = await listen(
    withOptionalTls(serverOf(restApp(SECRET_HANDLERS, pools, callers, rights)), certificate),
    '127.0.0.1:0',
  );
  // Every connection is on loopback. This makes it look as if it came from `peer`.
  server.prependListener('connection', (socket) => Object.defineProperty(socket, 'remoteAddress', { value: peer }));
  port = server.address().port;
});
test.beforeEach(() => ([peer, written] = ['10.1.2.3', []]));
test.after(() => close(server));

const call = (scheme, route, options) =>
  exchange(new URL(`${scheme}://127.0.0.1:${port}${route}`), { agent: false, ca: certificate.cert, ...options });
const put = (scheme, path = 'shop/db', bytes = 1) =>
  call(scheme, `/api/v1/hsm/secrets/${encodeURIComponent(path)}`, {
    method: 'PUT',
    headers: { authorization: 'Bearer token' },
    body: JSON.stringify({ data: { key: 'x'.repeat(bytes) } }),
  });

test('plain HTTP from the network is refused with the fix, but for the health route', async () => {
  for (const { status, body } of [
    await put('http'),
    await call('http', '/web/'),
    await call('http', '/api/v1/auth/token', { method: 'POST' }),
  ])
    assert.equal([status, /use https:\/\/ .* hsm-secrets-api-ca/.test(body)], [403, true]);
  assert.equal([written, (await call('http', '/api/v1/health')).status], [[], 200]);
});

test('TLS from the network, and plain HTTP through a port-forward, carry a large write whole', async () => {
  assert.is((await put('https', 'shop/db', 900_000)).status, 201);
  for (peer of ['127.0.0.1', '::1', '::ffff:127.0.0.1']) assert.is((await put('http', 'shop/db', 900_000)).status, 201);
  assert.equal(
    written.map(({ bytes }) => bytes),
    Array(4).fill(900_000),
  );
  assert.equal(['::ffff:10.1.2.3', 'localhost.example', '127.0.0.1.example', ''].filter(isLoopback), []);
});

test('a connection that ends early, or sends a broken handshake, harms nothing', async () => {
  for (const bytes of [[], [0x16], [0x16, 3, 1, 0, 1, 0xff]])
    await once(connect(port, '127.0.0.1').on('error', String).resume().end(Buffer.from(bytes)), 'close');
  assert.is((await put('https')).status, 201);
});

test("a write by the device's own account takes the turn of its path's first folder", async () => {
  for (const path of ['shop/a/b', 'db']) await put('https', path);
  assert.equal(
    written.map(({ namespace }) => namespace),
    ['shop', 'hsm'],
  );
});

test('kubectl hsm verifies the certificate, and sends no token over plain HTTP beyond loopback', async () => {
  writeFileSync(join(folder, 'ca.crt'), certificate.cert);
  writeFileSync(join(folder, 'token'), 'token');
  const hsm = plugin(['--bearer-file', 'token'], { cwd: folder, env: {} });
  const create = (url) => `create shop/db --from-literal key=x --server ${url}:${port}`;
  // This address is not loopback's, and still leads to the test's own server.
  await hsm.refused(create('http://0.0.0.0'), 1, /use https:\/\/0.0.0.0/);
  await hsm.refused(create('https://127.0.0.1'), 5, /give --server-ca/);
  assert.equal(written, []);
  await hsm(`${create('https://127.0.0.1')} --server-ca ca.crt`);
  assert.is(written.length, 1);
});

test.run();
