import * as assert from 'uvu/assert';
import { Fault } from '../../../api/fault.ts';
import { KubeObject } from '../../../api/kube/object.ts';
import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import { NEW_STATUS } from '../../../api/kinds/kind.ts';
import { HSM_SECRETS, SECRETS } from '../../../api/kube/resource.ts';
import { condition } from '../../../hooks/runtime/conditions.ts';
import { digestWith } from '../../../hooks/runtime/digest.ts';
import { hookOf } from '../../../hooks/runtime/hook.ts';
import { fails, suite } from '../../suite.ts';
import { meta, NOW } from '../objects.ts';

const test = suite('a hook');
const CHILD = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'shop', name: 'db' }, data: { key: '' } };
const statusOf = (status, reason) => ({
  conditions: [condition({ metadata: meta('shop/db') }, 'Ready', { status, reason, message: '' }, NOW)],
});
const READY = statusOf('True', 'InSync');

async function call(decision, { status, children = [], metadata, patch } = {}) {
  const created = [];
  const controller = {
    name: 'test',
    resource: HSM_SECRETS,
    schema: HSMSecret,
    childKinds: [SECRETS],
    fetch: () => undefined,
    decide: () => decision,
  };
  const hook = hookOf(controller, { create: async (_resource, manifest) => created.push(manifest), patch });
  const observed = Object.fromEntries(
    children.map((child) => [child.metadata.name, { ...child, metadata: meta('shop/db', child.metadata) }]),
  );
  const parent = { metadata: meta('shop/db', metadata), status: status && { ...status, observedGeneration: 1 } };
  return { ...(await hook.sync({ parent, children: { 'Secret.v1': observed } })), created };
}

test('with nothing to change, the answer is 429 with a whole number of seconds', async () => {
  for (const recheckSeconds of [undefined, 0.2, 7.5]) {
    const { code, retryAfter, created } = await call(
      { status: READY, children: [CHILD], recheckSeconds },
      { status: READY, children: [CHILD] },
    );
    assert.equal([code, created], [429, []]);
    assert.ok(Number.isInteger(retryAfter) && retryAfter >= 1);
  }
});

test('a missing, differing or unwanted child, or another status, is a 200 with every child', async () => {
  const unwanted = { ...CHILD, metadata: { namespace: 'shop', name: 'old' } };
  const cases = [
    [READY, []],
    [READY, [{ ...CHILD, data: { key: 'eA==' } }]],
    [READY, [CHILD, unwanted]],
    [undefined, [CHILD]],
  ];
  for (const [status, children] of cases) {
    const { code, body } = await call({ status: READY, children: [CHILD] }, { status, children });
    assert.equal([code, body.children, body.status.observedGeneration], [200, [CHILD], 1]);
  }
});

test('a child that would harm Metacontroller or the cluster is never returned', async () => {
  await fails(call({ status: READY, children: [null] }), 'InvalidInput');
  await fails(call({ status: READY, children: [{ ...CHILD, kind: undefined }] }), 'InvalidInput');
  for (const change of [{ kind: 'Pod' }, { metadata: { namespace: 'other', name: 'db' } }, { stringData: {} }]) {
    await fails(call({ status: READY, children: [{ ...CHILD, ...change }] }), 'Internal');
  }
});

test('a change of Ready is one Event, however often the hook is called for it', async () => {
  const failing = { status: statusOf('False', 'NoToken') };
  const [first, second] = [await call(failing, { status: READY }), await call(failing, { status: READY })];
  assert.equal(
    first.created.map(({ type, reason }) => [type, reason]),
    [['Warning', 'NoToken']],
  );
  assert.is(first.created[0].metadata.name, second.created[0].metadata.name);
  assert.equal((await call({ status: statusOf('Unknown', 'Delivering') }, { status: READY })).created, []);
});

test('a change of Ready is one Event, whichever older statuses the cache shows meanwhile', async () => {
  const created = [];
  let status = READY;
  const hook = hookOf(
    { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, fetch: () => undefined, decide: () => ({ status }) },
    { create: async (_resource, { reason }) => created.push(reason) },
  );
  const sync = (cached) => hook.sync({ parent: { metadata: meta('shop/db'), status: cached } });
  await sync(undefined);
  await sync(statusOf('Unknown', 'Delivering'));
  status = statusOf('False', 'NoToken');
  await sync(READY);
  status = READY;
  await sync(statusOf('False', 'NoToken'));
  await sync(statusOf('Unknown', 'Delivering'));
  assert.equal(created, ['InSync', 'NoToken', 'InSync']);
});

test('of many parents that change at once, only the first get Events, and those of one type use up no other', async () => {
  const created = [];
  let status = READY;
  const hook = hookOf(
    { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, fetch: () => undefined, decide: () => ({ status }) },
    { create: async (_resource, { type }) => created.push(type) },
  );
  const sync = (uid) => hook.sync({ parent: { metadata: meta('shop/db', { uid }) } });
  for (let each = 0; each < 1000; each++) assert.is((await sync(`${each}`)).code, 200);
  assert.ok(created.length >= 200 && created.length < 500, `${created.length} Events`);
  status = statusOf('False', 'NoToken');
  await sync('0');
  assert.is(created.at(-1), 'Warning');
});

test('a parent whose fetch is rate-limited is left as it is, and comes back the later, the more there are', async () => {
  const fetch = () => Promise.reject(new Fault('RateLimited', ''));
  const hook = hookOf({ name: 'test', resource: HSM_SECRETS, schema: HSMSecret, fetch }, {});
  const answers = [];
  for (let each = 0; each < 1000; each++)
    answers.push(await hook.sync({ parent: { metadata: meta('shop/db', { uid: `${each}` }) } }));
  const waits = answers.map(({ retryAfter }) => retryAfter);
  assert.ok(answers.every(({ code }) => code === 429) && waits.every(Number.isInteger));
  assert.equal([waits[0], Math.min(...waits), Math.max(...waits)], [1, 1, 30]);
});

test('a new parent keeps its first status while its child is created, but not for a second attempt', async () => {
  const decision = { status: statusOf('Unknown', 'Delivering'), children: [CHILD] };
  const controller = { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, childKinds: [SECRETS] };
  const hook = hookOf({ ...controller, fetch: () => undefined, decide: () => decision }, {});
  const sync = async () => (await hook.sync({ parent: { metadata: meta('shop/db'), status: NEW_STATUS } })).body;
  const [first, second] = [await sync(), await sync()];
  assert.equal([first.status, first.children], [NEW_STATUS, [CHILD]]);
  assert.equal([second.status.conditions, second.children], [decision.status.conditions, [CHILD]]);
  const failing = statusOf('False', 'NoToken');
  assert.equal((await call({ status: failing }, { status: NEW_STATUS })).body.status.conditions, failing.conditions);
});

test('a request that needed no change is answered from memory, until any object in it changes', async () => {
  let fetches = 0;
  let recheckSeconds;
  const controller = { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, childKinds: [SECRETS] };
  const decide = () => ({ status: READY, children: [CHILD], recheckSeconds });
  const hook = hookOf({ ...controller, fetch: () => fetches++, decide }, {});
  async function sync(own, childs) {
    const parent = { metadata: meta('shop/db', { resourceVersion: own }), status: { ...READY, observedGeneration: 1 } };
    const child = childs && { db: { ...CHILD, metadata: meta('shop/db', { resourceVersion: childs }) } };
    return [(await hook.sync({ parent, children: { 'Secret.v1': { ...child } } })).code, fetches];
  }
  assert.equal(await sync('1', '1'), [429, 1]);
  assert.equal(await sync('1', '1'), [429, 1]);
  assert.equal(await sync('2', '1'), [429, 2]);
  assert.equal(await sync('2', '2'), [429, 3]);
  assert.equal(await sync('2'), [200, 4]);
  recheckSeconds = 600;
  assert.equal(await sync('2', '2'), [429, 5]);
  assert.equal(await sync('2', '2'), [429, 6]);
});

test('an effect that fails is tried again soon', async () => {
  const effects = [{ effect: 'patch', resource: SECRETS, target: CHILD.metadata, patch: {} }];
  const { retryAfter } = await call(
    { status: READY, effects },
    { status: READY, patch: () => Promise.reject(new Fault('Conflict', '')) },
  );
  assert.is(retryAfter, 2);
});

test('a controller that asks for a write again, or cannot make one, fails instead of looping', async () => {
  let writes = 0;
  const controller = { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, fetch: String };
  const decide = () => ({ write: 'something' });
  for (const write of [undefined, async () => writes++])
    await fails(
      hookOf({ ...controller, decide, write }, {}).sync({ parent: { metadata: meta('shop/db') } }),
      'Internal',
    );
  assert.is(writes, 1);
});

test('a parent that is being deleted is left alone', async () => {
  assert.is(
    (await call({ status: READY, children: [CHILD] }, { metadata: { deletionTimestamp: NOW.toISOString() } })).code,
    429,
  );
});

test('a digest depends on its key and on its object', () => {
  const digests = ['one key', 'another'].flatMap((key) =>
    ['a', 'b'].map((name) => digestWith(key)({ namespace: 'shop', name }, 'value')),
  );
  assert.is(new Set(digests).size, 4);
});

test('a repair is made only if a dry run corrects something, and what a refusal makes due is written too', async () => {
  const owned = {
    metadata: meta('shop/db', { ownerReferences: [{ apiVersion: 'v1', kind: 'K', name: 'n', uid: 'u' }] }),
  };
  const patch = { metadata: { ownerReferences: [] } };
  const repair = { effect: 'patch', resource: SECRETS, target: owned.metadata, patch, repair: patch };
  const prune = { effect: 'delete', resource: SECRETS, target: meta('shop/old') };
  const controller = {
    resource: SECRETS,
    schema: KubeObject,
    fetch: async () => ({}),
    decide: (_inputs, refusals) => ({
      effects: [refusals?.get('Secret/shop/db').reason === 'Mutated' ? prune : repair],
    }),
  };
  for (const [admitted, expected] of [
    [{ metadata: {} }, 'patch'],
    [owned, 'delete'],
  ]) {
    const made = [];
    const kube = {
      request: async (verb) => (verb === 'GET' ? owned : admitted),
      patch: async () => made.push('patch'),
      delete: async () => made.push('delete'),
    };
    await hookOf(controller, kube).sync({ object: owned });
    assert.equal(made, [expected]);
  }
});

test.run();
