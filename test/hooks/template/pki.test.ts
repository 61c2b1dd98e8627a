import { execFileSync, spawnSync } from 'node:child_process';
import { createPrivateKey, createPublicKey, generateKeyPairSync, publicEncrypt } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { fails, scratch, suite } from '../../suite.ts';
import { rendered } from './cases.ts';

const test = suite('certificates in templates');
const cwd = scratch();
const openssl = (words) => execFileSync('openssl', words.split(' '), { cwd, stdio: 'pipe' });
const read = (name) => readFileSync(join(cwd, name), 'utf8');
const exported = (options) => openssl(`pkcs12 -export -in leaf -inkey leaf.key -certfile others ${options}`);
let leaf, middle, root, key;

test.before(() => {
  for (const [name, issuer] of [['root'], ['middle', 'root'], ['leaf', 'middle']]) {
    const signer = issuer ? ` -CA ${issuer} -CAkey ${issuer}.key` : '';
    openssl(
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}${signer}`,
    );
  }
  [leaf, middle, root, key] = ['leaf', 'middle', 'root', 'leaf.key'].map(read);
  writeFileSync(join(cwd, 'others'), root + middle);
});

test('blocks are picked by type, and certificates by their place in the chain', async () => {
  const pem = root + key + leaf + middle;
  assert.is(rendered('{{ filterPEM "private key" .pem }}', { pem }), key);
  assert.is(rendered('{{ filterPEM "other" .pem }}', { pem }), '');
  await fails(() => rendered('{{ filterPEM "other" "text" }}'), 'TemplateFailed', 'no block');
  for (const [kind, wanted] of Object.entries({ leaf, intermediate: middle, root })) {
    assert.is(rendered(`{{ filterCertChain "${kind}" .pem }}`, { pem }), wanted);
  }
  await fails(() => rendered('{{ filterCertChain "leaf" .pem }}', { pem: leaf + root }), 'TemplateFailed', 'one chain');
});

const SAVED = {
  'a byte-order mark': (pem) => `\uFEFF${pem}`,
  'a leading space': (pem) => ` ${pem}`,
  CRLF: (pem) => pem.replaceAll('\n', '\r\n'),
  'no break between blocks': (pem) => pem.replaceAll('-\n-', '--'),
  indentation: (pem) => pem.replaceAll(/^/gm, '    '),
  'spaces for line breaks': (pem) => pem.replaceAll('\n', ' '),
  comments: (pem) => pem.replaceAll('-----BEGIN', 'Bag Attributes\n  name: a\n-----BEGIN'),
};
for (const [how, save] of Object.entries(SAVED))
  test(`a chain with ${how} loses no block`, () => {
    assert.is(rendered('{{ filterPEM "CERTIFICATE" .pem }}', { pem: save(leaf + middle) }), leaf + middle);
    assert.is(rendered('{{ filterCertChain "leaf" .pem }}', { pem: save(leaf + middle) }), leaf);
  });

const DAMAGED = {
  'no end': (pem) => pem.replace(/-----END.*\n/, ''),
  'no beginning': (pem) => pem.replace(/.*\n/, ''),
  'a dash too few': (pem) => pem.replaceAll('-----', '----'),
  'long dashes': (pem) => pem.replaceAll('-----', '——'),
  'a character that is not base64': (pem) => pem.replace('\nMII', '\n*II'),
  'written-out line breaks': (pem) => pem.replaceAll('\n', '\\n'),
  'another form': (pem) => pem.replaceAll('CERTIFICATE', 'TRUSTED CERTIFICATE'),
};
for (const [how, damage] of Object.entries(DAMAGED))
  test(`a block with ${how} fails the template, wherever it stands`, async () => {
    for (const pem of [damage(leaf) + middle, middle + damage(leaf)])
      await fails(() => rendered('{{ filterPEM "CERTIFICATE" .pem }}', { pem }), 'TemplateFailed', 'PEM block');
  });

test('a function that finds no certificate fails', async () => {
  for (const call of ['filterPEM "CERTIFICATE"', 'certSANs', 'pemTruststoreToPKCS12', 'filterCertChain "leaf"'])
    await fails(() => rendered(`{{ ${call} .key }}`, { key }), 'TemplateFailed', 'no PEM certificate');
  await fails(() => rendered('{{ filterCertChain "root" .leaf }}', { leaf }), 'TemplateFailed', 'no root certificate');
  assert.is(rendered('{{ filterCertChain "leaf" .root }}', { root }), root);
});

test('a chain goes by signatures: an issuer may have two certificates, and a namesake is no issuer', async () => {
  const fresh = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';
  openssl(`req -x509 ${fresh} -subj /CN=old -keyout old.key -out old`);
  openssl('req -x509 -key middle.key -subj /CN=middle -CA old -CAkey old.key -out crossed');
  const pem = read('old') + middle + root + read('crossed') + leaf;
  assert.is(rendered('{{ filterCertChain "leaf" .pem }}', { pem }), leaf);
  assert.is(rendered('{{ filterCertChain "intermediate" .pem }}', { pem }), middle + read('crossed'));
  openssl(
    `req -x509 ${fresh} -subj /CN=middle -addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none -keyout namesake.key -out namesake`,
  );
  const forged = { pem: leaf + read('namesake') };
  await fails(() => rendered('{{ filterCertChain "leaf" .pem }}', forged), 'TemplateFailed', 'one chain');
});

test('alternative names come by kind, as External Secrets lists them', () => {
  const names = 'URI:spiffe://a/b,email:a@b.example,IP:2001:db8::1,IP:10.0.0.1,DNS:a.example,DNS:*.b.example';
  const pem = openssl(`req -x509 -key leaf.key -subj /CN=a -addext subjectAltName=${names}`);
  assert.is(
    rendered('{{ certSANs .pem | join " " }}', { pem }),
    'a.example *.b.example 2001:db8::1 10.0.0.1 a@b.example spiffe://a/b',
  );
});

test('what is encrypted to an RSA key opens with it, and with the same hash only', async () => {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const values = {
    key: privateKey.export({ type: 'pkcs1', format: 'pem' }),
    sealed: publicEncrypt({ key: publicKey, oaepHash: 'sha512' }, Buffer.from('é')),
  };
  assert.is(rendered('{{ rsaDecrypt "RSA-OAEP" "SHA512" .sealed .key }}', values), 'é');
  await fails(() => rendered('{{ rsaDecrypt "RSA-OAEP" "SHA1" .sealed .key }}', values), 'TemplateFailed', 'this hash');
});

test("openssl opens a truststore, and sees Java's mark on each certificate", () => {
  const file = rendered('{{ pemTruststoreToPKCS12Pass .pem "pw" }}', { pem: root + middle });
  writeFileSync(join(cwd, 'trust.p12'), Buffer.from(file, 'base64'));
  const opened = String(openssl('pkcs12 -in trust.p12 -passin pass:pw'));
  assert.is(opened.match(/-----BEGIN[^]*?-----END.*\n/g).join(''), root + middle);
  assert.is(opened.match(/2\.16\.840\.1\.113894\.746875\.1\.1|Trusted key usage/g).length, 2);
});

test("a PKCS#12's leaf is the key's certificate, wherever it stands", async () => {
  const repacked =
    '{{ fullPemToPkcs12 .chain .key | b64dec | pkcs12cert }}|{{ pemToPkcs12 .chain .key | b64dec | pkcs12cert }}';
  assert.is(rendered(repacked, { chain: root + middle + leaf, key }), `${leaf}${middle}${root}|${leaf}`);
  await fails(() => rendered(repacked, { chain: middle, key }), 'TemplateFailed', 'no certificate is for this key');
});

test('a JWK becomes PEM', () => {
  const jwk = JSON.stringify(createPrivateKey(key).export({ format: 'jwk' }));
  assert.is(rendered('{{ jwkPrivateKeyPem .jwk }}', { jwk }), key);
  assert.is(
    rendered('{{ jwkPublicKeyPem .jwk }}', { jwk }),
    createPublicKey(key).export({ type: 'spki', format: 'pem' }),
  );
});

test('openssl opens the PKCS#12 that is written, whose bytes follow from the inputs and the seed', () => {
  const values = { chain: leaf + middle, key };
  for (const [call, password, wanted] of [
    ['pemToPkcs12 .chain .key', '', leaf],
    ['pemToPkcs12Pass .chain .key "pw"', 'pw', leaf],
    ['fullPemToPkcs12 .chain .key', '', leaf + middle],
    ['fullPemToPkcs12Pass .chain .key "pé"', 'pé', leaf + middle],
  ]) {
    const file = rendered(`{{ ${call} }}`, values);
    writeFileSync(join(cwd, 'out.p12'), Buffer.from(file, 'base64'));
    const opened = String(openssl(`pkcs12 -in out.p12 -nodes -passin pass:${password}`));
    assert.is(opened.match(/-----BEGIN[^]*?-----END.*\n/g).join(''), wanted + key);
    assert.is(rendered(`{{ ${call} }}`, values), file);
    assert.is.not(rendered(`{{ ${call} }}`, values, Buffer.alloc(32)), file);
  }
});

const CERTIFICATE = `-----BEGIN CERTIFICATE-----
MIIBLDCB36ADAgECAhQluMJLYrtp3dFZO8StuKsIOhvE1jAFBgMrZXAwDDEKMAgG
A1UEAwwBYTAeFw0yNjEyMzExNDAyMTdaFw0yNzAxMDExNDAyMTdaMAwxCjAIBgNV
BAMMAWEwKjAFBgMrZXADIQDqSmxj4pxSCr71UHsTLsX5lUd2rr6+e5JCHuppFEbS
LKNTMFEwHQYDVR0OBBYEFExezkAjoDQe4qz/zE0XFUqFTwLlMB8GA1UdIwQYMBaA
FExezkAjoDQe4qz/zE0XFUqFTwLlMA8GA1UdEwEB/wQFMAMBAf8wBQYDK2VwA0EA
VtfvvuQEhZjlEFo0fLWVI7fIzopDYMeHGSrxjMsWMN7C9Cjy5ucDBo+YauP4jqoc
zWyJUwMs/4WYwkoV+WGfBQ==
-----END CERTIFICATE-----
`;

// Other bytes would change a delivered Secret at an upgrade, and restart its workloads.
test('a PKCS#12 has the bytes that it had in the first release', () => {
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), Buffer.alloc(32, 7)]);
  const values = {
    chain: CERTIFICATE.repeat(2),
    key: createPrivateKey({ key: der, type: 'pkcs8', format: 'der' }).export({ type: 'pkcs8', format: 'pem' }),
  };
  assert.is(
    rendered('{{ fullPemToPkcs12Pass .chain .key "pé" | sha256sum }}', values, Buffer.alloc(32)),
    '7dfc7de3a17b34c90cd2eb6afe2544ec56ecf7b32ca64f4fb834f5255e1bad78',
  );
});

test("openssl's modern and legacy files are read, with the chain in order", () => {
  const hasLegacy = spawnSync('openssl', ['list', '-providers', '-provider', 'legacy']).status === 0;
  for (const options of [
    '-iter 2048',
    '-iter 100000',
    '-keypbe NONE -certpbe PBE-SHA1-3DES -macalg sha512',
    ...(hasLegacy ? ['-legacy', '-legacy -iter 50000'] : []),
  ]) {
    const values = { locked: exported(`${options} -passout pass:pw`), open: exported(`${options} -passout pass:`) };
    assert.is(
      rendered('{{ pkcs12keyPass "pw" .locked }}{{ pkcs12certPass "pw" .locked }}', values),
      key + leaf + middle + root,
    );
    assert.is(rendered('{{ pkcs12key .open }}{{ pkcs12cert .open }}', values), key + leaf + middle + root);
  }
});

test('a wrong password and a huge iteration count are refused', async () => {
  await fails(
    () => rendered('{{ pkcs12key .file }}', { file: exported('-passout pass:pw') }),
    'TemplateFailed',
    'password',
  );
  await fails(
    () => rendered('{{ pkcs12key .file }}', { file: exported('-iter 500000 -passout pass:') }),
    'TemplateFailed',
    'steps',
  );
});

test.run(
  String(spawnSync('openssl', ['version']).stdout).startsWith('OpenSSL 3') ? undefined : 'OpenSSL 3 is not on PATH',
);
