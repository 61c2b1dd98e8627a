import { X509Certificate } from 'node:crypto';
import * as assert from 'uvu/assert';
import { loadCertificate } from '../../hooks/runtime/keys.ts';
import { suite } from '../suite.ts';

const test = suite("the hooks' certificate");

test('it names the host of --hook-url, and each host keeps its own', async () => {
  const secrets = new Map();
  const encoded = (data) => Object.fromEntries(Object.entries(data).map(([key, value]) => [key, btoa(value)]));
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

test.run();
