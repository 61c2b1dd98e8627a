import { bech32 } from '@scure/base';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { AgentSettings } from '../../../../api/wire/agent-settings.ts';
import { syncDevice } from '../../../../hooks/controllers/hsmdevice/sync.ts';
import { suite } from '../../../suite.ts';
import { device, digest, meta, NOW, readyOf } from '../../objects.ts';

const test = suite("HSMDevice's hook");
const install = { image: 'localhost/hsm-secrets:test', operator: { namespace: 'hsm', name: 'hsm-secrets' } };
const sync = (spec, more) =>
  syncDevice({
    device: device('hsm/pico', spec),
    children: [],
    occupants: [],
    hasStateSecret: true,
    namespaces: ['hsm'],
    install,
    digest,
    now: NOW,
    ...more,
  });
const childOf = (decision, wanted) => decision.children.find(({ kind }) => kind === wanted);
const podOf = (spec) => childOf(sync(spec), 'DaemonSet').spec.template.spec;
const settingsIn = (spec) =>
  AgentSettings.parse(
    JSON.parse(
      podOf(spec)
        .containers[0].args.find((arg) => arg.startsWith('--settings='))
        .slice(11),
    ),
  );

test("it gives the agent's DaemonSet, account and role, and the pool", () => {
  const names = sync({}).children.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  assert.equal(names, [
    'ServiceAccount pico-hsm-agent',
    'Role pico-hsm-agent',
    'RoleBinding pico-hsm-agent',
    'DaemonSet pico-discovery',
    'HSMPool pico-pool',
  ]);
});

test('only with nodePinFile do agents run on the control plane, and mount the folder of that file', () => {
  const traces = (spec) => JSON.stringify(podOf(spec)).match(/[\w./-]*(control-plane|\/kms\/|pin-file)[\w./=-]*/g);
  assert.is(traces({}), null);
  assert.equal(traces({ pkcs11: { nodePinFile: '/var/kms/token/pin' } }), [
    'node-role.kubernetes.io/control-plane',
    '--node-pin-file=/var/run/kms-plugin/pin',
    '/var/kms/token',
  ]);
});

test("the agent's role names each Secret that it may touch", () => {
  const { rules } = childOf(sync({ pkcs11: { pinSecret: { name: 'pin', key: 'pin' } } }), 'Role');
  const onSecrets = rules
    .filter(({ resources }) => resources.includes('secrets'))
    .map(({ resourceNames, verbs }) => [resourceNames, verbs.includes('patch')]);
  assert.equal(onSecrets, [
    [['pin'], false],
    [['pico-hsm-state'], true],
  ]);
});

test('discovery.usb may be one object or a list', () => {
  const match = { vendorId: '0x20A0', productId: '4230' };
  assert.equal(settingsIn({ discovery: { usb: match } }), settingsIn({ discovery: { usb: [match] } }));
  assert.equal([settingsIn({}).autoDiscovery, settingsIn({ discovery: { usb: match } }).autoDiscovery], [true, false]);
});

test('grants and recovery keys do not restart the agents', () => {
  assert.equal(
    podOf({ access: [{ namespaces: ['a'], paths: ['b'] }], recoveryRecipients: [`age1${'q'.repeat(58)}`] }),
    podOf({}),
  );
});

test('a recovery key that cannot be used is named, without being shown, and the agents still run', async () => {
  const good = await identityToRecipient(await generateIdentity());
  const mistyped = good.slice(0, -1) + (good.endsWith('q') ? 'p' : 'q');
  const plugin = bech32.encode('age1yubikey', bech32.toWords(Buffer.alloc(33, 2)), false);
  for (const [bad, cause] of [
    [mistyped, 'mistyped'],
    [good.slice(0, -2), 'cut short'],
    [plugin, 'plugin'],
  ]) {
    const decision = sync({ recoveryRecipients: [good, bad] });
    const { status, reason, message } = readyOf(decision);
    assert.equal([status, reason, decision.children], ['False', 'InvalidInput', sync({}).children]);
    assert.match(message, new RegExp(`^spec.recoveryRecipients\\[1\\] .*${cause}`));
    assert.not.match(message, bad);
  }
  assert.is(readyOf(sync({ recoveryRecipients: [good] })).reason, 'Deploying');
});

test('text in the spec is not expanded by the kubelet', () => {
  const spec = { pkcs11: { tokenLabel: '$(POD_IP)' } };
  assert.not.match(podOf(spec).containers[0].args.join(), '$(');
  assert.is(settingsIn(spec).tokenLabel, '$(POD_IP)');
});

test("only an agent that looks on USB gets the host's devices", () => {
  const mountsDev = (spec) => podOf(spec).volumes.some(({ hostPath }) => hostPath?.path === '/dev');
  assert.equal([mountsDev({}), mountsDev({ discovery: { slots: true } })], [true, false]);
});

test("someone else's object with a child's name is not taken over", () => {
  const decision = sync({}, { occupants: [{ kind: 'DaemonSet', metadata: meta('hsm/pico-discovery') }] });
  assert.equal([readyOf(decision).reason, decision.children], ['Conflict', undefined]);
});

test('the state Secret has no owner, so the SO-PIN outlives the HSMDevice', () => {
  const [{ effect, manifest }] = sync({}, { hasStateSecret: false }).effects;
  assert.equal(
    [effect, manifest.metadata.name, manifest.metadata.ownerReferences],
    ['create', 'pico-hsm-state', undefined],
  );
});

test.run();
