import { execFileSync, spawnSync } from 'node:child_process';
import { createPrivateKey, createPublicKey } from 'node:crypto';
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

// Other bytes would change a delivered Secret at an upgrade, and restart its workloads.
test('a PKCS#12 has the bytes that it had in the first release', () => {
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), Buffer.alloc(32, 7)]);
  const values = {
    chain: readFileSync(new URL('../../fuzz/targets/certificate.pem', import.meta.url), 'utf8').repeat(2),
    key: createPrivateKey({ key: der, type: 'pkcs8', format: 'der' }).export({ type: 'pkcs8', format: 'pem' }),
  };
  assert.is(
    rendered('{{ fullPemToPkcs12Pass .chain .key "pé" | sha256sum }}', values, Buffer.alloc(32)),
    '0a24afddc831f5a14d4d4b9c9284c17d06ff6d2f625db102d9d0240ca6657c18',
  );
});

test("openssl's modern and legacy files are read, with the chain in order", () => {
  const hasLegacy = spawnSync('openssl', ['list', '-providers', '-provider', 'legacy']).status === 0;
  for (const options of [
    '-iter 2048',
    '-keypbe NONE -certpbe PBE-SHA1-3DES -macalg sha512',
    ...(hasLegacy ? ['-legacy'] : []),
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
    () => rendered('{{ pkcs12key .file }}', { file: exported('-iter 130000 -passout pass:') }),
    'TemplateFailed',
    'steps',
  );
});

test.run(
  String(spawnSync('openssl', ['version']).stdout).startsWith('OpenSSL 3') ? undefined : 'OpenSSL 3 is not on PATH',
);
