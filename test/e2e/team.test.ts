// Two teams and an administrator, each with a certificate of their own, follow docs/teams.md.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { CRON_JOBS, DEPLOYMENTS, HSM_DEVICES, HSM_SECRETS, HSM_SIGN_INS } from '../../api/kube/resource.ts';
import { ROUTE_NAMES, ROUTES } from '../../api/wire/routes.ts';
import { digestOf, signInName } from '../../api/wire/sign-in.ts';
import { createSignIn } from '../../cli/backend/sign-in.ts';
import { Credentials } from '../../dev/credentials.ts';
import { commandPath } from '../../dev/layout.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { exchange } from '../../platform/http/client.ts';
import { Kube } from '../../platform/kube/client.ts';
import { endingIn } from '../certificates.ts';
import { plugin } from '../command.ts';
import { eventually, fails } from '../suite.ts';
import { hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';
import { chromiumPath, launch, Visitor } from './web-browser.ts';

const { test, stack, run } = onStack('two teams and an administrator', { nodes: 3, tokens: 3 });
const executable = chromiumPath();
let ann, rob, ben, ada;

async function person(name, group) {
  const pki = new Credentials(stack.dir);
  await pki.pair(name, `O=${group}, CN=${name}`, await pki.pair('ca'));
  const { server } = await stack.kube.access();
  const KUBECONFIG = pki.kubeconfig(join(stack.dir, `${name}.kubeconfig`), server, { certificate: name });
  const [env, kube] = [{ ...stack.env, KUBECONFIG }, new Kube({ kubeconfig: KUBECONFIG })];
  const session = async () => (await stack.api('POST', '/auth/person', await createSignIn(kube, 'hsm-secrets'))).token;
  return Object.assign(plugin([], { env, cwd: stack.dir }), { env, kube, session });
}

const authorsOf = async (path) => (await ada.json(`history ${path}`)).revisions.map(({ author }) => author);
const auditLines = () =>
  stack
    .log('hooks')
    .split('\n')
    .filter((line) => line.includes('"audit":true'))
    .map((line) => JSON.parse(line));

const podUsing = (name) => ({ containers: [{ name, image: 'localhost/app', envFrom: [{ secretRef: { name } }] }] });
const deployment = (key, secret, metadata) => {
  const labels = { app: secret };
  const spec = {
    replicas: 0,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: podUsing(secret) },
  };
  return manifest(DEPLOYMENTS, key, { spec }, metadata);
};

test.before(async () => {
  [ann, rob, ben, ada] = [
    await person('ann', 'shop'),
    await person('rob', 'audit'),
    await person('ben', 'bank'),
    await person('ada', 'ops'),
  ];
  for (const command of [
    'create namespace shop',
    'create namespace bank',
    '-n shop create rolebinding writers --clusterrole=hsm-secrets-writer --group=shop',
    '-n shop create rolebinding rob --clusterrole=hsm-secrets-reader --user=rob',
    '-n bank create rolebinding ben --clusterrole=hsm-secrets-writer --user=ben',
    '-n hsm-secrets create rolebinding ada --clusterrole=hsm-secrets-admin --user=ada',
  ])
    await stack.kubectl(command);
  const access = ['shop', 'bank'].map((team) => ({ namespaces: [team], paths: [`${team}/**`], write: true }));
  access.push({ namespaces: ['*'], paths: ['shared/**'] });
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { access, history: 3 } });
  await stack.kubectl('-n hsm-secrets rollout status daemonset/dev-discovery --timeout=90s');
  await eventually(
    async () =>
      (await stack.api('GET', '/hsm/pool')).data.tokens.filter(({ health }) => health === 'Healthy').length === 3,
  );
  await eventually(() => ann(`create shop/db --from-literal password=${MARKER} --from-literal user=shop`));
  await eventually(() => ben(`create bank/ledger --from-literal password=${MARKER}`));
  await eventually(() => ada(`create shared/smtp --from-literal password=${MARKER}`));
});

test("a binding gives its namespace's paths, and a denial names the binding that is missing", async () => {
  const lists = await Promise.all([ann, rob, ben, ada].map(async (each) => (await each.json('list')).secrets.join()));
  assert.equal(lists, [
    'shared/smtp,shop/db',
    'shared/smtp,shop/db',
    'bank/ledger,shared/smtp',
    'bank/ledger,shared/smtp,shop/db',
  ]);
  await ann.refused('get bank/ledger', 4, 'hsm-secrets-reader in namespace bank');
  await ann.refused('update shared/smtp --from-literal a=b', 4, 'with write: true');
  await rob.refused('update shop/db --from-literal a=b', 4, 'hsm-secrets-writer in namespace shop');
  await ann.refused('backup all.age', 4, 'hsm-secrets-admin in namespace hsm-secrets');
  await (await person('nobody', 'none')).refused('list', 4, 'hsm-secrets-reader');
  await fails(ann.kube.tokenFor({ namespace: 'hsm-secrets', name: 'kubectl-hsm' }, {}), 'Forbidden');
  assert.match((await ann('auth status')).output, 'Signed in as ann\nReads the paths of: shop\nWrites: shop/**');
});

test('--as and --as-group act as in kubectl, for whoever may impersonate', async () => {
  await stack.hsm('create shop/by-proxy --from-literal a=b --as zoe --as-group shop');
  assert.equal(await authorsOf('shop/by-proxy'), [{ name: 'zoe' }]);
  await stack.hsm.refused('get shop/db --as zoe', 4, 'zoe may not');
  await ann.refused('list --as ada', 4, 'cannot impersonate');
});

test('every route refuses the other team, or tells it nothing of this one', async () => {
  await stack.apply(hsmSecret('shop/db'));
  await stack.reaches('shop/db', 'InSync');
  const session = await ben.session();
  for (const { method, path, right } of ROUTE_NAMES.map((name) => ROUTES[name]).filter(
    (route) => route.right !== 'none',
  )) {
    const route = `${path.replace(':path', 'shop%2Fdb').replace(':key', 'user')}?path=shop/db&prefix=shop`;
    const reply = await stack.api(
      method.toUpperCase(),
      route,
      method === 'get' || method === 'delete' ? undefined : {},
      session,
    );
    if (path.includes(':path') || right === 'administer') assert.is(reply.status, 403, `${method} ${path}`);
    else assert.not.match(JSON.stringify({ ...reply.data, prefix: '' }), 'shop', `${method} ${path}`);
  }
});

test('a sign-in names only its creator, works once, and is believed only while its policy is in force', async () => {
  const proof = await createSignIn(ann.kube, 'hsm-secrets');
  const [{ spec }] = await stack.list(HSM_SIGN_INS, 'hsm-secrets');
  const forge = (name, user) =>
    ann.kube.create(
      HSM_SIGN_INS,
      manifest(HSM_SIGN_INS, `hsm-secrets/${name}`, { spec: { user, digest: digestOf('') } }),
    );
  await fails(forge(signInName('ann', 0), { ...spec.user, username: 'ada' }), 'Forbidden', 'must name the user');
  await fails(
    forge(signInName('ann', 0), { ...spec.user, groups: ['system:masters'] }),
    'Forbidden',
    'must name the user',
  );
  await fails(forge(signInName('ada', 0), spec.user), 'Forbidden', 'named after its user');
  const redeem = async (body) => (await stack.api('POST', '/auth/person', body)).status;
  assert.equal(
    [await redeem({ ...proof, secret: 'guessed' }), await redeem(proof), await redeem(proof)],
    [401, 200, 401],
  );

  const setActions = (action) =>
    stack.kubectl(
      `patch validatingadmissionpolicybinding hsm-secrets-sign-in --type=merge -p {"spec":{"validationActions":["${action}"]}}`,
    );
  await setActions('Audit');
  await eventually.passes(() => ann.refused('list', 5, 'policy hsm-secrets-sign-in is not in force'));
  await setActions('Deny');
  await eventually(() => ann('list'));
});

test("anyone may forward a port to the operator's Pods, and to no other", async () => {
  const forward = (name) =>
    ann.kube.request('POST', `/api/v1/namespaces/hsm-secrets/pods/${name}/portforward?ports=8090`, z.any());
  await fails(forward('hsm-secrets-7d9c5b6f4-x2k8p'), 'NotFound');
  for (const name of ['dev-discovery-x2k8p', 'hsm-secrets-discovery-x2k8p'])
    await fails(forward(name), 'Forbidden', "only to the operator's Pods");
});

test('a version has the author that the server knows, on every token, and each request is one line of the audit', async () => {
  const [away, ...others] = stack.serials;
  unplug(stack.dir, away);
  const [session, before] = [await ann.session(), auditLines().length];
  const body = { data: { note: MARKER }, author: { name: 'ada' } };
  await eventually(async () => (await stack.api('PATCH', '/hsm/secrets/shop%2Fdb', body, session)).status === 200);
  await stack.api('GET', '/hsm/secrets/shop%2Fdb', undefined, session);
  await stack.api('GET', '/hsm/secrets/bank%2Fledger', undefined, session);
  await stack.api('GET', '/hsm/secrets/shop%2Fdb', undefined, 'made-up');
  assert.equal(
    auditLines()
      .slice(before)
      .slice(-4)
      .map(({ user, action, path, outcome }) => [user, action, path, outcome].join()),
    ['ann,merge,shop/db,done', 'ann,read,shop/db,done', 'ann,read,bank/ledger,denied', ',read,shop/db,denied'],
  );
  plug(stack.dir, away);
  await eventually(async () => (await ada.json('pool')).tokens.every(({ health }) => health === 'Healthy'));
  for (const serial of others) unplug(stack.dir, serial);
  await eventually.passes(async () =>
    assert.match((await ann('pool')).output, /last on node node-\d.*\n.*last on node node-\d/),
  );
  assert.equal((await authorsOf('shop/db'))[0], { name: 'ann' });
  await ann.refused(
    'update shop/db --from-literal a=b',
    5,
    /give 2 up with `kubectl hsm pool forget \w+` and `kubectl hsm pool forget/,
  );
  for (const serial of others) plug(stack.dir, serial);
  await eventually(() => ada('backup all.age'));
  await ann('delete shop/by-proxy --force');
  await ada('restore all.age');
  assert.equal((await authorsOf('shop/by-proxy'))[0], { name: 'zoe', restoredBy: 'ada' });
});

test('used-by, list --unused, delete and mv say what depends on a path, and name nothing of the other team', async () => {
  const jobTemplate = { spec: { template: { spec: { ...podUsing('db'), restartPolicy: 'Never' } } } };
  await stack.apply(
    deployment('shop/web', 'db'),
    manifest(CRON_JOBS, 'shop/report', { spec: { schedule: '@daily', suspend: true, jobTemplate } }),
    manifest(HSM_SECRETS, 'shop/login', { spec: { sources: [{ path: 'shop/db', keys: ['user'] }] } }),
    hsmSecret('bank/mail', { hsmPath: 'shared/smtp' }),
  );
  await stack.reaches('bank/mail', 'InSync');
  assert.match(
    (await ann('used-by shop/db')).output,
    /HSMSecret shop\/db +InSync +all +Deployment shop\/web, CronJob shop\/report\n/,
  );
  assert.is((await ann('used-by shared/smtp')).output, '1 object in namespaces that you have no binding in\n');
  assert.is((await ann('list --unused')).output, 'shop/by-proxy\n');
  const { errors } = await ann('delete shop/db --key note --force');
  assert.equal(
    [/breaks:\n {2}HSMSecret shop\/db .*Deployment shop\/web/.test(errors), errors.includes('login')],
    [true, false],
  );

  await ann.refused('mv shop/db bank/db', 4, 'namespace bank');
  await ben.refused('cp shop/ bank/', 4, 'namespace shop');
  assert.match(
    (await ann('mv shop/db shop/main')).errors,
    /still name the old path.*\n.*HSMSecret shop\/db.*\n.*HSMSecret shop\/login/,
  );
  await ann('cp shop/main shop/db');
  assert.is((await rob(['exec', 'shop/db', '--', 'sh', '-c', 'echo $user'])).output, 'shop\n');
});

test('a certificate that ends soon is listed for its team, and is a metric', async () => {
  await ann('create shop/tls --from-file tls.crt=-', { input: await endingIn(7) });
  assert.equal(
    [(await ann.json('list --expiring 30d')).secrets, (await ben.json('list --expiring 30d')).secrets],
    [['shop/tls'], []],
  );
  const seconds = async () =>
    /^hsm_secrets_pool_certificate_expiry_timestamp_seconds\S+ (\d+)$/m.exec(await stack.metrics())[1];
  assert.is(Math.floor(((await eventually(seconds)) - Date.now() / 1000) / 86_400), 7);
});

test('a key rotates once in each interval, whoever shares it and whatever restarts, and its workload follows', async () => {
  const sources = [{ path: 'shop/session', generate: { key: { rotateEvery: '6s' }, fixed: {} } }];
  const annotations = { 'hsm.j5t.io/auto-reload': 'true' };
  const shared = ['shop/session', 'shop/session-too'];
  await stack.apply(
    ...shared.map((key) => manifest(HSM_SECRETS, key, { spec: { sources } })),
    deployment('shop/api', 'session', { annotations }),
  );
  await stack.reaches('shop/session', 'InSync');
  const states = await stack.record('shop/session');
  const values = (key) => new Set(states.map(({ data }) => data[key])).size;
  await eventually(() => values('key') === 2);
  stack.kill('hooks')();
  await eventually(() => values('key') >= 3);
  await stack.kubectl(`-n shop delete hsmsecret session-too`);
  await stack.patch(HSM_SECRETS, 'shop/session', { spec: { autoSync: false } });
  const { revisions } = await eventually(() => ann.json('history shop/session'));
  const times = revisions.map(({ writtenAt }) => Date.parse(writtenAt));
  assert.equal([values('fixed'), times.slice(1).filter((time, at) => times[at] - time < 5000)], [1, []]);
  assert.ok(revisions.length >= 3 && revisions.every(({ author }) => author.name.startsWith('HSMSecret shop/session')));
  await eventually(async () => (await stack.get(DEPLOYMENTS, 'shop/api')).spec.template.metadata.annotations);
});

/** Runs `kubectl hsm web` as someone, with a browser at the link that it prints. */
async function atThePage(who, work) {
  const child = spawn(process.execPath, [commandPath('kubectl-hsm'), 'web', '--no-open'], { env: who.env });
  let output = '';
  child.stdout.on('data', (text) => (output += text));
  const browser = await launch(executable);
  try {
    const [link] = await eventually(() => /http:\S+/.exec(output));
    const user = await new Visitor().arrive(browser, link);
    await work(user, new URL(link));
    await user.leave();
  } finally {
    child.kill();
    await browser.close();
  }
}

if (executable) {
  test('the page opens as the person, with authors, what is unused or expiring, and an undo', () =>
    atThePage(ann, async (user, link) => {
      await user.sees('ann', user.page.getByRole('banner'));
      await user.page.getByLabel('Expiring').check();
      await user.lists(['shop/tls']);
      await user.sees('Expires in 7 days');
      await user.page.getByLabel('Expiring').uncheck();
      await user.page.getByLabel('Unused').check();
      await user.lists(['shop/by-proxy', 'shop/main', 'shop/tls']);
      await user.page.getByLabel('Unused').uncheck();
      await user.edit('shop/db');
      await user.retype('user', 'typed');
      await user.press('Save');
      await user.sees(/by ann/, user.region('History'));
      await user.sees('Deployment shop/web', user.region('Used by'));
      await user.pose('team');
      await user.press('Delete', user.pane);
      await user.page.getByRole('dialog').getByRole('textbox').fill('shop/db');
      await user.answer('Delete');
      await user.press('Undo');
      await user.told('Restored shop/db');
      assert.is((await ann('get shop/db --key user')).output, 'typed\n');

      await user.page.goto(`${link.origin}/web/#path=bank/ledger`);
      await user.alerted('hsm-secrets-reader in namespace bank');
      const call = async (path, options) => (await exchange(new URL(path, link), options)).status;
      const body = JSON.stringify({ k8s_token: new URLSearchParams(link.hash.slice(1)).get('code') });
      const reuse = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
      assert.equal(
        [
          await call('/api/v1/auth/token', reuse),
          await call('/api/v1/hsm/secrets', {}),
          await call('/web/', { headers: { host: 'other.example:80' } }),
        ],
        [401, 401, 403],
      );
    }));

  test('a reader is offered no change, and loses the page with the binding', () =>
    atThePage(rob, async (user) => {
      await user.paths.filter({ hasText: 'shop/db' }).first().click();
      await user.button('Reveal user').waitFor();
      assert.is(await user.page.getByRole('button', { name: /^(New secret|Edit|Delete|Roll back)/ }).count(), 0);
      await stack.kubectl('-n shop delete rolebinding rob');
      await user.alerted('rob may not list');
    }));
}

test('whoever leaves has no access from that moment, by session or by a token of the shared account', async () => {
  await stack.kubectl('-n hsm-secrets create rolebinding cli --clusterrole=hsm-secrets-cli --user=ben');
  await eventually(() => ben('create by-ben --from-literal a=b'));
  assert.equal(await authorsOf('by-ben'), [{ name: 'ben' }]);
  const shared = { namespace: 'hsm-secrets', name: 'kubectl-hsm' };
  const [hour, year] = await Promise.all(
    [3600, 365 * 86_400].map((expirationSeconds) => ben.kube.tokenFor(shared, { expirationSeconds })),
  );
  const statusWith = async (token) => (await stack.api('GET', '/hsm/secrets/bank%2Fledger', undefined, token)).status;
  const session = await ben.session();
  assert.equal(await Promise.all([session, hour, year].map(statusWith)), [200, 200, 401]);
  assert.is((await stack.api('POST', '/auth/token', { k8s_token: year })).status, 401);
  const { server } = await stack.kube.access();
  const disguise = new Credentials(stack.dir).kubeconfig(join(stack.dir, 'disguise'), server, { token: year });
  await ben.refused(`list --kubeconfig ${disguise}`, 4, 'cannot sign in as a person');

  await stack.kubectl('-n hsm-secrets delete rolebinding cli');
  await stack.kubectl('-n bank delete rolebinding ben');
  assert.is(await statusWith(session), 403);
});

test("a Pod's token of the shared account works, though the API server gives it a year", async () => {
  const spec = { serviceAccountName: 'kubectl-hsm', containers: [{ name: 'backup', image: 'localhost/backup' }] };
  await stack.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'hsm-secrets', name: 'backup' }, spec });
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: 'backup' };
  const token = await stack.kube.tokenFor(
    { namespace: 'hsm-secrets', name: 'kubectl-hsm' },
    { expirationSeconds: 3607, boundObjectRef },
  );
  const { iat, exp } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
  assert.equal([exp - iat > 86_400, (await stack.api('GET', '/hsm/secrets', undefined, token)).status], [true, 200]);
});

test("a deleted account's session ends", async () => {
  await stack.kubectl('-n shop create serviceaccount robot');
  await stack.kubectl('-n shop create rolebinding robot --clusterrole=hsm-secrets-reader --serviceaccount=shop:robot');
  const { token } = await stack.api('POST', '/auth/token', { k8s_token: await stack.tokenOf('shop/robot') });
  await eventually(async () => (await stack.api('GET', '/hsm/secrets/shop%2Fdb', undefined, token)).status === 200);
  await stack.kubectl('-n shop delete serviceaccount robot');
  assert.is((await stack.api('GET', '/hsm/secrets', undefined, token)).status, 401);
});

run();
