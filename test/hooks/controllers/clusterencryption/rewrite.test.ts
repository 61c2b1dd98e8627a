// Against a fake API server, for the answers that a real one gives only rarely.
import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { SECRETS } from '../../../../api/kube/resource.ts';
import { rewritePage } from '../../../../hooks/controllers/clusterencryption/rewrite.ts';
import { fails, suite } from '../../../suite.ts';
import { outage } from '../../objects.ts';

const test = suite('rewriting a page of objects');

const page = (names, metadata) => [
  200,
  { metadata, items: names.map((name) => ({ metadata: { namespace: 'a', name } })) },
];

/** `lists` has the answer to each cursor, and `refusals` the reasons with which each object's writes fail in turn. */
function fake({ lists = { '': page(['one']) }, refusals = {}, existing = [] }) {
  const written = [];
  return {
    written,
    get: async (_resource, { name }) => (existing.includes(name) ? {} : undefined),
    async stream(path) {
      const [statusCode, body] = lists[new URLSearchParams(path.split('?')[1]).get('continue')];
      return Object.assign(Readable.from([JSON.stringify(body)]), { statusCode });
    },
    async patch(_resource, { name }) {
      const reason = refusals[name]?.shift();
      if (reason) throw outage(reason);
      written.push(name);
    },
  };
}

test('a conflict or an outage is tried again, and an object that is gone is done', async () => {
  const refusals = { one: ['Conflict', 'KubernetesFailed'], gone: ['NotFound'] };
  const kube = fake({ lists: { '': page(['one', 'gone'], { continue: 'next', remainingItemCount: 5 }) }, refusals });
  assert.equal(await rewritePage(kube, SECRETS, '', 1000), { rewritten: 2, cursor: 'next', remaining: 5 });
  assert.equal(kube.written, ['one']);
});

test('an object that exists and cannot be written fails the page, by name', async () => {
  await fails(rewritePage(fake({ refusals: { one: ['Forbidden'] } }), SECRETS, '', 1000), 'Forbidden', 'a/one');
  const orphan = fake({ refusals: { one: Array(9).fill('NotFound') }, existing: ['one'] });
  await fails(rewritePage(orphan, SECRETS, '', 1000), 'NotFound', 'a/one');
});

test('an expired cursor is swapped for the one in the answer, and a useless one starts over', async () => {
  const lists = {
    old: [410, { metadata: { continue: 'new' } }],
    new: page(['two']),
    bad: [400, {}],
    '': page(['one']),
  };
  const kube = fake({ lists });
  for (const cursor of ['old', 'bad']) await rewritePage(kube, SECRETS, cursor, 1000);
  assert.equal(kube.written, ['two', 'one']);
});

test('a list that fails is no empty page', async () => {
  await fails(rewritePage(fake({ lists: { '': [500, {}] } }), SECRETS, '', 1000), 'KubernetesFailed', '500');
});

test('it is no faster than the rate', async () => {
  const began = Date.now();
  await rewritePage(fake({ lists: { '': page(Array(20).fill('one')) } }), SECRETS, '', 50);
  assert.ok(Date.now() - began > 300);
});

test.run();
