// The route's own code, with a FAKE API server and FAKE agents that change their tokens at once.
import * as assert from 'uvu/assert';
import { changePin } from '../../hooks/rest/change-pin.ts';
import { viewOf } from '../../platform/pool/view.ts';
import { fails, suite } from '../suite.ts';
import { meta } from './objects.ts';

const test = suite('changing the PIN');
const roster = { pool: 'p', members: [...'abc'].map((id) => ({ id, serial: id.toUpperCase() })), stamp: [0, 0, 0] };
const encoded = (data) => Object.fromEntries(Object.entries(data).map(([key, pin]) => [key, btoa(pin)]));

/** Member C is away. `reverted` is what someone else writes to the Secret straight afterwards. */
function change(data, [from, to], { holders, metadata, reverted = {} } = {}) {
  const secret = { metadata: meta('hsm/pin', { resourceVersion: '9', ...metadata }), data: encoded(data) };
  const kube = {
    get: async () => secret,
    async request(_method, _path, _schema, patch) {
      secret.data = { ...patch.data, ...encoded(reverted) };
      return secret;
    },
  };
  const state = (serial) => ({ serial, pin: 'Accepted', pinVersion: '10' });
  const tokens = [...'ab'].map((id) => ({ node: id, state: state(id.toUpperCase()), membership: { id, roster } }));
  const pool = {
    state: { view: viewOf(tokens, { roster }), tokens, oldPin: holders && { pinVersion: '10', holders } },
  };
  const device = { metadata: meta('hsm/pico'), spec: { pkcs11: { pinSecret: { name: 'pin', key: 'pin' } } } };
  return changePin(kube, { device, pool, body: { old_pin: from, new_pin: to } });
}

test('waits for a member that is away only if it may have the PIN before last', async () => {
  const data = { pin: 'second', 'old-pin': 'first' };
  assert.is((await change(data, ['second', 'third'], { holders: [] })).success_count, 2);
  for (const holders of [['c'], undefined])
    await fails(change(data, ['second', 'third'], { holders }), 'Conflict', 'C may still have the PIN before last');
});

test('can be repeated once the old PIN is gone, and after Git has put the old one back', async () => {
  for (const data of [{ pin: 'second' }, { pin: 'first' }, { pin: 'first', 'old-pin': 'first' }])
    assert.is((await change(data, ['first', 'second'], { holders: ['c'] })).success_count, 2);
  await fails(change({ pin: 'first' }, ['a guess', 'second']), 'Forbidden', 'no token was asked');
});

test('claims no success if the Secret is changed back meanwhile', () =>
  fails(change({ pin: 'first' }, ['first', 'second'], { reverted: { pin: 'first' } }), 'Conflict', 'was changed back'));

test('says what will put the old PIN back', async () => {
  for (const [metadata, manager] of [
    [{ labels: { 'kustomize.toolkit.fluxcd.io/name': 'hsm' } }, 'Flux'],
    [{ annotations: { 'argocd.argoproj.io/tracking-id': 'hsm' } }, 'Argo CD'],
    [{ ownerReferences: [{ kind: 'SealedSecret', controller: true }] }, 'SealedSecret'],
    [{}, undefined],
  ]) {
    const { errors } = await change({ pin: 'first' }, ['first', 'second'], { metadata });
    assert.is(/^(.*) manages Secret hsm\/pin/.exec(errors.at(-1))?.[1], manager);
  }
});

test.run();
