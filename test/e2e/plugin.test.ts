import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { exchange } from '../../platform/http/client.ts';
import { eventually } from '../suite.ts';
import { hsmSecret, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('kubectl hsm');
const file = (name, content) => writeFileSync(join(stack.dir, name), content);

test('create, get, list, update and delete work through the REST API', async () => {
  const bytes = randomBytes(2000);
  file('blob.bin', bytes);
  await stack.hsm(
    `create shop/db --from-literal password=${MARKER}=x --from-literal b64like=QUJD --from-file key.der=blob.bin`,
  );
  await stack.hsm('update shop/db --from-literal user=shop');
  assert.equal((await stack.hsm('get shop/db --key key.der --raw')).bytes, bytes);
  assert.is((await stack.hsm('get shop/db --key password')).output, `${MARKER}=x\n`);
  assert.not.match((await stack.hsm('get shop/db')).output, MARKER);
  await stack.hsm('delete shop/db --key password --force');
  const { data, binaryData, version } = await stack.hsm.json('get shop/db');
  assert.equal(
    [data, binaryData, version],
    [{ b64like: 'QUJD', user: 'shop' }, { 'key.der': bytes.toString('base64') }, 3],
  );
  assert.is((await stack.hsm('list')).output, 'shop/db\n');
  await stack.hsm('delete shop/db', { input: 'shop/db\n' });
  assert.equal((await stack.hsm.json('list')).secrets, []);
});

test('history lists the versions, and rollback brings back a deleted secret', async () => {
  const { revisions } = await stack.hsm.json('history shop/db');
  assert.equal(
    revisions.map(({ version, state }) => [version, state]),
    [
      [4, 'deleted'],
      [3, 'earlier'],
    ],
  );
  await stack.hsm('rollback shop/db');
  assert.is((await stack.hsm('get shop/db --key user')).output, 'shop\n');
});

test('exit codes tell absent from denied, unreachable and outdated', async () => {
  await stack.hsm.refused('get nothing', 3, 'no secret at "nothing"');
  await stack.hsm.refused('update nothing --from-literal a=b', 3, 'no secret at "nothing"');
  await stack.hsm.refused('list --service-account default', 4, 'hsm-secrets-reader');
  await stack.hsm.refused('list -n elsewhere', 4, 'in namespace elsewhere; check -n');
  await stack.hsm.refused('create shop/db --from-literal a=b --if-version 1', 6, 'is at version 5');
  const release = stack.kill('hooks');
  await stack.hsm.refused('list', 5, 'does not answer').finally(release);
  await eventually(async () => (await stack.api('GET', '/hsm/secrets')).status === 200);
});

test('concurrent updates of different keys all survive, and of concurrent conditional ones exactly one', async () => {
  const keys = Array.from({ length: 12 }, (_, at) => `key${at}`);
  await Promise.all(keys.map((key) => stack.api('PATCH', '/hsm/secrets/busy', { data: { [key]: 'x' } })));
  assert.equal(Object.keys((await stack.api('GET', '/hsm/secrets/busy')).data.data).toSorted(), keys.toSorted());
  const replies = await Promise.all(
    keys.map((key) => stack.api('PUT', '/hsm/secrets/busy', { data: { [key]: 'y' }, ifVersion: 12 })),
  );
  assert.equal(
    replies.map(({ status }) => status).toSorted((a, b) => a - b),
    [201, ...keys.slice(1).map(() => 409)],
  );
});

test('input past a limit gets a clear error, and changes nothing', async () => {
  const manyKeys = Object.fromEntries(Array.from({ length: 1025 }, (_, at) => [`k${at}`, '']));
  const cases = [
    ['x'.repeat(257), { a: 'b' }, 'at most 256 characters'],
    ['busy', manyKeys, 'at most 1024 keys'],
    ['busy', { a: MARKER.repeat(60_000) }, 'at most 1 MiB'],
    ['busy', { a: 'x'.repeat(9 * 1024 * 1024) }, 'larger than'],
    ['busy', { 'a b': MARKER }, 'a key is letters'],
    ['busy', {}, 'at least one key'],
  ];
  for (const [path, data, message] of cases) {
    const { status, error } = await stack.api('PUT', `/hsm/secrets/${path}`, { data });
    assert.match(error.message, message);
    assert.is(status, 400);
  }
  const headers = { authorization: `Bearer ${stack.token}` };
  const url = new URL(`http://${stack.info.api}/api/v1/hsm/secrets/busy`);
  const malformed = await exchange(url, { method: 'PUT', headers, body: `{"data": ${MARKER}` });
  assert.equal([malformed.status, malformed.body.includes(MARKER)], [400, false]);
  assert.is((await stack.api('GET', '/hsm/secrets/busy')).data.version, 13);
});

test('a backup warns when only the tokens can open it, and they do', async () => {
  assert.match((await stack.hsm('backup tokens.age')).errors, "only this pool's tokens can open");
  await stack.api('DELETE', '/hsm/secrets/busy');
  await stack.store('shop/db', { newer: MARKER });
  const { created, kept } = await stack.hsm.json('restore tokens.age');
  assert.equal([created, kept], [['busy'], ['shop/db']]);
});

test('a backup restores onto a blank token that the agent provisions, with a recovery key', async () => {
  const identity = await generateIdentity();
  file('recovery.txt', `# kept offline\r\n${identity}\r\n`);
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { recoveryRecipients: [await identityToRecipient(identity)], pkcs11: { autoProvision: true } },
  });
  await stack.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
  await eventually(() => stack.store('default/restored', { key: MARKER }));
  assert.not.match((await eventually(() => stack.hsm('backup recoverable.age'))).errors, "only this pool's tokens");
  assert.not.match(readFileSync(join(stack.dir, 'recoverable.age'), 'latin1'), MARKER);
  const { recipients } = await stack.pool();

  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await eventually(() => stack.hsm(`pool forget ${stack.serials[0]} --force`));
  mkdirSync(join(stack.dir, 'tokens/blank'));
  await stack.dev('plug DIR blank');
  await eventually(async () => {
    const [{ serialNumber, health, recipient }] = (await stack.pool()).aggregatedDevices;
    return serialNumber !== stack.serials[0] && health === 'Healthy' && recipient !== undefined;
  });
  assert.match(atob((await stack.get(SECRETS, 'hsm-secrets/dev-hsm-state')).data['so-pin']), /^[0-9a-f]{16}$/);

  await stack.apply(hsmSecret('default/restored'));
  await stack.reaches('default/restored', 'PoolChanged');
  await stack.hsm.refused('restore recoverable.age', 1, 'sealed to other keys');
  await stack.hsm('restore recoverable.age --identity recovery.txt');
  await stack.holds('default/restored', { key: MARKER });
  assert.not.ok((await stack.pool()).recipients.includes(recipients[0]), 'a restored identity is sealed to');
  assert.equal((await stack.hsm.json('restore tokens.age --dry-run')).same, ['busy']);
});

run();
