import { PassThrough } from 'node:stream';
import * as assert from 'uvu/assert';
import { Feed } from '../../agent/server/feed.ts';
import { eventually, suite } from '../suite.ts';

const test = suite("an agent's stream");

test('carries a change of usage, which is no news to the work in the background', async () => {
  const token = { pin: 'Untried', usage: { objects: 1 } };
  const feed = new Feed({ state: () => ({ tokens: [token] }), heads: () => new Map() });
  let sent = '';
  feed.subscribe(new PassThrough().on('data', (line) => (sent += line)));
  token.usage.objects = 2;
  assert.is(feed.flush(), false);
  await eventually(() => sent.includes('"objects":2'));
  token.pin = 'Accepted';
  assert.is(feed.flush(), true);
  feed.close();
});

test.run();
