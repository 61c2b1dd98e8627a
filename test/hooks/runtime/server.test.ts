import { once } from 'node:events';
import * as assert from 'uvu/assert';
import { Metrics } from '../../../hooks/metrics/metrics.ts';
import { hookApp } from '../../../hooks/runtime/server.ts';
import { suite } from '../../suite.ts';

const test = suite("the hooks' metrics");

/** Makes one call, and gives the codes that were counted and whether a success was. */
async function counted(sync, { token = 'token', name = 'test', body = '{}' } = {}) {
  const [metrics, caller] = [new Metrics(), new AbortController()];
  const server = hookApp(new Map([['test', { name: 'test', sync: () => sync(caller) }]]), 'token', metrics).listen(
    0,
    '127.0.0.1',
  );
  await once(server, 'listening');
  const closed = new Promise((resolve) => server.on('request', (_request, response) => response.on('close', resolve)));
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const url = `http://127.0.0.1:${server.address().port}/hooks/${name}/sync`;
  await fetch(url, { method: 'POST', body, headers, signal: caller.signal }).catch(String);
  await closed;
  server.close().closeAllConnections();
  const text = await metrics.registry.metrics();
  return [text.match(/(?<=hook_duration_seconds_count.*code=")\d+/g) ?? [], text.includes('timestamp_seconds{')];
}

const answer = async () => ({ code: 200, body: {} });

test('an answer is a success, and so is "nothing to change"', async () => {
  assert.equal(await counted(answer), [['200'], true]);
  assert.equal(await counted(async () => ({ code: 429, retryAfter: 1 })), [['429'], true]);
});

test('a call that the engine gave up on is a failure', async () => {
  assert.equal(await counted((caller) => (caller.abort(), new Promise(() => undefined))), [['499'], false]);
});

test("so is an answer after the engine's deadline, from a process that was frozen", async () => {
  const now = performance.now.bind(performance);
  const thawed = () => ((performance.now = () => now() + 10_000), answer());
  assert.equal(await counted(thawed).finally(() => delete performance.now), [['499'], false]);
});

test('a wrong token and a bad request are failures, and a made-up name adds no series', async () => {
  assert.equal(await counted(answer, { token: 'old' }), [['401'], false]);
  assert.equal(await counted(answer, { body: '{' }), [['400'], false]);
  assert.equal(await counted(answer, { token: 'old', name: 'other' }), [[], false]);
});

test.run();
