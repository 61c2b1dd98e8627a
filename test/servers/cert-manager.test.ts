// The real cert-manager, with no webhook. OpenSSL and Go judge what it is given.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import * as assert from 'uvu/assert';
import { HSM_ISSUERS, SECRETS } from '../../api/kube/resource.ts';
import { onPath } from '../../dev/programs.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { execute, succeed } from '../command.ts';
import { manifest } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { verdictOn } from '../openssl.ts';
import { eventually, scratch } from '../suite.ts';
import { startCertManager } from './peer.ts';

const { CERT_MANAGER_BIN, CERT_MANAGER_CRDS } = process.env;
const { test, stack, run } = onStack('with cert-manager', { nodes: 3, tokens: 3 });
const CERTIFICATES = { apiVersion: 'cert-manager.io/v1', kind: 'Certificate', plural: 'certificates' };
const issuerRef = { group: 'hsm.j5t.io', kind: 'HSMIssuer', name: 'lab' };
const client = join(scratch(), 'client');
let stop, bundle;

const certificate = (name, spec) =>
  manifest(CERTIFICATES, `default/${name}`, { spec: { secretName: name, issuerRef, ...spec } });
async function pairOf(name) {
  const { data } = await stack.get(SECRETS, `default/${name}`);
  return { cert: atob(data['tls.crt']), key: atob(data['tls.key']), ca: atob(data['ca.crt']) };
}

async function assertAccepted({ cert, key, ca }) {
  assert.equal([verdictOn(cert, bundle), ca], ['OK', bundle]);
  const server = createServer({ cert, key }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const dial = (name) => execute(client, [`127.0.0.1:${server.address().port}`, name], { input: bundle });
  const [right, wrong] = [await dial('shop.lab.example'), await dial('other.lab.example')];
  server.close();
  assert.equal([right.code, right.errors, wrong.code], [0, '', 1]);
}

test.before(async () => {
  await succeed('go', ['build', '-o', client, join(import.meta.dirname, 'tls-client.go')]);
  await stack.apply(
    manifest(HSM_ISSUERS, '/lab', { spec: { commonName: 'Lab', allow: [{ dnsNames: ['*.lab.example'] }] } }),
  );
  stop = await startCertManager(stack);
  bundle = await eventually(async () => {
    const { roots, caBundle } = await stack.reaches('/lab', 'Signing', HSM_ISSUERS);
    return roots.length === 3 && caBundle;
  });
});
test.after(() => stop());

test('a Certificate is issued, and renewed on its own schedule with each token away in turn', async () => {
  // It starts a minute early, so this renews it about every ten seconds.
  await stack.apply(certificate('shop', { dnsNames: ['shop.lab.example'], duration: '1h', renewBefore: '59m50s' }));
  await assertAccepted(await eventually(() => pairOf('shop'), 120_000));
  const issuers = new Set();
  for (const [at, serial] of stack.serials.entries()) {
    unplug(stack.dir, serial);
    await eventually(async () => (await stack.pool()).mirroring.missing.includes(serial));
    const { cert: before } = await pairOf('shop');
    const renewed = await eventually(async () => {
      const pair = await pairOf('shop');
      return pair.cert !== before && pair;
    });
    await assertAccepted(renewed);
    issuers.add(new X509Certificate(renewed.cert).issuer);
    plug(stack.dir, serial, at + 1);
  }
  assert.ok(issuers.size > 1);
  await stack.delete(CERTIFICATES, 'default/shop');
});

for (const [name, spec, message] of [
  ['ca', { dnsNames: ['ca.lab.example'], isCA: true }, 'cannot be a CA'],
  ['outside', { dnsNames: ['other.example'] }, 'the name "other.example"'],
  ['mail', { dnsNames: ['a.lab.example'], emailAddresses: ['a@lab.example'] }, 'only DNS names'],
])
  test(`the Certificate "${name}" fails with its cause`, async () => {
    await stack.apply(certificate(name, spec));
    await eventually(async () => {
      const { status } = await stack.get(CERTIFICATES, `default/${name}`);
      return status.lastFailureTime && status.conditions.some((each) => each.message.includes(message));
    });
  });

run(
  CERT_MANAGER_BIN && CERT_MANAGER_CRDS && onPath('go')
    ? undefined
    : 'it needs CERT_MANAGER_BIN, CERT_MANAGER_CRDS, and go on PATH',
);
