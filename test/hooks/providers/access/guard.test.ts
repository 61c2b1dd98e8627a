// No name is looked up here, and nothing but this file's own loopback servers is connected to.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { isIP } from 'node:net';
import * as assert from 'uvu/assert';
import { Fences } from '../../../../hooks/providers/access/fences.ts';
import { guardOf } from '../../../../hooks/providers/access/guard.ts';
import { baseUrlOf, segmentsOf, Server } from '../../../../hooks/providers/access/server.ts';
import { fails, suite } from '../../../suite.ts';

const test = suite('the outbound guard');
const PUBLIC = '203.0.113.7';

function guard(data, names = {}, asked = []) {
  const fences = new Fences('hsm-secrets', data);
  return guardOf(
    () => fences,
    async (name) => (
      asked.push(name),
      (names[name] ?? [PUBLIC]).map((address) => ({ address, family: isIP(address) }))
    ),
  );
}
const verdict = (data, url, names) =>
  guard(
    data,
    names,
  )(new URL(url)).then(
    () => 'granted',
    ({ reason }) => reason,
  );

for (const [addresses, url, granted, names] of [
  [undefined, 'https://kms.hanzo.ai/api', true],
  [undefined, 'https://kms.example/api', false],
  ['', 'https://kms.hanzo.ai/api', false],
  ['KMS.example', 'https://kms.example.:8443', true],
  ['kms.example', 'http://kms.example', false],
  ['kms.example', 'https://user:password@kms.example', false],
  ['kms.example', 'https://kms.example.other.example', false],
  ['*.corp.example', 'https://a.b.corp.example', true],
  ['*.corp.example', 'https://notcorp.example', false],
  ['\uFEFF# ours\r\n10.0.0.0/8,\r\n', 'https://any.example', true, { 'any.example': ['10.1.2.3'] }],
  ['10.0.0.0/8', 'https://any.example', false, { 'any.example': ['10.1.2.3', PUBLIC] }],
  ['kms.example', 'https://kms.example', false, { 'kms.example': [PUBLIC, '127.0.0.1'] }],
  ['127.0.0.0/8', 'https://127.0.0.1', true],
  ['::1', 'https://[::1]', true],
  ['127.0.0.0/8', 'https://link.example', false, { 'link.example': ['169.254.1.1'] }],
]) {
  test(`${JSON.stringify(addresses)} ${granted ? 'grants' : 'refuses'} ${url} ${JSON.stringify(names ?? '')}`, async () => {
    assert.is(
      await verdict(addresses === undefined ? {} : { addresses }, url, names),
      granted ? 'granted' : 'AddressNotGranted',
    );
  });
}

test('no wildcard grants a loopback or link-local address, in any spelling', async () => {
  const data = { addresses: '* 0.0.0.0/0 ::/0' };
  assert.is(await verdict(data, 'https://any.example'), 'granted');
  for (const host of ['127.0.0.1', '127.1', '0x7f.1', '2130706433', '0.0.0.0', '[::1]', '[::]', '[::ffff:127.0.0.1]'])
    assert.is(await verdict(data, `https://${host}`), 'AddressNotGranted', host);
  for (const address of ['169.254.1.1', '::ffff:169.254.1.1', 'fe80::1', '64:ff9b::a9fe:101'])
    assert.is(await verdict(data, 'https://any.example', { 'any.example': [address] }), 'AddressNotGranted', address);
});

test('a name that cannot be granted is not even looked up', async () => {
  const asked = [];
  await fails(guard({}, {}, asked)(new URL('https://data.example')), 'AddressNotGranted', 'hsm-secrets-fences');
  assert.equal(asked, []);
});

test('singleTenant opens every fence', async () => {
  const data = { singleTenant: 'true\n' };
  assert.is(await verdict(data, 'http://127.0.0.1'), 'granted');
  new Fences('', data).requireAccount({ namespace: 'a', name: 'b' });
  await fails(() => new Fences('', {}).requireAccount({ namespace: 'a', name: 'b' }), 'IdentityNotLent');
  await fails(() => new Fences('', { cloudIdentity: 'team-*' }).requireCloud('shop'), 'IdentityNotLent');
});

test('a mistake in the fences is named', async () => {
  for (const [data, message] of [
    [{ addresses: 'https://kms.example' }, '"https://kms.example" is not a host name'],
    [{ addresses: '10.0.0.0/33' }, '10.0.0.0/33'],
    [{ adresses: '*' }, 'adresses'],
    [{ allowHttp: 'yes' }, 'allowHttp'],
    [{ serviceAccounts: 'shop' }, 'NAMESPACE/NAME'],
  ])
    await fails(() => new Fences('hsm-secrets', data), 'InvalidInput', message);
});

async function serving(handler, work) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  try {
    await work(server.address().port);
  } finally {
    server.close();
    server.closeAllConnections();
  }
}
const LOOPBACK = { addresses: '127.0.0.1', allowHttp: 'true' };

test('the connection goes to the address that was checked, and the name is looked up once', () =>
  serving(
    (request, response) => response.end(request.headers.host),
    async (port) => {
      const asked = [];
      const server = new Server(
        { url: `http://kms.example:${port}` },
        guard(LOOPBACK, { 'kms.example': ['127.0.0.1'] }, asked),
      );
      assert.is((await server.call({ path: '/' })).body, `kms.example:${port}`);
      assert.equal(asked, ['kms.example']);
    },
  ));

test('a redirect is checked too, is followed once, and never takes a credential to plain HTTP elsewhere', () =>
  serving(
    ({ url }, response) =>
      url === '/end'
        ? response.end('end')
        : response.writeHead(307, { location: decodeURIComponent(url.slice(1)) }).end(),
    async (port) => {
      const server = new Server(
        { url: `http://127.0.0.1:${port}` },
        guard(LOOPBACK, { 'other.example': ['127.0.0.2'] }),
      );
      const via = (location) => server.call({ path: `/${encodeURIComponent(location)}` });
      assert.is((await via('/end')).body, 'end');
      await fails(via(`https://other.example:${port}/end`), 'AddressNotGranted');
      await fails(via(`http://other.example:${port}/end`), 'RequestRefused');
      await fails(via('/%2Fend'), 'RequestRefused');
    },
  ));

test("a user's text stays one name in a path, and a URL is never quoted", async () => {
  assert.is(segmentsOf('a/b?c#d', '%2e%2e'), 'a%2Fb%3Fc%23d/%252e%252e');
  for (const name of ['', '.', '..']) await fails(() => segmentsOf('a', name), 'InvalidInput');
  assert.is(baseUrlOf(' https://kms.example/api/\n', 'url'), 'https://kms.example/api');
  for (const url of ['kms.example', 'file:///etc', 'https://u:hunter2@kms.example', 'https://kms.example?hunter2'])
    assert.not.match((await fails(() => baseUrlOf(url, 'url'), 'InvalidInput')).message, 'hunter2');
});

test.run();
