import * as assert from 'uvu/assert';
import { HSMPoolStatus } from '../../../../api/kinds/hsm-pool.ts';
import { syncPool } from '../../../../hooks/controllers/hsmpool/sync.ts';
import { viewOf } from '../../../../platform/pool/view.ts';
import { suite } from '../../../suite.ts';
import { device, meta, NOW, outage, ownedBy, readyOf } from '../../objects.ts';

const test = suite("HSMPool's hook");

const found = (serialNumber, more) => ({ devicePath: `/dev/${serialNumber}`, serialNumber, available: true, ...more });
const report = (discoveredDevices, more) =>
  JSON.stringify({ hsmDeviceName: 'pico', discoveredDevices, lastReportTime: '2001-01-01T00:00:00Z', ...more });

function pod(node, phase, text) {
  const annotations = text === undefined ? {} : { 'hsm.j5t.io/device-report': text };
  return {
    metadata: meta(`hsm/agent-${node}`, { annotations, labels: { 'hsm.j5t.io/device': 'pico' } }),
    spec: { nodeName: node },
    status: { phase },
  };
}

function sync(pods, expected, { status, now = NOW } = {}) {
  const live = { view: viewOf([], undefined), tokens: [], silent: new Map(), outage: outage('NoToken') };
  const daemonSet = { metadata: meta('hsm/pico-discovery'), status: { desiredNumberScheduled: expected } };
  const pool = { metadata: meta('hsm/pico-pool', { ownerReferences: ownedBy('HSMDevice', 'pico') }), status };
  return HSMPoolStatus.parse(
    syncPool({ pool, owner: { device: device('hsm/pico'), daemonSet, pods, plugins: [], live }, now }).status,
  );
}

const two = report([found('A'), found('B')]);
const TABLE = [
  ['no Pod is Pending', [], 2, 'Pending', [0, 0], []],
  [
    'a Running Pod with no report is completed and fresh, with no device',
    [pod('a', 'Running')],
    1,
    'Ready',
    [0, 0],
    [['completed', true, 0]],
  ],
  ['a Pending Pod is pending and not fresh', [pod('a', 'Pending')], 1, 'Partial', [0, 0], [['pending', false, 0]]],
  [
    'a report of two devices counts, however old',
    [pod('a', 'Running', two)],
    1,
    'Ready',
    [2, 2],
    [['completed', true, 2]],
  ],
  ['fewer Pods than expected is Partial', [pod('a', 'Running', two)], 3, 'Partial', [2, 2], [['completed', true, 2]]],
  [
    "a Pod that is down hides no other's tokens",
    [pod('a', 'Running', two), pod('b', 'Failed', report([found('C')]))],
    2,
    'Partial',
    [3, 2],
    [
      ['completed', true, 2],
      ['failed', false, 1],
    ],
  ],
  [
    'a token that two nodes see is one',
    ['a', 'b'].map((node) => pod(node, 'Running', report([found('N', { tokenId: 'x' })]))),
    2,
    'Ready',
    [1, 1],
    [
      ['completed', true, 1],
      ['completed', true, 1],
    ],
  ],
  [
    'two tokens with one serial number are two',
    ['a', 'b'].map((node) => pod(node, 'Running', report([found('P', { tokenId: node })]))),
    2,
    'Ready',
    [2, 2],
    [
      ['completed', true, 1],
      ['completed', true, 1],
    ],
  ],
  ...[
    '{',
    'null',
    report('many'),
    report([], { lastReportTime: 'yesterday' }),
    report([found('X')], { hsmDeviceName: 'other' }),
  ].map((text) => [
    `the malformed report ${text.slice(0, 70)} marks its Pod alone`,
    [pod('a', 'Running', two), pod('b', 'Running', text)],
    2,
    'Aggregating',
    [2, 2],
    [
      ['completed', true, 2],
      ['error', true, 0],
    ],
  ]),
];
for (const [name, pods, expected, phase, devices, reporting] of TABLE) {
  test(name, () => {
    const status = sync(pods, expected);
    assert.equal(
      [status.phase, status.expectedPods, status.totalDevices, status.availableDevices],
      [phase, expected, ...devices],
    );
    assert.equal(
      status.reportingPods.map(({ discoveryStatus, fresh, devicesFound }) => [discoveryStatus, fresh, devicesFound]),
      reporting,
    );
    assert.is(status.conditions.find(({ type }) => type === 'DeviceAggregation').reason, phase);
  });
}

for (const [cause, ownerReferences] of [
  ['no HSMDevice owns it', []],
  ['its HSMDevice is gone', ownedBy('HSMDevice', 'pico')],
]) {
  test(`a pool is in Error when ${cause}`, () => {
    const decision = syncPool({
      pool: { metadata: meta('hsm/pico-pool', { ownerReferences }) },
      owner: undefined,
      now: NOW,
    });
    assert.is(decision.status.phase, 'Error');
    assert.match(readyOf(decision).message, cause);
  });
}

test('a report alone does not make a pool Ready: its agent must answer', () => {
  assert.is(readyOf({ status: sync([pod('a', 'Running', two)], 1) }).status, 'False');
});

test('the status does not change with time', () => {
  const status = sync([pod('a', 'Running', two)], 1);
  assert.equal(sync([pod('a', 'Running', two)], 1, { status, now: new Date('2030-01-01') }), status);
});

test.run();
