import { EventEmitter } from 'node:events';
import * as assert from 'uvu/assert';
import { watchPools } from '../../../../hooks/providers/hsm/changes.ts';
import { PoolConcurrencyLimiter } from '../../../../hooks/providers/hsm/limiter.ts';
import { HsmSource } from '../../../../hooks/providers/hsm/source.ts';
import { hsmProvider } from '../../../../hooks/providers/hsm/provider.ts';
import { eventually, suite } from '../../../suite.ts';

const test = suite('what the hooks remember of a pool, which is a fake');

function pool() {
  const [heads, calls] = [new Map(), []];
  const headAt = (path, version) => ({ path, version, id: `id-${version}`, epoch: 1, replaces: [] });
  const client = {
    limiter: new PoolConcurrencyLimiter(),
    state: { view: { quorate: true, roster: { pool: 'p' }, members: [{ heads, state: {}, membership: {} }] } },
    async call(name, { path, version = heads.get(path)?.version, sealed }) {
      calls.push(sealed?.key ?? `${path}@${version}`);
      return sealed ? { data: sealed } : { pool: 'p', record: { head: headAt(path, version), data: {} } };
    },
  };
  const device = { metadata: { namespace: 'ns' } };
  const pools = Object.assign(new EventEmitter(), {
    active: [device],
    holdOf: () => undefined,
    objectOf: () => undefined,
    clientOf: () => client,
    choose: () => ({ device, client }),
    find: () => ({ device, client }),
  });
  const source = new HsmSource(pools, { agentReads: { inc() {} } });
  return {
    calls,
    pools,
    source,
    announce(path, version, deleted) {
      heads.set(path, { ...headAt(path, version), deleted });
      pools.emit('change', [path]);
    },
    async read(path, current, version) {
      heads.set(path, headAt(path, current));
      const { result } = await source.fetch({ namespace: 'ns', path, version });
      assert.is(result.record.head.version, version ?? current);
    },
    async open(name, at, key) {
      const { result } = await source.open({ namespace: 'ns', name }, at, undefined, { key });
      assert.equal(result, { key });
    },
  };
}

test('a version is read once, and forgotten when the next has been read', async () => {
  const { calls, read } = pool();
  for (const current of [1, 1, 2, 2, 1]) for (const path of ['a', 'b']) await read(path, current);
  assert.equal(calls, ['a@1', 'b@1', 'a@2', 'b@2', 'a@1', 'b@1']);
});

test('a pinned version stands beside the current one, and is asked for again when the path moves on', async () => {
  const { calls, read } = pool();
  for (const current of [2, 2, 3, 3]) for (const version of [1, undefined]) await read('a', current, version);
  assert.equal(calls, ['a@1', 'a@2', 'a@1', 'a@3']);
});

test('a change is read before its sync asks, once, and only for a parent that is granted it', async () => {
  const { calls, pools, source, read, announce } = pool();
  const parentOf = (namespace, hsmPath) => [namespace, { metadata: { namespace }, spec: { hsmPath } }];
  const items = new Map([parentOf('other', 'b'), parentOf('ns', 'a')]);
  const parents = { items, subscribe: (listener) => items.forEach((parent, key) => listener(key, parent)) };
  watchPools({ pools, hsm: source, leader: { leads: true } }, parents, String, Boolean);
  for (const path of ['unused', 'b', 'a']) announce(path, 1);
  await eventually(() => calls.length > 0);
  await read('a', 1);
  assert.equal(calls, ['a@1']);
});

// Reading the same head again shows whether its value was still held.
test('a deleted path is forgotten with its pinned versions, and no other path is', async () => {
  const { calls, read, announce } = pool();
  const readAll = () => Promise.all([read('a', 2), read('a', 2, 1), read('b', 2)]);
  await readAll();
  announce('a', 3, true);
  announce('b', 2, false);
  await readAll();
  assert.equal(calls, ['a@2', 'a@1', 'b@2', 'a@2', 'a@1']);
});

test('a value whose path is deleted while it is read is not kept', async () => {
  const { calls, read, announce } = pool();
  const reading = read('a', 2, 1);
  announce('a', 3, true);
  await reading;
  await read('a', 2, 1);
  assert.equal(calls, ['a@1', 'a@1']);
});

test('each sealed source is opened once, and forgotten when it is sealed anew', async () => {
  const { calls, open } = pool();
  for (const key of ['old', 'old', 'new', 'old']) {
    await open('one', 0, key);
    await open('one', 1, 'beside');
    await open('two', 0, 'other');
  }
  assert.equal(calls, ['old', 'beside', 'other', 'new', 'old']);
});

test('values are forgotten with the object that asked for them, or once it asks for others', async () => {
  const sources = [{ path: 'a' }, { glob: 'g/*' }, { sealed: {} }];
  const parent = (spec) => ({ metadata: { namespace: 'ns', name: 'one' }, spec });
  const cases = [
    [undefined, ['a@1', 'g/1@1', 'sealed']],
    [parent({ hsmPath: 'b' }), ['a@1', 'g/1@1', 'sealed']],
    [parent({ sources, secretName: 'renamed' }), []],
  ];
  for (const [current, readAgain] of cases) {
    const { calls, source, read, open } = pool();
    let tell;
    hsmProvider({ hsm: source }, { subscribe: (listener) => (tell = listener) });
    const readAll = async () => {
      for (const path of ['a', 'g/1', 'b']) await read(path, 1);
      await open('one', 2, 'sealed');
    };
    await readAll();
    tell('ns/one', current, parent({ sources }));
    await readAll();
    assert.equal(calls.slice(4), readAgain);
  }
});

test.run();
