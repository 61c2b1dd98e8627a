import * as assert from 'uvu/assert';
import { entriesOf } from '../../../../hooks/providers/infisical/entries.ts';
import { shapeFor, parseTargets } from '../../../../hooks/controllers/kmssecret/targets.ts';
import { snapshotOf } from '../../../../hooks/providers/infisical/provider.ts';
import { timingOf } from '../../../../hooks/providers/infisical/timing.ts';
import { fails, suite } from '../../../suite.ts';
import { digest, meta } from '../../objects.ts';

const test = suite("KMSSecret's rules");

test('the interval has the grammar, the defaults and the precedence of the original', () => {
  const cases = [
    [{}, 60],
    [{ instantUpdates: true }, 3600],
    [{ resyncInterval: 10 }, 10],
    [{ resyncInterval: 0 }, 60],
    [{ resyncInterval: 10, instantUpdates: true, syncConfig: {} }, 60],
    ...Object.entries({ '5s': 5, '2m': 120, '3h': 10_800, '1d': 86_400, '2w': 1_209_600, '': 60 }).map(
      ([resyncInterval, seconds]) => [{ syncConfig: { resyncInterval } }, seconds],
    ),
  ];
  for (const [spec, seconds] of cases)
    assert.equal([timingOf(spec).seconds, timingOf(spec).warning], [seconds, undefined]);
});

test('an interval that makes no sense gives the default, and a warning', () => {
  for (const resyncInterval of [
    '4s',
    '0m',
    '-5m',
    '1h30m',
    '1.5h',
    '500ms',
    '30',
    'soon',
    '1e3s',
    `${'9'.repeat(400)}w`,
  ]) {
    const { seconds, warning } = timingOf({ syncConfig: { resyncInterval, instantUpdates: true } });
    assert.is(seconds, 3600, resyncInterval);
    assert.match(warning, '1h is used');
  }
  assert.match(timingOf({ resyncInterval: -1 }).warning, '1m is used');
});

const secret = (secretKey, secretValue, more) => ({ secretKey, secretValue, ...more });

test("the scope's last value wins, then the last import's", () => {
  const secrets = [secret('B', 'early', { secretPath: '/' }), secret('B', 'late', { secretPath: '/x' })];
  const imports = [
    { secretPath: '/one', secrets: [secret('A', 'first'), secret('B', 'imported', { secretValueHidden: true })] },
    { secretPath: '/two', secrets: [secret('A', 'second')] },
  ];
  assert.equal(entriesOf({ secrets, imports }), [
    { key: 'A', value: 'second', path: '/two' },
    { key: 'B', value: 'late', path: '/x' },
  ]);
});

test('a hidden value fails the read, by its flag or by its mask', async () => {
  for (const hidden of [secret('A', '', { secretValueHidden: true }), secret('A', '<hidden-by-infisical>')])
    await fails(() => entriesOf({ secrets: [hidden] }), 'ValueHidden', '"A"');
});

const ENTRIES = [
  { key: 'URL', value: 'db', path: '/app' },
  { key: 'a-b', value: 'dash', path: '/' },
];
function shaped(template, { entries = ENTRIES, metadata, found } = {}) {
  const target = { at: { kind: 'Secret', namespace: 'shop', name: 'db' }, template };
  return shapeFor(
    { metadata: meta('shop/db', metadata) },
    { ...target, found: found && { metadata: meta('shop/db', found) } },
    snapshotOf(entries),
    digest,
  );
}
const rendered = (text) => atob(shaped({ data: { out: text } }).data.out);

test('a template sees Value and SecretPath, and may test a key that is missing', () => {
  for (const [text, output] of [
    ['{{ .URL.Value }} {{ .URL.SecretPath }} {{ (index . "a-b").Value }}', 'db /app dash'],
    ['{{ range $k, $v := . }}{{ $k }}={{ $v.Value }};{{ end }}', 'URL=db;a-b=dash;'],
    ['{{ .URL }}', '{db /app}'],
    ['[{{ (index . "NONE").Value }}]', '[]'],
    ['{{ .NONE.Value | default "usual" }}', 'usual'],
    ['{{ if .NONE }}yes{{ else }}no{{ end }} {{ or .NONE.Value .URL.Value }}', 'no db'],
  ])
    assert.is(rendered(text), output);
});

test('a missing key is never delivered as text', async () => {
  for (const text of [
    '{{ .NONE.Value }}',
    '{{ .NONE }}',
    '{{ .NONE.Value | quote }}',
    '{{ $v := .NONE }}{{ $v }}',
    '{{ or "" .NONE }}',
    '{{ list .NONE }}',
  ])
    await fails(() => rendered(text), 'TemplateFailed', 'key "NONE" is missing');
});

test('a template gives only its own keys, unless it includes all', () => {
  const keys = (template) => Object.keys(shaped(template).data);
  assert.equal(keys(undefined), ['URL', 'a-b']);
  assert.equal(keys({ data: { out: '' } }), ['out']);
  assert.equal(keys({ data: { out: '' }, includeAllSecrets: true }), ['URL', 'a-b', 'out']);
  assert.equal(keys({ metadata: {} }), []);
});

test('a key that Kubernetes refuses is named, and does no harm where it is not delivered', async () => {
  const entries = [{ key: 'two words', value: 'x', path: '/' }];
  await fails(() => shaped(undefined, { entries }), 'InvalidSecret', '"two words"');
  assert.equal(shaped({ data: { out: '{{ (index . "two words").Value }}' } }, { entries }).data, { out: btoa('x') });
});

test('the version follows the output alone', () => {
  const version = (text, entries) => shaped({ data: { out: text } }, { entries }).annotations['kms.hanzo.ai/version'];
  assert.is(version('{{ .URL.Value }}', ENTRIES), version('{{ .URL.Value }}', ENTRIES.slice(0, 1)));
  assert.is.not(version('{{ .URL.Value }}', ENTRIES), version('{{ .URL.Value }}!', ENTRIES));
});

test("labels and annotations are copied and recorded, but not the system's or a GitOps tool's", () => {
  const metadata = {
    labels: { team: 'shop', app: 'db', 'app.kubernetes.io/instance': 'shop' },
    annotations: Object.fromEntries(
      [
        'note',
        'kubectl.kubernetes.io/last',
        'meta.helm.sh/release-name',
        'argocd.argoproj.io/tracking-id',
        'hsm.j5t.io/wake',
      ].map((name) => [name, 'x']),
    ),
  };
  const {
    labels,
    annotations: { 'kms.hanzo.ai/version': _version, ...annotations },
  } = shaped(undefined, { metadata });
  assert.equal(labels, { app: 'db', team: 'shop' });
  assert.equal(annotations, {
    note: 'x',
    'kms.hanzo.ai/managed-labels': 'app,team',
    'kms.hanzo.ai/managed-annotations': 'note',
  });
});

test("what was once copied goes, and with template.metadata all but the system's does", () => {
  const found = {
    labels: { old: '', theirs: '' },
    annotations: { 'kms.hanzo.ai/managed-labels': 'old', 'helm.sh/x': '' },
  };
  assert.equal(shaped(undefined, { found }).stale, { labels: ['old'], annotations: [] });
  assert.equal(shaped({ metadata: {} }, { found }).stale, {
    labels: ['old', 'theirs'],
    annotations: ['kms.hanzo.ai/managed-labels'],
  });
});

test('the deprecated target is a list of one, and an empty one is none', () => {
  const one = { secretName: 'a', secretNamespace: 'shop' };
  const of = (spec) => parseTargets({ metadata: meta('shop/db'), spec });
  assert.equal(
    of({ managedSecretReference: one }),
    of({ managedSecretReference: { secretName: '' }, managedKubeSecretReferences: [one] }),
  );
  for (const spec of [
    {},
    { managedSecretReference: one, managedKubeSecretReferences: [one] },
    { managedKubeSecretReferences: [one, one] },
  ])
    assert.is(of(spec).reason, 'InvalidInput');
});

test.run();
