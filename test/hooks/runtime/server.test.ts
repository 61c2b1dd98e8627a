import * as assert from 'uvu/assert';
import { freeAddress } from '../../../dev/ports.ts';
import { hookApp } from '../../../hooks/runtime/server.ts';
import { exchange } from '../../../platform/http/client.ts';
import { close, listen, serverOf } from '../../../platform/http/server.ts';
import { eventually, suite } from '../../suite.ts';

const test = suite("the hooks' server");

test('a call with an outdated token is refused and counted, but makes no series of its own', async () => {
  const [counted, address] = [[], await freeAddress()];
  const hook = { name: 'known', sync: async () => ({ code: 200, body: {} }) };
  const metrics = { timeHook: (name) => (code) => counted.push(`${name} ${code}`) };
  const server = await listen(serverOf(hookApp([hook], 'present', metrics)), address);
  const call = async (name, token) => {
    const options = { method: 'POST', agent: false, headers: { authorization: `Bearer ${token}` } };
    return (await exchange(new URL(`http://${address}/hooks/${name}/sync`), options)).status;
  };
  const codes = [await call('made-up', 'outdated'), await call('known', 'outdated'), await call('known', 'present')];
  await close(server);
  assert.equal(codes, [401, 401, 200]);
  await eventually.passes(() => assert.equal(counted, ['known 401', 'known 200']));
});

test.run();
