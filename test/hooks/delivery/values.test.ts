import * as assert from 'uvu/assert';
import { selects } from '../../../api/kinds/cluster-hsm-secret.ts';
import { Source } from '../../../api/kinds/delivery.ts';
import { dataOf } from '../../../hooks/delivery/values.ts';
import { encoded } from '../../e2e/cluster.ts';
import { fails, suite } from '../../suite.ts';

const test = suite("a source's keys");
const shaped = (source, values) =>
  dataOf([{ source: { path: 'db', ...source }, secrets: [{ path: 'db', data: encoded(values) }] }], undefined, {
    seed: Buffer.of(0),
  });

const TABLE = [
  [
    'base64 that is wrapped, unpadded or URL-safe decodes',
    { decode: { '*': 'base64' } },
    { a: 'b25l\r\ndHdv\n', b: '-_8' },
    { a: 'onetwo', b: Buffer.of(251, 255) },
  ],
  ['hex decodes', { decode: { a: 'hex' } }, { a: '6F6e65\n', b: '00' }, { a: 'one', b: '00' }],
  [
    'rewrites apply in order, after rename',
    {
      rename: { a: 'c.d' },
      rewrite: [
        { regexp: '\\W', to: '_' },
        { regexp: '(.*)', to: 'app_$1' },
      ],
      prefix: 'X',
    },
    { a: '1', b: '2' },
    { Xapp_c_d: '1', Xapp_b: '2' },
  ],
  [
    "a JSON value's members become keys, each as it is written",
    { spread: ['a'], rename: { s: 'text' } },
    { a: '{\n\t"s": "x\\/\\u00e9", "n": 12345678901234567890.10, "o": {"k": [1]}, "none": null}', b: '2' },
    { text: 'x/é', n: '12345678901234567890.10', o: '{"k": [1]}', none: '', b: '2' },
  ],
  [
    "so do a YAML value's",
    { spread: ['a'] },
    { a: '\uFEFF---\r\nzip: 007\r\nno: yes\r\npem: |\r\n  one\r\n  two\r\n', b: 'x:\n  y:\n    z: 1\n  w: 2\n' },
    { zip: '007', no: 'yes', pem: 'one\ntwo\n', b: 'x:\n  y:\n    z: 1\n  w: 2\n' },
  ],
  [
    'a nested YAML member loses its indentation',
    { spread: ['a'] },
    { a: 'x:\n  y:\n    z: 1\n  w: 2\nlast: 3' },
    { x: 'y:\n  z: 1\nw: 2\n', last: '3' },
  ],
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

for (const [source, value, message] of [
  [{ spread: ['a'] }, 'hunter2', 'cannot be spread: the text is not a JSON or YAML map'],
  [{ spread: ['a'] }, 'k: !hunter2', 'has a tag'],
  [{ spread: ['a'] }, 'k: hunter2\nk: 2', 'same key twice'],
  [{ spread: ['a'] }, 'k: hunter2\n---\nl: 2', 'several documents'],
  [{ spread: ['a'] }, 'b: hunter2', 'would both be "b"'],
  [{ rewrite: [{ regexp: '(', to: '' }] }, 'hunter2', 'cannot be rewritten: the pattern is not'],
  [{ rewrite: [{ regexp: '.', to: 'x' }] }, 'hunter2', 'would both be "x"'],
])
  test(`"${message}" is refused, and no value is quoted`, async () =>
    assert.not.match(
      (await fails(() => shaped(source, { a: value, b: '2' }), 'InvalidSecret', message)).message,
      'hunter2',
    ));

test('templates come from ConfigMaps and texts, and the later overrides the earlier', async () => {
  const reads = [{ source: {}, secrets: [{ data: encoded({ v: '1' }) }] }];
  const configMaps = new Map([['t', { a: 'a{{ .v }}', b: 'b{{ .v }}', map: 'c: "{{ .v }}"' }]]);
  const rendered = (template) => dataOf(reads, template, { seed: Buffer.of(0), configMaps });
  const from = [
    { configMap: 't', keys: ['a', 'b'] },
    { configMap: 't', keys: ['map'], spread: true },
    { text: '{"b": "later"}' },
  ];
  assert.equal(
    rendered({ from, data: { a: 'last' }, includeAll: true }),
    encoded({ v: '1', a: 'last', b: 'later', c: '1' }),
  );
  await fails(() => rendered({ from: [{ configMap: 'other' }] }), 'TemplateFailed', 'no ConfigMap other');
  await fails(() => rendered({ from: [{ configMap: 't', keys: ['z'] }] }), 'TemplateFailed', 'no key "z"');
});

test.run();
