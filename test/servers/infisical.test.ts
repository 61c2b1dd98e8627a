// Creates and deletes projects on a real Infisical server, and uses up its quota. Give it one that is only for tests.
import * as assert from 'uvu/assert';
import { KmsClient } from '../../hooks/providers/infisical/client.ts';
import { Polls } from '../../hooks/providers/polling/poll.ts';
import { Subscription } from '../../hooks/providers/polling/subscription.ts';
import { fakeProject, kmsContract, serverAt } from '../hooks/providers/infisical/contract.ts';
import { eventually, suite } from '../suite.ts';
import { realProject } from './infisical.ts';

const { KMS_HOST, KMS_ADMIN_TOKEN } = process.env;
const test = suite('reading a KMS scope, on a real server');
const start = () => realProject(new URL(KMS_HOST).origin, KMS_ADMIN_TOKEN);
kmsContract(test, start);

const pairsOf = (secrets) => secrets?.map(({ secretKey, secretValue }) => `${secretKey}=${secretValue}`);

/** What a client can read from each answer to the same requests. */
async function answersOf(project) {
  await project.set('/app', { A: 'one' });
  await project.set('/common', { B: 'two' });
  await project.imports('/app', ['/common']);
  const answers = {};
  async function ask(name, path, token, json) {
    const headers = { ...(token && { authorization: `Bearer ${token}` }), 'content-type': 'application/json' };
    const response = await fetch(`${project.origin}/api${path}`, {
      method: json ? 'POST' : 'GET',
      headers,
      body: json && JSON.stringify(json),
    });
    const body = await response.json();
    const { error, message, secret, secrets, imports } = body;
    answers[name] = {
      status: response.status,
      error,
      about: response.status === 404 ? /^(Secret|Folder|Route) /.exec(message)?.[1] : undefined,
      values: pairsOf(secret ? [secret] : secrets),
      imports: imports?.map((each) => [each.environment, each.secretPath, pairsOf(each.secrets)]),
    };
    return body;
  }
  const login = '/v1/auth/universal-auth/login';
  await ask('a wrong secret', login, '', { ...project.login, clientSecret: 'wrong' });
  const { accessToken } = await ask('a login', login, '', project.login);
  const read = (name, key, query, token = accessToken) => {
    const all = { workspaceId: project.id, environment: 'prod', secretPath: '/app', include_imports: true, ...query };
    return ask(name, `/v3/secrets/raw${key}?${new URLSearchParams(all).toString()}`, token);
  };
  async function readEach(when) {
    for (const key of ['', '/A', '/B', '/NONE']) await read(`${when}: ${key}`, key);
    await read(`${when}: recursive`, '', { recursive: true });
  }
  await readEach('as stored');
  for (const key of ['', '/A']) {
    await read(`no folder: ${key}`, key, { secretPath: '/none' });
    await read(`no environment: ${key}`, key, { environment: 'none' });
  }
  await project.rename('/common', '/moved');
  await readEach('a renamed import');
  await project.allow(false);
  await readEach('no rights');
  await project.allow(true);
  const scope = { environment: 'prod', secretPath: '/moved' };
  await read('a service token', '', {}, await project.serviceToken(scope));
  await read('a malformed token', '', {}, 'a.b.c');
  for (const slug of ['abc', 'absent']) await ask(`the slug ${slug}`, `/v2/workspace/${slug}`, accessToken);
  await ask('no route', '/v9/none', accessToken);
  await ask('a revocation', '/v1/auth/token/revoke', '', { accessToken });
  await read('a revoked token', '');
  return answers;
}

test('the fake answers as the real server does', async () => {
  const [fake, real] = [await fakeProject(), await start()];
  try {
    assert.fixture(JSON.stringify(await answersOf(fake), null, 1), JSON.stringify(await answersOf(real), null, 1));
  } finally {
    fake.stop();
    await real.stop();
  }
});

test('more scopes than a minute of its quota allows are all read', async () => {
  const project = await start();
  const server = serverAt(project.origin);
  const client = new KmsClient(server, { route: 'universal-auth', body: async () => project.login });
  const scope = { projectId: project.id, envSlug: 'prod' };
  const [subscription, polls, read] = [new Subscription(String, String), new Polls(), new Set()];
  subscription.seconds = () => 60;
  for (let each = 0; each < 100; each++)
    polls.take(subscription, `${each}`, {
      read: () => client.list({ ...scope, secretsPath: `/${each}` }).then(() => read.add(each).size),
    });
  try {
    await eventually(() => read.size === 100, 240_000);
  } finally {
    subscription.release();
    await client.login.end();
    server.stop();
    await project.stop();
  }
});

test.run(KMS_HOST && KMS_ADMIN_TOKEN ? undefined : 'set KMS_HOST and KMS_ADMIN_TOKEN');
