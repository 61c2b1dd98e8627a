import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import * as assert from 'uvu/assert';
import { callerCheck } from '../../agent/server/caller.ts';
import { fails, suite } from '../suite.ts';

const test = suite("an agent's check of its callers");
const [cluster, stranger] = [await generateKeyPair('ES256'), await generateKeyPair('ES256')];
const keys = [{ ...(await exportJWK(cluster.publicKey)), kid: 'cluster' }];

const tokenOf = ({ key = cluster.privateKey, kid = 'cluster', ...claims } = {}) =>
  new SignJWT({ aud: 'pool', sub: 'hooks', exp: Date.now() / 1000 + 600, ...claims })
    .setProtectedHeader({ alg: 'ES256', kid })
    .sign(key);

function checker() {
  const fetches = [];
  return {
    fetches,
    check: callerCheck(
      { request: async () => (fetches.push('keys'), { keys }) },
      { audience: 'pool', subjects: ['hooks'] },
    ),
  };
}

test('it takes only a current token of the cluster, for this pool, of a known account', async () => {
  const { check } = checker();
  await check(await tokenOf());
  for (const change of [{ aud: 'other' }, { exp: 1 }, { exp: undefined }, { key: stranger.privateKey }])
    await fails(check(await tokenOf(change)), 'Unauthenticated');
  await fails(check(await tokenOf({ sub: 'other' })), 'Forbidden');
});

test('tokens with unknown keys do not become requests to the API server', async () => {
  const { check, fetches } = checker();
  for (const kid of ['a', 'b', 'c']) await fails(check(await tokenOf({ kid })), 'Unauthenticated');
  assert.equal(fetches, ['keys']);
});

test.run();
