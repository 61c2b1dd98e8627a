import * as assert from 'uvu/assert';
import { exchange } from '../../platform/http/client.ts';
import { close, listen, newApp, serverOf } from '../../platform/http/server.ts';
import { suite } from '../suite.ts';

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

test.run();
