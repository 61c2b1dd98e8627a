// A scripted server, for the misbehaviour of proxies and overloaded servers. e2e/api-server.test.ts has a real one.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { KubeObject } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { listen } from '../../platform/http/server.ts';
import { Kube } from '../../platform/kube/client.ts';
import { Watch, WATCH_TIMING } from '../../platform/kube/watch.ts';
import { log } from '../../platform/log.ts';
import { eventually, scratch, suite } from '../suite.ts';

log.level = process.env.LOG_LEVEL ?? 'silent';
const test = suite('a watch');
const event = (type, object) => `${JSON.stringify({ type, object })}\n`;
const bookmark = (resourceVersion) => event('BOOKMARK', { metadata: { resourceVersion } });

/** The first `count` requests to a server that answers each watch with `answer`, and the time before each. */
async function requestsTo(answer, count, timing) {
  const seen = [];
  const server = createServer((request, response) => {
    const query = new URL(request.url, 'http://server').searchParams;
    seen.push({ what: query.has('watch') ? `watch ${query.get('resourceVersion')}` : 'list', at: performance.now() });
    if (query.has('watch')) answer(response, seen.length);
    else response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: [] }));
  });
  await listen(server, '127.0.0.1:0');
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
  const kubeconfig = join(scratch(), 'kubeconfig');
  const contexts = [{ name: 'it', context: { cluster: 'it' } }];
  writeFileSync(kubeconfig, JSON.stringify({ 'current-context': 'it', contexts, clusters: [{ name: 'it', cluster }] }));
  const watch = new Watch(new Kube({ kubeconfig }), { resource: SECRETS, schema: KubeObject }, timing);
  try {
    await eventually(() => seen.length >= count);
  } finally {
    watch.stop();
    server.close().closeAllConnections();
  }
  const first = seen.slice(0, count);
  return { requests: first.map(({ what }) => what), gaps: first.map(({ at }, index) => at - first[index - 1]?.at) };
}

const RESUMED = ['list', 'watch 1', 'watch 1', 'watch 1'];
const RELISTED = ['list', 'watch 1', 'list', 'watch 1', 'list'];

for (const [what, answer, expected] of [
  ['ends at once', (response) => response.end(), RESUMED],
  ['is cut at once', (response) => response.write(' ', () => response.destroy()), RESUMED],
  ['is answered with 429', (response) => response.writeHead(429).end(), RESUMED],
  ['sends an ERROR of 429', (response) => response.end(event('ERROR', { code: 429 })), RESUMED],
  ['sends an ERROR of 410', (response) => response.end(event('ERROR', { code: 410 })), RELISTED],
  ['sends an ERROR of 500', (response) => response.write(event('ERROR', { code: 500 })), RELISTED],
  ['is answered with 403', (response) => response.writeHead(403).end(), RELISTED],
  ['sends what is not JSON', (response) => response.end('<html>\n'), RELISTED],
]) {
  test.alongside(`that ${what} backs off, and ${expected === RESUMED ? 'resumes' : 'lists again'}`, async () => {
    const { requests, gaps } = await requestsTo(answer, expected.length);
    assert.equal(requests, expected);
    // A busy machine can only lengthen these. A timer may fire a millisecond early.
    assert.ok(gaps[2] > 790 && gaps.at(-1) > 1590, `waited ${gaps.join(', ')} ms`);
  });
}

const NEVER = { firstMs: 3_600_000, longestMs: 3_600_000 };
const IMPATIENT = { watchSeconds: [1, 1], graceMs: 500, refused: NEVER, unreachable: NEVER };

test.alongside('that ends after an event resumes from it with no pause', async () => {
  const { requests } = await requestsTo((response, count) => response.end(bookmark(`${count}`)), 4, IMPATIENT);
  assert.equal(requests, ['list', 'watch 1', 'watch 2', 'watch 3']);
});

test.alongside(
  'that goes silent, before its headers or after an event, resumes with no pause and no list',
  async () => {
    const { requests } = await requestsTo(
      (response, count) => count === 3 && response.write(bookmark('7')),
      4,
      IMPATIENT,
    );
    assert.equal(requests, ['list', 'watch 1', 'watch 1', 'watch 7']);
  },
);

test('that goes silent is given up within a minute', () => {
  assert.ok(WATCH_TIMING.watchSeconds[1] * 1000 + WATCH_TIMING.graceMs < 60_000);
});

test.run();
