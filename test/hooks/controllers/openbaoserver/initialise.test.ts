import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { operatorSession } from '../../../../agent/openbao/operator.ts';
import { Fault } from '../../../../api/fault.ts';
import { eventually } from '../../../suite.ts';
import { START_MS } from '../../../e2e/openbao.ts';
import { benchSuite } from './bench.ts';

const test = benchSuite('initialising an OpenBaoServer');

const STEPS = [
  'openBaoPrepare',
  'create authority.age',
  'openBaoCertify',
  'create ca.crt',
  'set initializing',
  'openBaoInit',
  'set shares.age',
  'openBaoUnseal',
  'set cluster-id',
  'openBaoDeclare',
];
const POINTS = STEPS.flatMap((step) => [`before ${step}`, `after ${step}`]);
/** While only the agent has the shares. */
const UNSTORED = ['after openBaoInit', 'before set shares.age'];

async function rootIsRevoked(bench) {
  const { rootToken: token } = (await bench.bundle()).init;
  assert.is((await bench.member().ask('GET', 'auth/token/lookup-self', { token })).status, 403);
}

for (const [who, points, withAgent] of [
  ['the hooks before and after every step', POINTS, false],
  ['the agent as well, at every other point', POINTS.filter((point) => !UNSTORED.includes(point)), true],
]) {
  test.onBench(`a crash of ${who} ends in Ready, with one initialisation`, async (newBench) => {
    const bench = newBench({ init: { shares: 5, threshold: 3 } });
    const left = new Set(points);
    bench.crashAt = (point) => {
      if (left.has(point) && withAgent) bench.restartAgent();
      return left.delete(point);
    };
    await bench.reaches('InSync', 'Synced');
    await bench.reaches('Ready');
    assert.equal([...left], []);
    assert.is(bench.count('openBaoInit'), 1);
    assert.is((await bench.bundle()).init.shares.length, 5);
    await rootIsRevoked(bench);
  });
}

/** The hooks and the agent both crash while only the agent has the shares, this many times. */
function loseShares(bench, times, then = () => undefined) {
  bench.crashAt = (here) => here === 'after openBaoInit' && times-- > 0 && (bench.restartAgent(), then(), true);
}

test.onBench(
  'a crash of both while only the agent has the shares ends in Ready, and deletes nothing',
  async (newBench) => {
    const bench = newBench({ replicas: 2 });
    loseShares(bench, 1);
    await bench.reaches('Ready');
    assert.is(bench.count('openBaoInit'), 2);
    assert.equal(readdirSync(join(bench.members[0].folder, 'data')), ['1', '2']);
    const { clusterId } = await bench.reaches('Ready');
    // The shares alone say which folder is theirs.
    await bench.deletePods();
    bench.secrets.delete(bench.keyOf('openbao-tls'));
    await bench.reaches('Starting');
    assert.is((await bench.reaches('Ready')).clusterId, clusterId);
  },
);

test.onBench('shares that were lost long ago are SharesLost, and a new volume ends it', async (newBench) => {
  const bench = newBench();
  loseShares(bench, 1, () => (bench.secret('openbao-shares').data.initializing = btoa('2020-01-01T00:00:00Z')));
  const { message, phase } = await bench.reaches('SharesLost');
  assert.match(message, 'delete its PersistentVolumeClaim');
  assert.is(phase, 'Failed');
  bench.restartHooks();
  await bench.reaches('SharesLost');
  assert.equal([bench.count('openBaoInit'), bench.count('openBaoUnseal')], [1, 0]);
  await bench.members[0].wipe();
  await bench.reaches('Ready');
});

test.onBench('a server that is killed while it initialises ends in Ready', async (newBench) => {
  const bench = newBench();
  const { openBaoInit } = bench.calls;
  bench.calls.openBaoInit = async (input) => {
    bench.calls.openBaoInit = openBaoInit;
    const answer = Promise.allSettled([openBaoInit(input)]);
    await eventually(() => readFileSync(join(bench.members[0].folder, 'log'), 'utf8').includes('creating Raft'));
    await bench.members[0].kill();
    await answer;
    throw new Fault('ServerUnreachable', 'it was killed');
  };
  await bench.reaches('Ready');
});

test.onBench(
  'shares are stored even if the token is pulled out as they are made and the hooks crash',
  async (newBench) => {
    const bench = newBench();
    bench.crashAt = (point) => point === 'after openBaoInit' && (bench.outage = new Fault('NoToken', 'plug it in'));
    await eventually(async () => (await bench.reaches('NoToken')).initialized === true, START_MS);
    await eventually(async () => (await bench.reconciler.run(), 'shares.age' in bench.secret('openbao-shares').data));
    bench.outage = undefined;
    await bench.reaches('Ready');
  },
);

test.onBench('an attempt that fails before the server is asked is repeated without another write', async (newBench) => {
  const bench = newBench();
  await bench.reconciler.run();
  bench.edit({ recoveryRecipients: [`age1${'q'.repeat(58)}`] });
  for (let round = 0; round < 3; round++) assert.is((await bench.reaches('InvalidInput')).initialized, false);
  assert.is(bench.count('set initializing'), 1);
  bench.edit({ recoveryRecipients: [] });
  await bench.reaches('Ready');
});

test.onBench('replicas of the hooks that race initialise it once', async (newBench) => {
  const bench = newBench();
  const rivals = [bench.newReconciler(), bench.newReconciler()];
  await eventually(async () => {
    bench.startMembers();
    await Promise.all(rivals.map((rival) => rival.run()));
    return rivals.every(({ findings }) => findings?.synced === true);
  }, START_MS);
  assert.not.ok('initializing' in bench.secret('openbao-shares').data);
  await bench.members[0].kill();
  await bench.reaches('Ready');
  await bench.idle(rivals);
});

test.onBench(
  'an agent that dies after any request of the handover from the root token leaves a way in',
  async (newBench) => {
    const bench = newBench();
    bench.calls.openBaoDeclare = () => Promise.reject(new Fault('AgentUnreachable', 'it is down'));
    await bench.reaches('AgentUnreachable', 'Synced');
    const { init, operator } = await bench.bundle();
    const died = new Fault('Internal', 'the agent died');
    const seen = new Set();
    for (let ended = false; !ended;) {
      const member = bench.member();
      const ask = member.ask.bind(member);
      member.ask = async (method, path, asking) => {
        const answer = await ask(method, path, asking);
        if (seen.has(`${method} ${path}`)) return answer;
        seen.add(`${method} ${path}`);
        throw died;
      };
      ended = await operatorSession(member, init.rootToken, operator).catch((error) => assert.is(error, died));
    }
    assert.ok(seen.has('POST auth/token/revoke-self'));
    await rootIsRevoked(bench);
    bench.restartAgent();
    bench.restartHooks();
    await bench.reaches('InSync', 'Synced');
  },
);

test.run();
