import { createServer } from 'node:https';
import * as assert from 'uvu/assert';
import { certify } from '../../platform/http/certificate.ts';
import { ExternalClient } from '../../platform/http/external-client.ts';
import { listen } from '../../platform/http/server.ts';
import { suite } from '../suite.ts';

const test = suite("HTTP to someone else's server");
let certified, server;
let connections = 0;

test.before(async () => {
  certified = await certify({ subject: 'CN=server', hosts: ['server.example'] });
  server = createServer(certified, ({ url }, response) => {
    if (url === '/') response.end('four');
    if (url === '/long') response.end('five!');
    if (url === '/half') response.write('ha');
    if (url === '/cut') response.write('ha', () => response.destroy());
    if (url.startsWith('/to/')) response.writeHead(307, { location: url.slice('/to'.length) }).end();
  }).on('connection', () => connections++);
  await listen(server, '127.0.0.1:0');
});
test.after(() => server.close().closeAllConnections());

const clientWith = (options, tls) =>
  new ExternalClient({ tls: { ca: [certified.cert], servername: 'server.example', ...tls }, ...options });

/** The reply's status and body, or the kind of failure. */
function ask(client, path, { headers = {}, ms = 60_000 } = {}) {
  const signal = AbortSignal.timeout(ms);
  return client
    .open(new URL(`https://127.0.0.1:${server.address().port}${path}`), { method: 'GET', headers, signal })
    .then((response) => client.read(response, signal, 4))
    .then(
      ({ status, body }) => `${status} ${body}`,
      ({ kind }) => kind,
    );
}

test('each way to fail has its own kind', async () => {
  assert.is(await ask(clientWith(), '/'), '200 four');
  assert.is(await ask(clientWith(), '/long'), 'tooLarge');
  assert.is(await ask(clientWith(), '/cut'), 'cut');
  for (const path of ['/silent', '/half']) assert.is(await ask(clientWith(), path, { ms: 300 }), 'timeout');
  assert.is(await ask(clientWith(), '/', { headers: { token: 'two\nlines' } }), 'invalidHeader');
  for (const tls of [{ ca: [''] }, { servername: 'other.example' }])
    assert.is(await ask(clientWith({}, tls), '/'), 'certificate');
});

test('it follows no redirect unless it is told how many', async () => {
  assert.is(await ask(clientWith(), '/to/'), '307 ');
  assert.is(await ask(clientWith({ redirects: 1 }), '/to/'), '200 four');
  assert.is(await ask(clientWith({ redirects: 1 }), '/to/to/'), 'redirect');
});

test('it keeps a connection only if it is told to, and sends nothing once it is stopped', async () => {
  for (const [keepAlive, expected] of [
    [true, 1],
    [false, 2],
  ]) {
    const [client, before] = [clientWith({ keepAlive }), connections];
    assert.equal([await ask(client, '/'), await ask(client, '/')], ['200 four', '200 four']);
    client.stop();
    assert.is(await ask(client, '/'), 'unreachable');
    assert.is(connections - before, expected);
  }
});

test.run();
