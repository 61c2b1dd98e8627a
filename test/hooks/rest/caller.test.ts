// Against a fake API server. e2e/team.test.ts has the real one.
import * as assert from 'uvu/assert';
import { Callers } from '../../../hooks/rest/caller.ts';
import { userOfAccount } from '../../../hooks/rest/review.ts';
import { BINDINGS, rightsBy } from '../../../hooks/rest/rights.ts';
import { fails, suite } from '../../suite.ts';
import { meta } from '../objects.ts';

const test = suite("the REST API's callers");
const app = userOfAccount({ namespace: 'shop', name: 'app' });
const shared = userOfAccount({ namespace: 'hsm', name: 'kubectl-hsm' });
const ann = { username: 'ann', groups: ['devs'] };

function callersWith(key, user = app) {
  const request = async (_verb, _path, schema, { spec }) =>
    schema.parse({ status: { authenticated: spec.token !== 'bad', user } });
  return new Callers({ request }, 'hsm', key);
}

test('a token is traded for a session that only the same key accepts', async () => {
  const callers = callersWith('one key');
  await fails(callers.signInAccount('bad', ''), 'Unauthenticated');
  const { token } = await callers.signInAccount('good', '');
  assert.equal(await callers.identify(token, ''), app);
  await fails(callersWith('another key').identify(token, ''), 'Unauthenticated');
  await fails(callersWith('one key', ann).identify('good', ''), 'Unauthenticated');
});

test("the shared account's token counts for an hour from its making, whatever it says of its end", async () => {
  const now = Math.floor(Date.now() / 1000);
  const tokenOf = (age, life, warnAfter) => {
    const iat = now - age;
    const claims = { iat, exp: life && iat + life, 'kubernetes.io': { warnafter: warnAfter && iat + warnAfter } };
    return `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.x`;
  };
  const isTaken = (token) =>
    callersWith('key', shared)
      .identify(token, '')
      .then(Boolean, () => false);
  const tokens = [
    tokenOf(10, 3600),
    tokenOf(10, 1e7, 3607),
    tokenOf(10, 7200),
    tokenOf(4000, 1e7, 3607),
    tokenOf(10),
    'opaque',
  ];
  assert.equal(await Promise.all(tokens.map(isTaken)), [true, true, false, false, false, false]);
});

const device = {
  metadata: meta('hsm/pico'),
  spec: { access: [{ namespaces: ['bank'], paths: ['bank/**'], write: true }] },
};

/** `allowed` lists `USER NAMESPACE`, with `*` for every namespace, and `mint` for the shared account's tokens. */
async function reachOf(user, allowed, bound = {}, right = 'get') {
  async function request(_verb, _path, schema, { spec }) {
    const { namespace, subresource } = spec.resourceAttributes;
    const places = subresource === 'token' ? ['mint'] : [namespace, '*'];
    return schema.parse({ status: { allowed: places.some((place) => allowed.includes(`${spec.user} ${place}`)) } });
  }
  const bindings = Object.entries(bound).map(([namespace, [role, subject]]) => [
    namespace,
    BINDINGS.schema.parse({
      metadata: meta(`${namespace}/a`),
      roleRef: { kind: 'ClusterRole', name: role },
      subjects: [subject],
    }),
  ]);
  return rightsBy({ request }, new Map(bindings), 'hsm')(user, right, device);
}
const READER = 'hsm-secrets-reader';

test('a caller has the namespaces in which a binding names them, while the API server still agrees', async () => {
  const bound = {
    shop: [READER, { kind: 'Group', name: 'devs' }],
    bank: [READER, { kind: 'User', name: 'ann' }],
    left: [READER, { kind: 'User', name: 'ann' }],
    other: [READER, { kind: 'Group', name: 'ann' }],
  };
  assert.equal((await reachOf(ann, ['ann shop', 'ann bank', 'ann other'], bound)).namespaces, ['shop', 'bank']);
});

test("a binding beside the HSMDevice gives a person every path, and an account only its own namespace's", async () => {
  const unrelated = { bank: ['view', { kind: 'Group', name: 'system:authenticated' }] };
  assert.ok((await reachOf(ann, ['ann hsm'])).isWhole);
  assert.equal((await reachOf(app, [`${app.username} *`], unrelated)).namespaces, ['shop']);
});

test("whoever may create the shared account's tokens has what that account has, and no more", async () => {
  assert.ok((await reachOf(ann, ['ann mint', `${shared.username} hsm`])).isWhole);
  assert.equal((await reachOf(ann, ['ann mint'])).namespaces, []);
});

test('a denial names the role, and the namespace in which it would help', async () => {
  const reach = await reachOf(ann, [], {}, 'update');
  await fails(() => reach.require('bank/db'), 'Forbidden', 'hsm-secrets-writer in namespace bank');
  await fails(() => reach.require('shop/db'), 'Forbidden', 'hsm-secrets-writer in namespace hsm');
});

test.run();
