import { setImmediate as turn } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { Requeuer } from '../../../hooks/runtime/requeuer.ts';
import { eventually, suite } from '../../suite.ts';
import { meta } from '../objects.ts';

const test = suite('waking parents');

function behind(count, refusals = 0) {
  const keys = Array.from({ length: count }, (_, at) => `shop/db-${at}`);
  const parents = new Map(keys.map((key) => [key, { metadata: meta(key), news: 'new' }]));
  const [woken, attempts] = [[], []];
  const patch = async (_resource, { namespace, name }) => {
    attempts.push(`${namespace}/${name}`);
    if (refusals-- > 0) throw new Fault('KubernetesFailed', 'refused by the test');
    woken.push(`${namespace}/${name}`);
  };
  const requeuer = new Requeuer({
    kube: { patch },
    resource: HSM_SECRETS,
    parents,
    leads: () => true,
    pendingChange: ({ news }) => news,
  });
  const catchUp = (key) => ((parents.get(key).news = undefined), requeuer.check([key]));
  return { keys, parents, woken, attempts, requeuer, catchUp };
}

test('a parent is woken once for each piece of news', async () => {
  const { keys, parents, woken, requeuer } = behind(1);
  for (const news of ['new', 'new', 'newer']) {
    parents.get(keys[0]).news = news;
    requeuer.check(keys);
    await turn();
  }
  assert.is(woken.length, 2);
});

test('a crowd is let in as it catches up, and a single change goes past it', async () => {
  const { keys, woken, requeuer, catchUp } = behind(1000);
  requeuer.check(keys);
  await turn();
  assert.equal(woken, keys.slice(0, 32));
  requeuer.check([keys.at(-1)]);
  await turn();
  assert.is(woken.at(-1), keys.at(-1));
  for (let served = 0; served < woken.length; served++) {
    catchUp(woken[served]);
    await turn();
    assert.ok(woken.length - (served + 1) <= 32 + 1);
  }
  assert.equal(woken.toSorted(), keys.toSorted());
});

test('those of a crowd whose news has passed before their turn are never woken', async () => {
  const { keys, woken, requeuer, catchUp } = behind(1000);
  requeuer.check(keys);
  await turn();
  for (const key of keys) catchUp(key);
  await turn();
  assert.is(woken.length, 32);
});

test('parents that never catch up do not keep the rest of a crowd out', async () => {
  const { keys, woken, requeuer } = behind(40);
  requeuer.check(keys);
  await eventually(() => woken.length === 40);
  assert.equal(woken, keys);
});

test('a wake-up that the API server refuses is made again', async () => {
  const { keys, woken, requeuer } = behind(1, 1);
  requeuer.check(keys);
  await eventually(() => woken.length > 0);
  assert.equal(woken, keys);
});

test('an API server that is down is asked for only a few of a crowd at a time', async () => {
  const { keys, requeuer, attempts } = behind(1000, Infinity);
  requeuer.check(keys);
  await turn();
  assert.is(attempts.length, 32);
  await eventually(() => attempts.length > 32);
  assert.equal(attempts, keys.slice(0, attempts.length));
  assert.ok(attempts.length < 500);
});

test.run();
