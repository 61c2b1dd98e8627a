import { X509Certificate } from 'node:crypto';
import * as assert from 'uvu/assert';
import { Authority } from '../../../agent/issuer/authority.ts';
import { newLeaf } from '../../../agent/issuer/certificates.ts';
import { readRequest } from '../../../agent/issuer/request.ts';
import { findKey } from '../../../agent/issuer/signing-key.ts';
import { REAL_WORLD } from '../../../agent/world.ts';
import { offlineRoot, openssl, requestFor, verdictOn } from '../../openssl.ts';
import { fails, suite } from '../../suite.ts';
import { openToken } from '../envelope/live-pool.ts';
import { softHsmToken } from '../store/real-token.ts';

const test = suite('an issuer on a SoftHSM token');
const DAY_MS = 86_400_000;
const SPEC = {
  commonName: 'Lab, "#1"',
  allow: [
    { dnsNames: ['*.lab.example', 'exact.example'], ipRanges: ['10.0.0.9/24', 'fd00::/8'], usages: ['server auth'] },
    {
      namespaces: ['team-*'],
      users: ['ann'],
      dnsNames: ['**.team.example'],
      uris: ['spiffe://lab.example/ns/*'],
      commonNames: ['ann'],
      maxDuration: '1d',
    },
  ],
};
let module, token, roots;

const authority = ({ name = 'lab', spec = SPEC, days = 0 } = {}) =>
  new Authority(token.opened, name, spec, {
    ...REAL_WORLD,
    now: () => Date.now() + days * DAY_MS,
    newId: () => REAL_WORLD.newId(),
  });
const orderOf = (request, more) => ({ request, requester: { namespace: 'shop' }, usages: [], ...more });
const sign = (request, more) => authority().sign(orderOf(request, more), [roots[0].id]);
const bundleOf = (some) => some.map(({ certificate }) => certificate).join('');
const TEAM = { requester: { namespace: 'team-a' } };

test.before(async () => {
  module = (await softHsmToken()).module();
  token = await openToken(module);
  await token.opened.storage.encrypt();
  ({ roots } = await authority().roots());
});
test.after(() => module.close());

test('a root can sign only leaves, and is made once', async () => {
  const text = openssl('x509 -noout -text', roots[0].certificate);
  for (const part of [
    'CA:TRUE, pathlen:0',
    'Name Constraints: critical',
    'DNS:lab.example',
    'IP:10.0.0.0/255.255.255.0',
  ])
    assert.match(text, part);
  assert.is(new X509Certificate(roots[0].certificate).toLegacyObject().subject.CN, SPEC.commonName);
  await token.close();
  token = await openToken(module);
  assert.equal((await authority().roots()).roots, roots);
  assert.is.not((await authority({ name: 'other' }).roots()).keyId, (await authority().roots()).keyId);
});

for (const [what, names, options, more, purpose] of [
  ['a name', 'DNS:a.lab.example'],
  ['a wildcard that the rule covers whole', 'DNS:*.lab.example'],
  [
    'a common name that is one of its names',
    'DNS:exact.example,IP:10.0.0.200,IP:fd00::1',
    { subject: '/CN=exact.example' },
  ],
  ['an RSA key', 'DNS:a.lab.example', { key: 'rsa:2048' }, { usages: ['digital signature', 'key encipherment'] }],
  ['an Ed25519 key', 'DNS:a.lab.example', { key: 'ed25519' }],
  ["a team's deep name and URI", 'DNS:a.b.team.example,URI:spiffe://lab.example/ns/a', {}, TEAM],
  [
    "a user's client certificate",
    '',
    { subject: '/CN=ann' },
    { requester: { user: 'ann' }, usages: ['client auth'] },
    '-purpose sslclient',
  ],
])
  test(`OpenSSL accepts ${what}`, async () =>
    assert.is(verdictOn((await sign(requestFor(names, options), more)).chain, bundleOf(roots), purpose), 'OK'));

test("a certificate that asks for no usage or duration gets the rule's", async () => {
  const { chain } = await sign(requestFor('DNS:a.lab.example'));
  assert.match(verdictOn(chain, bundleOf(roots), '-purpose sslclient'), 'purpose');
  const { notAfter } = await sign(requestFor('DNS:a.team.example'), TEAM);
  assert.is(Math.round((Date.parse(notAfter) - Date.now()) / 60_000), 24 * 60);
});

for (const [names, message, options, more] of [
  ['DNS:lab.example', 'the name "lab.example"'],
  ['DNS:a.b.lab.example', 'the name'],
  ['DNS:a.otherlab.example', 'the name'],
  ['DNS:a.lab.example.other.example', 'the name'],
  ['DNS:*.example', 'the name'],
  ['DNS:*.exact.example', 'the name'],
  ['DNS:*.*.lab.example', 'not a DNS name'],
  ['DNS:a*.lab.example', 'not a DNS name'],
  ['DNS:A.lab.example', 'lower case'],
  ['DNS:a.lab.example.', 'no last dot'],
  ['DNS:.lab.example', 'not a DNS name'],
  ['DER:30:14:82:12:61:00:62:2e:6c:61:62:2e:65:78:61:6d:70:6c:65:2e:78:78', 'not a DNS name'],
  ['DNS:a.lab.example,DNS:other.example', 'the name "other.example"'],
  ['DNS:a.lab.example,DNS:a.team.example', 'allow[1] does not allow', {}, TEAM],
  ['DNS:a.team.example', 'the name'],
  ['IP:10.0.1.1', 'the name'],
  ['IP:::ffff:10.0.0.1', 'as an IPv4 address'],
  ['URI:spiffe://lab.example/ns/a/b', 'the name', {}, TEAM],
  ['URI:spiffe://lab.example/ns/..', 'not a URI', {}, TEAM],
  ['URI:spiffe://lab.example@other.example/ns/a', 'not a URI', {}, TEAM],
  ['DNS:a.lab.example,email:a@lab.example', 'only DNS names'],
  ['DNS:a.lab.example,otherName:1.2.3;UTF8:a', 'only DNS names'],
  ['DNS:a.lab.example,RID:1.2.3', 'only DNS names'],
  ['DNS:a.lab.example', 'the common name', { subject: '/CN=other.example' }],
  ['', 'the common name', { subject: '/CN=a.lab.example' }],
  ['DNS:a.lab.example', 'has O', { subject: '/O=system:masters' }],
  ['DNS:a.lab.example', 'has two', { subject: '/CN=a.lab.example/CN=other.example' }],
  ['', 'no name'],
  ['DNS:a.lab.example', 'cannot be a CA', { more: ' -addext basicConstraints=CA:TRUE' }],
  ['DNS:a.lab.example', 'cannot be a CA', {}, { isCA: true }],
  ['DNS:a.lab.example', 'the usage "cert sign"', {}, { usages: ['cert sign'] }],
  ['DNS:a.lab.example', 'the usage "client auth"', {}, { usages: ['client auth'] }],
  ['DNS:a.lab.example', 'a duration over 2160 hours', {}, { seconds: 90 * 86_400 + 1 }],
  ['DNS:a.lab.example', 'a duration', {}, { seconds: -1 }],
  ['DNS:a.lab.example', 'RSA of 2,048', { key: 'rsa:1024' }],
])
  test(`${names} ${JSON.stringify({ ...options, ...more })} is refused`, () =>
    fails(sign(requestFor(names, options), more), 'NotAllowed', message));

test('a request that was changed after it was signed, or is none, is refused', async () => {
  const der = Buffer.from(requestFor('DNS:a.lab.example').replaceAll(/-----.*/g, ''), 'base64');
  der.write('b', der.indexOf('a.lab'));
  const pem = `-----BEGIN CERTIFICATE REQUEST-----\n${der.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`;
  await fails(sign(pem), 'NotAllowed', 'signature is wrong');
  for (const text of ['', roots[0].certificate, pem.slice(0, 200)])
    await fails(sign(text), 'NotAllowed', 'not PKCS#10');
});

test("clients refuse what the token's key signs outside the root's constraints", async () => {
  const key = await findKey(token.opened.session, 'hsm-secrets-ca-a51146d38077ff99', undefined);
  for (const names of ['DNS:other.example', 'IP:192.0.2.1', 'URI:spiffe://other.example/a']) {
    const grant = { ...(await readRequest(requestFor(names))), usages: ['server auth'], durationMs: DAY_MS };
    assert.match(
      verdictOn(await newLeaf(key, roots[0].certificate, grant, Date.now()), bundleOf(roots)),
      'subtree violation',
    );
  }
});

test('wider rules make a second root, which signs the new names only once it is trusted', async () => {
  const spec = { commonName: 'Wider', allow: [{ dnsNames: ['*.a.example'] }] };
  const [first] = (await authority({ name: 'wider', spec }).roots()).roots;
  spec.allow = [{ dnsNames: ['x.a.example'] }];
  assert.equal((await authority({ name: 'wider', spec }).roots()).roots, [first]);
  spec.allow.push({ dnsNames: ['b.example'] });
  const wider = authority({ name: 'wider', spec });
  const both = (await wider.roots()).roots;
  assert.equal([both.length, both[0]], [2, first]);
  const [old, added] = ['DNS:x.a.example', 'DNS:b.example'].map((names) => orderOf(requestFor(names)));
  assert.is(verdictOn((await wider.sign(old, [first.id])).chain, first.certificate), 'OK');
  await fails(wider.sign(added, [first.id]), 'RootNotTrusted');
  assert.is(
    verdictOn(
      (
        await wider.sign(
          added,
          both.map(({ id }) => id),
        )
      ).chain,
      bundleOf(both),
    ),
    'OK',
  );
});

test('a root is renewed with a third of its life left, outlasts what it signed, and then goes', async () => {
  const on = (days) => authority({ name: 'short', spec: { ...SPEC, rootDuration: '30d' }, days });
  const [first] = (await on(0).roots()).roots;
  assert.equal((await on(19).roots()).roots, [first]);
  const [kept, second] = (await on(21).roots()).roots;
  assert.equal(kept, first);
  assert.is((await on(21).sign(orderOf(requestFor('DNS:a.lab.example')), [first.id])).notAfter, first.notAfter);
  assert.equal((await on(31).roots()).roots, [second]);
});

test('an offline root certifies the key, and the chain leads to it', async () => {
  const { certificate, certify } = offlineRoot();
  const under = (intermediates) =>
    authority({ name: 'offline', spec: { ...SPEC, offlineRoot: { certificate, intermediates } } });
  const { request, roots: none } = await under([]).roots();
  assert.equal([none, (await under([]).roots()).request], [[], request]);
  const certified = under([certify(request)]);
  const [{ id }] = (await certified.roots()).roots;
  assert.is(verdictOn((await certified.sign(orderOf(requestFor('DNS:a.lab.example')), [id])).chain, certificate), 'OK');
  await fails(
    under([roots[0].certificate]).roots(),
    'InvalidInput',
    'intermediates[0] is not a CA that the root has signed',
  );
});

test.run();
