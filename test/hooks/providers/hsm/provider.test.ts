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

test.run();
