import { setImmediate as turn } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { Requeuer } from '../../../hooks/runtime/requeuer.ts';
import { eventually, suite } from '../../suite.ts';
import { meta } from '../objects.ts';

const test = suite('requeueing parents');

function stale(count, refusals = 0) {
  const keys = Array.from({ length: count }, (_, at) => `shop/db-${at}`);
  const parents = new Map(keys.map((key) => [key, { metadata: meta(key), change: 'new' }]));
  const [requeued, attempts] = [[], []];
  const patch = async (_resource, { namespace, name }) => {
    attempts.push(`${namespace}/${name}`);
    if (refusals-- > 0) throw new Fault('KubernetesFailed', 'refused by the test');
    requeued.push(`${namespace}/${name}`);
  };
  const requeuer = new Requeuer({
    kube: { patch },
    resource: HSM_SECRETS,
    parents,
    leads: () => true,
    pendingChange: ({ change }) => change,
  });
  const catchUp = (key) => ((parents.get(key).change = undefined), requeuer.check([key]));
  return { keys, parents, requeued, attempts, requeuer, catchUp };
}

test('a parent is requeued once for each change', async () => {
  const { keys, parents, requeued, requeuer } = stale(1);
  for (const change of ['new', 'new', 'newer']) {
    parents.get(keys[0]).change = change;
    requeuer.check(keys);
    await turn();
  }
  assert.is(requeued.length, 2);
});

test('a bulk requeue goes as fast as its parents are synced, and a single change goes past it', async () => {
  const { keys, requeued, requeuer, catchUp } = stale(1000);
  requeuer.check(keys);
  await turn();
  assert.equal(requeued, keys.slice(0, 32));
  requeuer.check([keys.at(-1)]);
  await turn();
  assert.is(requeued.at(-1), keys.at(-1));
  for (let served = 0; served < requeued.length; served++) {
    catchUp(requeued[served]);
    await turn();
    assert.ok(requeued.length - (served + 1) <= 32 + 1);
  }
  assert.equal(requeued.toSorted(), keys.toSorted());
});

test('parents that are up to date before their turn are never requeued', async () => {
  const { keys, requeued, requeuer, catchUp } = stale(1000);
  requeuer.check(keys);
  await turn();
  for (const key of keys) catchUp(key);
  await turn();
  assert.is(requeued.length, 32);
});

test('parents that never catch up do not keep the rest of a bulk requeue out', async () => {
  const { keys, requeued, requeuer } = stale(40);
  requeuer.check(keys);
  await eventually(() => requeued.length === 40);
  assert.equal(requeued, keys);
});

test('a requeue that the API server refuses is made again', async () => {
  const { keys, requeued, requeuer } = stale(1, 1);
  requeuer.check(keys);
  await eventually(() => requeued.length > 0);
  assert.equal(requeued, keys);
});

test('an API server that is down is asked for only a few of many parents at a time', async () => {
  const { keys, requeuer, attempts } = stale(1000, Infinity);
  requeuer.check(keys);
  await turn();
  assert.is(attempts.length, 32);
  await eventually(() => attempts.length > 32);
  assert.equal(attempts, keys.slice(0, attempts.length));
  assert.ok(attempts.length < 500);
});

test.run();
