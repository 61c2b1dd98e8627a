// The server here is a fake.
import { setTimeout as delay } from 'node:timers/promises';
import { InfisicalSDK } from '@infisical/sdk';
import * as assert from 'uvu/assert';
import { KmsClient } from '../../../../hooks/providers/infisical/client.ts';
import { doubtOf, fetchListing } from '../../../../hooks/providers/infisical/listing.ts';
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
const list = (scope, last) => fetchListing(client, scope, last, []);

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
  const { entries } = await list({ ...SCOPE, recursive: true });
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
  const first = await list(SCOPE);
  assert.equal(await list(SCOPE, first), first);
  assert.equal(
    kms.calls.map(({ name }) => name),
    ['login', 'project', 'list', 'list'],
  );
  assert.is(kms.calls[3].headers['if-none-match'], first.etag);
});

test('one key is asked for by its escaped name', async () => {
  kms.set('/', { 'a/b?c': 'odd' });
  assert.equal((await list({ ...SCOPE, secretName: 'a/b?c' })).entries, [{ key: 'a/b?c', value: 'odd', path: '/' }]);
  await fails(list({ ...SCOPE, secretName: 'absent' }), 'PathNotFound');
  await fails(list({ ...SCOPE, projectSlug: 'absent' }), 'PathNotFound', 'the project "absent"');
});

test('a token is renewed, and at its maximum lifetime replaced by a login, without a failed read', async () => {
  kms.lifetime = { expiresIn: 1.5, accessTokenMaxTTL: 4 };
  const failures = [];
  await eventually(async () => {
    await list(SCOPE).catch(({ reason }) => failures.push(reason));
    return kms.named('login').length >= 2 && kms.named('renew').some(({ status }) => status === 200);
  });
  assert.equal(failures, []);
  assert.is((await list(SCOPE)).entries.length, 1);
  await eventually(() => [...kms.tokens.values()][0].revoked);
});

test('a revoked token costs one login, shared by all who noticed', async () => {
  await list(SCOPE);
  kms.tokens.clear();
  await Promise.all(Array.from({ length: 10 }, () => list(SCOPE)));
  assert.is(kms.named('login').length, 2);
});

test('a refused credential is not tried again at once', async () => {
  kms.logins = {};
  for (let times = 0; times < 3; times++) await fails(list(SCOPE), 'AuthenticationFailed');
  assert.is(kms.named('login').length, 1);
});

function poll(scope) {
  const subscription = new Subscription(String, String);
  stoppable.push({ stop: () => subscription.release() });
  return new Polls().take(subscription, '', { read: (last) => list(scope, last) });
}

test('a read that got a 429 waits for as long as it was asked, whatever events come', async () => {
  kms.trouble.list = TROUBLE.limited(4);
  const limited = poll(SCOPE);
  await eventually(() => limited.result.reason === 'RateLimited');
  kms.trouble = {};
  await eventually(() => (limited.refresh(), limited.result.entries !== undefined));
  const [refused, next] = kms.named('list');
  assert.ok(next.at - refused.at >= 4000);
});

test('a spent quota, as a 429 or as a 500, stops no other read', async () => {
  kms.set('/other', { B: 'two' });
  for (const trouble of [TROUBLE.limited(3600), TROUBLE.limitedAs500]) {
    kms.trouble.list = trouble;
    await fails(list(SCOPE), 'RateLimited');
  }
  kms.trouble = {};
  assert.is((await list({ ...SCOPE, secretsPath: '/other' })).entries[0].key, 'B');
});

test('more scopes than the quota has calls are all read, and few calls are refused', async () => {
  const accepted = new Map();
  let refusals = 0;
  kms.trouble.list = (request, response) => {
    const second = Math.floor(Date.now() / 1000);
    accepted.set(second, (accepted.get(second) ?? 0) + 1);
    if (accepted.get(second) <= 20) return response.json({ secrets: [{ secretKey: 'A', secretValue: 'one' }] });
    refusals++;
    return TROUBLE.limited(1)(request, response);
  };
  const polls = Array.from({ length: 80 }, (_, each) => poll({ ...SCOPE, secretsPath: `/${each}` }));
  await eventually(() => polls.every(({ result }) => result.entries));
  // Unpaced, they are refused 60, 40 and 20 times.
  assert.ok(refusals < 60, `${refusals} refusals`);
});

test('a server that has dropped the deprecated routes is read by the new ones', async () => {
  kms.routes = 'v4';
  kms.set('/common', { B: 'two' });
  kms.imports.set('prod:/', ['/common']);
  assert.equal(
    (await list(SCOPE)).entries.map(({ key }) => key),
    ['A', 'B'],
  );
});

test('a server with another API is named as that, and the credential is not blamed', async () => {
  kms.trouble.login = (_request, response) => response.status(404).json({ message: 'not found' });
  await fails(list(SCOPE), 'RequestRefused', "does not have Infisical's login route");
});

test('one key that the role has lost is not taken for deleted, and costs one call a poll', async () => {
  kms.set('/', { B: 'two', C: 'three' });
  const { folders } = await list(SCOPE);
  kms.hides = ({ secretKey }) => ['B', 'C'].includes(secretKey);
  const listing = await fetchListing(client, SCOPE, undefined, folders);
  assert.match(doubtOf(listing, folders).message, 'may no longer read "B"');
  const calls = kms.calls.length;
  assert.equal(await fetchListing(client, SCOPE, listing, folders), listing);
  assert.is(kms.calls.length - calls, 2);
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
