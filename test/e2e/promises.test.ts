// What quotas, admission webhooks and copies do to delivery, on a real API server.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import {
  CLUSTER_HSM_SECRETS,
  DAEMON_SETS,
  HSM_DEVICES,
  HSM_SECRETS,
  NAMESPACES,
  SECRETS,
} from '../../api/kube/resource.ts';
import { readyOf } from '../../api/kinds/kind.ts';
import { LIMITS } from '../../api/secret.ts';
import { SERVER_LABEL } from '../../api/wire/openbao-names.ts';
import { REPAIR_LIMIT } from '../../hooks/runtime/effects.ts';
import { certify } from '../../platform/http/certificate.ts';
import { listen } from '../../platform/http/server.ts';
import { eventually } from '../suite.ts';
import { encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('delivery beside quotas, webhooks and copies');
const namespace = (name, labels) =>
  stack.kube.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
const TARGETS = {
  child: {},
  kept: { policy: 'Kept' },
  frozen: { immutable: true },
  'kept-frozen': { policy: 'Kept', immutable: true },
};

async function limitSecrets(name, count) {
  await stack.kubectl(`-n ${name} create quota few --hard=secrets=${count}`);
  await eventually(async () =>
    (await stack.kubectl(`-n ${name} get quota few -o jsonpath={.status.used}`)).includes('secrets'),
  );
}

async function deliverEach(name, values) {
  await stack.store(`${name}/db`, values);
  await stack.apply(
    ...Object.entries(TARGETS).map(([each, target]) => hsmSecret(`${name}/${each}`, { hsmPath: `${name}/db`, target })),
  );
}

let webhook;
test.after(() => webhook?.close().closeAllConnections());

test.alongside(
  'an immutable Secret whose successor a quota refuses stays, and is replaced once there is room',
  async () => {
    await namespace('tight');
    await deliverEach('tight', { key: 'old' });
    for (const name of Object.keys(TARGETS)) await stack.reaches(`tight/${name}`, 'InSync');
    await limitSecrets('tight', 1);
    await stack.store('tight/db', { key: MARKER });
    for (const [name, { immutable }] of Object.entries(TARGETS)) {
      if (immutable)
        assert.match((await stack.reaches(`tight/${name}`, 'WriteFailed')).ready.message, 'exceeded quota');
      await stack.holds(`tight/${name}`, { key: immutable ? 'old' : MARKER });
    }
    await stack.kubectl('-n tight delete quota few');
    for (const name of Object.keys(TARGETS)) {
      await stack.holds(`tight/${name}`, { key: MARKER });
      await stack.reaches(`tight/${name}`, 'InSync');
    }
  },
);

test.alongside(
  "one namespace's quota is named in a ClusterHSMSecret's status, which still records the others",
  async () => {
    await namespace('full');
    await limitSecrets('full', 0);
    await namespace('roomy', { wants: 'it' });
    await stack.kubectl('label namespace full wants=it');
    await stack.store('shared/login', { key: 'one' });
    const spec = { hsmPath: 'shared/login', namespaceSelector: { matchLabels: { wants: 'it' } } };
    await stack.apply(manifest(CLUSTER_HSM_SECRETS, '/login', { spec }));
    await stack.store('shared/login', { key: 'two' });
    await eventually.passes(async () => {
      const { version, failures } = await stack.reaches('/login', 'WriteFailed', CLUSTER_HSM_SECRETS);
      assert.equal([version, failures.map((each) => each.namespace)], [2, ['full']]);
    });
    // The new name is taken, so the old copy has no successor.
    await stack.kube.create(SECRETS, manifest(SECRETS, 'roomy/taken', {}));
    await stack.kubectl('label namespace full wants-');
    await stack.patch(CLUSTER_HSM_SECRETS, '/login', { spec: { secretName: 'taken' } });
    await stack.reaches('/login', 'Conflict', CLUSTER_HSM_SECRETS);
    await stack.holds('roomy/login', { key: 'two' });
    await stack.delete(SECRETS, 'roomy/taken');
    await stack.gone(SECRETS, 'roomy/login');
  },
);

test.alongside(
  'a webhook that adds a key, and a new stamp at each write, ends in a condition, and edits are still repaired',
  async () => {
    const tls = await certify({ subject: 'CN=webhook', hosts: ['127.0.0.1'] });
    webhook = createServer(tls, async (request, response) => {
      const { uid } = (await json(request)).request;
      const changes = [
        ['/data/ca.crt', btoa('injected')],
        ['/metadata/annotations/stamp', uid],
      ];
      const patch = btoa(JSON.stringify(changes.map(([path, value]) => ({ op: 'add', path, value }))));
      const review = {
        apiVersion: 'admission.k8s.io/v1',
        kind: 'AdmissionReview',
        response: { uid, allowed: true, patchType: 'JSONPatch', patch },
      };
      response.setHeader('content-type', 'application/json').end(JSON.stringify(review));
    });
    await listen(webhook, '127.0.0.1:0');
    await namespace('mutating');
    await stack.apply({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'injector' },
      webhooks: [
        {
          name: 'injector.example.com',
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
          clientConfig: { url: `https://127.0.0.1:${webhook.address().port}/`, caBundle: btoa(tls.cert) },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'mutating' } },
          rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE', 'UPDATE'] }],
        },
      ],
    });
    const probe = JSON.stringify(manifest(SECRETS, 'mutating/probe', { data: { a: '' } }, { annotations: { a: '' } }));
    await eventually(async () =>
      (await stack.kubectl('create --dry-run=server -o json -f -', probe)).includes('ca.crt'),
    );

    for (const key of ['first', 'second']) {
      await deliverEach('mutating', { key });
      for (const name of Object.keys(TARGETS)) {
        await stack.holds(`mutating/${name}`, { 'ca.crt': 'injected', key });
        await eventually(async () =>
          (await stack.reaches(`mutating/${name}`, 'InSync')).conditions.some(({ type }) => type === 'Mutated'),
        );
      }
    }
    for (const name of ['child', 'kept']) {
      await stack.patch(SECRETS, `mutating/${name}`, { data: encoded({ key: 'edited', foreign: '' }) });
      await stack.holds(`mutating/${name}`, { 'ca.crt': 'injected', key: 'second' });
    }
  },
);

test.alongside(
  'a secret at every limit at once is delivered, whole and merged, and one past them is not stored',
  async () => {
    await namespace('large');
    const values = (keyLength) =>
      Object.fromEntries(
        Array.from({ length: LIMITS.keys }, (_, at) => [
          `${at}`.padStart(keyLength, 'k'),
          'v'.repeat(LIMITS.valueBytes / LIMITS.keys),
        ]),
      );
    const longest = LIMITS.keyBytes / LIMITS.keys;
    const refused = await stack.api('PUT', '/hsm/secrets/large%2Fdb', { data: values(longest + 1) });
    assert.equal([refused.status, /128 KiB/.test(refused.error.message)], [400, true]);
    await stack.store('large/db', values(longest));
    await stack.kube.create(
      SECRETS,
      manifest(SECRETS, 'large/merged', {}, { annotations: { 'hsm.j5t.io/merge': 'true' } }),
    );
    await stack.apply(
      hsmSecret('large/db'),
      hsmSecret('large/merged', { hsmPath: 'large/db', target: { policy: 'Merged' } }),
    );
    for (const name of ['db', 'merged']) await stack.reaches(`large/${name}`, 'InSync');
  },
);

for (const name of ['child', 'kept', 'kept-frozen'])
  test.alongside(`another controller that undoes each repair of a ${name} target is given up on`, async () => {
    const key = `rival-${name}/db`;
    await namespace(`rival-${name}`);
    await stack.deliver(key, { key: MARKER }, { target: { ...TARGETS[name], labels: { team: 'ours' } } });
    const theirs = name === 'kept-frozen' ? { metadata: { labels: { team: 'theirs' } } } : { data: { key: 'eA==' } };
    const isTheirs = ({ metadata, data }) => metadata.labels.team === 'theirs' || data.key === 'eA==';
    const isContested = async () => readyOf((await stack.get(HSM_SECRETS, key)).status).reason === 'Contested';
    let edits = 0;
    while (!(await isContested())) {
      // The engine's apply of a child can undo an edit too, and is not counted.
      assert.ok(++edits <= 3 * REPAIR_LIMIT.burst);
      await stack.patch(SECRETS, key, theirs);
      await eventually(async () => !isTheirs(await stack.get(SECRETS, key)) || isContested());
    }
    assert.ok(edits > REPAIR_LIMIT.burst);
    assert.ok(isTheirs(await stack.get(SECRETS, key)));
    if (name === 'kept-frozen') return;
    await stack.patch(HSM_SECRETS, key, { metadata: { annotations: { 'hsm.j5t.io/force-sync': 'now' } } });
    await stack.reaches(key, 'InSync');
    await stack.holds(key, { key: MARKER });
  });

test('copies of a child and of a merged Secret keep their data', async () => {
  await namespace('restored');
  await stack.kube.create(
    SECRETS,
    manifest(SECRETS, 'default/app', {}, { annotations: { 'hsm.j5t.io/merge': 'true' } }),
  );
  await stack.deliver('default/app', { key: MARKER }, { target: { policy: 'Merged' } });
  await stack.deliver('default/db', { key: MARKER });
  for (const [from, to] of [
    ['default/app', 'restored/app'],
    ['default/app', 'default/app-copy'],
    ['default/db', 'default/db-copy'],
  ]) {
    const { metadata, data } = await stack.get(SECRETS, from);
    const { labels, annotations, ownerReferences } = metadata;
    await stack.kube.create(SECRETS, manifest(SECRETS, to, { data }, { labels, annotations, ownerReferences }));
  }
  await eventually(async () => !(await stack.get(SECRETS, 'default/db-copy')).metadata.ownerReferences);
  for (const key of ['default/app', 'default/db'])
    await stack.deliver(key, { key: 'next' }, (await stack.get(HSM_SECRETS, key)).spec);
  for (const key of ['restored/app', 'default/app-copy', 'default/db-copy']) await stack.holds(key, { key: MARKER });
});

test('an HSMDevice that is deleted without its children, and made again, takes them back', async () => {
  const [{ spec }, before] = [
    await stack.get(HSM_DEVICES, 'hsm-secrets/dev'),
    await stack.get(DAEMON_SETS, 'hsm-secrets/dev-discovery'),
  ];
  await stack.kubectl('-n hsm-secrets delete hsmdevice dev --cascade=orphan');
  await stack.apply(manifest(HSM_DEVICES, 'hsm-secrets/dev', { spec }));
  await stack.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
  const { metadata } = await stack.get(DAEMON_SETS, 'hsm-secrets/dev-discovery');
  assert.equal([metadata.uid, metadata.ownerReferences.length], [before.metadata.uid, 1]);
  await stack.deliver('default/db', { key: 'adopted' });
});

test("the hooks start without reading anyone's large Secrets", async () => {
  const MIB = 2 ** 20;
  /** With no engine to call them, the hooks read only what their start needs. */
  async function bytesReadAtStart() {
    const [engine, before] = [stack.kill('engine'), stack.processes.pidOf('hooks')];
    stack.kill('hooks')();
    await eventually(() => ![undefined, before].includes(stack.processes.pidOf('hooks')));
    await eventually(async () => (await stack.api('GET', '/hsm/pool')).success);
    const [, bytes] = /rchar: (\d+)/.exec(readFileSync(`/proc/${stack.processes.pidOf('hooks')}/io`, 'utf8'));
    engine();
    return Number(bytes);
  }
  const usual = await bytesReadAtStart();
  const [values, names] = [{ blob: randomBytes(MIB) }, Array.from({ length: 8 }, (_, at) => `large/blob-${at}`)];
  await stack.store('large/blob', values);
  await stack.apply(...names.map((key) => hsmSecret(key, { hsmPath: 'large/blob', target: { policy: 'Kept' } })));
  for (const key of names) {
    const labels = { [SERVER_LABEL]: 'none' };
    await stack.kube.create(SECRETS, manifest(SECRETS, `${key}-labelled`, { data: encoded(values) }, { labels }));
    await stack.reaches(key, 'InSync');
  }
  const more = (await bytesReadAtStart()) - usual;
  assert.ok(more < MIB, `they read ${more} more bytes`);
  await stack.deliver('default/db', { key: 'restarted' });
});

test('and then nothing is written', () => stack.assertSilent());

run();
