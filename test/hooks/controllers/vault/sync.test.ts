import * as assert from 'uvu/assert';
import { syncVault } from '../../../../hooks/controllers/vault/sync.ts';
import { syncRemote } from '../../../../hooks/controllers/remoteopenbao/sync.ts';
import { backendRefOf } from '../../../../hooks/providers/vault/backend.ts';
import { suite } from '../../../suite.ts';
import { meta, NOW } from '../../objects.ts';

const test = suite("Vault's and RemoteOpenBao's hooks");
const MIRRORED = { address: 'https://bao', initialized: true, sealed: false, version: '2.6.2', caBundle: 'PEM' };
const reasons = ({ conditions }) => conditions.map(({ reason }) => reason);
const sync = (backendRef, backend) =>
  syncVault({ vault: { metadata: meta('shop/main'), spec: { backendRef }, status: MIRRORED }, backend, now: NOW })
    .status;

test('a Vault is unbound for the first reason that applies, and mirrors nothing', () => {
  const ref = { group: 'other.example', workspace: 'root:other', name: ' ', kind: 'Pod' };
  for (const [reason, repair] of [
    ['UnsupportedGroup', { group: 'hsm.j5t.io' }],
    ['CrossWorkspace', { workspace: '' }],
    ['NoBackendRef', { name: 'bao' }],
    ['UnsupportedKind', { kind: 'RemoteOpenBao' }],
    ['BackendNotFound'],
  ]) {
    const { conditions, ...rest } = sync(ref);
    assert.equal([reasons({ conditions }), rest], [[reason, 'BackendUnbound'], { ready: false }]);
    assert.is(conditions[0].message, conditions[1].message);
    Object.assign(ref, repair);
  }
});

test('spaces around the name, the group and the workspace of a backend are ignored', () => {
  const backendRef = { group: ' hsm.j5t.io ', workspace: ' ', name: ' bao\t', kind: 'RemoteOpenBao' };
  assert.is(backendRefOf({ metadata: meta('shop/main'), spec: { backendRef } }).name, 'bao');
});

test('readiness counts only from the generation that the backend has now', () => {
  const at = (...generations) => ({ conditions: generations.map((observedGeneration) => ({ observedGeneration })) });
  for (const [kind, status, ready] of [
    ['OpenBaoServer', { observedGeneration: 2 }, true],
    ['OpenBaoServer', { observedGeneration: 1 }, false],
    ['OpenBaoServer', { observedGeneration: 2, ready: false }, false],
    ['RemoteOpenBao', at(2, 2), true],
    ['RemoteOpenBao', { ...at(2, 1), observedGeneration: 2 }, false],
    ['RemoteOpenBao', at(), false],
  ]) {
    const object = { metadata: meta('shop/bao', { generation: 2 }), status: { ...MIRRORED, ready: true, ...status } };
    const { conditions, ...rest } = sync({ kind, name: 'bao' }, { kind, object });
    assert.equal(
      [reasons({ conditions }), rest],
      [['Bound', ready ? 'BackendReady' : 'BackendNotReady'], { ...MIRRORED, ready }],
    );
  }
});

const remote = (status) => ({
  metadata: meta('shop/bao', { generation: 2 }),
  spec: { url: 'https://bao:8200/' },
  status,
});

test('the probes after a failure are Unchecked, unless the server is sealed', () => {
  const after = (failure) =>
    reasons(syncRemote({ parent: remote(), seen: { value: { failure }, observed: {} }, now: NOW }).status);
  assert.equal(after(undefined), ['Reachable', 'Unsealed', 'Authenticated', 'Authorized', 'Ready']);
  assert.equal(after({ stage: 'Unsealed', reason: 'SealStatusFailed' }), [
    'Reachable',
    'SealStatusFailed',
    'Unchecked',
    'Unchecked',
    'SealStatusFailed',
  ]);
  assert.equal(after({ stage: 'Unsealed', reason: 'Sealed' }), ['Reachable', 'Sealed', 'Sealed', 'Sealed', 'Sealed']);
});

test("until its first probe, a new spec is not ready, and an old one's status stands", () => {
  const waiting = (observedGeneration) =>
    syncRemote({ parent: remote({ ready: true, observedSource: 'x', observedGeneration }), now: NOW });
  assert.equal([waiting(1).status.ready, waiting(1).status.phase], [false, 'Pending']);
  assert.equal(waiting(2), { leave: true });
});

test.run();
