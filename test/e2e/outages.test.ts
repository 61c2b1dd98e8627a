import * as assert from 'uvu/assert';
import { DAEMON_SETS, HSM_DEVICES, HSM_POOLS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { eventually } from '../suite.ts';
import { encoded, hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('outages');
const AGENT = 'hsm-secrets.dev-discovery.node-1';
const setPin = (data) => stack.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded(data) });
const pinState = (wanted) =>
  eventually.passes(async () => assert.is((await stack.pool()).aggregatedDevices[0].pin, wanted));
let states;

test.before(async () => {
  await stack.deliver('default/steady', { key: MARKER });
  states = await stack.record('default/steady');
});

/** The Secret was not written at all, and the pool works again. */
async function healed() {
  await stack.reaches('default/steady', 'InSync');
  await stack.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
  assert.is(states.length, 1);
}

test('with the token unplugged, the Secret keeps its data and Ready says why, until it is plugged in', async () => {
  const [serial] = stack.serials;
  await stack.dev(`unplug DIR ${serial}`);
  const { ready, syncStatus } = await stack.reaches('default/steady', 'NoToken');
  assert.equal([ready.status, syncStatus], ['False', 'Error']);
  assert.match(ready.message, serial);
  await eventually(async () => (await stack.pool()).totalDevices === 0);
  await stack.hsm.refused('get default/steady', 5, serial);
  await stack.dev(`plug DIR ${serial}`);
  await healed();
  assert.ok(
    (await stack.events('default/steady')).some(({ type, reason }) => type === 'Warning' && reason === 'NoToken'),
  );
});

test('with the agent killed, the Secret keeps its data and Ready says why, until it is back', async () => {
  const release = stack.kill(AGENT);
  assert.match((await stack.reaches('default/steady', 'AgentUnreachable')).ready.message, 'node-1');
  await stack.reaches('hsm-secrets/dev-pool', 'AgentUnreachable', HSM_POOLS);
  release();
  await healed();
});

test('an agent that hangs is noticed too', async () => {
  const pid = stack.processes.pidOf(AGENT);
  process.kill(pid, 'SIGSTOP');
  await stack.reaches('default/steady', 'AgentUnreachable').finally(() => process.kill(pid, 'SIGCONT'));
  await healed();
});

test('with the hooks killed, the Secret keeps its data, and what happened meanwhile is caught up on', async () => {
  await stack.deliver('default/meanwhile', { key: 'one' }, { syncInterval: 1 });
  await stack.deliver('default/lost', { key: MARKER });
  const release = stack.kill('hooks');
  await stack.delete(SECRETS, 'default/lost');
  await stack.direct(stack.serials[0])('update default/meanwhile --from-literal key=two');
  await eventually(async () => (await stack.events('default/lost')).some(({ reason }) => reason === 'SyncError'));
  release();
  await stack.holds('default/meanwhile', { key: 'two' });
  await stack.holds('default/lost', { key: MARKER });
  await healed();
});

test('a restart of the API server harms nothing', async () => {
  stack.kill('kube-apiserver')();
  await eventually(() => stack.store('default/meanwhile', { key: 'three' }), 90_000);
  await stack.holds('default/meanwhile', { key: 'three' });
  await healed();
});

test('an HSMSecret applied before its path becomes Ready when the path is written', async () => {
  await stack.apply(hsmSecret('default/early'));
  assert.is((await stack.reaches('default/early', 'PathNotFound')).syncStatus, 'Pending');
  await stack.store('default/early', { key: MARKER });
  await stack.reaches('default/early', 'InSync');
});

test('an HSMSecret applied before its HSMDevice and its PIN becomes Ready as they appear', async () => {
  await stack.kubectl('-n hsm-secrets delete hsmdevice/dev secret/hsm-pin --cascade=foreground');
  await stack.apply(hsmSecret('default/earlier', { hsmPath: 'default/early' }));
  await stack.reaches('default/earlier', 'DeviceNotFound');
  await stack.apply(hsmDevice('hsm-secrets/dev'));
  assert.match((await stack.reaches('default/earlier', 'PinMissing')).ready.message, 'hsm-secrets/hsm-pin');
  // As an editor saves it.
  await stack.kube.create(
    SECRETS,
    manifest(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded({ pin: `${DEV_PIN}\r\n` }) }),
  );
  await stack.holds('default/earlier', { key: MARKER });
  await healed();
});

test('a mistake in the HSMDevice is reported, and leaves its agents running', async () => {
  const { uid } = (await stack.get(DAEMON_SETS, 'hsm-secrets/dev-discovery')).metadata;
  const [pod] = await stack.list(PODS, 'hsm-secrets');
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { discovery: { usb: { vendorId: 'nitrokey', productId: '' } } },
  });
  assert.match((await stack.reaches('hsm-secrets/dev', 'InvalidInput', HSM_DEVICES)).ready.message, 'vendorId');
  await stack.store('default/early', { key: 'still works' });
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { discovery: { usb: null } } });
  await healed();
  assert.is((await stack.get(DAEMON_SETS, 'hsm-secrets/dev-discovery')).metadata.uid, uid);
  assert.equal(
    (await stack.list(PODS, 'hsm-secrets')).map(({ metadata }) => metadata.uid),
    [pod.metadata.uid],
  );
});

test('a wrong PIN is offered once, whatever restarts, and correcting its Secret heals the pool', async () => {
  const attempts = async () => {
    const { data } = await stack.get(SECRETS, 'hsm-secrets/dev-hsm-state');
    return Object.keys(data)
      .filter((key) => key.startsWith('logins.'))
      .flatMap((key) => JSON.parse(atob(data[key])).attempts);
  };
  const restart = async () => {
    const [pod] = await stack.list(PODS, 'hsm-secrets');
    await stack.kubectl(`-n hsm-secrets delete pod ${pod.metadata.name}`);
    await eventually(async () => {
      const { reportingPods, aggregatedDevices } = await stack.pool();
      return reportingPods[0].podName !== pod.metadata.name && aggregatedDevices[0].pin === 'Refused';
    });
  };
  await setPin({ pin: `wrong-${MARKER}` });
  await restart();
  assert.match((await stack.reaches('default/steady', 'PinRefused')).ready.message, 'kubectl hsm pin retry');
  const first = await attempts();
  await restart();
  assert.is(first.length, 1);
  assert.equal(await attempts(), first);
  await stack.hsm.refused(`pin retry ${stack.serials[0]}`, 5, 'refused the PIN');
  await setPin({ pin: DEV_PIN });
  await healed();
});

test('a PIN changed in Git, with the old one beside it, reaches the token', async () => {
  await setPin({ pin: `git-${MARKER}`, 'old-pin': DEV_PIN });
  await eventually(
    async () =>
      (await stack.api('POST', '/hsm/change-pin', { old_pin: DEV_PIN, new_pin: `git-${MARKER}` })).data
        .success_count === 1,
  );
  await stack.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: { 'old-pin': null } });
  const release = stack.kill(AGENT);
  await stack.reaches('default/steady', 'AgentUnreachable');
  await stack.direct(stack.serials[0], `git-${MARKER}`)('list');
  release();
  await healed();
});

test('a PIN that nobody knows is replaced with the SO-PIN, and every secret stays', async () => {
  await setPin({ pin: `fresh-${MARKER}` });
  stack.kill(AGENT)();
  await pinState('Refused');
  await stack.hsm(`pin unblock ${stack.serials[0]} --so-pin-file -`, { input: 'local-stack-so-pin\n' });
  await pinState('Accepted');
  await healed();
});

run();
