// What a cluster's other users do. Any of these can be under way beside the faults. Each gives the function that ends it.
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { NAMESPACES } from '../../api/kube/resource.ts';
import { certify } from '../../platform/http/certificate.ts';
import { listen } from '../../platform/http/server.ts';
import { HEAVY } from '../bench/noisy.ts';
import { hsmSecret } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { namespaceOf } from './writers.ts';

const [TEMPLATES, WRITERS] = [10, 40];
const RECOVERY_MS = 180_000;

/** An admission webhook that adds a key to each Secret, as a CA injector does, in the namespaces with its label. */
async function startWebhook(stack) {
  const certificate = await certify({ subject: 'CN=webhook', hosts: ['127.0.0.1'] });
  const patch = btoa(JSON.stringify([{ op: 'add', path: '/data/ca.crt', value: 'eA==' }]));
  const server = createServer(certificate, async (request, response) => {
    const review = await json(request).catch(() => ({}));
    const verdict = { uid: review.request?.uid, allowed: true, patchType: 'JSONPatch', patch };
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response: verdict }));
  });
  await listen(server, '127.0.0.1:0');
  const webhook = {
    name: 'ca.example.com',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(certificate.cert) },
    namespaceSelector: { matchLabels: { mutated: 'yes' } },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE', 'UPDATE'] }],
  };
  const kind = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'MutatingWebhookConfiguration' };
  await stack.apply({ ...kind, metadata: { name: 'ca' }, webhooks: [webhook] });
  return server;
}

export const CONDITIONS = ['quota', 'webhook', 'noisy-tenant'];

export async function conditionsOn(stack, chosen) {
  const server = await startWebhook(stack);
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { namespace: 'full', name: 'none' },
    spec: { hard: { secrets: '0' } },
  };
  await stack.apply(namespaceOf('full'), quota, namespaceOf('noisy'));
  if (chosen.includes('noisy-tenant')) {
    const spec = { hsmPath: 'noisy/db', template: { data: { password: HEAVY } } };
    await eventually(() => stack.store('noisy/db', { password: 'first' }));
    await stack.apply(...Array.from({ length: TEMPLATES }, (_, at) => hsmSecret(`noisy/heavy-${at}`, spec)));
  }

  async function labelled(names, label) {
    const set = async (value) => {
      for (const name of names)
        await eventually.passes(
          () => stack.patch(NAMESPACES, `/${name}`, { metadata: { labels: { [label]: value } } }),
          RECOVERY_MS,
        );
    };
    await set('yes');
    return () => set(null);
  }

  let written = 0;
  const write = (path) => stack.store(path, { password: `${++written}` }).catch(() => delay(500));
  const conditions = {
    /** The ClusterHSMSecret matches a namespace whose quota admits no Secret. */
    quota: () => labelled(['full'], 'copies'),
    webhook: () => labelled(['default', 'copy-a'], 'mutated'),
    async 'noisy-tenant'() {
      const ending = new AbortController();
      await write('noisy/db');
      const writers = Array.from({ length: WRITERS }, async () => {
        while (!ending.signal.aborted) await write('noisy/flap');
      });
      return () => (ending.abort(), Promise.all(writers));
    },
  };
  return { conditions, stop: () => server.close().closeAllConnections() };
}
