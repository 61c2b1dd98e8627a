import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { LOCKOUT, Lockouts } from '../../../../hooks/providers/access/lockout.ts';
import { fails, suite } from '../../../suite.ts';

const test = suite('logins that can lock an account');

/** A model of a server's count, on a clock that the test moves. */
function account(policy) {
  const state = { now: 0, sent: 0, failures: 0, failedAt: 0, right: 'right' };
  const kept = new Map();
  const stored = {
    read: async (name) => kept.get(name),
    write: async (name, { failures, failedAt }) => kept.set(name, { failures, failedAt }),
  };
  let lockouts;
  const restart = () => (lockouts = new Lockouts(stored, () => state.now));
  restart();
  async function send(secret) {
    state.sent++;
    if (state.now - state.failedAt > 1000 * policy.resetSeconds) state.failures = 0;
    [state.failures, state.failedAt] = secret === state.right ? [0, 0] : [state.failures + 1, state.now];
    assert.ok(state.failures < policy.threshold, 'the account is locked');
    return { status: secret === state.right ? 200 : policy.status };
  }
  const logIn = async (secret, name = 'id') =>
    (await lockouts.attempt('https://server', { account: name, policy }, { secret }, () => send(secret))).status;
  return { state, logIn, restart };
}

for (const [name, policy] of Object.entries(LOCKOUT)) {
  test(`${name}: no run of wrong secrets locks it, side by side, at any pace or across restarts`, async () => {
    const secrets = fc.array(fc.constantFrom(...'abcdef'), { maxLength: 6 });
    const steps = fc.array(fc.tuple(fc.nat(1200 * policy.resetSeconds), secrets, fc.boolean()), { maxLength: 30 });
    const property = fc.asyncProperty(steps, async (all) => {
      const { state, logIn, restart } = account(policy);
      for (const [ms, tried, restarts] of all) {
        if (restarts) restart();
        state.now += ms;
        await Promise.all(
          tried.map((secret) => logIn(secret).catch((error) => assert.is(error.reason, 'AuthenticationFailed'))),
        );
      }
    });
    await fc.assert(property, { seed: 1 });
  });

  test(`${name}: beside a wrong secret a corrected one is tried at once, and a repair on the server is noticed`, async () => {
    const { state, logIn } = account(policy);
    for (; state.now < 3_600_000; state.now += 2000) assert.is(await logIn('wrong'), policy.status);
    assert.is(await logIn('right'), 200);
    state.right = 'wrong';
    state.now += 31_000;
    assert.is(await logIn('wrong'), 200);
  });
}

test('wrong secrets hold back neither one that has worked nor another account', async () => {
  const { logIn } = account(LOCKOUT.universalAuth);
  await logIn('right');
  for (const secret of 'ab') await logIn(secret);
  await fails(logIn('c'), 'AuthenticationFailed', 'one more would lock it');
  assert.equal([await logIn('right', 'other'), await logIn('right')], [200, 200]);
});

test.run();
