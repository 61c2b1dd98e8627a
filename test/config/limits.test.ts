import { readdirSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { KINDS, schemaOf } from '../../api/kinds/crd.ts';
import { packagePath } from '../../platform/package.ts';
import { suite } from '../suite.ts';
import { read } from './written.ts';

const test = suite('docs/limits.md');

const sourceIn = (folder) =>
  readdirSync(packagePath(folder), { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => read(`${folder}/${file}`))
    .join('\n');

const valueOf = (product) =>
  product
    .replaceAll('_', '')
    .split(' * ')
    .map((factor) => factor.split(' ** ').map(Number))
    .reduce((total, [base, exponent = 1]) => total * base ** exponent, 1);

/** Most limits are private to their file, so they are read from the source: the one constant that `pattern` leads up to. */
function code(folder, pattern) {
  const found = [...sourceIn(folder).matchAll(new RegExp(`\\b${pattern}\\s*(\\d[\\d_]*(?: \\*\\*? [\\d_]+)*)`, 'g'))];
  assert.is(found.length, 1, `${folder} has ${found.length} places like "${pattern}"`);
  return valueOf(found[0][1]);
}
const named = (folder, name) => code(folder, `${name} =`);
const members = (folder, name, ...keys) => keys.map((key) => code(folder, `${name}\\b[^;=\\n]*= \\{[^;]*?\\b${key}:`));

const secret = (key) => members('api', 'LIMITS', key);
const template = (key) => members('hooks/template', 'TEMPLATE_LIMITS', key);
const server = (key) => members('hooks', 'SERVER_LIMITS', key);
const rate = (name) => ['perSecond', 'burst'].map((key) => code('api', `${name}: \\{[^}]*${key}:`));
const inValues = (folder, pattern) => [code(folder, pattern) * secret('valueBytes')[0]];
const asLargeAsValues = (key) =>
  sourceIn('hooks/template').includes(`${key}: LIMITS.valueBytes,`) ? secret('valueBytes') : template(key);
const rulesOf = (kind) => JSON.stringify(KINDS.find(({ resource }) => resource.kind === kind).rules);
const inRules = (kind, pattern) => Number(pattern.exec(rulesOf(kind))[1]);

function mostWildcards() {
  const { spec } = KINDS.find(({ resource }) => resource.kind === 'HSMSecret');
  let count = 0;
  while (count < 100 && spec.safeParse({ sources: [{ glob: `a${'/*'.repeat(count + 1)}` }] }).success) count++;
  return [count];
}

/** By row, its figures in their order, as bytes and seconds. */
const FIGURES = {
  'A path': () => secret('pathLength'),
  'A key': () => secret('keyLength'),
  'Keys in a secret': () => secret('keys'),
  'Values of a secret, in all': () => secret('valueBytes'),
  'Metadata of a secret, as JSON': () => secret('metadataBytes'),
  "Paths that an object's sources match": () => [named('api', 'MAX_PATHS')],
  "Wildcards in a source's glob": mostWildcards,
  'What `seal` makes of one Secret, in base64': () => [named('cli', 'SEALED_BYTES')],

  'Any card, through OpenSC': () => members('agent/pkcs11', 'SMARTCARD_HSM', 'objects', 'bytes', 'objectBytes'),
  opencryptoki: () => members('agent/pkcs11', 'OPENCRYPTOKI', 'objects', 'objectBytes'),
  'Any other token': () => members('agent/pkcs11', 'UNKNOWN', 'objectBytes'),
  'Kept free on each': () => members('agent/store', 'RESERVE', 'objects', 'bytes'),

  'Members of a pool': () => [named('api', 'MAX_MEMBERS')],
  'A call to a PKCS#11 module': () =>
    [1, named('agent/pkcs11', 'MOST_DEADLINES')].map(
      (times) => (times * named('agent/pkcs11', 'DEFAULT_DEADLINE_MS')) / 1000,
    ),
  "A delivery's wait for a token, before it tries again": () => [named('hooks/providers/hsm', 'READ_MS') / 1000],
  'Recipients of an envelope': () => [named('platform', 'MAX_RECIPIENTS')],
  "An envelope's header": () => [named('platform', 'MAX_HEADER_BYTES')],
  'A backup that a pool opens': () => [named('api', 'MAX_BACKUP_BYTES')],
  'JSON values in a backup, of which a secret has seven and one for each key': () => [
    named('api', 'MAX_BACKUP_VALUES'),
  ],
  'A backup that `--identity` or direct mode opens': () => [named('cli', 'FILE_BYTES')],

  'Events for changes of `Ready`, of one kind and type': () =>
    members('hooks/runtime', 'EVENT_LIMIT', 'perSecond', 'burst'),
  'Syncs that wait for one pool': () => [
    named('hooks/providers/hsm', 'SLOTS'),
    named('hooks/providers/hsm', 'WAIT_MS'),
    named('hooks/providers/hsm', 'STALL_MS'),
    ...members('hooks/runtime', 'RETURNS', 'seconds'),
  ],
  'How late objects show an outage of their pool': () =>
    members('hooks/providers/hsm', 'OUTAGE_GRACE', 'seconds', 'above'),

  'The name of an HSMDevice': () => [inRules('HSMDevice', /metadata\.name\) <= (\d+)/)],
  'The name of an OpenBaoServer': () => [1 + inRules('OpenBaoServer', /\{0,(\d+)\}/)],

  'Template text': () => asLargeAsValues('sourceBytes'),
  Output: () => asLargeAsValues('outputBytes'),
  Work: () => template('steps'),
  'A string': () => inValues('hooks/template', 'stringBytes:'),
  'A list or dict': () => template('items'),
  'Nested blocks and parentheses': () => template('nesting'),
  'Nested data and regexp groups': () => template('dataDepth'),
  'Templates and blocks that call each other': () => template('runDepth'),
  'A regexp': () => [named('hooks/template', 'LONGEST_PATTERN'), named('hooks/template', 'LARGEST_PROGRAM')],
  'A password for `bcrypt` or `htpasswd`': () => [named('hooks/template', 'LONGEST_PASSWORD')],

  'A file of keys and values': () => inValues('cli', 'TEXT_BYTES ='),
  'A file of manifests': () => [named('cli', 'MANIFEST_BYTES')],
  'Nested JSON or YAML': () => [named('cli', 'MAX_DEPTH')],
  'YAML tokens, of which a Secret has about a hundred': () => [named('cli', 'MAX_LEXEMES')],
  'What YAML aliases expand to': () => [named('cli', 'MAX_ALIASED_BYTES')],
  'A file of age identities': () => [code('cli/input', 'readText\\(file,')],
  "A bearer's file": () => [code('cli', 'readText\\(bearerFile,')],
  "A PIN's file": () => [code('cli/input', 'readText\\(path,')],

  "A request's body": () => members('api', 'REST_LIMITS', 'bodyBytes'),
  'Requests of one account': () => rate('requests'),
  'New tokens from one address': () => rate('reviews'),

  'A call': () => server('seconds'),
  'A reply': () => server('replyBytes'),
  'A reply to a probe': () => [named('hooks/providers/vault', 'mostBytes')],
  'An event of a KMS stream': () => [named('hooks/providers/infisical', 'MOST_EVENT_BYTES')],
  'A GCP key file': () => [named('hooks/providers/infisical', 'MOST_KEY_BYTES')],
  Redirects: () => server('redirects'),
  'Calls to one server at a time': () => server('calls'),
  'The interval of a poll or a probe': () => [named('api', 'LEAST_SECONDS')],
  'The wait after a failure': () =>
    members('hooks/providers/polling', 'RETRY', 'firstMs', 'longestMs').map((ms) => ms / 1000),
  'The wait after a refused login': () =>
    members('hooks/providers/access', 'REFUSAL_BACKOFF', 'firstMs', 'longestMs').map((ms) => ms / 1000),
  'The wait after a 429': () => [
    named('hooks/providers/access', 'LONGEST_RETRY_AFTER'),
    code('hooks/providers/access', 'isNaN\\(seconds\\) \\?'),
  ],

  "A node's `config.yaml`": () => [named('api', 'MAX_FILE_BYTES')],
  'The path in `--dir`, which holds sockets': () => [named('cli', 'MAX_DIR_BYTES')],
  'A request to the KMS plugin': () => [named('agent/kms-plugin', 'MAX_REQUEST_BYTES')],
};

/** The schemas at a path such as `access[].paths`, in which `*` is every member. */
const nodesAt = (schema, path) =>
  path.split(/\.|(?=\[\])/).reduce(
    (nodes, step) =>
      nodes.flatMap(({ items, properties, additionalProperties }) => {
        if (step === '[]') return items;
        if (step !== '*') return properties[step];
        return properties ? Object.values(properties) : additionalProperties;
      }),
    [schema],
  );

/** For a row that names kinds and their fields, the bounds of each. */
function boundsOf(what) {
  const names = what.split(' `')[0].split(', ');
  const paths = [...what.matchAll(/`(.*?)`/g)].map(([, path]) => path);
  return KINDS.filter(({ resource }) => names.includes(resource.kind))
    .flatMap(({ spec }) => paths.flatMap((path) => nodesAt(schemaOf(spec), path)))
    .map(({ maxItems, minimum, maximum }) => (maxItems ? [maxItems] : [minimum, maximum]));
}

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20 };
const ROWS = [...read('docs/limits.md').matchAll(/^\| (.*?) +\| (.*\d.*?) +\|$/gm)].map(([, what, limit]) => ({
  what,
  stated: [...limit.matchAll(/(\d+(?:,\d{3})*)(?: ([KM]iB))?/g)].map(
    ([, digits, unit]) => Number(digits.replaceAll(',', '')) * (UNITS[unit] ?? 1),
  ),
}));

test('each row states the figures that the code has', () => {
  for (const { what, stated } of ROWS) {
    const enforced = Object.hasOwn(FIGURES, what) ? [FIGURES[what]()] : boundsOf(what);
    assert.ok(enforced.length > 0, `nothing checks the row "${what}"`);
    for (const figures of enforced) assert.equal(stated, figures, what);
  }
});

test('each limit that is checked here has one row', () => {
  assert.equal(
    Object.keys(FIGURES).filter((name) => ROWS.filter(({ what }) => what === name).length !== 1),
    [],
  );
});

test.run();
