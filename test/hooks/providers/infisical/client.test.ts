// The server here is a fake.
import { setTimeout as delay } from 'node:timers/promises';
import { InfisicalSDK } from '@infisical/sdk';
import * as assert from 'uvu/assert';
import { KmsClient } from '../../../../hooks/providers/infisical/client.ts';
import { Stream, STREAM_MS } from '../../../../hooks/providers/infisical/stream.ts';
import { Fences } from '../../../../hooks/providers/access/fences.ts';
import { guardOf } from '../../../../hooks/providers/access/guard.ts';
import { Polls } from '../../../../hooks/providers/polling/poll.ts';
import { Server } from '../../../../hooks/providers/access/server.ts';
import { Subscription } from '../../../../hooks/providers/polling/subscription.ts';
import { FakeKms, PROJECT, TROUBLE } from '../../../fakes/kms.ts';
import { eventually, fails, suite } from '../../../suite.ts';

const test = suite('the KMS client, on a fake server');
const SCOPE = { projectSlug: PROJECT.slug, envSlug: 'prod', secretsPath: '/' };
const LOGIN = { clientId: 'id', clientSecret: 'secret' };
const USUAL_MS = { ...STREAM_MS };
const fences = new Fences('', { addresses: '127.0.0.1', allowHttp: 'true' });
let kms;
let client;
let stoppable;

test.beforeEach(async () => {
  kms = await new FakeKms().start();
  kms.logins['universal-auth'] = ({ clientSecret }) => clientSecret === LOGIN.clientSecret;
  kms.set('/', { A: 'one' });
  const server = new Server(
    { url: `${kms.origin}/api` },
    guardOf(() => fences),
  );
  client = new KmsClient(server, { route: 'universal-auth', body: async () => LOGIN });
  stoppable = [client, server, kms];
});
test.afterEach(() => {
  for (const each of stoppable) each.stop();
  Object.assign(STREAM_MS, USUAL_MS);
});

test("the vendor's SDK logs in to the fake, and lists what our client does", async () => {
  kms.set('/db', { B: 'two' });
  const sdk = new InfisicalSDK({ siteUrl: kms.origin });
  await sdk.auth().universalAuth.login(LOGIN);
  const { secrets } = await sdk
    .secrets()
    .listSecrets({ projectId: PROJECT.id, environment: 'prod', secretPath: '/', recursive: true });
  const { entries } = await client.list({ ...SCOPE, recursive: true });
  assert.equal(entries, [
    { key: 'A', value: 'one', path: '/' },
    { key: 'B', value: 'two', path: '/db' },
  ]);
  assert.equal(
    secrets.map(({ secretKey, secretValue, secretPath }) => ({ key: secretKey, value: secretValue, path: secretPath })),
    entries,
  );
});

test('an unchanged list is a 304, and a slug is looked up once', async () => {
  const first = await client.list(SCOPE);
  assert.is(await client.list(SCOPE, first), first);
  assert.equal(
    kms.calls.map(({ name }) => name),
    ['login', 'project', 'list', 'list'],
  );
  assert.is(kms.calls[3].headers['if-none-match'], first.etag);
});

test('one key is asked for by its escaped name', async () => {
  kms.set('/', { 'a/b?c': 'odd' });
  assert.equal((await client.list({ ...SCOPE, secretName: 'a/b?c' })).entries, [
    { key: 'a/b?c', value: 'odd', path: '/' },
  ]);
  await fails(client.list({ ...SCOPE, secretName: 'absent' }), 'PathNotFound');
  await fails(client.list({ ...SCOPE, projectSlug: 'absent' }), 'PathNotFound', 'the project "absent"');
});

test('a token is renewed, and at its maximum lifetime replaced by a login, without a failed read', async () => {
  kms.lifetime = { expiresIn: 1.5, accessTokenMaxTTL: 4 };
  const failures = [];
  await eventually(async () => {
    await client.list(SCOPE).catch(({ reason }) => failures.push(reason));
    return kms.named('login').length >= 2 && kms.named('renew').some(({ status }) => status === 200);
  });
  assert.equal(failures, []);
  assert.is((await client.list(SCOPE)).entries.length, 1);
});

test('a revoked token costs one login, shared by all who noticed', async () => {
  await client.list(SCOPE);
  kms.tokens.clear();
  await Promise.all(Array.from({ length: 10 }, () => client.list(SCOPE)));
  assert.is(kms.named('login').length, 2);
});

test('a refused credential is not tried again at once', async () => {
  kms.logins = {};
  for (let times = 0; times < 3; times++) await fails(client.list(SCOPE), 'AuthenticationFailed');
  assert.is(kms.named('login').length, 1);
});

test('after a 429 the server is left alone for as long as it asked, whatever events come', async () => {
  kms.trouble.list = TROUBLE.limited(1);
  const subscription = new Subscription(String, String);
  stoppable.push({ stop: () => subscription.release() });
  const poll = new Polls().take(subscription, '', {
    read: (last) => client.list(SCOPE, last),
    notBefore: () => client.server.notBefore,
  });
  await eventually(() => poll.result.reason === 'RateLimited');
  kms.trouble = {};
  await eventually(() => (poll.refresh(), poll.result.entries !== undefined));
  const [refused, next] = kms.named('list');
  assert.ok(next.at - refused.at >= 1000);
});

function listen() {
  const heard = { refreshes: 0, states: [] };
  const stream = new Stream(
    client,
    { ...SCOPE, recursive: true },
    {
      refresh: () => heard.refreshes++,
      changed: () => stream.state !== 'connecting' && heard.states.push(stream.state.message ?? stream.state),
    },
  );
  stoppable.unshift(stream);
  return heard;
}

test('a stream that is cut comes back with a fresh token and the last id, and catches up', async () => {
  STREAM_MS.first = 10;
  const heard = listen();
  await eventually(() => heard.refreshes === 1);
  kms.set('/deep/down', { B: 'two' });
  await eventually(() => heard.refreshes === 2);
  kms.tokens.clear();
  for (const { response } of kms.streams) response.end();
  await eventually(() => heard.refreshes === 3);
  assert.equal(heard.states, ['open', `the event stream of ${kms.origin} was cut`, 'open']);
  assert.match(kms.named('events').at(-1).headers['last-event-id'], /^\d+$/);
});

for (const [how, act] of [
  ['fell silent', () => undefined],
  ['was ended by the server', (response) => response.write('event: error\ndata: {"message":"no"}\n\n')],
  ['sent an event of over 1 MiB', (response) => response.write(`data: ${'x'.repeat(2 ** 21)}`)],
]) {
  test(`a stream that ${how} is opened again`, async () => {
    Object.assign(STREAM_MS, { first: 10, ...(how === 'fell silent' && { silence: 100 }) });
    const heard = listen();
    await eventually(() => heard.refreshes > 0);
    for (const { response } of kms.streams) act(response);
    await eventually(() => heard.states.length >= 3);
    assert.equal(heard.states.slice(0, 3), ['open', `the event stream of ${kms.origin} ${how}`, 'open']);
  });
}

test('pings keep a stream open, and cause no read', async () => {
  STREAM_MS.silence = 3000;
  const heard = listen();
  await eventually(() => heard.refreshes === 1);
  for (let pings = 0; pings < 40; pings++) {
    for (const { response } of kms.streams) response.write('event: ping\n\n');
    await delay(100);
  }
  assert.equal(heard, { refreshes: 1, states: ['open'] });
});

test('a stream that was refused is asked for again', async () => {
  STREAM_MS.refused = 10;
  kms.trouble.events = TROUBLE.plan;
  const heard = listen();
  await eventually(() => kms.named('events').length >= 3);
  kms.trouble = {};
  await eventually(() => heard.states.length === 2);
  assert.equal(heard.states, [`${kms.origin} refuses to stream events: its plan has no event subscriptions`, 'open']);
});

test.run();
