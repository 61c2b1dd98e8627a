// cert-manager's kind is only a CRD here. test/servers has the real one.
import * as assert from 'uvu/assert';
import * as z from 'zod';
import {
  CERTIFICATE_REQUESTS,
  CONFIG_MAPS,
  CRDS,
  HSM_ISSUERS,
  pathOf,
  SIGNING_REQUESTS,
} from '../../api/kube/resource.ts';
import { newToken, plug, unplug } from '../../dev/tokens.ts';
import { requestFor, verdictOn } from '../openssl.ts';
import { eventually } from '../suite.ts';
import { manifest } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('an HSMIssuer', { nodes: 1, tokens: 3 });
const spec = { commonName: 'Lab', allow: [{ dnsNames: ['*.lab.example'] }], bundle: { namespaceSelector: {} } };
const statusOf = async () => (await stack.get(HSM_ISSUERS, '/lab')).status;
const hasRoots = (count) => eventually(async () => (await statusOf()).roots.length === count && statusOf());
const signs = (count) =>
  eventually.passes(async () =>
    assert.match((await stack.reaches('/lab', 'Signing', HSM_ISSUERS)).ready.message, `${count} of the`),
  );
let bundle;

async function ask(name, names = `DNS:${name}.lab.example`, approve = true) {
  const body = { request: btoa(requestFor(names)), signerName: 'hsm.j5t.io/issuer.lab', usages: ['server auth'] };
  await stack.kube.create(SIGNING_REQUESTS, manifest(SIGNING_REQUESTS, `/${name}`, { spec: body }));
  if (approve) await stack.kubectl(`certificate approve ${name}`);
}
const chainOf = async (name) =>
  atob(await eventually(async () => (await stack.get(SIGNING_REQUESTS, `/${name}`)).status.certificate));
const conditionOf = (name, wanted) =>
  eventually(async () =>
    (await stack.get(SIGNING_REQUESTS, `/${name}`)).status.conditions.find(({ type }) => type === wanted),
  );

test("each token's root is in the bundle, which reaches a ConfigMap and the plugin", async () => {
  await stack.apply(manifest(HSM_ISSUERS, '/lab', { spec }));
  await signs(3);
  ({ caBundle: bundle } = await hasRoots(3));
  await eventually(async () => (await stack.get(CONFIG_MAPS, 'default/lab-ca')).data['ca.crt'] === bundle);
  assert.is((await stack.hsm('issuers bundle lab')).output, bundle);
  assert.is((await stack.hsm('issuers')).output.match(/^lab +Signing .* trusted$/gm).length, 3);
});

test('only what is approved and within the rules is signed, with an audit line and a metric', async () => {
  await ask('waiting', undefined, false);
  await ask('outside', 'DNS:other.example');
  await ask('first');
  assert.is(verdictOn(await chainOf('first'), bundle), 'OK');
  assert.match((await conditionOf('outside', 'Failed')).message, 'does not allow the name "other.example"');
  assert.equal((await stack.get(SIGNING_REQUESTS, '/waiting')).status, {});
  assert.match(stack.log('hooks'), /"audit":true.*"action":"sign".*"names":\["first.lab.example"\].*"outcome":"done"/);
  assert.match(await stack.metrics(), 'hsm_secrets_certificates_total{issuer="lab",outcome="issued"} 1');
});

test("cert-manager's kind is noticed when it comes", async () => {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const { kind, plural } = CERTIFICATE_REQUESTS;
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
  const definition = { group: 'cert-manager.io', scope: 'Namespaced', names: { kind, plural }, versions };
  await stack.apply(manifest(CRDS, `/${plural}.cert-manager.io`, { spec: definition }));
  await eventually(() => stack.kubectl('get decoratorcontroller hsm-secrets-certificaterequest'));
  const issuerRef = { group: 'hsm.j5t.io', kind: 'HSMIssuer', name: 'lab' };
  const body = { issuerRef, request: btoa(requestFor('DNS:cm.lab.example')), duration: '1h0m0s' };
  await stack.apply(manifest(CERTIFICATE_REQUESTS, 'default/cm', { spec: body }));
  const approval = { status: { conditions: [{ type: 'Approved', status: 'True' }] } };
  await stack.kube.request(
    'MERGE',
    `${pathOf(CERTIFICATE_REQUESTS, { namespace: 'default', name: 'cm' })}/status`,
    z.any(),
    approval,
  );
  const { certificate, ca } = await eventually(async () => {
    const { status } = await stack.get(CERTIFICATE_REQUESTS, 'default/cm');
    return status.certificate && status;
  }, 120_000);
  assert.equal([verdictOn(atob(certificate), bundle), atob(ca)], ['OK', bundle]);
});

test('a request waits through an outage, and any one token signs under the same bundle', async () => {
  for (const serial of stack.serials) unplug(stack.dir, serial);
  await stack.reaches('/lab', 'NoToken', HSM_ISSUERS);
  for (const [at, serial] of stack.serials.entries()) {
    await ask(`alone-${at}`);
    await conditionOf(`alone-${at}`, 'Pending');
    plug(stack.dir, serial, 1);
    assert.is(verdictOn(await chainOf(`alone-${at}`), bundle), 'OK');
    unplug(stack.dir, serial);
    await stack.reaches('/lab', 'NoToken', HSM_ISSUERS);
  }
  assert.is((await statusOf()).caBundle, bundle);
  for (const serial of stack.serials) plug(stack.dir, serial, 1);
  await signs(3);
});

test('made again, it has the same bundle, and then writes nothing', async () => {
  await stack.delete(HSM_ISSUERS, '/lab');
  await stack.gone(CONFIG_MAPS, 'default/lab-ca');
  await stack.apply(manifest(HSM_ISSUERS, '/lab', { spec }));
  await signs(3);
  assert.is((await statusOf()).caBundle, bundle);
  await stack.assertSilent();
});

test('a later token signs only after the delay', async () => {
  const serial = await newToken(stack.dir);
  plug(stack.dir, serial, 1);
  assert.ok((await hasRoots(4)).roots.find(({ serialNumber }) => serialNumber === serial).publishedAt);
  await signs(3);
  await stack.patch(HSM_ISSUERS, '/lab', { spec: { trustDelay: '1s' } });
  await signs(4);
});

test("a revoked token's root leaves the bundle, and what it signed is listed", async () => {
  const stolen = stack.serials[2];
  unplug(stack.dir, stolen);
  await eventually(() => stack.hsm(`pool revoke ${stolen} --force`));
  const { caBundle } = await hasRoots(3);
  assert.is.not(verdictOn(await chainOf('alone-2'), caBundle), 'OK');
  assert.is(verdictOn(await chainOf('alone-1'), caBundle), 'OK');
  const { reissue } = await eventually(async () => (await statusOf()).reissue && statusOf());
  assert.ok(
    reissue.includes('CertificateSigningRequest alone-2') && !reissue.includes('CertificateSigningRequest alone-1'),
  );
  assert.match((await stack.hsm('issuers')).output, 'CertificateSigningRequest alone-2');
});

run();
