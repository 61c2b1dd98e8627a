import * as assert from 'uvu/assert';
import { DEPLOYMENTS } from '../../../../api/kube/resource.ts';
import { Deliveries, singleReceipt } from '../../../../hooks/controllers/restart/deliveries.ts';
import { currentOf, syncRestart } from '../../../../hooks/controllers/restart/sync.ts';
import { suite } from '../../../suite.ts';
import { meta, NOW } from '../../objects.ts';

const test = suite('deliveries to a workload');
const place = { kind: 'Secret', namespace: 'shop', name: 'app' };

/** From one parent named "db" for each checksum, each of another kind. */
function deliveredBy(...checksums) {
  const deliveries = new Deliveries();
  for (const secretChecksum of checksums) {
    const status = { secretRef: place, secretChecksum, lastSyncTime: '2026-01-01T00:00:00Z' };
    const parent = { metadata: meta('shop/db'), status };
    const watch = { items: new Map([['shop/db', parent]]), subscribe: (listener) => listener('shop/db', parent) };
    deliveries.follow(watch, singleReceipt);
  }
  return deliveries.to(place);
}

function restarts(before, delivered) {
  const annotations = { 'hsm.j5t.io/reload-baseline': JSON.stringify(currentOf(before)) };
  const workload = { metadata: meta('shop/app', { annotations }), uses: [place] };
  const { effects = [] } = syncRestart({ workload, resource: DEPLOYMENTS, delivered, now: NOW });
  return effects.some(({ patch }) => patch?.spec);
}

test('a baseline names the target and its parent', () => {
  assert.equal(currentOf(deliveredBy('hmac:k:a')), { 'Secret app from shop/db': 'hmac:k:a' });
});

test('two parents of one name that merge into one Secret restart on a change of either, and only then', () => {
  const before = deliveredBy('hmac:k:a', 'hmac:k:b');
  assert.not(restarts(before, before));
  assert.ok(restarts(before, deliveredBy('hmac:k:c', 'hmac:k:b')));
  assert.ok(restarts(before, deliveredBy('hmac:k:a', 'hmac:k:c')));
});

test.run();
