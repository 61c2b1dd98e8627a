// The cluster is real. The KMS server and the clouds are fakes, on loopback.
import pLimit from 'p-limit';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import {
  CONFIG_MAPS,
  DEPLOYMENTS,
  KMS_SECRETS,
  NAMESPACES,
  pathOf,
  SECRETS,
  SERVICE_ACCOUNTS,
  TOKEN_REVIEWS,
} from '../../api/kube/resource.ts';
import { certify } from '../../platform/http/certificate.ts';
import { fakeClouds } from '../fakes/clouds.ts';
import { FakeKms, PROJECT, TROUBLE } from '../fakes/kms.ts';
import { eventually } from '../suite.ts';
import { at, encoded, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const FENCES = 'hsm-secrets/hsm-secrets-fences';
const LOGIN = { clientId: 'id', clientSecret: `${MARKER}-login` };
const servers = [];
let clouds;
let kms;
const { test, stack, run } = onStack('KMSSecret', async () => {
  clouds = await fakeClouds();
  kms = await newServer();
});
stack.patienceMs = 60_000;
test.after(() => [clouds, ...servers].forEach((each) => each.stop()));

async function newServer(tls) {
  const server = await new FakeKms().start(tls);
  server.logins['universal-auth'] = ({ clientSecret }) => clientSecret === LOGIN.clientSecret;
  server.set('/', { KEY: MARKER });
  servers.push(server);
  return server;
}

const create = (resource, key, body, metadata) => stack.kube.create(resource, manifest(resource, key, body, metadata));
const ref = (key) => ({ secretName: at(key).name, secretNamespace: at(key).namespace });
const scope = (secretsPath = '/', more) => ({ projectSlug: PROJECT.slug, envSlug: 'prod', secretsPath, ...more });
const universal = (secretsScope = scope(), credentialsRef = ref('default/login')) => ({
  authentication: { universalAuth: { credentialsRef, secretsScope } },
});
const kmsSecret = (key, spec, metadata) =>
  manifest(
    KMS_SECRETS,
    key,
    { spec: { hostAPI: kms.origin, ...universal(), managedKubeSecretReferences: [ref(key)], ...spec } },
    metadata,
  );
const reaches = (key, reason) => stack.reaches(key, reason, KMS_SECRETS);
const INSTANT = { syncConfig: { instantUpdates: true } };
const shows = (key, type, reason, message = '') =>
  eventually.passes(async () => {
    const found = (await stack.get(KMS_SECRETS, key)).status.conditions.find((each) => each.type === type);
    assert.is(found?.reason, reason);
    assert.match(found.message, message);
  });
const annotate = (namespace, annotations) => stack.patch(NAMESPACES, `/${namespace}`, { metadata: { annotations } });

test("the sample's Secret and ConfigMap are delivered, with the original's conditions", async () => {
  await create(SECRETS, 'default/login', { stringData: { ...LOGIN, clientSecret: `${LOGIN.clientSecret}\r\n` } });
  kms.set('/shop', { DB_USER: 'shop', DB_PASSWORD: MARKER });
  kms.set('/common', { REGION: 'north', DB_USER: 'loses' });
  kms.imports.set('prod:/shop', ['/common']);
  const sample = JSON.parse(await stack.kubectl('create --dry-run=client -o json -f config/samples/kmssecret.yaml'));
  Object.assign(sample.spec, { hostAPI: `${kms.origin}/api/`, ...universal(scope('/shop')) });
  await stack.apply(sample);
  const { conditions } = await reaches('default/shop', 'InSync');
  const url = `postgres://shop:${MARKER}@db/shop`;
  await stack.holds('default/shop', { DATABASE_URL: url, DB_PASSWORD: MARKER, DB_USER: 'shop', REGION: 'north' });
  assert.equal((await stack.get(CONFIG_MAPS, 'default/shop')).data, { REGION: 'north' });
  assert.equal(
    conditions
      .filter(({ type }) => type.startsWith('kms.'))
      .map(({ type, status, reason, message }) => `${type} ${status} ${reason}: ${message}`),
    [
      'kms.hanzo.ai/LoadedKMSToken True OK: logged in with the strategy UNIVERSAL_MACHINE_IDENTITY',
      'kms.hanzo.ai/ReadyToSyncSecrets True OK: read 3 keys',
      'kms.hanzo.ai/AutoRedeployReady True OK: a change restarts 0 workloads',
    ],
  );
});

test('both forms, or no target, are refused at admission', async () => {
  for (const [spec, message] of [
    [{ managedSecretReference: ref('default/a') }, 'not both'],
    [{ managedKubeSecretReferences: [] }, 'give a target'],
  ])
    assert.match(
      (await stack.tryKubectl('apply -f -', JSON.stringify(kmsSecret('default/bad', spec)))).errors,
      message,
    );
});

test('an event is delivered though the poll is an hour away, and so is what a cut stream missed', async () => {
  kms.set('/live/deep', { KEY: 'one' });
  await stack.apply(kmsSecret('default/live', { ...universal(scope('/live', { recursive: true })), ...INSTANT }));
  await shows('default/live', 'InstantUpdates', 'Streaming');
  kms.set('/live/deep', { KEY: 'two' });
  await stack.holds('default/live', { KEY: 'two' });
  const states = await stack.record('default/live');
  kms.trouble.events = TROUBLE.hang;
  kms.cutStreams();
  kms.set('/live/deep', { KEY: MARKER });
  await shows('default/live', 'InstantUpdates', 'StreamCut');
  kms.trouble = {};
  await stack.holds('default/live', { KEY: MARKER });
  await shows('default/live', 'InstantUpdates', 'Streaming');
  assert.ok(states.every(Boolean));
});

test('a refused stream and a senseless interval each show in a condition', async () => {
  const server = await newServer();
  server.trouble.events = TROUBLE.plan;
  await stack.apply(
    kmsSecret('default/plain', { hostAPI: server.origin, syncConfig: { instantUpdates: true, resyncInterval: '-5m' } }),
  );
  await reaches('default/plain', 'InSync');
  await shows('default/plain', 'InstantUpdates', 'StreamRefused', 'polling at least every 60 s');
  await shows('default/plain', 'IntervalIgnored', 'InvalidInterval', '"-5m"');
  assert.ok((await stack.events('default/plain')).some(({ reason }) => reason === 'InvalidInterval'));
});

test('each trouble keeps the target, gives its own reason, delays no other resource, and heals unaided', async () => {
  const listing = (handler) => (server) => (server.trouble.list = handler);
  const troubles = {
    TokenExpired: listing(TROUBLE.tokenError),
    PermissionDenied: listing(TROUBLE.denied),
    RateLimited: listing(TROUBLE.limited(2)),
    ServerFailed: listing(TROUBLE.broken(MARKER)),
    ServerTimeout: listing(TROUBLE.hang),
    ReplyCut: listing(TROUBLE.cut),
    ReplyMalformed: listing(TROUBLE.html(MARKER)),
    ReplyTooLarge: listing(TROUBLE.oversized),
    ValueHidden: (server) => server.set('/', { KEY: '<hidden-by-infisical>' }, { secretValueHidden: true }),
    // Its token reaches its maximum lifetime while no login succeeds.
    AuthenticationFailed: (server) => (server.trouble.login = TROUBLE.denied),
  };
  const cases = await Promise.all(
    Object.entries(troubles).map(async ([reason, start]) => {
      const [server, key] = [await newServer(), `default/${reason.toLowerCase()}`];
      if (reason === 'AuthenticationFailed') server.lifetime = { expiresIn: 2, accessTokenMaxTTL: 5 };
      await stack.apply(kmsSecret(key, { hostAPI: server.origin, syncConfig: { resyncInterval: '5s' } }));
      await reaches(key, 'InSync');
      const states = await stack.record(key);
      start(server);
      return { reason, server, key, states };
    }),
  );
  const hanging = cases.find(({ reason }) => reason === 'ServerTimeout').server;
  const crowd = Array.from({ length: 30 }, (_, each) => `default/hanging-${each}`);
  await stack.apply(
    ...crowd.map((key) => kmsSecret(key, { hostAPI: hanging.origin, ...universal(scope(`/${at(key).name}`)) })),
  );
  await reaches(crowd[29], 'Fetching');
  kms.set('/live/deep', { KEY: 'meanwhile' });
  await stack.holds('default/live', { KEY: 'meanwhile' });
  await Promise.all(crowd.map((key) => stack.delete(KMS_SECRETS, key)));

  await Promise.all(
    cases.map(async ({ reason, server, key, states }) => {
      await reaches(key, reason);
      await shows(key, 'kms.hanzo.ai/AutoRedeployReady', 'Stopped');
      await shows(key, 'kms.hanzo.ai/LoadedKMSToken', reason === 'AuthenticationFailed' ? 'Error' : 'OK');
      assert.is(states.length, 1, reason);
      server.trouble = {};
      server.set('/', { KEY: 'healed' });
      await stack.holds(key, { KEY: 'healed' });
      await reaches(key, 'InSync');
      await stack.delete(KMS_SECRETS, key);
    }),
  );
});

test('a rotated credential is used at once, from a Secret or from the token', async () => {
  const server = await newServer();
  const old = { ...LOGIN, clientSecret: 'old' };
  await stack.apply(
    kmsSecret('default/by-secret', { hostAPI: server.origin, ...universal(scope(), ref('default/rotating')) }),
    kmsSecret('default/by-token', { hostAPI: server.origin, ...universal(scope(), { hsmPath: 'default/kms' }) }),
  );
  for (const [reason, values] of [['CredentialMissing', old], ['AuthenticationFailed', LOGIN], ['InSync']]) {
    for (const key of ['default/by-secret', 'default/by-token']) await reaches(key, reason);
    if (!values) break;
    await create(SECRETS, 'default/rotating', {});
    await stack.patch(SECRETS, 'default/rotating', { data: encoded(values) });
    await stack.store('default/kms', values);
  }
  await stack.holds('default/by-token', { KEY: MARKER });
  await stack.apply(kmsSecret('default/by-token', universal(scope(), { hsmPath: 'other/kms' })));
  await reaches('default/by-token', 'PathNotGranted');
});

test('every method logs in, and borrowed identities only once an administrator lends them', async () => {
  const reviewed = async ({ jwt }) => {
    const review = async (audiences) =>
      (await stack.kube.request('POST', pathOf(TOKEN_REVIEWS), z.any(), { spec: { token: jwt, audiences } })).status
        .user.username;
    return [await review(['kms']), await review([])].includes('system:serviceaccount:default:reader');
  };
  Object.assign(kms.logins, clouds.logins, {
    'kubernetes-auth': reviewed,
    'ldap-auth': ({ password }) => password === ` ${MARKER}`,
  });
  kms.serviceToken = `st.id.${MARKER}.key`;
  await create(SECRETS, 'default/methods', {
    stringData: { username: 'ann', password: ` ${MARKER}\n`, kmsToken: ` ${kms.serviceToken}\n` },
  });
  await create(SERVICE_ACCOUNTS, 'default/reader', { secrets: [{ name: 'reader' }] });
  await create(
    SECRETS,
    'default/reader',
    { type: 'kubernetes.io/service-account-token' },
    { annotations: { 'kubernetes.io/service-account.name': 'reader' } },
  );

  const identity = { identityId: 'identity&1', secretsScope: { ...scope(), projectSlug: '', projectId: PROJECT.id } };
  const kubernetes = { ...identity, serviceAccountRef: at('default/reader') };
  const unset = { credentialsRef: ref('/'), secretsScope: { envSlug: '', secretsPath: '' } };
  const own = {
    ldap: { ldapAuth: { ...identity, credentialsRef: ref('default/methods') }, universalAuth: unset },
    'service-token': {
      serviceToken: {
        serviceTokenSecretReference: ref('default/'),
        secretsScope: { envSlug: 'prod', secretsPath: '/' },
      },
    },
  };
  const borrowed = {
    requested: {
      kubernetesAuth: { ...kubernetes, autoCreateServiceAccountToken: true, serviceAccountTokenAudiences: ['kms'] },
    },
    stored: { kubernetesAuth: kubernetes },
    aws: { awsIamAuth: identity },
    azure: { azureAuth: identity },
    'gcp-id': { gcpIdTokenAuth: identity },
    'gcp-iam': { gcpIamAuth: { ...identity, serviceAccountKeyFilePath: clouds.keyFile } },
  };
  const dead = {
    serviceAccount: { serviceAccountSecretReference: ref('default/methods'), projectId: 'p', environmentName: 'e' },
  };
  await stack.apply(
    ...Object.entries({ ...own, ...borrowed, dead }).map(([name, authentication]) =>
      kmsSecret(`default/${name}`, {
        authentication,
        ...(name === 'service-token' && { tokenSecretReference: ref('other/methods') }),
      }),
    ),
  );
  await reaches('default/dead', 'Unsupported');
  for (const name of Object.keys(borrowed)) await reaches(`default/${name}`, 'IdentityNotLent');
  assert.equal(clouds.calls, []);
  await stack.patch(CONFIG_MAPS, FENCES, { data: { serviceAccounts: 'default/reader', cloudIdentity: 'default' } });
  for (const name of Object.keys({ ...own, ...borrowed })) {
    await reaches(`default/${name}`, 'InSync');
    await stack.holds(`default/${name}`, { KEY: MARKER });
  }
});

test("another namespace's Secret is read, or written, only with its consent", async () => {
  await create(NAMESPACES, '/tenant');
  await stack.apply(
    kmsSecret('tenant/app', { managedKubeSecretReferences: [ref('default/from-tenant'), ref('tenant/app')] }),
  );
  assert.match((await reaches('tenant/app', 'ConsentMissing')).ready.message, 'allow-references-from');
  await annotate('default', { 'hsm.j5t.io/allow-references-from': 'other, ten*' });
  await stack.holds('tenant/app', { KEY: MARKER });
  await shows('tenant/app', 'Ready', 'ConsentMissing', 'allow-targets-from');
  assert.not.ok(await stack.get(SECRETS, 'default/from-tenant'));
  await annotate('default', { 'hsm.j5t.io/allow-targets-from': 'tenant' });
  await stack.holds('default/from-tenant', { KEY: MARKER });
  await annotate('default', { 'hsm.j5t.io/allow-references-from': null });
  await reaches('tenant/app', 'ConsentMissing');
});

test('an address that is not granted is not reached, and singleTenant opens every fence', async () => {
  const server = await newServer();
  await stack.patch(CONFIG_MAPS, FENCES, { data: { addresses: '*' } });
  await reaches('default/live', 'AddressNotGranted');
  await stack.apply(kmsSecret('default/fenced', { hostAPI: server.origin }));
  await reaches('default/fenced', 'AddressNotGranted');
  await stack.patch(CONFIG_MAPS, FENCES, { data: { singleTenant: 'yes' } });
  await reaches('default/fenced', 'FencesInvalid');
  assert.equal(server.calls, []);
  await stack.patch(CONFIG_MAPS, FENCES, { data: { singleTenant: 'true' } });
  for (const key of ['default/fenced', 'tenant/app']) await reaches(key, 'InSync');
  await stack.patch(CONFIG_MAPS, FENCES, { data: { singleTenant: null, addresses: '127.0.0.1' } });
});

test('the host and the CA come from kms-config, or from the spec', async () => {
  const ca = await certify({ subject: 'CN=ca' });
  const server = await newServer(await certify({ subject: 'CN=kms', hosts: ['127.0.0.1'], issuer: ca }));
  await create(NAMESPACES, '/kms-operator-system');
  for (const key of ['kms-operator-system/ca', 'default/ca'])
    await create(SECRETS, key, { stringData: { pem: ca.cert.replaceAll('\n', '\r\n') } });
  await create(CONFIG_MAPS, 'kms-operator-system/kms-config', { data: { hostAPI: server.origin } });
  await stack.apply(
    kmsSecret('default/own-ca', { hostAPI: server.origin, tls: { caRef: { ...ref('default/ca'), key: 'pem' } } }),
  );
  await reaches('default/own-ca', 'InSync');
  // Had the global host not been taken, the default one would be refused by the fences.
  await stack.apply(kmsSecret('default/global', { hostAPI: undefined }));
  await reaches('default/global', 'ServerUntrusted');
  const data = {
    'tls.caRef.secretName': 'ca',
    'tls.caRef.secretNamespace': 'kms-operator-system',
    'tls.caRef.key': 'pem',
  };
  await stack.patch(CONFIG_MAPS, 'kms-operator-system/kms-config', { data });
  await reaches('default/global', 'InSync');
});

test('an Owner target is pruned and collected, an Orphan stays, and a change of policy deletes nothing', async () => {
  const targets = (policies) => ({
    managedKubeSecretReferences: Object.entries(policies).map(([name, creationPolicy]) => ({
      ...ref(`default/${name}`),
      creationPolicy,
    })),
  });
  await stack.apply(
    kmsSecret('default/policies', targets({ pruned: 'Owner', freed: 'Owner', bound: 'owner', left: 'Orphan' })),
  );
  await reaches('default/policies', 'InSync');
  const freed = await stack.record('default/freed');
  await stack.apply(kmsSecret('default/policies', targets({ freed: 'Orphan', bound: 'Owner' })));
  await reaches('default/policies', 'InSync');
  await stack.gone(SECRETS, 'default/pruned');
  await stack.delete(KMS_SECRETS, 'default/policies');
  await stack.gone(SECRETS, 'default/bound');
  await stack.holds('default/left', { KEY: MARKER });
  assert.ok(freed.every(Boolean));
});

test("an edited target is repaired, and someone else's is left alone and stops no other", async () => {
  await stack.patch(SECRETS, 'default/live', { data: encoded({ KEY: 'edited', MORE: 'x' }) });
  await stack.holds('default/live', { KEY: 'meanwhile' });
  await create(SECRETS, 'default/theirs', { stringData: { KEY: 'theirs' } });
  await stack.apply(
    kmsSecret('default/rival', {
      managedKubeSecretReferences: ['default/theirs', 'default/live', 'default/rival'].map(ref),
    }),
  );
  await reaches('default/rival', 'Conflict');
  await stack.holds('default/rival', { KEY: MARKER });
  await stack.holds('default/theirs', { KEY: 'theirs' });
  await stack.holds('default/live', { KEY: 'meanwhile' });
  await stack.delete(KMS_SECRETS, 'default/rival');
});

test("the original's targets are taken over with no restart, and a later change restarts once", async () => {
  const version = 'W/"secrets-41-ADC101C8"';
  kms.set('/legacy', { KEY: 'one' });
  await create(
    SECRETS,
    'default/legacy',
    { stringData: { KEY: 'one' } },
    {
      labels: { dropped: 'x', theirs: 'x' },
      annotations: { 'kms.hanzo.ai/version': version, 'kms.hanzo.ai/managed-labels': 'dropped' },
    },
  );
  const annotations = { 'kms.hanzo.ai/managed-secret.legacy': version };
  const pod = { containers: [{ name: 'app', image: 'localhost/app', envFrom: [{ secretRef: { name: 'legacy' } }] }] };
  const labels = { app: 'legacy' };
  await create(
    DEPLOYMENTS,
    'default/legacy',
    {
      spec: {
        replicas: 0,
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations }, spec: pod },
      },
    },
    { annotations: { ...annotations, 'kms.hanzo.ai/auto-reload': 'true' } },
  );
  const { uid } = (await stack.get(SECRETS, 'default/legacy')).metadata;
  const spec = {
    ...universal(scope('/legacy')),
    instantUpdates: true,
    managedKubeSecretReferences: undefined,
    managedSecretReference: ref('default/legacy'),
  };
  await stack.apply(kmsSecret('default/legacy', spec, { labels }));
  await shows('default/legacy', 'kms.hanzo.ai/AutoRedeployReady', 'OK', 'restarts 1 workload');
  const workload = () => stack.get(DEPLOYMENTS, 'default/legacy');
  await eventually(async () => 'hsm.j5t.io/reload-baseline' in (await workload()).metadata.annotations);
  const { metadata } = await stack.get(SECRETS, 'default/legacy');
  assert.equal([metadata.uid, metadata.labels], [uid, { app: 'legacy', theirs: 'x', 'hsm.j5t.io/written': 'true' }]);
  assert.equal((await workload()).spec.template.metadata.annotations, annotations);

  await shows('default/legacy', 'InstantUpdates', 'Streaming');
  kms.set('/legacy', { KEY: 'two' });
  await eventually(async () => 'hsm.j5t.io/restart' in (await workload()).spec.template.metadata.annotations);
  await eventually(
    async () => (await stack.events('default/legacy')).filter(({ reason }) => reason === 'Restarting').length === 1,
  );
});

test('a key that the role has lost stays in the target until that is deleted, and a renamed folder takes none', async () => {
  const server = await newServer();
  server.set('/app', { KEPT: 'one', LOST: 'two', DELETED: 'three' });
  await stack.apply(kmsSecret('default/partial', { hostAPI: server.origin, ...universal(scope('/app')) }));
  await reaches('default/partial', 'InSync');
  let reads = 0;
  const readAgain = () =>
    stack.patch(KMS_SECRETS, 'default/partial', {
      metadata: { annotations: { 'hsm.j5t.io/force-sync': `${++reads}` } },
    });
  server.set('/app', { DELETED: undefined });
  await readAgain();
  await stack.holds('default/partial', { KEPT: 'one', LOST: 'two' });
  await reaches('default/partial', 'InSync');

  const states = await stack.record('default/partial');
  server.rename('/app', '/renamed');
  await readAgain();
  await reaches('default/partial', 'PathNotFound');
  // With another credential there is another poll, which knows only what status has recorded.
  server.rename('/renamed', '/app');
  server.hides = ({ secretKey }) => secretKey === 'LOST';
  await create(SECRETS, 'default/lesser', { stringData: { ...LOGIN, clientId: 'lesser' } });
  await stack.patch(KMS_SECRETS, 'default/partial', { spec: universal(scope('/app'), ref('default/lesser')) });
  await shows('default/partial', 'Ready', 'PermissionDenied', 'may no longer read "LOST"');
  assert.is(states.length, 1);
  await stack.delete(SECRETS, 'default/partial');
  await stack.holds('default/partial', { KEPT: 'one' });
  await reaches('default/partial', 'InSync');
});

test('force-sync reads at once', async () => {
  kms.set('/forced', { KEY: 'one' });
  await stack.apply(
    kmsSecret('default/forced', {
      ...universal(scope('/forced', { secretName: 'KEY' })),
      syncConfig: { resyncInterval: '1w' },
    }),
  );
  await reaches('default/forced', 'InSync');
  kms.set('/forced', { KEY: 'two', OTHER: 'x' });
  await stack.kubectl('annotate kmssecret forced hsm.j5t.io/force-sync=1');
  await stack.holds('default/forced', { KEY: 'two' });
});

test('500 resources on one scope share a login, a stream and one list call per interval, and write nothing', async () => {
  const server = await newServer();
  const limit = pLimit(8);
  await create(NAMESPACES, '/many');
  await create(SECRETS, 'many/login', { stringData: LOGIN });
  const names = Array.from({ length: 500 }, (_, each) => `${each % 2 ? 'many' : 'default'}/many-${each}`);
  const spec = (key) => ({
    hostAPI: server.origin,
    ...universal(scope(), ref(`${at(key).namespace}/login`)),
    syncConfig: { resyncInterval: '5s', instantUpdates: true },
  });
  await Promise.all(names.map((key) => limit(() => stack.kube.create(KMS_SECRETS, kmsSecret(key, spec(key))))));
  const synced = async () =>
    /hsm_secrets_resources\{kind="KMSSecret",ready="True",reason="InSync"\} 5\d\d/.test(await stack.metrics());
  await eventually(synced, 120_000);
  const [lists, since] = [server.named('list').length, Date.now()];
  await stack.assertSilent();
  const calls = server.named('list').slice(lists);
  assert.ok(calls.length >= 2 && calls.length <= 1 + (Date.now() - since) / 4500, `${calls.length} calls`);
  assert.ok(calls.every(({ headers }) => headers['if-none-match']));
  assert.equal([server.named('login').length, server.named('events').length], [1, 1]);
});

test('a restart of the hooks rewrites no target, and delivers what changed meanwhile', async () => {
  const before = stack.writes().length;
  const revive = stack.kill('hooks');
  kms.set('/live/deep', { KEY: 'while away' });
  revive();
  await stack.holds('default/live', { KEY: 'while away' });
  await reaches('default/live', 'InSync');
  const written = stack
    .writes()
    .slice(before)
    .filter(({ objectRef }) => objectRef.resource === 'secrets');
  assert.equal([...new Set(written.map(({ objectRef }) => objectRef.name))], ['live']);
});

run();
