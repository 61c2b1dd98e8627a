import * as assert from 'uvu/assert';
import { MAX_REQUEST_BYTES } from '../../agent/kms-plugin/service.ts';
import { OPENCRYPTOKI, SMARTCARD_HSM, UNKNOWN } from '../../agent/pkcs11/profile.ts';
import { DEFAULT_DEADLINE_MS, MOST_DEADLINES } from '../../agent/pkcs11/worker-channel.ts';
import { RESERVE } from '../../agent/store/room.ts';
import { KINDS, schemaOf } from '../../api/kinds/crd.ts';
import { MAX_PATHS } from '../../api/kinds/delivery.ts';
import { LEAST_SECONDS } from '../../api/kinds/polled.ts';
import { MAX_MEMBERS } from '../../api/roster.ts';
import { LIMITS } from '../../api/secret.ts';
import { MAX_BACKUP_BYTES, MAX_BACKUP_VALUES, MAX_BACKUP_FILE_BYTES } from '../../api/wire/backup.ts';
import { MAX_FILE_BYTES } from '../../api/wire/encryption-file.ts';
import { REST_LIMITS } from '../../api/wire/routes.ts';
import { SIGN_IN_SLOTS } from '../../api/wire/sign-in.ts';
import { BEARER_BYTES, CA_BYTES } from '../../cli/backend/connection.ts';
import { MAX_DIR_BYTES } from '../../cli/encryption/node-paths.ts';
import { MANIFEST_BYTES } from '../../cli/input/document.ts';
import { IDENTITIES_BYTES } from '../../cli/input/identities.ts';
import { MAX_DEPTH } from '../../cli/input/mistake.ts';
import { PIN_BYTES } from '../../cli/input/pin.ts';
import { TEXT_BYTES } from '../../cli/input/values.ts';
import { MAX_LEXEMES } from '../../cli/input/yaml-parse.ts';
import { MAX_ALIASED_BYTES } from '../../cli/input/yaml-value.ts';
import { SEALED_BYTES } from '../../cli/seal.ts';
import { REFUSAL_BACKOFF } from '../../hooks/providers/access/login.ts';
import { LOCKOUT } from '../../hooks/providers/access/lockout.ts';
import { GAP_MS, LONGEST_RETRY_AFTER, PACED_CALLS, QUOTA_BACKOFF } from '../../hooks/providers/access/quota.ts';
import { SERVER_LIMITS } from '../../hooks/providers/access/server.ts';
import { OUTAGE_GRACE } from '../../hooks/providers/hsm/changes.ts';
import { NAMESPACE_SLOTS, SLOTS, STALL_MS, WAIT_MS } from '../../hooks/providers/hsm/limiter.ts';
import { READ_MS } from '../../hooks/providers/hsm/source.ts';
import { WRITES_AT_ONCE } from '../../hooks/providers/hsm/write-queue.ts';
import { MOST_KEY_BYTES } from '../../hooks/providers/infisical/cloud.ts';
import { MOST_EVENT_BYTES } from '../../hooks/providers/infisical/stream.ts';
import { RETRY } from '../../hooks/providers/polling/poll.ts';
import { PROBE_REPLY_BYTES } from '../../hooks/providers/vault/probe.ts';
import { SESSION_CHARACTERS } from '../../hooks/rest/caller.ts';
import { REPAIR_LIMIT } from '../../hooks/runtime/effects.ts';
import { EVENT_LIMIT, RETURNS } from '../../hooks/runtime/hook.ts';
import { SHARED_WORKERS } from '../../hooks/runtime/worker-share.ts';
import { TEMPLATE_LIMITS } from '../../hooks/template/budget.ts';
import { LARGEST_PROGRAM, LONGEST_PATTERN } from '../../hooks/template/codecs/pattern.ts';
import { LONGEST_PASSWORD } from '../../hooks/template/functions/passwords.ts';
import { INLINE_STEPS } from '../../hooks/template/offload.ts';
import { MAX_HEADER_BYTES, MAX_RECIPIENTS } from '../../platform/envelope.ts';
import { suite } from '../suite.ts';
import { read } from './written.ts';

const test = suite('docs/limits.md');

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
  'A path': [LIMITS.pathLength],
  'A key': [LIMITS.keyLength],
  'Keys in a secret': [LIMITS.keys],
  'Key names of a secret, in all': [LIMITS.keyBytes],
  'Values of a secret, in all': [LIMITS.valueBytes],
  'Metadata of a secret, as JSON': [LIMITS.metadataBytes],
  "Paths that an object's sources match": [MAX_PATHS],
  "Wildcards in a source's glob": mostWildcards(),
  'What `seal` makes of one Secret, in base64': [SEALED_BYTES],

  'Any card, through OpenSC': [SMARTCARD_HSM.objects, SMARTCARD_HSM.bytes, SMARTCARD_HSM.objectBytes],
  opencryptoki: [OPENCRYPTOKI.objects, OPENCRYPTOKI.objectBytes],
  'Any other token': [UNKNOWN.objectBytes],
  'Kept free on each': [RESERVE.objects, RESERVE.bytes],

  'Members of a pool': [MAX_MEMBERS],
  'A call to a PKCS#11 module': [1, MOST_DEADLINES].map((times) => (times * DEFAULT_DEADLINE_MS) / 1000),
  "A delivery's wait for a token, before it tries again": [READ_MS / 1000],
  'Recipients of an envelope': [MAX_RECIPIENTS],
  "An envelope's header": [MAX_HEADER_BYTES],
  'A backup sent to the route `backup/open`': [MAX_BACKUP_BYTES],
  'JSON values in a backup, of which a version has up to twelve and one for each key': [MAX_BACKUP_VALUES],
  'A backup': [MAX_BACKUP_FILE_BYTES],

  'Events for changes of `Ready`, of one kind and type': [EVENT_LIMIT.perSecond, EVENT_LIMIT.burst],
  'Repairs of one target': [REPAIR_LIMIT.burst, REPAIR_LIMIT.everySeconds],
  'Syncs that wait for one pool': [SLOTS, NAMESPACE_SLOTS, WAIT_MS, STALL_MS, RETURNS.seconds],
  'Syncs of one kind that wait for a heavy template or a write': [SHARED_WORKERS, SHARED_WORKERS / 2, RETURNS.seconds],
  "A sync's templates count as heavy above": [INLINE_STEPS],
  'Writes that one replica has under way in a pool': [WRITES_AT_ONCE.total, WRITES_AT_ONCE.perKey],
  'How late objects show an outage of their pool': [OUTAGE_GRACE.seconds, OUTAGE_GRACE.above],

  'The name of an HSMDevice': [inRules('HSMDevice', /metadata\.name\) <= (\d+)/)],
  'The name of an OpenBaoServer': [1 + inRules('OpenBaoServer', /\{0,(\d+)\}/)],

  'Template text': [TEMPLATE_LIMITS.sourceBytes],
  Output: [TEMPLATE_LIMITS.outputBytes],
  Work: [TEMPLATE_LIMITS.steps],
  'Opening PKCS#12 files': [TEMPLATE_LIMITS.stretchSteps],
  'A string': [TEMPLATE_LIMITS.stringBytes],
  'A list or dict': [TEMPLATE_LIMITS.items],
  'Nested blocks and parentheses': [TEMPLATE_LIMITS.nesting],
  'Nested data and regexp groups': [TEMPLATE_LIMITS.dataDepth],
  'Templates and blocks that call each other': [TEMPLATE_LIMITS.runDepth],
  'A regexp': [LONGEST_PATTERN, LARGEST_PROGRAM],
  'A password for `bcrypt` or `htpasswd`': [LONGEST_PASSWORD],

  'A file of keys and values': [TEXT_BYTES],
  'A file of manifests': [MANIFEST_BYTES],
  'Nested JSON or YAML': [MAX_DEPTH],
  'YAML tokens, of which a Secret has about a hundred': [MAX_LEXEMES],
  'What YAML aliases expand to': [MAX_ALIASED_BYTES],
  'A file of age identities': [IDENTITIES_BYTES],
  "A bearer's file": [BEARER_BYTES],
  'The file of `--server-ca`': [CA_BYTES],
  "A PIN's file": [PIN_BYTES],

  "A request's body": [REST_LIMITS.bodyBytes],
  "A person's session, which holds their name and groups": [SESSION_CHARACTERS],
  'Sign-ins that one person has under way': [SIGN_IN_SLOTS],
  'Requests of one caller': [REST_LIMITS.requests.perSecond, REST_LIMITS.requests.burst],
  'New tokens from one address': [REST_LIMITS.reviews.perSecond, REST_LIMITS.reviews.burst],

  'A call': [SERVER_LIMITS.seconds],
  'A reply': [SERVER_LIMITS.replyBytes],
  'A reply to a probe': [PROBE_REPLY_BYTES],
  'An event of a KMS stream': [MOST_EVENT_BYTES],
  'A GCP key file': [MOST_KEY_BYTES],
  Redirects: [SERVER_LIMITS.redirects],
  'Calls to one server at a time': [SERVER_LIMITS.calls, PACED_CALLS],
  'The interval of a poll or a probe': [LEAST_SECONDS],
  'The wait after a failure': [RETRY.firstMs, RETRY.longestMs].map((ms) => ms / 1000),
  'The wait after a refused login': [REFUSAL_BACKOFF.firstMs, REFUSAL_BACKOFF.longestMs].map((ms) => ms / 1000),
  'The wait after a 429': [LONGEST_RETRY_AFTER, QUOTA_BACKOFF.firstMs / 1000, QUOTA_BACKOFF.longestMs / 1000],
  'The gap between calls after a 429': [GAP_MS.first, GAP_MS.longest],
  'Refused logins of one client id': [LOCKOUT.universalAuth.threshold - 1, LOCKOUT.universalAuth.resetSeconds],
  'Refused logins of one LDAP user': [LOCKOUT.ldap.threshold - 1, LOCKOUT.ldap.resetSeconds],
  'Refused logins of one AppRole': [LOCKOUT.appRole.threshold - 1, LOCKOUT.appRole.resetSeconds],

  "A node's `config.yaml`": [MAX_FILE_BYTES],
  'The path in `--dir`, which holds sockets': [MAX_DIR_BYTES],
  'A request to the KMS plugin': [MAX_REQUEST_BYTES],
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
    const enforced = Object.hasOwn(FIGURES, what) ? [FIGURES[what]] : boundsOf(what);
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
