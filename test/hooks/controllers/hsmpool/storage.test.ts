import * as assert from 'uvu/assert';
import { entryOf } from '../../../../api/wire/encryption.ts';
import {
  encryptedOf,
  KmsPlugins,
  movingOf,
  planStorage,
  roomOf,
} from '../../../../hooks/controllers/hsmpool/storage.ts';
import { viewOf } from '../../../../platform/pool/view.ts';
import { suite } from '../../../suite.ts';
import { meta } from '../../objects.ts';

const test = suite("a pool's storage");
const [CLEAR, ENCRYPTED] = [1, 2].map((format) => ({ place: 'token', format }));
const NEW_PLUGIN = { node: 'a', recordFormat: 2, hasRecords: true };

/** `agents` has what each node's agent reports as its format. */
function inputsOf({
  spec = {},
  agents = [2, 2],
  expected = 2,
  plugins = [],
  hasOlderCaller,
  state,
  records = CLEAR,
  ...own
}) {
  const roster = { pool: 'p', members: [{ id: 'a', serial: 'A' }], stamp: [0, 0, 0], ...own.roster };
  const replica = {
    node: 'a',
    state: { serial: 'A', key: 'k', records, ...state },
    membership: { id: 'a', roster },
    heads: new Map(),
  };
  const pods = agents.map((recordFormat, at) => ({
    metadata: meta(`hsm/agent-${at}`, {
      labels: { 'hsm.j5t.io/device': 'pico' },
      annotations: { 'hsm.j5t.io/device-report': JSON.stringify({ hsmDeviceName: 'pico', recordFormat }) },
    }),
    spec: { nodeName: `node-${at}` },
  }));
  const live = { view: viewOf([replica], { roster }), hasOlderCaller };
  return { device: { spec }, daemonSet: { status: { desiredNumberScheduled: expected } }, pods, plugins, live };
}

const revoked = { format: 2, revoked: [{ id: 'r', serial: 'B' }], approved: [{ serial: 'A', key: 'k' }] };
for (const [what, given, change, waitingFor = []] of [
  ['moves to format 2 once all read it', { plugins: [NEW_PLUGIN] }, { format: 2, storage: 'token' }],
  ['waits for an older agent', { agents: [2, undefined] }, undefined, ['the agent on node node-1']],
  ['waits for an agent with no Pod', { agents: [2] }, undefined, ['the agents that have no Pod yet']],
  ['waits for older hooks', { hasOlderCaller: true }, undefined, ['an older replica of the operator']],
  ['waits for an older KMS plugin', { plugins: [NEW_PLUGIN, { node: 'b' }] }, undefined, ['the KMS plugin on node b']],
  ['does not go back for an older agent that comes later', { roster: { format: 2 }, agents: [undefined, 2] }],
  ['stays in format 1 if it is told to', { spec: { recordFormat: 1 } }],
  ['goes back if it is told to', { spec: { recordFormat: 1 }, roster: { format: 2 } }, { format: 1, storage: 'token' }],
  ['does not go back after a revocation', { spec: { recordFormat: 1 }, roster: revoked }],
  [
    'moves to the nodes',
    { spec: { storage: 'node' }, roster: { format: 2 }, plugins: [NEW_PLUGIN] },
    { format: 2, storage: 'node' },
  ],
  [
    'does not move where a KMS plugin would not find it',
    { spec: { storage: 'node' }, roster: { format: 2 }, plugins: [{ ...NEW_PLUGIN, hasRecords: false }] },
    undefined,
    ['the KMS plugin on node a'],
  ],
  [
    'moves back',
    { spec: { storage: 'token' }, roster: { format: 2, storage: 'node' } },
    { format: 2, storage: 'token' },
  ],
])
  test(what, () => {
    const plan = planStorage(inputsOf(given));
    assert.equal([plan.change, plan.waitingFor], [change, waitingFor]);
  });

test('a node counts as having a KMS plugin if one answers, or if it has keys for one', () => {
  const reports = {
    none: { keys: [] },
    stopped: { keys: [{ id: 1, sealed: '', open: false }] },
    old: { keys: [], plugin: {} },
  };
  const data = Object.fromEntries(
    Object.entries(reports).map(([node, report]) => [`node.v1.${node}`, entryOf(report)]),
  );
  assert.equal(KmsPlugins.parse({ metadata: meta('hsm/state'), data }).plugins, [{ node: 'stopped' }, { node: 'old' }]);
});

const roster = { format: 2 };
const members = ['a', 'b'].map((id) => ({ id, serial: id.toUpperCase() }));
for (const [verdictOf, given, reason, message] of [
  [encryptedOf, { roster, records: ENCRYPTED }, 'AsExpected', /every record is encrypted/],
  [encryptedOf, { agents: [undefined, 2] }, 'UpgradePending', /the agent on node node-0/],
  [encryptedOf, { roster, records: { ...ENCRYPTED, converting: true } }, 'Converting', /of A/],
  [
    encryptedOf,
    { roster, records: { ...CLEAR, obstacle: 'no ECDH' } },
    'TokenCannotEncrypt',
    /without the PIN: no ECDH/,
  ],
  [encryptedOf, { roster, records: { ...ENCRYPTED, upstream: true } }, 'UpstreamObjects', /migrate --objects/],
  [encryptedOf, { spec: { recordFormat: 1 }, records: ENCRYPTED }, 'Reverting', /of A/],
  [encryptedOf, { spec: { recordFormat: 1 }, roster }, 'Reverting', /of A are going back/],
  [encryptedOf, { spec: { recordFormat: 1 }, roster: { format: 1, members } }, 'Reverting', /of B may still be/],
  [encryptedOf, { spec: { recordFormat: 1 }, roster: { format: 1 } }, 'Format1', /in clear/],
  [encryptedOf, { spec: { recordFormat: 1 }, roster: { members } }, 'Format1', /records are in clear/],
  [movingOf, { roster, spec: { storage: 'node' } }, 'Copying', /of A are moving to the node/],
  [movingOf, { roster, spec: { storage: 'node' }, state: { syncError: 'it is damaged' } }, 'Failed', /it is damaged/],
  [roomOf, { state: { usage: { objects: 100, bytes: 0, maxObjects: 126 } } }, 'AsExpected', /no token/],
  [roomOf, { state: { usage: { objects: 110, bytes: 0, maxObjects: 126 } } }, 'NearlyFull', /storage: node/],
  [roomOf, { state: { outOfRoom: true, syncError: 'token A is full' } }, 'TokenFull', /token A is full/],
])
  test(`${verdictOf.name} gives ${reason}: ${message.source}`, () => {
    const verdict = verdictOf(inputsOf(given));
    assert.is(verdict.reason, reason);
    assert.match(verdict.message, message);
  });

test.run();
