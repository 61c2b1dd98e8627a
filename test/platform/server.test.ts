import { execFileSync } from 'node:child_process';
import * as assert from 'uvu/assert';
import { exchange } from '../../platform/http/client.ts';
import { close, isConnected, listen, newApp, serverOf } from '../../platform/http/server.ts';
import { eventually, suite } from '../suite.ts';

const test = suite('an HTTP server');

test("makes requests and responses with express's prototypes, so that express need not change them", async () => {
  const app = newApp().get('/:name', (request, response) => response.json([request.params.name, request.query.a]));
  const server = await listen(serverOf(app), '127.0.0.1:0');
  let born;
  server.prependListener('request', (...pair) => (born = pair.map(Object.getPrototypeOf)));
  const { body } = await exchange(new URL(`http://127.0.0.1:${server.address().port}/db?a=1`), { agent: false });
  await close(server);
  assert.is(body, '["db","1"]');
  assert.is(born[0], app.request);
  assert.is(born[1], app.response);
});

test('sees that a caller hung up before its request was read', async () => {
  const seen = new Map();
  const app = newApp().delete('/:name', async (request, response) => {
    seen.set(request.params.name, await isConnected(request));
    response.end();
  });
  const server = await listen(serverOf(app), '127.0.0.1:0');
  const { port } = server.address();
  // This process stands still until the other has sent its request and ended.
  const send = `require('net').connect(${port}, '127.0.0.1').end('DELETE /gone HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n', process.exit)`;
  execFileSync(process.execPath, ['-e', send]);
  await exchange(new URL(`http://127.0.0.1:${port}/waiting`), { method: 'DELETE', agent: false });
  await eventually(() => seen.size === 2);
  await close(server);
  assert.equal(Object.fromEntries(seen), { gone: false, waiting: true });
});

test.run();
