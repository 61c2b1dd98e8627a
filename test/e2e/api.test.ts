import { Ajv2020 } from 'ajv/dist/2020.js';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { REST_LIMITS } from '../../api/wire/routes.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { exchange } from '../../platform/http/client.ts';
import { eventually } from '../suite.ts';
import { encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('the REST API, and the tools on it');
const SECRET = '/hsm/secrets/{path}';

/** Upstream's routes: the request, and the status, message and members that its clients know. */
const UPSTREAM = [
  [
    'GET',
    '/health',
    undefined,
    200,
    'Health check completed',
    'status hsm_connected replication_enabled active_nodes timestamp',
  ],
  ['GET', '/info', undefined, 200, 'API information', 'service version mode description'],
  ['GET', '/hsm/info', undefined, 200, 'HSM info retrieved successfully', 'deviceInfos'],
  ['GET', '/hsm/status', undefined, 200, 'HSM connection status retrieved', 'devices totalDevices'],
  ['POST', SECRET, { data: { a: '1' }, mirror: true, tags: {} }, 201, 'Secret written successfully', 'path keys'],
  [
    'PUT',
    SECRET,
    { data: { a: '1', b: MARKER }, metadata: { description: 'orders' } },
    201,
    'Secret written successfully',
    'path keys',
  ],
  ['GET', '/hsm/secrets', undefined, 200, 'Secrets listed successfully', 'secrets count'],
  ['GET', SECRET, undefined, 200, 'Secret read successfully', 'path data checksum deviceCount'],
  ['GET', `${SECRET}/metadata`, undefined, 200, 'Metadata read successfully', 'path metadata'],
  ['GET', `${SECRET}/checksum`, undefined, 200, 'Checksum retrieved successfully', 'path checksum'],
  ['DELETE', `${SECRET}/{key}`, undefined, 200, 'Key deleted successfully', 'path key devices deviceResults'],
  ['DELETE', SECRET, undefined, 200, 'Secret deleted successfully', 'path devices deviceResults'],
  ['POST', '/hsm/mirror/sync', undefined, 200, 'Mirror sync triggered', 'triggered reason force message'],
];

test("every route of upstream's answers as it does, and as the OpenAPI document says", async () => {
  const { paths } = await stack.api('GET', '/openapi.json', undefined, null);
  for (const [method, route, body, status, message, members] of UPSTREAM) {
    const { status: got, ...reply } = await stack.api(
      method,
      route.replace('{path}', 'scratch').replace('{key}', 'a'),
      body,
    );
    assert.equal([got, reply.success, reply.message], [status, true, message], `${method} ${route}`);
    assert.equal(
      members.split(' ').filter((member) => !(member in reply.data)),
      [],
    );
    const { responses, requestBody } = paths[`/api/v1${route}`][method.toLowerCase()];
    const ajv = new Ajv2020({ validateFormats: false });
    assert.ok(ajv.validate(responses[status].content['application/json'].schema, reply), ajv.errorsText());
    if (body) assert.ok(ajv.validate(requestBody.content['application/json'].schema, body), ajv.errorsText());
  }
});

test("failures have upstream's codes", async () => {
  await stack.store('present', { a: '1' });
  const cases = [
    ['GET', '/hsm/secrets/missing', undefined, 404, 'secret_not_found'],
    ['GET', '/hsm/secrets/missing/metadata', undefined, 404, 'metadata_not_found'],
    ['GET', '/hsm/secrets/missing/checksum', undefined, 404, 'checksum_not_found'],
    ['POST', '/hsm/secrets/present', { data: { a: 1 } }, 400, 'parse_error'],
    ['PATCH', '/hsm/secrets/present', { unset: ['a'] }, 400, 'parse_error'],
    ['DELETE', '/hsm/secrets/present/missing', undefined, 404, 'delete_key_failed'],
    ['POST', '/hsm/change-pin', [], 400, 'invalid_request'],
    ['POST', '/hsm/change-pin', { new_pin: 'x' }, 400, 'missing_old_pin'],
    ['POST', '/hsm/change-pin', { old_pin: 'x' }, 400, 'missing_new_pin'],
    ['POST', '/hsm/change-pin', { old_pin: 'x', new_pin: 'x' }, 400, 'invalid_pin_change'],
    ['POST', '/hsm/mirror/sync', { force: 'yes' }, 400, 'invalid_request'],
    ['POST', '/auth/token', {}, 400, 'INVALID_REQUEST'],
    ['GET', '/hsm/secrets', undefined, 401, 'MISSING_AUTH_HEADER', null],
    ['GET', '/hsm/secrets', undefined, 401, 'INVALID_AUTH_FORMAT', 'two words'],
    ['GET', '/hsm/secrets', undefined, 401, 'INVALID_TOKEN', 'made-up'],
  ];
  for (const [method, route, body, status, code, token] of cases) {
    const reply = await stack.api(method, route, body, token);
    assert.equal([reply.status, reply.success, reply.error.code], [status, false, code], `${method} ${route}`);
  }
});

test('no other origin is invited, and each request is logged with its account and path', async () => {
  for (const method of ['GET', 'OPTIONS']) {
    const { headers } = await exchange(new URL(`http://${stack.info.api}/api/v1/health`), {
      method,
      headers: { origin: 'https://example.com' },
    });
    assert.is(headers['access-control-allow-origin'], undefined);
  }
  assert.match(
    stack.log('hooks'),
    '"user":"system:serviceaccount:hsm-secrets:kubectl-hsm","action":"deleteKey","device":"hsm-secrets/dev","path":"scratch","status":200',
  );
});

test('a Secret is imported, and the manifest that is printed takes it over unchanged', async () => {
  const values = { 'tls.crt': Buffer.of(0, 255), 'tls.key': MARKER };
  await stack.kube.create(
    SECRETS,
    manifest(SECRETS, 'default/site', { type: 'kubernetes.io/tls', data: encoded(values) }),
  );
  const { uid } = (await stack.get(SECRETS, 'default/site')).metadata;
  const { output, errors } = await stack.hsm('import --from-secret default/site --manifest');
  await stack.kubectl('apply -f -', output);
  await stack.kubectl(/kubectl (.*)/.exec(errors)[1]);
  await stack.reaches('default/site', 'InSync');
  assert.is((await stack.holds('default/site', values)).metadata.uid, uid);
  await eventually.passes(async () =>
    assert.equal((await stack.api('GET', '/hsm/usage')).data.users, [
      { path: 'default/site', kind: 'HSMSecret', namespace: 'default', name: 'site', ready: 'True', reason: 'InSync' },
    ]),
  );
});

test("health, devices and the rest print what upstream's plugin does, and kubectl completes paths", async () => {
  const [serial] = stack.serials;
  const { health, deviceStatus } = await stack.hsm.json('health');
  assert.equal([health.status, deviceStatus], ['healthy', { devices: { [serial]: true }, totalDevices: 1 }]);
  assert.match(
    (await stack.hsm('devices')).output,
    new RegExp(`^NAME +STATUS +MANUFACTURER +MODEL +SERIAL\n${serial} +Connected +SoftHSM project`),
  );
  assert.is((await stack.hsm.json('mirror sync --force')).reason, 'manual_api_force');
  assert.match((await stack.hsm('auth status')).output, 'Signed in as admin');
  assert.match(await stack.kubectl('__complete hsm get def'), /^default\/site\n:4/);
});

test('doctor passes a working stack, and otherwise names the first thing broken and its fix', async () => {
  const broken = (check, fix, flags = '') =>
    eventually.passes(async () => {
      const { output, errors } = await stack.tryKubectl(`hsm doctor${flags}`);
      assert.match(output, new RegExp(`FAIL  ${check}\n$`));
      assert.match(errors, fix);
    });
  const healed = () => eventually.passes(async () => assert.is((await stack.hsm.json('doctor')).checks.length, 12));
  await healed();
  await broken('access', 'hsm-secrets-reader', ' --service-account default');

  await stack.apply(hsmSecret('default/fenced', { hsmPath: 'present' }));
  await broken('HSMSecrets', 'spec.access');
  await stack.kubectl('delete hsmsecret fenced');

  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await broken('tokens', `${stack.serials[0]} is Missing: plug it in, or run \`kubectl hsm pool forget`);
  await stack.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded({ pin: 'wrong-pin' }) });
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await broken('PIN', 'correct key "pin" of Secret hsm-secrets/hsm-pin');
  await stack.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded({ pin: DEV_PIN }) });

  const releases = [stack.kill('hsm-secrets.dev-discovery.node-1')];
  await broken('agents', 'describe daemonset dev-discovery');
  releases.push(stack.kill('engine'));
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { namespacePaths: true } });
  await broken('engine', 'has not handled hsm-secrets/dev');
  releases.push(stack.kill('hooks'));
  await broken('hooks', 'logs deployment/hsm-secrets');
  for (const release of releases) release();
  await healed();
});

test('a flood of unknown tokens is refused without asking the API server, and holds up no one who is signed in', async () => {
  const { token } = await stack.api('POST', '/auth/token', { k8s_token: stack.token });
  const flood = await Promise.all(
    Array.from({ length: 3 * REST_LIMITS.reviews.burst }, (_, at) =>
      stack.api('GET', '/hsm/secrets', undefined, `made-up-${at}`),
    ),
  );
  assert.equal([...new Set(flood.map(({ error }) => error.code))].toSorted(), ['INVALID_TOKEN', 'rate_limited']);
  assert.is((await stack.api('GET', '/hsm/secrets', undefined, token)).status, 200);
  await stack.hsm('list');
});

run();
