import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { conditionsOf } from '../../../../hooks/controllers/clusterencryption/conditions.ts';
import { plan } from '../../../../hooks/controllers/clusterencryption/plan.ts';
import { suite } from '../../../suite.ts';
import { meta, outage } from '../../objects.ts';
import { key, materialOf, ours, reportOf, worldOf } from './world.ts';

const test = suite('whether a cluster could start cold');

const recipients = ['age1pool', 'age1safe'];
const file = ours('k3,k2,id');
const token = (more) => ({ serial: 'S', identities: ['age1pool'], pluginLogin: 'Works', ...more });
const closed = (reason) => ({ serial: 'S', fault: outage(reason).toJSON() });
const on = (...b) => ({ tokens: { a: [token()], b } });
const healthy = reportOf('b', file, { open: [2, 3] });
const withKey2 = (more) => ({
  b: { ...healthy, keys: [...(more ? [{ ...healthy.keys[0], ...more }] : []), healthy.keys[1]] },
});
const keysWith = (older) => [key('k3', { recipients }), key('k2', { recipients: older })];

function judge(given = {}, facts = {}) {
  const spec = given.spec ?? { type: 'kms' };
  const world = worldOf({ file, keys: keysWith(recipients), migrated: 3, open: [2, 3], recipients, spec, ...given });
  const usual = { device: 'ns/pico', nodePinFile: '/token/pin', recoveryRecipients: ['age1safe'], ...on(token()) };
  const pool = facts instanceof Fault ? facts : { ...usual, ...facts };
  const parent = { metadata: meta('/cluster'), spec };
  const conditions = conditionsOf({ parent, world, plan: plan(world), pool, keySecrets: [] });
  return Object.fromEntries(conditions.map((each) => [each.type, each]));
}

const [CAN, CANNOT, UNPROVEN, UNCHECKED] = ['True True', 'False False', 'Unknown Unknown', 'Unknown True'];

// prettier-ignore
for (const [title, given, facts, expected, message] of [
  ['with a token and the PIN on each node', {}, {}, CAN, 'each control-plane node'],
  ['when a token has moved to another node', {}, { tokens: { a: [token(), token()], b: [] } }, CANNOT, /^node b .*it has no token[^.]*$/],
  ["with only another pool's token", {}, on(token({ identities: ['age1other'] })), CANNOT, 'none of its tokens opens key 3'],
  ['with a token that has not joined yet', {}, on(token({ identities: [] })), CANNOT, 'none of its tokens'],
  ['with a locked token', {}, on(closed('PinLocked')), CANNOT, 'token S is not open'],
  ['with a locked token beside a good one', {}, on(closed('PinLocked'), token()), CAN, 'each'],
  ['with no PIN file', {}, on(token({ pluginLogin: 'PinFileMissing' })), CANNOT, 'no PIN in /token/pin'],
  ['with a wrong PIN file', {}, on(token({ pluginLogin: 'PinFileWrong' })), CANNOT, "lacks its token's PIN"],
  ['with the PIN of one token of two', {}, on(token({ pluginLogin: 'PinFileWrong' }), token()), CAN, 'each'],
  ["with only the PIN of another pool's token", {}, on(token({ identities: ['age1other'] }), token({ pluginLogin: 'PinFileWrong' })), CANNOT, 'lacks'],
  ['with a damaged ledger', {}, on(token({ pluginLogin: 'LedgerDamaged' })), CANNOT, 'damaged'],
  ['without the file of an older key', withKey2(), {}, CANNOT, 'keys/2.age is missing or altered'],
  ['with an altered key file', withKey2({ sealed: materialOf(9), uncopied: true }), {}, CANNOT, 'keys/2.age'],
  ['with an altered key file that has a copy', withKey2({ sealed: materialOf(9) }), {}, CAN, 'each'],
  ['with an intact key file that has no copy', withKey2({ uncopied: true }), {}, CAN, 'each'],
  ['with a key that the plugin does not serve', withKey2({ open: false }), {}, CANNOT, 'does not serve key 2'],
  ['with a plugin that lacks its module', { b: { ...healthy, pluginFault: outage('ModuleFailed').toJSON() } }, {}, CANNOT, 'cannot open a token alone'],
  ['with an older key that only a lost pool opens', { keys: keysWith(['age1lost']) }, {}, CANNOT, 'opens key 2'],
  ['while another type still lists a kms key', { file: ours('4,k3,id'), keys: [key('4'), key('k3')], migrated: 4, spec: { type: 'aescbc' } }, on(), CANNOT, 'no token'],
  ['during a migration', { migrated: {} }, on(), CANNOT, 'no token'],
  ["while a node's agent does not answer", {}, { tokens: { a: [token()] } }, UNPROVEN, 'node b is not known to start cold: no agent'],
  ['while the agent cannot log in', {}, on(closed('PinRefused')), UNPROVEN, 'token S is not open'],
  ['with an agent that does not report on the PIN file', {}, on(token({ pluginLogin: undefined })), UNCHECKED, 'has not reported'],
  ['with such an agent and no token', {}, { tokens: { a: [token({ pluginLogin: undefined })], b: [] } }, CANNOT, /^node b/],
  ['where no agent runs on the control plane', {}, { nodePinFile: undefined, tokens: {} }, UNCHECKED, 'set pkcs11.nodePinFile'],
  ['where the plugin alone has the token', {}, { nodePinFile: undefined, ...on(closed('TokenInUse')) }, UNCHECKED, 'not open'],
  ['with no HSMDevice', {}, outage('DeviceNotFound'), UNCHECKED, 'not known'],
])
  test(`CanStartCold and Ready are ${expected} ${title}`, () => {
    const { CanStartCold, Ready } = judge(given, facts);
    assert.is(`${CanStartCold.status} ${Ready.status}`, expected, CanStartCold.message);
    assert.match(CanStartCold.message, message);
    if (Ready.status !== 'True') assert.is(Ready.message, CanStartCold.message);
  });

test('Recoverable needs a present recovery key for every key in the file, and leaves Ready alone', () => {
  assert.is(judge().Recoverable.status, 'True');
  const { Recoverable, Ready } = judge({}, { recoveryRecipients: [] });
  assert.equal([Recoverable.status, Recoverable.reason, Ready.status], ['False', 'NoRecoveryKey', 'True']);
  assert.match(judge({ keys: keysWith(['age1pool']) }).Recoverable.message, 'key 2 is not');
  assert.match(judge({}, { recoveryRecipients: ['age1new'] }).Recoverable.message, 'key 3 is not');
});

test('a missing recovery key shows before the first key is in use', () => {
  assert.is(judge({ file: undefined, keys: '' }, { recoveryRecipients: [] }).Recoverable.reason, 'NoRecoveryKey');
});

test('static keys have neither condition', () => {
  const { CanStartCold, Recoverable } = judge({ file: ours('3,2,id'), keys: '3,2', spec: { type: 'aescbc' } }, on());
  assert.equal([CanStartCold, Recoverable], [undefined, undefined]);
});

test('a second rotation retires a listed key that a present recipient cannot open', () => {
  const planned = (keys) => plan(worldOf({ file, keys, migrated: 3, open: [2, 3], recipients, spec: { type: 'kms' } }));
  assert.is(planned(keysWith(['age1pool'])).newKey.internalReason, 'kms-recipients-changed');
  for (const older of [recipients, [...recipients, 'age1former']]) assert.not.ok(planned(keysWith(older)).newKey);
});

test.run();
