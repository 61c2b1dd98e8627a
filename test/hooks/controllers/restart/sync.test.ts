import * as assert from 'uvu/assert';
import { DEPLOYMENTS } from '../../../../api/kube/resource.ts';
import { syncRestart } from '../../../../hooks/controllers/restart/sync.ts';
import { suite } from '../../../suite.ts';
import { meta, NOW } from '../../objects.ts';

const test = suite('the restart hook');
const ago = (seconds) => new Date(NOW.getTime() - seconds * 1000).toISOString();

function outcomeOf(before, checksum, changedAgo, pendingAgo) {
  const annotations = {
    ...(before && { 'hsm.j5t.io/reload-baseline': JSON.stringify({ db: before }) }),
    ...(pendingAgo && { 'hsm.j5t.io/reload-pending': ago(pendingAgo) }),
  };
  const workload = { metadata: meta('shop/app', { annotations }), uses: [], follows: 'delivered' };
  const { effects = [], recheckSeconds } = syncRestart({
    workload,
    resource: DEPLOYMENTS,
    delivered: [{ name: 'db', checksum, at: ago(changedAgo) }],
    now: NOW,
  });
  if (effects.some(({ patch }) => patch?.spec)) return 'restarts';
  return recheckSeconds ? 'waits' : effects.length > 0 ? 'notes the baseline' : 'does nothing';
}

const TABLE = [
  ['on opting in', [undefined, 'hmac:k:a', 100], 'notes the baseline'],
  ['with the same data', ['hmac:k:a', 'hmac:k:a', 0], 'does nothing'],
  ['with a new digest key', ['hmac:k:a', 'hmac:other:b', 100], 'notes the baseline'],
  ['just after a change', ['hmac:k:a', 'hmac:k:b', 2], 'waits'],
  ['once the data is still', ['hmac:k:a', 'hmac:k:b', 6, 6], 'restarts'],
  ['when the data has kept changing for a minute', ['hmac:k:a', 'hmac:k:b', 0, 60], 'restarts'],
  ['when a change was undone while it waited', ['hmac:k:a', 'hmac:k:a', 6, 8], 'notes the baseline'],
];
for (const [when, inputs, outcome] of TABLE)
  test(`${when}, it ${outcome}`, () => assert.is(outcomeOf(...inputs), outcome));

test.run();
