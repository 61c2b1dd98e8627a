import * as assert from 'uvu/assert';
import { DEPLOYMENTS } from '../../../api/kube/resource.ts';
import { Deliveries, singleReceipt } from '../../../hooks/delivery/receipts.ts';
import { currentOf, syncRestart } from '../../../hooks/controllers/restart/sync.ts';
import { suite } from '../../suite.ts';
import { meta, NOW } from '../objects.ts';

const test = suite('deliveries to a workload');
const place = { kind: 'Secret', namespace: 'shop', name: 'app' };

/** From one parent named "db" of each kind, whose controllers start in the order given. */
function deliveredBy(checksums) {
  const deliveries = new Deliveries();
  for (const [kind, secretChecksum] of Object.entries(checksums)) {
    const status = { secretRef: place, secretChecksum, lastSyncTime: '2026-01-01T00:00:00Z' };
    const parent = { metadata: meta('shop/db'), status };
    const items = new Map([['shop/db', parent]]);
    deliveries.follow(
      { resource: { kind }, items, subscribe: (listener) => listener('shop/db', parent) },
      singleReceipt,
    );
  }
  return deliveries.to(place);
}

const workloadWith = (annotations = {}) => ({
  metadata: meta('shop/app', { annotations }),
  uses: [place],
  follows: 'delivered',
});
const baselineFor = (delivered) => currentOf(workloadWith(), delivered);

function restarts(before, delivered) {
  const annotations = { 'hsm.j5t.io/reload-baseline': JSON.stringify(baselineFor(before)) };
  const workload = workloadWith(annotations);
  const { effects = [] } = syncRestart({ workload, resource: DEPLOYMENTS, delivered, now: NOW });
  return effects.some(({ patch }) => patch?.spec);
}

test('a baseline names the target and its parent', () => {
  assert.equal(baselineFor(deliveredBy({ HSMSecret: 'hmac:k:a' })), { 'Secret app from shop/db': 'hmac:k:a' });
});

test('two parents of one name that merge into one Secret restart on a change of either, and only then', () => {
  const before = deliveredBy({ HSMSecret: 'hmac:k:a', VaultSecret: 'hmac:k:b' });
  assert.not(restarts(before, before));
  assert.ok(restarts(before, deliveredBy({ HSMSecret: 'hmac:k:c', VaultSecret: 'hmac:k:b' })));
  assert.ok(restarts(before, deliveredBy({ HSMSecret: 'hmac:k:a', VaultSecret: 'hmac:k:c' })));
});

test('the names in a baseline do not depend on the order in which the controllers start', () => {
  assert.equal(baselineFor(deliveredBy({ NewSecret: 'd', KMSSecret: 'c', VaultSecret: 'b', HSMSecret: 'a' })), {
    'Secret app from shop/db': 'a',
    'Secret app from shop/db #2': 'b',
    'Secret app from shop/db #3': 'c',
    'Secret app from shop/db #4': 'd',
  });
});

test('a baseline outlives its parent, so that one made again with other data restarts the workload', () => {
  const baseline = baselineFor(deliveredBy({ HSMSecret: 'hmac:k:a' }));
  const workload = workloadWith({ 'hsm.j5t.io/reload-baseline': JSON.stringify(baseline) });
  assert.equal([currentOf(workload, []), currentOf({ ...workload, uses: [] }, [])], [baseline, {}]);
});

test('a copy that did not get a delivery has no receipt for it', () => {
  const parent = { metadata: meta('/all'), status: { secretChecksum: 'new', lastSyncTime: '2026-01-01T00:00:00Z' } };
  const receiptsWith = (checksum) => {
    const mark = { keys: [], labels: [], annotations: [], at: 'shop/app', checksum };
    const annotations = { 'hsm.j5t.io/written': JSON.stringify({ 'ClusterHSMSecret//all': mark }) };
    const deliveries = new Deliveries();
    const parents = { resource: { kind: 'ClusterHSMSecret' }, items: new Map([['/all', parent]]), subscribe() {} };
    deliveries.followClusterWide(parents, { at: () => workloadWith(annotations) });
    return deliveries.to(place).length;
  };
  assert.equal(['new', 'old', undefined].map(receiptsWith), [1, 0, 1]);
});

test.run();
