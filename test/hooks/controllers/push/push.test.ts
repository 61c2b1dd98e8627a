import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { ANNOTATION } from '../../../../api/names.ts';
import { pushController } from '../../../../hooks/controllers/push/controller.ts';
import { hookOf } from '../../../../hooks/runtime/hook.ts';
import { suite } from '../../../suite.ts';
import { meta } from '../../objects.ts';

const test = suite('the push hook');
const SECRET = {
  metadata: meta('shop/db', { annotations: { [ANNOTATION.push]: 'true' } }),
  type: 'Opaque',
  data: { key: 'bmV3' },
};
const ABSENT = new Fault('PathNotFound', 'nothing is there');
const stored = (key, source = 'Secret/shop/db/uid-db', over = 'id-3') => ({
  record: {
    head: { path: 'shop/db', version: 4, id: 'id-4', replaces: ['id-3'] },
    data: { key },
    metadata: { source, labels: over ? { 'hsm.j5t.io/pushed-over': over } : undefined },
  },
});

/** The controller on a stand-in for the pool, which holds `result` and answers a write with `outcome`. */
function onPool(result, outcome = { version: 5 }) {
  const [writes, said] = [[], []];
  const hsm = {
    requireWrite: () => undefined,
    withLimiter: (_device, work) => work(),
    fetch: async () => ({ result }),
    async write(_wanted, _change, ifVersion) {
      writes.push(ifVersion);
      if (outcome instanceof Fault) throw outcome;
      return outcome;
    },
  };
  const controller = pushController({ hsm });
  const patch = async (_resource, _at, { metadata }) => said.push(metadata.annotations[ANNOTATION.pushStatus]);
  const hook = hookOf(controller, { patch, create: async () => true });
  return { controller, writes, said, sync: (object = SECRET) => hook.sync({ object }) };
}

test('fetching and deciding write nothing to a token', async () => {
  const { controller, writes } = onPool(ABSENT);
  const { write } = controller.decide(await controller.fetch(SECRET));
  assert.equal([write.change.data, writes], [SECRET.data, []]);
});

test('one sync makes the write that is needed, against the version that it read, and reports the outcome', async () => {
  const cases = [
    [ABSENT, undefined, [0], /^Pushed: version 5 /],
    [stored('b2xk'), undefined, [4], /^Pushed: version 5 /],
    [stored('bmV3'), undefined, [], /^Pushed: version 4 /],
    [stored('b2xk', 'cli'), undefined, [], /^Conflict: /],
    [new Fault('NoToken', 'plug it in'), undefined, [], /^NoToken: /],
    [ABSENT, new Fault('NoQuorum', 'plug one in'), [0], /^NoQuorum: /],
  ];
  for (const [result, outcome, expected, status] of cases) {
    const { sync, writes, said } = onPool(result, outcome);
    await sync();
    assert.equal([writes, said.length], [expected, 1]);
    assert.match(said[0], status);
  }
});

test('a version that a person wrote is never replaced, though it has the metadata of the push before', async () => {
  const saying = (status) => ({
    ...SECRET,
    metadata: meta('shop/db', { annotations: { ...SECRET.metadata.annotations, [ANNOTATION.pushStatus]: status } }),
  });
  const cases = [
    ['id-2', 'Pushed: version 3 of "shop/db"', []],
    [null, 'Pushed: version 3 of "shop/db"', []],
    [null, 'Pushed: version 4 of "shop/db"', [4]],
    ['id-3', 'NoToken: plug it in', [4]],
  ];
  for (const [over, status, expected] of cases) {
    const { sync, writes, said } = onPool(stored('b2xk', undefined, over));
    await sync(saying(status));
    assert.equal(writes, expected);
    assert.match(said[0], expected.length > 0 ? /^Pushed/ : /^Conflict: version 4 /);
  }
});

test('a pool that is too busy for the write is not reported, and the Secret comes back soon', async () => {
  const { sync, said } = onPool(ABSENT, new Fault('RateLimited', 'busy'));
  assert.equal([await sync(), said], [{ code: 429, retryAfter: 1 }, []]);
});

test.run();
