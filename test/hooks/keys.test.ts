import { X509Certificate } from 'node:crypto';
import * as assert from 'uvu/assert';
import { loadApiCertificate, loadCertificate } from '../../hooks/runtime/keys.ts';
import { encoded } from '../e2e/cluster.ts';
import { suite } from '../suite.ts';

const test = suite("the hooks' certificate");

test('it names the host of --hook-url, and each host keeps its own', async () => {
  const secrets = new Map();
  const kube = {
    get: async (_resource, { name }) => secrets.get(name),
    create: async (_resource, { metadata, stringData }) => secrets.set(metadata.name, { data: encoded(stringData) }),
  };
  async function loadAll() {
    const certificates = [];
    for (const host of ['first.svc', 'second.svc', '[fd00::1]'])
      certificates.push((await loadCertificate(kube, 'hsm', host)).cert);
    return certificates;
  }
  const certificates = await loadAll();
  assert.equal(
    certificates.map((cert) => new X509Certificate(cert).subjectAltName),
    ['DNS:first.svc', 'DNS:second.svc', 'IP Address:FD00:0:0:0:0:0:0:1'],
  );
  assert.equal(await loadAll(), certificates);
  assert.is([...secrets.keys()][0], 'hsm-secrets-hook-tls');
});

test("the REST API's is published, and again only when it has been replaced", async () => {
  const [objects, writes] = [new Map(), []];
  const store = (name, data) => (writes.push(name), objects.set(name, { data }));
  const kube = {
    get: async (_resource, { name }) => objects.get(name),
    create: async (_resource, { metadata, data, stringData }) => store(metadata.name, data ?? encoded(stringData)),
    patch: async (_resource, { name }, { data }) => store(name, data),
  };
  const first = await loadApiCertificate(kube, 'hsm');
  assert.ok(new X509Certificate(first.cert).checkHost('hsm-secrets-operator-api.hsm.svc'));
  assert.equal([await loadApiCertificate(kube, 'hsm'), writes], [first, ['hsm-secrets-api-tls', 'hsm-secrets-api-ca']]);
  objects.delete('hsm-secrets-api-tls');
  const second = await loadApiCertificate(kube, 'hsm');
  assert.is.not(second.cert, first.cert);
  assert.equal(objects.get('hsm-secrets-api-ca').data, { 'ca.crt': `${second.cert}\n` });
});

test.run();
