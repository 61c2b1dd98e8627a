import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { place } from '../../cli/convert/placement.ts';
import { untemplate } from '../../cli/convert/untemplate.ts';
import { plugin, succeed } from '../command.ts';
import { encoded } from '../e2e/cluster.ts';
import { Dice, seeded } from '../seeded.ts';
import { scratch, suite } from '../suite.ts';
import { sopsPath } from '../tools.ts';
import { directToken } from './token.ts';

const test = suite('convert');
const hsm = plugin([], {});
const STORE = { secretStoreRef: { kind: 'ClusterSecretStore', name: 'vault' } };
const DB = { dataFrom: [{ extract: { key: 'db' } }] };
const external = (spec, metadata, kind = 'ExternalSecret') =>
  stringify({
    apiVersion: 'external-secrets.io/v1',
    kind,
    metadata: { name: 'app', namespace: 'shop', ...metadata },
    spec,
  });
const specsOf = ({ output }) => parseAllDocuments(output).map((document) => document.toJS().spec);

function folderOf(files, cwd = scratch()) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  return { cwd, read: (name) => readFileSync(join(cwd, name), 'utf8') };
}

const ref = (secretKey, key, property, more) => ({ secretKey, remoteRef: { key, property, ...more } });
const SPECS = [
  [DB, { hsmPath: 'db' }],
  [{ ...DB, secretStoreRef: { name: 'own' } }, { hsmPath: 'shop/db' }],
  [{ dataFrom: [{ extract: { key: '/My App (old)' } }] }, { hsmPath: 'My-App-old' }],
  [
    {
      data: [
        ref('a', 'db', 'user'),
        ref('b', 'api'),
        ref('c', 'db', 'user'),
        ref('pw', 'db', 'pw', { decodingStrategy: 'Base64' }),
      ],
    },
    {
      sources: [
        { path: 'db', keys: ['user', 'pw'], rename: { user: 'a' }, decode: { pw: 'base64' } },
        { path: 'api', keys: ['value'], rename: { value: 'b' } },
        { path: 'db', keys: ['user'], rename: { user: 'c' } },
      ],
    },
  ],
  [
    {
      dataFrom: [
        { extract: { key: 'db', property: 'all' }, rewrite: [{ regexp: { source: '(.*)', target: 'db_$1' } }] },
      ],
    },
    { sources: [{ path: 'db', keys: ['all'], spread: ['all'], rewrite: [{ regexp: '(.*)', to: 'db_$1' }] }] },
  ],
  [
    { ...DB, refreshInterval: '0s', target: { name: 'other', creationPolicy: 'Orphan', deletionPolicy: 'Delete' } },
    { hsmPath: 'db', secretName: 'other', autoSync: false, target: { policy: 'Kept', onSourceDeleted: 'Delete' } },
  ],
  [
    {
      ...DB,
      target: {
        template: {
          type: 'kubernetes.io/tls',
          mergePolicy: 'Merge',
          metadata: { labels: { a: 'b' } },
          data: { k: '{{ .K_${CLUSTER} }}' },
          templateFrom: [
            { configMap: { name: 't', items: [{ key: 'k', templateAs: 'KeysAndValues' }] } },
            { literal: 'a: b' },
          ],
        },
      },
    },
    {
      hsmPath: 'db',
      secretType: 'kubernetes.io/tls',
      target: { labels: { a: 'b' } },
      template: {
        includeAll: true,
        data: { k: '{{ .K_${CLUSTER} }}' },
        from: [{ configMap: 't', keys: ['k'], spread: true }, { text: 'a: b' }],
      },
    },
  ],
];

test('each field has its equivalent, in v1 and in v1beta1', async () => {
  const input = SPECS.map(([spec]) => external({ ...STORE, ...spec })).join('---\n');
  for (const version of ['v1', 'v1beta1'])
    assert.equal(
      specsOf(await hsm('convert -f -', { input: input.replaceAll('io/v1\n', `io/${version}\n`) })),
      SPECS.map(([, spec]) => spec),
    );
});

test('a ClusterExternalSecret keeps its namespaces and its name, under the prefix', async () => {
  const spec = { externalSecretName: 'each', namespaces: ['a'], externalSecretSpec: { ...STORE, ...DB } };
  const input = external(spec, { namespace: undefined }, 'ClusterExternalSecret');
  const matchExpressions = [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: ['a'] }];
  const { kind, spec: ours } = parse((await hsm('convert -f - --path-prefix old/', { input })).output);
  assert.equal(
    [kind, ours],
    ['ClusterHSMSecret', { namespaceSelector: { matchExpressions }, secretName: 'each', hsmPath: 'old/db' }],
  );
});

test('what has no equivalent is named with its line, and the rest is still converted', async () => {
  const REFUSED = [
    [{ dataFrom: [{ find: {} }] }, '- find: {}'],
    [{ data: [ref('a', 'db', 'a', { version: '3' })] }, 'version: "3"'],
    [{ data: [ref('a', 'db', 'a', { decodingStrategy: 'Auto' })] }, 'decodingStrategy: Auto'],
    [{ ...DB, syncWindows: {} }, 'syncWindows: {}'],
    [{ ...DB, target: { creationPolicy: 'None' } }, 'creationPolicy: None'],
    [{ ...DB, target: { template: { data: { k: '{{ now }}' } } } }, 'k: "{{ now }}"'],
    [{ ...DB, target: { template: { metadata: { labels: { l: '{{ .a }}' } } } } }, 'l: "{{ .a }}"'],
    [{ dataFrom: [{ extract: { key: 'd b' } }, { extract: { key: 'd-b' } }] }, '- extract:'],
  ];
  const input = [[DB], ...REFUSED].map(([spec]) => external({ ...STORE, ...spec })).join('---\n');
  const result = await hsm.refused('convert -f -', 1, '8 things above', { input });
  const named = [...result.errors.matchAll(/^-, line (\d+): ExternalSecret app is not/gm)];
  assert.equal(
    named.map(([, line]) => input.split('\n')[line - 1].trim()),
    REFUSED.map(([, text]) => text),
  );
  assert.equal(specsOf(result), [{ hsmPath: 'db' }]);
});

const BEFORE = `# the file
---
kind: ConfigMap
data: { a:   "stays" } # as it is
---
# the manifest
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: &name \${APP} # its name
spec:
  secretStoreRef: { kind: ClusterSecretStore, name: vault }
  target:
    name: *name
    template:
      data:
        # first
        A: "{{ .a }}"
        B: | # second
          # no comment
          {{ .b }}
  dataFrom:
    # where from
    - extract:
        key: db-\${CLUSTER}
---
kind: HelmRelease
values:
  annotations: { reloader.stakater.com/auto: "true", other: x } # kept
  pod:
    secret.reloader.stakater.com/reload: &secret db
`;
const AFTER = `# the file
---
kind: ConfigMap
data: { a:   "stays" } # as it is
---
# the manifest
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMSecret
metadata:
  # its name
  name: \${APP}
spec:
  # where from
  hsmPath: db-\${CLUSTER}
  template:
    data:
      # first
      A: "{{ .a }}"
      # second
      B: |
        # no comment
        {{ .b }}
---
kind: HelmRelease
values:
  annotations: { hsm.j5t.io/auto-reload: all, other: x } # kept
  pod:
    hsm.j5t.io/auto-reload: all
    secret.reloader.stakater.com/reload: &secret db
`;

for (const [how, save] of Object.entries({ LF: (text) => text, CRLF: (text) => text.replaceAll('\n', '\r\n') }))
  test(`in place, with ${how}: comments, variables and other documents stay, and kustomize gives the namespace`, async () => {
    const chart = '{{ if .Values.a }}: [';
    const { cwd, read } = folderOf({
      'shop/app/a.yaml': save(BEFORE),
      'shop/kustomization.yaml': 'namespace: shop\n',
      'chart.yaml': chart,
    });
    const { errors } = await hsm('convert -f . --in-place', { cwd });
    assert.fixture(read('shop/app/a.yaml'), save(AFTER));
    assert.is(read('chart.yaml'), chart);
    assert.equal(parse(/^access:[^]*?(?=^Note)/m.exec(errors)[0]).access, [{ namespaces: ['shop'], paths: ['db-*'] }]);
  });

test("Reloader's other annotations, and a peer's kind inside another object, are named", async () => {
  const input =
    'kind: Secret\nannotations:\n  reloader.stakater.com/match: "true"\n---\nhealthChecks:\n  - kind: ExternalSecret\npatch: |\n  reloader.stakater.com/auto: "true"\n';
  const { errors } = await hsm.refused('convert -f -', 1, '3 things', { input });
  assert.equal(errors.match(/line \d+/g), ['line 3', 'line 6', 'line 7']);
});

test('a Secret that is created once and pushed becomes one HSMSecret, which needs a write rule', async () => {
  const once = {
    ...STORE,
    refreshPolicy: 'CreatedOnce',
    target: { creationPolicy: 'Orphan' },
    dataFrom: [{ extract: { key: 'tls', decodingStrategy: 'Base64' } }],
  };
  const push = external(
    { selector: { secret: { name: 'app' } }, data: [{ match: { remoteRef: { remoteKey: 'tls' } } }] },
    {},
    'PushSecret',
  );
  const result = await hsm('convert -f -', { input: `${push}---\n${external(once)}` });
  assert.equal(specsOf(result), [{ hsmPath: 'tls', target: { policy: 'Once' }, pushBack: true }]);
  assert.match(result.errors, 'write: true');
  await hsm.refused('convert -f -', 1, 'PushSecret app is not converted', { input: push });
});

test('values are read back from templates, and never where two readings fit', () => {
  const templates = {
    url: 'db://{{ .user }}:{{ .pw }}@h',
    user: '{{ index . "user" }}',
    pair: '{{ .a }}:{{ .b }}',
    json: '{"k": {{ .k | b64enc | quote }}}',
    hash: '{{ .h | sha1sum }}',
  };
  const delivered = encoded({ url: 'db://a:b:c@d@h', user: 'a:b', pair: 'x:y:z', json: '{"k": "w6k="}', hash: '00' });
  assert.equal(untemplate(templates, delivered, {}), encoded({ user: 'a:b', pw: 'c@d', k: 'é' }));
});

test('whatever is read back from a template is the value that went in', () => {
  const dice = new Dice(seeded(1));
  const text = () => Array.from({ length: dice.between(0, 3) }, () => dice.pick([...'ab:\n'])).join('');
  let recovered = 0;
  for (let round = 0; round < 3000; round++) {
    const values = { x: text(), y: text(), z: text() };
    const template = `${text()}${Array.from({ length: dice.between(1, 3) }, () => `{{.${dice.pick([...'xyz'])}}}${text()}`).join('')}`;
    const out = template.replaceAll(/\{\{\.(.)\}\}/g, (_, key) => values[key]);
    for (const [key, value] of Object.entries(untemplate({ out: template }, encoded({ out }), {}))) {
      assert.is(atob(value), values[key], JSON.stringify({ template, values }));
      recovered++;
    }
  }
  assert.ok(recovered > 1000);
});

test('a value goes to a shared path only if all of its readers have it, and replaces nothing', () => {
  const reading = (own, values) => ({
    sources: [{ path: own }, { path: 'shared' }],
    values: encoded(values),
    isTemplated: true,
  });
  const rewriting = {
    sources: [{ path: 'a' }, { path: 'c', rewrite: [{ regexp: '(.*)', to: 'c_$1' }] }],
    values: encoded({ c_k: '5' }),
  };
  const stored = new Map([['b', encoded({ kept: 'old' })]]);
  const { additions, guesses } = place(
    [reading('a', { root: '1', pw: '2' }), reading('b', { root: '1', pw: '3' }), rewriting],
    stored,
  );
  assert.equal(Object.fromEntries(additions), {
    shared: encoded({ root: '1' }),
    a: encoded({ pw: '2' }),
    b: encoded({ pw: '3' }),
    c: encoded({ k: '5' }),
  });
  assert.equal(guesses, ['a#pw', 'b#pw']);
});

test("a SOPS file's values come through sops, and it is replaced only once they are stored", async () => {
  const { hsm: direct, cwd } = await directToken();
  const identity = await generateIdentity();
  const metadata = { name: 'db', namespace: 'shop', annotations: { 'argocd.argoproj.io/sync-wave': '-1' } };
  const { read } = folderOf(
    { 'db.yaml': stringify({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { pw: 'hunter2' } }) },
    cwd,
  );
  const options = ['--age', await identityToRecipient(identity), '--encrypted-regex', '^(data|stringData)$'];
  await succeed(sopsPath(), ['--encrypt', '--in-place', ...options, 'db.yaml'], { cwd });
  const [encrypted, env] = [read('db.yaml'), { PATH: dirname(sopsPath()), HOME: cwd }];

  await direct.refused('convert -f db.yaml --in-place', 1, 'use --values', { env });
  await direct.refused('convert -f db.yaml --in-place --values', 1, 'sops --decrypt db.yaml` fails', { env });
  await direct('create shop/db --from-literal pw=other');
  const keyed = { env: { ...env, SOPS_AGE_KEY: identity } };
  await direct.refused('convert -f db.yaml --in-place --values', 1, '"pw" would be changed', keyed);
  assert.is(read('db.yaml'), encrypted);

  await direct('delete shop/db --force');
  const { output, errors } = await direct('convert -f db.yaml --in-place --values', keyed);
  assert.not.match(output + errors, 'hunter2');
  assert.is((await direct('get shop/db --key pw')).output, 'hunter2\n');
  assert.equal(parse(read('db.yaml')), {
    apiVersion: 'hsm.j5t.io/v1alpha1',
    kind: 'HSMSecret',
    metadata,
    spec: { hsmPath: 'shop/db' },
  });
});

test.run();
