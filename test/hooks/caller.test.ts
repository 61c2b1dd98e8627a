// Against a fake API server.
import * as assert from 'uvu/assert';
import { Callers } from '../../hooks/rest/caller.ts';
import { fails, suite } from '../suite.ts';

const test = suite("the REST API's callers");
const caller = { user: 'system:serviceaccount:shop:app', namespace: 'shop' };
const device = { namespace: 'hsm', name: 'pico' };

function callersWith(key, asked = []) {
  async function request(_verb, _path, schema, { spec }) {
    asked.push(spec);
    const [authenticated, allowed] = [spec.token === 'good', spec.resourceAttributes?.verb === 'get'];
    return schema.parse({ status: { authenticated, allowed, user: { username: caller.user } } });
  }
  return new Callers({ request }, key);
}

test('a token is traded for a session that only the same key accepts', async () => {
  const callers = callersWith('one key');
  await fails(callers.exchange('bad', ''), 'Unauthenticated');
  const { token } = await callers.exchange('good', '');
  assert.equal(await callers.identify(token, ''), caller);
  await fails(callersWith('another key').identify(token, ''), 'Unauthenticated');
});

test("RBAC is asked about the account, its groups and the HSMDevice's secrets", async () => {
  const asked = [];
  const callers = callersWith('a key', asked);
  await callers.authorize(caller, 'get', device);
  assert.equal(asked, [
    {
      user: caller.user,
      groups: ['system:authenticated', 'system:serviceaccounts', 'system:serviceaccounts:shop'],
      resourceAttributes: {
        group: 'hsm.j5t.io',
        resource: 'hsmdevices',
        subresource: 'secrets',
        verb: 'get',
        ...device,
      },
    },
  ]);
  await fails(callers.authorize(caller, 'update', device), 'Forbidden', 'hsm-secrets-writer in namespace hsm');
});

test.run();
