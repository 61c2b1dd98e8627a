import * as assert from 'uvu/assert';
import { selects } from '../../../api/kinds/cluster-hsm-secret.ts';
import { Source } from '../../../api/kinds/delivery.ts';
import { dataOf } from '../../../hooks/delivery/values.ts';
import { encoded } from '../../e2e/cluster.ts';
import { fails, suite } from '../../suite.ts';

const test = suite("a source's keys");
const shaped = (source, values) =>
  dataOf(
    [{ source: { path: 'db', ...source }, secrets: [{ path: 'db', data: encoded(values) }] }],
    undefined,
    Buffer.of(0),
  );

const TABLE = [
  [
    'base64 that is wrapped, unpadded or URL-safe decodes',
    { decode: { '*': 'base64' } },
    { a: 'b25l\r\ndHdv\n', b: '-_8' },
    { a: 'onetwo', b: Buffer.of(251, 255) },
  ],
  ['hex decodes', { decode: { a: 'hex' } }, { a: '6F6e65\n', b: '00' }, { a: 'one', b: '00' }],
  ['keys can swap names', { rename: { a: 'b', b: 'a' }, prefix: 'DB_' }, { a: '1', b: '2' }, { DB_b: '1', DB_a: '2' }],
  [
    "a key named like one of JavaScript's is left alone",
    { rename: {}, decode: {} },
    { constructor: '1' },
    { constructor: '1' },
  ],
  ['an optional source may lack a key', { keys: ['a', 'b'], optional: true }, { a: '1' }, { a: '1' }],
];
for (const [name, source, values, expected] of TABLE)
  test(name, () => assert.equal(shaped(source, values), encoded(expected)));

test('what cannot be decoded, or would clash, is refused without being quoted', async () => {
  for (const source of [{ decode: { a: 'base64' } }, { decode: { a: 'hex' } }, { rename: { a: 'b' } }]) {
    assert.not.match(
      (await fails(() => shaped(source, { a: 'hunter2!', b: '' }), 'InvalidSecret', 'key "a"')).message,
      'hunter2',
    );
  }
});

test('a glob has at most three wildcards', () => {
  assert.equal(
    ['a/**', '*/*/*.crt', '*a*a*a*b', '***', 'a/{b,c}'].map((glob) => Source.safeParse({ glob }).success),
    [true, true, false, false, false],
  );
});

test("a selector's expressions mean what they do in Kubernetes", () => {
  const verdicts = (operator) =>
    [{ tier: 'a' }, { tier: 'b' }, {}].map((labels) =>
      selects({ matchExpressions: [{ key: 'tier', operator, values: ['a'] }] }, labels),
    );
  assert.equal(['In', 'NotIn', 'Exists', 'DoesNotExist'].map(verdicts), [
    [true, false, false],
    [false, true, true],
    [true, true, false],
    [false, false, true],
  ]);
});

test.run();
