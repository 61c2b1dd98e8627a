import * as assert from 'uvu/assert';
import { hsmProvider } from '../../../../hooks/providers/hsm/provider.ts';
import { suite } from '../../../suite.ts';
import { meta, outage } from '../../objects.ts';

const test = suite('generating a value, on a fake pool');
const parentOf = (status) => ({
  metadata: meta('shop/db'),
  spec: { sources: [{ path: 'shop/db', generate: { password: {} } }] },
  status,
});

/** `onWrite` stands for the token, and gives the data that it then holds. */
function providerOf(onWrite) {
  let data;
  const head = { path: 'shop/db', version: 1, epoch: 1 };
  const hsm = {
    withLimiter: (_device, work) => work(),
    fingerprint: () => '',
    mayWrite: () => true,
    isDeleted: () => false,
    // As just after a real write, the stream does not show the path yet.
    fetch: async (_request, fresh) => ({
      result:
        fresh && data ? { record: { head, data, metadata: {} }, pool: 'p', quorate: true } : outage('PathNotFound'),
    }),
    write: async (_request, { set }, ifVersion) => onWrite(set, ifVersion, (stored) => (data = stored)),
  };
  return hsmProvider({ hsm, pools: { find: () => undefined } }, { subscribe() {} });
}

async function generated(onWrite) {
  const provider = providerOf(onWrite);
  return provider.write(parentOf(), (await provider.read(parentOf())).write);
}
const dataIn = ({ value }) => value.result.reads[0].secrets[0].data;

test('reading writes nothing, and asks for the write', async () => {
  let writes = 0;
  const { write } = await providerOf(() => writes++).read(parentOf());
  assert.equal([writes, write.map(({ path }) => path)], [0, ['shop/db']]);
});

test('the write requires that the path is still absent, and its value is delivered and recorded', async () => {
  const observation = await generated((set, ifVersion, store) => ifVersion === 0 && store(set));
  assert.is(atob(dataIn(observation).password).length, 32);
  assert.equal([observation.write, observation.status.generated], [undefined, ['shop/db#password']]);
});

test("the loser of a race delivers the winner's value", async () => {
  const observation = await generated((_set, _ifVersion, store) => {
    store({ password: btoa('theirs') });
    throw outage('VersionMismatch');
  });
  assert.equal(dataIn(observation), { password: btoa('theirs') });
});

test('a failed write is the result, and is retried on a timer unless a grant is missing', async () => {
  for (const [reason, needsRequeue] of Object.entries({ NoRoom: true, PathNotGranted: false })) {
    const { value, write } = await generated(() => Promise.reject(outage(reason)));
    assert.equal([value.result.reason, value.needsRequeue, write], [reason, needsRequeue, undefined]);
  }
});

test('a key that once existed is never generated again', async () => {
  assert.is((await providerOf().read(parentOf({ generated: ['shop/db#password'] }))).write, undefined);
});

const DAY_MS = 86_400_000;
const daysAgo = (days) => new Date(Date.now() - days * DAY_MS).toISOString();

/** A path of version 5 whose keys rotate every 30 and 90 days. It resolves to the observation, and to any write. */
async function rotating(generatedAt, writtenDaysAgo, { spec, status } = {}) {
  const head = { path: 'shop/db', version: 5, epoch: 1, writtenAt: daysAgo(writtenDaysAgo) };
  const record = { head, data: { fast: 'YQ==', slow: 'YQ==' }, metadata: { generatedAt } };
  const writes = [];
  const hsm = {
    withLimiter: (_device, work) => work(),
    fingerprint: () => '',
    mayWrite: () => true,
    fetch: async () => ({ result: { record, pool: 'p', quorate: true } }),
    write: async (_request, ...write) => void writes.push(write),
  };
  const provider = hsmProvider({ hsm, pools: { find: () => undefined } }, { subscribe() {} });
  const sources = [{ path: 'shop/db', generate: { fast: { rotateEvery: '30d' }, slow: { rotateEvery: '90d' } } }];
  const parent = { metadata: meta('shop/db'), spec: { sources, ...spec }, status };
  const seen = await provider.read(parent);
  if (seen.write) await provider.write(parent, seen.write);
  return { seen, writes, head };
}

test('a key is not rotated before it is due, and status says when that is', async () => {
  const { seen, writes } = await rotating({ fast: daysAgo(20) }, 1);
  assert.equal([writes, Math.round((Date.parse(seen.status.nextRotation) - Date.now()) / DAY_MS)], [[], 10]);
});

test("a key that is due is replaced once, at the version that was read, and the others' clocks go on", async () => {
  const { writes, head } = await rotating({ fast: daysAgo(31) }, 2);
  const [[{ set, metadata }, ifVersion, by], ...more] = writes;
  assert.equal([Object.keys(set), ifVersion, by, more], [['fast'], 5, 'HSMSecret shop/db', []]);
  assert.equal([metadata.generatedAt.fast > daysAgo(1), metadata.generatedAt.slow], [true, head.writtenAt]);
});

test('nothing is rotated while delivery is paused, or a target holds a newer version than the pool', async () => {
  assert.is((await rotating({}, 100)).writes.length, 1);
  assert.equal((await rotating({}, 100, { spec: { autoSync: false } })).writes, []);
  assert.equal((await rotating({}, 100, { status: { revision: 'p:6:1:shop/db#tag' } })).writes, []);
});

test.run();
