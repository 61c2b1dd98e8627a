import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import * as assert from 'uvu/assert';
import { callerCheck } from '../../agent/server/caller.ts';
import { Fault } from '../../api/fault.ts';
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

/** A scripted API server, and a clock that the test moves. */
function scripted(answer) {
  const world = { now: Date.now(), answer, requests: 0 };
  const kube = { request: async (verb) => (world.requests++, world.answer(verb)) };
  return Object.assign(world, { check: callerCheck(kube, { audience: 'pool', subjects: ['hooks'] }, () => world.now) });
}
const refuse = (reason) => Promise.reject(new Fault(reason, 'by the test'));
const reviewing = (status) => (verb) => (verb === 'GET' ? refuse('NotFound') : { status });
const REVIEWED = { authenticated: true, audiences: ['pool'], user: { username: 'hooks' } };

test('a withdrawn key is refused within a minute, even for a token that is in constant use', async () => {
  const world = scripted(() => ({ keys }));
  const token = await tokenOf();
  await world.check(await tokenOf({ jti: 'earlier' }));
  world.now += 30_000;
  await world.check(token);
  world.answer = () => ({ keys: [] });
  let seconds = 0;
  while (
    seconds < 100 &&
    (await world.check(token).then(
      () => true,
      () => false,
    ))
  )
    [world.now, seconds] = [world.now + 1000, seconds + 1];
  assert.ok(seconds <= 60, `${seconds} s`);
  await fails(world.check(token), 'Unauthenticated');
  assert.is(world.requests, 2);
});

for (const [what, outage] of [
  ['is down', () => refuse('KubernetesFailed')],
  ['hangs', () => new Promise(() => undefined)],
]) {
  test.alongside(`while the API server ${what}, known keys and reviewed tokens go on working`, async () => {
    const [offline, online] = [scripted(() => ({ keys })), scripted(reviewing(REVIEWED))];
    const token = await tokenOf();
    for (const world of [offline, online]) {
      await world.check(token);
      Object.assign(world, { answer: outage, now: world.now + 120_000 });
      await world.check(token);
    }
    await offline.check(await tokenOf({ jti: 'new' }));
    await fails(offline.check(await tokenOf({ key: stranger.privateKey })), 'Unauthenticated');
  });
}

test('keys that could not be fetched at first are asked for again at once', async () => {
  const world = scripted(() => refuse('KubernetesFailed'));
  await fails(world.check(await tokenOf()), 'KubernetesFailed');
  world.answer = () => ({ keys });
  await world.check(await tokenOf());
});

test("a review counts only if it names the pool's audience, and none is asked for another's token", async () => {
  const world = scripted(reviewing({ ...REVIEWED, audiences: ['the API server'] }));
  for (const token of ['junk', await tokenOf({ aud: 'other' })]) await fails(world.check(token), 'Unauthenticated');
  assert.is(world.requests, 0);
  await fails(world.check(await tokenOf()), 'Unauthenticated');
});

test.run();
