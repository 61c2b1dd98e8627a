import { randomBytes } from 'node:crypto';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { HSM_SECRETS, pathOf, SECRETS } from '../../api/kube/resource.ts';
import { Kube } from '../../platform/kube/client.ts';
import { isOurs, MANIFESTS } from '../config/written.ts';
import { eventually, fails } from '../suite.ts';
import { at, encoded, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('delivery');
const { gone } = stack;
const reads = async () => Number(/^hsm_secrets_agent_reads_total (\d+)/m.exec(await stack.metrics())[1]);

test('text, binary, empty and 900 KiB values arrive byte for byte', async () => {
  await stack.deliver('default/bytes', {
    text: `${MARKER} héllo ☃\r\n`,
    binary: Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)),
    empty: '',
    large: randomBytes(900 * 1024),
    'tls.crt': 'certificate\n',
    '.dockerconfigjson': '{"auths":{}}',
  });
});

test("a Secret has upstream's labels and annotations, and its HSMSecret the status and an Event", async () => {
  const metadata = { description: 'orders <db> & more', format: 'json', labels: { team: 'shop' } };
  await stack.api('PUT', '/hsm/secrets/default%2Flabelled', { data: { key: MARKER }, metadata });
  await stack.apply(hsmSecret('default/labelled'));
  const status = await stack.reaches('default/labelled', 'InSync');
  const secret = await stack.get(SECRETS, 'default/labelled');
  const { 'controller-uid': _uid, ...labels } = secret.metadata.labels;
  assert.equal(labels, {
    'managed-by': 'hsm-secrets-operator',
    'hsm-path': 'default_labelled',
    'sync.version': '1',
    team: 'shop',
  });
  assert.is(secret.metadata.annotations['hsm.j5t.io/description'], 'orders <db> & more');
  assert.equal([status.syncStatus, status.ready.status, status.secretRef.uid], ['InSync', 'True', secret.metadata.uid]);
  assert.is(status.hsmChecksum, status.secretChecksum);
  assert.equal(
    (await stack.events('default/labelled')).map(({ reason }) => reason),
    ['InSync'],
  );
});

test('a change is pushed: it arrives though nothing polls for an hour, and is read once for all who want it', async () => {
  await stack.store('default/pushed', { key: 'one' });
  const keys = ['default/pushed-a', 'default/pushed-b', 'default/pushed-c'];
  await stack.apply(...keys.map((key) => hsmSecret(key, { hsmPath: 'default/pushed', syncInterval: 3600 })));
  for (const key of keys) await stack.reaches(key, 'InSync');
  const before = await reads();
  await stack.store('default/pushed', { key: MARKER });
  for (const key of keys) await stack.holds(key, { key: MARKER });
  assert.is(await reads(), before + 1);
});

test('a key that is removed on the token leaves the Secret, and a deleted path does not empty it', async () => {
  await stack.deliver('default/shrinks', { stays: MARKER, goes: 'x' });
  await stack.api('DELETE', '/hsm/secrets/default%2Fshrinks/goes');
  await stack.holds('default/shrinks', { stays: MARKER });
  await stack.api('DELETE', '/hsm/secrets/default%2Fshrinks');
  await stack.reaches('default/shrinks', 'PathNotFound');
  await stack.holds('default/shrinks', { stays: MARKER });
});

const damage = {
  'an edited value': (key) => stack.patch(SECRETS, key, { data: encoded({ key: 'edited' }) }),
  'a removed key': (key) => stack.patch(SECRETS, key, { data: { key: null } }),
  'a foreign key': (key) => stack.patch(SECRETS, key, { data: encoded({ foreign: 'x' }) }),
  'a deleted Secret': (key) => stack.delete(SECRETS, key),
  'a Secret stripped of its labels': (key) =>
    stack.patch(SECRETS, key, { metadata: { labels: null }, data: encoded({ key: 'edited' }) }),
  'a Secret edited and made immutable': (key) =>
    stack.patch(SECRETS, key, { immutable: true, data: encoded({ key: 'edited' }) }),
};
for (const [number, [what, inflict]] of Object.entries(damage).entries()) {
  test(`${what} is repaired`, async () => {
    const key = `default/repaired-${number}`;
    await stack.deliver(key, { key: MARKER, other: 'x' });
    await inflict(key);
    await stack.holds(key, { key: MARKER, other: 'x' });
    await stack.reaches(key, 'InSync');
  });
}

test('changing secretName moves the Secret', async () => {
  await stack.deliver('default/moves', { key: MARKER });
  await stack.apply(hsmSecret('default/moves', { secretName: 'moved' }));
  await stack.holds('default/moved', { key: MARKER });
  await gone(SECRETS, 'default/moves');
  assert.is((await stack.reaches('default/moves', 'InSync')).secretRef.name, 'moved');
});

test('changing secretType works, and a type that the data does not fit leaves the Secret alone', async () => {
  const values = { 'tls.crt': 'certificate', 'tls.key': MARKER };
  const { metadata } = await stack.deliver('default/typed', values);
  await stack.apply(hsmSecret('default/typed', { secretType: 'kubernetes.io/ssh-auth' }));
  assert.match((await stack.reaches('default/typed', 'InvalidSecret')).ready.message, 'ssh-privatekey');
  assert.is((await stack.holds('default/typed', values)).metadata.uid, metadata.uid);
  await stack.apply(hsmSecret('default/typed', { secretType: 'kubernetes.io/tls' }));
  await stack.reaches('default/typed', 'InSync');
  assert.is((await stack.holds('default/typed', values)).type, 'kubernetes.io/tls');
});

test('with autoSync off, a change waits for an edit of the spec', async () => {
  await stack.deliver('default/paused', { key: 'one' }, { autoSync: false });
  await stack.store('default/paused', { key: 'two' });
  await stack.reaches('default/paused', 'Paused');
  await stack.holds('default/paused', { key: 'one' });
  await stack.apply(hsmSecret('default/paused'));
  await stack.holds('default/paused', { key: 'two' });
});

test('deleting an HSMSecret deletes its Secret, and leaves the token alone', async () => {
  await stack.deliver('default/collected', { key: MARKER });
  await stack.delete(HSM_SECRETS, 'default/collected');
  await gone(SECRETS, 'default/collected');
  assert.is((await stack.api('GET', '/hsm/secrets/default%2Fcollected')).status, 200);
});

test("someone else's Secret is a conflict, and stays as it is when the HSMSecret is deleted", async () => {
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/theirs', { data: encoded({ key: 'theirs' }) }));
  const states = await stack.record('default/theirs');
  await stack.store('default/theirs', { key: MARKER });
  await stack.apply(hsmSecret('default/theirs'));
  assert.match((await stack.reaches('default/theirs', 'Conflict')).ready.message, 'hsm.j5t.io/adopt');
  await stack.kubectl('delete hsmsecret theirs --cascade=foreground');
  await stack.holds('default/theirs', { key: 'theirs' });
  assert.is(states.length, 1);
});

test('a Secret that consents is adopted in place', async () => {
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/adopted', { data: encoded({ old: 'theirs' }) }));
  const { uid } = (await stack.get(SECRETS, 'default/adopted')).metadata;
  await stack.store('default/adopted', { key: MARKER });
  await stack.apply(hsmSecret('default/adopted'));
  await stack.reaches('default/adopted', 'Conflict');
  await stack.kubectl('annotate secret adopted hsm.j5t.io/adopt=true');
  assert.is((await stack.holds('default/adopted', { key: MARKER })).metadata.uid, uid);
  await stack.reaches('default/adopted', 'InSync');
});

test('of HSMSecrets that race for one Secret, one wins, and the others report a conflict and change nothing', async () => {
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) await stack.store(`default/racer-${name}`, { winner: name });
  for (let round = 0; round < 5; round++) {
    const states = await stack.record(`default/prize-${round}`);
    const keyOf = (name) => `default/racer-${round}-${name}`;
    const specOf = (name) => ({ hsmPath: `default/racer-${name}`, secretName: `prize-${round}` });
    await Promise.all(names.map((name) => stack.kube.create(HSM_SECRETS, hsmSecret(keyOf(name), specOf(name)))));
    const winner = await eventually(() => atob(states[0].data.winner));
    for (const name of names) await stack.reaches(keyOf(name), name === winner ? 'InSync' : 'Conflict');
    for (const name of names)
      if (name !== winner) await stack.kubectl(`delete hsmsecret ${at(keyOf(name)).name} --cascade=foreground`);
    await stack.holds(`default/prize-${round}`, { winner });
    assert.equal(
      states.map((secret) => atob(secret.data.winner)),
      [winner],
    );
  }
});

test('the admission policy stops the engine from taking over a Secret', async () => {
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/guarded', { data: encoded({ key: 'theirs' }) }));
  const engine = new Kube({ kubeconfig: `${stack.dir}/pki/operator/kubeconfig`, fieldManager: 'metacontroller' });
  const child = manifest(
    SECRETS,
    'default/guarded',
    { data: encoded({ key: 'taken' }) },
    { labels: { 'controller-uid': 'x' }, annotations: { 'hsm.j5t.io/owner': 'HSMSecret/default/guarded' } },
  );
  await fails(
    engine.request('APPLY', pathOf(SECRETS, child.metadata), z.unknown(), child),
    'Forbidden',
    'hsm-secrets-no-takeover',
  );
  await stack.holds('default/guarded', { key: 'theirs' });
});

test('the API server refuses a bad path and a service-account token type', async () => {
  for (const spec of [
    { hsmPath: 'a/../b' },
    { hsmPath: 'a//b' },
    { hsmPath: '/a' },
    { secretType: 'kubernetes.io/service-account-token' },
  ]) {
    const { code, errors } = await stack.tryKubectl('apply -f -', JSON.stringify(hsmSecret('default/refused', spec)));
    assert.is(code, 1);
    assert.match(errors, `spec.${Object.keys(spec)[0]}`);
  }
});

test('nothing is written while idle, healthy or not, and a restart of the engine rewrites nothing', async () => {
  await stack.apply(
    hsmSecret('default/waiting'),
    hsmSecret('default/rescanned', { hsmPath: 'default/labelled', syncInterval: 1 }),
  );
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/occupied', {}));
  await stack.apply(hsmSecret('default/blocked', { hsmPath: 'default/labelled', secretName: 'occupied' }));
  await Promise.all([
    stack.reaches('default/waiting', 'PathNotFound'),
    stack.reaches('default/rescanned', 'InSync'),
    stack.reaches('default/blocked', 'Conflict'),
  ]);
  const before = await reads();
  const settled = await stack.assertSilent();
  assert.is(await reads(), before);

  stack.kill('engine')();
  await stack.deliver('default/after-restart', { key: MARKER });
  const rewritten = stack
    .writes()
    .slice(settled)
    .filter(
      ({ objectRef }) =>
        objectRef.name !== 'after-restart' && /secrets|pools|devices|daemonsets/.test(objectRef.resource),
    );
  assert.equal(
    rewritten
      .filter(({ objectRef }) => objectRef.resource !== 'hsmpools')
      .map(({ verb, requestURI }) => `${verb} ${requestURI}`),
    [],
  );
});

test('the API server accepts every manifest of the docs and the samples', async () => {
  const items = MANIFESTS.filter(isOurs).map(({ manifest: item }) => ({
    ...item,
    metadata: { name: item.metadata.name },
  }));
  await stack.kubectl(
    'apply --dry-run=server --server-side --force-conflicts --validate=strict -f -',
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  );
  assert.ok(items.length > 20);
});

run();
