import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { MemberState } from '../../../../api/kinds/openbao-server.ts';
import { nextStep } from '../../../../hooks/controllers/openbaoserver/step.ts';
import { START_MS } from '../../../e2e/openbao.ts';
import { eventually } from '../../../suite.ts';
import { administered, benchSuite } from './bench.ts';

const test = benchSuite("an OpenBaoServer's members");

const reach = (bench, wanted, reason = 'Ready') =>
  eventually(async () => {
    const status = await bench.reaches(reason);
    assert.equal(status.members.map(({ state }) => state).toSorted(), wanted);
    return status;
  }, START_MS);

test('it is initialised exactly when there are no shares and every member says that it is empty', () => {
  const fault = new Fault('ServerUnreachable', 'down');
  const states = fc.array(fc.constantFrom(...MemberState.options, 'Empty'), { minLength: 1, maxLength: 3 });
  const property = fc.property(states, fc.boolean(), fc.boolean(), (all, stored, attempted) => {
    const members = all.map((state, at) => ({ name: `pod-${at}`, state, fault, health: {} }));
    const next = nextStep({ envelope: { server: {} }, stored, attempted }, members);
    assert.is(next.step === 'initialise', !stored && all.every((state) => state === 'Empty'));
    assert.is(next.member?.name ?? 'pod-0', 'pod-0');
    for (const { state } of next.unseal ?? [])
      assert.ok(stored && (state === 'Sealed' || (state === 'Empty' && all.includes('Active'))));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.onBench(
  'three wait for each other, form a cluster, and outlast a hung member and a lost volume',
  async (newBench) => {
    const bench = newBench({ replicas: 3, declared: administered('three') }, 'three');
    const WHOLE = ['Active', 'Standby', 'Standby'];
    bench.members[2].held = true;
    await reach(bench, ['Down', 'Empty', 'Empty'], 'ServerUnreachable');
    assert.is(bench.count('openBaoInit'), 0);
    bench.members[2].held = false;
    await reach(bench, WHOLE);
    // A member gets its vote after some seconds of good health.
    await eventually(async () => {
      const token = await bench.adminToken();
      const { json } = await bench.member().ask('GET', 'sys/storage/raft/configuration', { token });
      return json.data.config.servers.filter(({ voter }) => voter).length === 3;
    }, START_MS);

    const [first, second] = bench.members;
    first.child.kill('SIGSTOP');
    await second.kill();
    await reach(bench, ['Active', 'Down', 'Standby']);
    await first.wipe();
    await reach(bench, WHOLE);
    assert.is(bench.count('openBaoInit'), 1);
  },
);

test.onBench('a certificate is issued once for any names, and again when they change', async (newBench) => {
  const hosts = ['*.example.com', '192.0.2.1', '192.0.2.01', 'localhost', 'a', 'a'];
  const bench = newBench({ suspend: true, tls: { hosts } });
  const issued = async () => {
    for (let round = 0; round < 3; round++) await bench.reconciler.run();
    return bench.count('openBaoCertify');
  };
  assert.is(await issued(), 1);
  bench.edit({ tls: {} });
  assert.is(await issued(), 2);
});

test.run();
