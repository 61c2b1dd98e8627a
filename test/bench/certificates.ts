// Certificates a second, from the creation of many CertificateRequests to the last one's certificate.
import pLimit from 'p-limit';
import * as z from 'zod';
import { CERTIFICATE_REQUESTS, HSM_ISSUERS, SECRETS } from '../../api/kube/resource.ts';
import { certify } from '../../platform/http/certificate.ts';
import { Watch } from '../../platform/kube/watch.ts';
import { manifest } from '../e2e/cluster.ts';
import { requestFor } from '../openssl.ts';
import { startCertManager } from '../servers/peer.ts';
import { eventually } from '../suite.ts';

const COUNT = 300;
const CA_ISSUERS = { apiVersion: 'cert-manager.io/v1', kind: 'Issuer', plural: 'issuers' };

/** cert-manager approves the requests of both. Its client's rate limit is lifted, as ours has none. */
export async function certificateRates(stack) {
  const stop = await startCertManager(stack, { 'kube-api-qps': 2000, 'kube-api-burst': 4000 });
  const { cert, key } = await certify({ subject: 'CN=Peer' });
  await stack.apply(
    manifest(HSM_ISSUERS, '/lab', { spec: { commonName: 'Lab', allow: [{ dnsNames: ['*.lab.example'] }] } }),
    manifest(SECRETS, 'default/ca', { stringData: { 'tls.crt': cert, 'tls.key': key } }),
    manifest(CA_ISSUERS, 'default/ca', { spec: { ca: { secretName: 'ca' } } }),
  );
  const issued = new Set();
  const onChange = (request) => request?.status?.certificate && issued.add(request.metadata.name);
  const watch = new Watch(stack.kube, { resource: CERTIFICATE_REQUESTS, schema: z.any(), onChange });
  const [request, limit] = [btoa(requestFor('DNS:a.lab.example')), pLimit(8)];
  let made = 0;
  async function rateOf(issuerRef, count) {
    const began = performance.now();
    const create = () =>
      stack.kube.create(
        CERTIFICATE_REQUESTS,
        manifest(CERTIFICATE_REQUESTS, `default/r${made++}`, { spec: { issuerRef, request } }),
      );
    await Promise.all(Array.from({ length: count }, () => limit(create)));
    await eventually(() => issued.size === made, 300_000);
    return (1000 * count) / (performance.now() - began);
  }
  const issuers = {
    HSMIssuer: { group: 'hsm.j5t.io', kind: 'HSMIssuer', name: 'lab' },
    "cert-manager's CA": { kind: 'Issuer', name: 'ca' },
  };
  const rates = {};
  try {
    for (const issuerRef of Object.values(issuers)) await rateOf(issuerRef, 20);
    for (const [name, issuerRef] of Object.entries(issuers))
      rates[name] = { 'Certificates a second': (await rateOf(issuerRef, COUNT)).toFixed(0) };
  } finally {
    watch.stop();
    stop();
  }
  return rates;
}
