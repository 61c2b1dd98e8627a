import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { CLUSTER_HSM_SECRETS, CONFIG_MAPS, HSM_DEVICES, HSM_SECRETS, SECRETS } from '../../api/kube/resource.ts';
import { condaProgram } from '../../dev/programs.ts';
import { packagePath } from '../../platform/package.ts';
import { succeed } from '../command.ts';
import { eventually } from '../suite.ts';
import { encoded, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('sources, templates and targets');
const age = condaProgram('age');
const define = (key, spec) => stack.apply(manifest(HSM_SECRETS, key, { spec }));
const remove = (path) => stack.api('DELETE', `/hsm/secrets/${encodeURIComponent(path)}`);
const grant = (...access) => stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { access } });
const WRITE = { namespaces: ['default'], paths: ['default/**'], write: true };

async function gives(key, spec, values) {
  await define(key, spec);
  await stack.reaches(key, 'InSync');
  return stack.holds(key, values);
}

test('sources are selected, renamed and decoded, and the later wins', async () => {
  await stack.store('default/base', { host: 'base', port: '5432', unwanted: 'x' });
  await stack.store('default/extra', { server: 'extra', blob: btoa(MARKER) });
  const sources = [
    { path: 'default/base', keys: ['host', 'port'] },
    { path: 'default/extra', rename: { server: 'host' }, decode: { blob: 'base64' } },
  ];
  await gives('default/layered', { sources }, { host: 'extra', port: '5432', blob: MARKER });
});

test('a glob follows paths as they come and go, and refuses two values for one key', async () => {
  await stack.store('default/apps/a', { key: '1' });
  await gives('default/globbed', { sources: [{ glob: 'default/apps/**', prefixWithPath: true }] }, { a_key: '1' });
  await stack.store('default/apps/b/c', { key: '2' });
  await stack.holds('default/globbed', { a_key: '1', b_c_key: '2' });
  await define('default/clashing', { sources: [{ glob: 'default/apps/**' }] });
  assert.match((await stack.reaches('default/clashing', 'InvalidSecret')).ready.message, 'prefixWithPath');
  await remove('default/apps/a');
  await stack.holds('default/globbed', { b_c_key: '2' });
});

test('a pinned version stays while history keeps it, and the Secret after that', async () => {
  for (const key of ['one', 'two']) await stack.store('default/pinned', { key });
  await gives('default/pinned', { hsmPath: 'default/pinned' }, { key: 'two' });
  await gives('default/pinned', { sources: [{ path: 'default/pinned', version: 1 }] }, { key: 'one' });
  await stack.store('default/pinned', { key: 'three' });
  await stack.reaches('default/pinned', 'VersionNotKept');
  await stack.holds('default/pinned', { key: 'one' });
});

test('optional forgives absence, and neither a denial nor an outage', async () => {
  await grant({ namespaces: ['default'], paths: ['shared/**'] });
  const sources = [
    { path: 'default/base', keys: ['port'] },
    { glob: 'shared/*', optional: true },
    { path: 'default/never', optional: true },
  ];
  await gives('default/lenient', { sources }, { port: '5432' });
  await stack.store('shared/flag', { flag: 'on' });
  await stack.holds('default/lenient', { port: '5432', flag: 'on' });
  const states = await stack.record('default/lenient');
  await stack.dev(`unplug DIR ${stack.serials[0]}`);
  await stack.reaches('default/lenient', 'NoToken');
  await stack.dev(`plug DIR ${stack.serials[0]}`);
  await stack.reaches('default/lenient', 'InSync');
  await grant();
  await stack.reaches('default/lenient', 'PathNotGranted');
  assert.is(states.length, 1);
});

test('a value is generated once for all who race for it, needs a grant, and is never replaced by a new one', async () => {
  const keys = ['a', 'b', 'c', 'd'].map((name) => `default/generated-${name}`);
  const generate = { password: {}, id: { type: 'uuid' }, salt: { type: 'bytes', length: 16 } };
  await stack.apply(
    ...keys.map((key) => manifest(HSM_SECRETS, key, { spec: { sources: [{ path: 'default/generated', generate }] } })),
  );
  for (const key of keys) assert.match((await stack.reaches(key, 'PathNotGranted')).ready.message, 'write: true');
  await grant(WRITE);
  for (const key of keys) await stack.reaches(key, 'InSync');
  const { data, version } = (await stack.api('GET', '/hsm/secrets/default%2Fgenerated')).data;
  assert.equal([version, ...Object.values(data).map((value) => atob(value).length)], [1, 36, 32, 16]);
  await remove('default/generated');
  for (const key of keys) {
    await stack.reaches(key, 'PathNotFound');
    assert.equal((await stack.get(SECRETS, key)).data, data);
  }
});

test('a failing template, a missing key or source, or an invalid key keeps the last good Secret', async () => {
  await stack.store('default/login', { user: 'shop', password: `${MARKER}@` });
  const spec = { hsmPath: 'default/login', template: { data: { url: '{{ .user }}:{{ .password | urlquery }}' } } };
  await gives('default/url', spec, { url: `shop:${MARKER}%40` });
  const states = await stack.record('default/url');
  const mistakes = [
    [{ ...spec, template: { data: { url: '{{ .pasword }}' } } }, 'TemplateFailed', /1:4.*pasword/],
    [{ ...spec, template: { data: { url: '{{ .password | mustFromJson }}' } } }, 'TemplateFailed', 'mustFromJson'],
    [{ ...spec, template: { data: { 'a b': 'x' } } }, 'InvalidSecret', '"a b"'],
    [{ sources: [{ path: 'default/login' }, { path: 'default/absent' }] }, 'PathNotFound', 'default/absent'],
    [{ sources: [{ path: 'default/login', keys: ['email'] }] }, 'KeyNotFound', 'email'],
    [{ ...spec, target: { labels: { 'controller-uid': 'x' } } }, 'InvalidInput', 'controller-uid'],
  ];
  for (const [wrong, reason, message] of mistakes) {
    await define('default/url', wrong);
    assert.match((await stack.reaches('default/url', reason)).ready.message, message);
  }
  assert.ok(states.every((secret) => secret?.data.url === states[0].data.url));
});

test('salted output changes only with its inputs, and render previews a manifest', async () => {
  const spec = {
    hsmPath: 'default/login',
    template: { data: { auth: '{{ htpasswd .user .password }}', user: '{{ .user | upper }}' } },
  };
  const hash = async (version) =>
    (await eventually(async () => (await stack.reaches('default/salted', 'InSync')).version === version)) &&
    (await stack.get(SECRETS, 'default/salted')).data.auth;
  await define('default/salted', spec);
  const first = await hash(1);
  stack.kill('hooks')();
  await eventually(() => stack.store('default/login', { user: 'shop', password: `${MARKER}@`, unrelated: '' }));
  assert.is(await hash(2), first);
  await stack.store('default/login', { user: 'shop', password: 'other' });
  assert.is.not(await hash(3), first);
  const input = JSON.stringify(manifest(HSM_SECRETS, 'default/preview', { spec }));
  assert.is(parse((await stack.hsm('render', { input })).output).stringData.user, 'SHOP');
});

test('a sealed value opens under its own name, and elsewhere only with a wider scope', async () => {
  const input = JSON.stringify(
    manifest(
      SECRETS,
      'default/sealed',
      { stringData: { key: MARKER } },
      { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': MARKER } },
    ),
  );
  await stack.kubectl('create namespace other');
  const opensIn = {
    strict: ['default/sealed'],
    namespace: ['default/sealed', 'default/pasted'],
    cluster: ['default/sealed', 'default/pasted', 'other/sealed'],
  };
  for (const [scope, allowed] of Object.entries(opensIn)) {
    const { output } = await stack.hsm(`seal --scope ${scope}`, { input });
    assert.not.match(output, MARKER);
    for (const key of opensIn.cluster) {
      await define(key, parse(output).spec);
      await stack.reaches(key, allowed.includes(key) ? 'InSync' : 'SealRefused');
      assert.equal((await stack.get(SECRETS, key))?.data, allowed.includes(key) ? encoded({ key: MARKER }) : undefined);
    }
  }
});

(age ? test : String)(
  'a value that stock age sealed to the published recipient is delivered, and a backup is not',
  async () => {
    const [recipient] = (await stack.pool()).recipients;
    const { output } = await succeed(age, ['--armor', '--recipient', recipient], {
      input: `hsm-secrets/1 value default/by-age\n${MARKER}`,
    });
    await gives('default/by-age', { sources: [{ sealed: { key: output } }] }, { key: MARKER });
    await define('default/by-age', {
      sources: [{ sealed: { key: (await stack.hsm('backup -')).bytes.toString('base64') } }],
    });
    await stack.reaches('default/by-age', 'SealRefused');
  },
);

test('a ConfigMap is written, repaired, replaced by a Secret, and deleted with its owner', async () => {
  const configured = (data, binaryData) =>
    eventually.passes(async () =>
      assert.equal(
        (({ data: text, binaryData: binary }) => [text, binary])(await stack.get(CONFIG_MAPS, 'default/config')),
        [data, binaryData],
      ),
    );
  const spec = { hsmPath: 'default/config', target: { kind: 'ConfigMap', labels: { tier: 'web' } } };
  await stack.store('default/config', { text: 'héllo', bytes: Buffer.of(255) });
  await define('default/config', spec);
  await configured({ text: 'héllo' }, { bytes: '/w==' });
  await stack.patch(CONFIG_MAPS, 'default/config', { data: { text: 'edited', foreign: '' } });
  await configured({ text: 'héllo' }, { bytes: '/w==' });
  await stack.store('default/config', { bytes: 'text now' });
  await configured({ bytes: 'text now' }, undefined);
  await gives('default/config', { hsmPath: 'default/config' }, { bytes: 'text now' });
  await stack.gone(CONFIG_MAPS, 'default/config');
  await define('default/config', spec);
  await stack.gone(SECRETS, 'default/config');
  await stack.delete(HSM_SECRETS, 'default/config');
  await stack.gone(CONFIG_MAPS, 'default/config');
});

test('a Secret goes from owned to kept and back without being deleted, and a kept one outlives its HSMSecret', async () => {
  await stack.deliver('default/kept', { key: MARKER }, { target: { labels: { old: 'x' } } });
  const states = await stack.record('default/kept');
  for (const [policy, owners] of [
    ['Kept', undefined],
    ['Owned', 1],
    ['Kept', undefined],
  ]) {
    const secret = await gives('default/kept', { hsmPath: 'default/kept', target: { policy } }, { key: MARKER });
    assert.is(secret.metadata.ownerReferences?.length, owners);
  }
  await stack.store('default/kept', { key: 'changed' });
  await stack.holds('default/kept', { key: 'changed' });
  await stack.kubectl('delete hsmsecret kept --cascade=foreground');
  await gives('default/kept', { hsmPath: 'default/kept', target: { policy: 'Kept' } }, { key: 'changed' });
  assert.ok(states.every((secret) => secret?.metadata.uid === states[0].metadata.uid));
  await stack.delete(SECRETS, 'default/kept');
  await stack.holds('default/kept', { key: 'changed' });
});

test('keys are merged into a Secret once it opts in, and only they are ever touched', async () => {
  const merged = (path) => ({ hsmPath: path, secretName: 'shared-by-many', target: { policy: 'Merged' } });
  await stack.kube.create(SECRETS, manifest(SECRETS, 'default/shared-by-many', { data: encoded({ theirs: 'x' }) }));
  await stack.store('default/part-a', { a: MARKER, old: '1' });
  await stack.store('default/part-b', { b: '2' });
  await define('default/part-a', merged('default/part-a'));
  assert.match((await stack.reaches('default/part-a', 'Conflict')).ready.message, 'hsm.j5t.io/merge');
  await stack.kubectl('annotate secret shared-by-many hsm.j5t.io/merge=true');
  await define('default/part-b', merged('default/part-b'));
  await stack.holds('default/shared-by-many', { theirs: 'x', a: MARKER, old: '1', b: '2' });
  await stack.store('default/part-a', { a: 'new' });
  await stack.patch(SECRETS, 'default/shared-by-many', { data: encoded({ b: 'edited' }) });
  await stack.holds('default/shared-by-many', { theirs: 'x', a: 'new', b: '2' });
  await stack.store('default/part-b', { a: 'clash' });
  await stack.reaches('default/part-b', 'Conflict');
  await stack.kubectl('delete hsmsecret part-b --cascade=foreground');
  assert.is(
    (await stack.holds('default/shared-by-many', { theirs: 'x', a: 'new', b: '2' })).metadata.ownerReferences,
    undefined,
  );
});

for (const policy of ['Owned', 'Kept']) {
  test(`an immutable ${policy} Secret is created anew for a change, and goes with its source only when told to`, async () => {
    const key = `default/fixed-${policy.toLowerCase()}`;
    const target = { policy, immutable: true, onSourceDeleted: 'Delete', annotations: { note: 'x' } };
    await stack.deliver(key, { key: 'one' }, { target });
    await stack.store(key, { key: 'two' });
    const { immutable, metadata } = await stack.holds(key, { key: 'two' });
    assert.equal([immutable, metadata.annotations.note], [true, 'x']);
    await define(key, { hsmPath: 'default/mistyped', target });
    await stack.reaches(key, 'PathNotFound');
    await stack.holds(key, { key: 'two' });
    await gives(key, { hsmPath: key, target }, { key: 'two' });
    await remove(key);
    await stack.gone(SECRETS, key);
  });
}

test("force-sync is acknowledged in status, and brings in another program's change while autoSync is off", async () => {
  await stack.deliver('default/forced', { key: 'one' }, { autoSync: false });
  await stack.direct(stack.serials[0])('update default/forced --from-literal key=two');
  await stack.kubectl('annotate hsmsecret forced hsm.j5t.io/force-sync=now');
  await eventually(async () => (await stack.get(HSM_SECRETS, 'default/forced')).status.forceSync === 'now');
  await stack.holds('default/forced', { key: 'two' });
});

test('every sample recipe works', async () => {
  const sample = (name) => packagePath('config/samples', name);
  await stack.store('default/site', { certificate: 'crt', key: MARKER });
  await stack.store('shared/registry', { host: 'registry.example.com', user: 'robot', token: MARKER });
  await stack.kubectl('label namespace default example.com/pulls=true');
  for (const name of ['database-url.yaml', 'tls.yaml', 'registry-login.yaml'])
    await stack.kubectl(`apply -f ${sample(name)}`);
  await stack.kubectl('apply -f -', (await stack.hsm(`seal -f ${sample('to-seal.yaml')}`)).output);
  await stack.reaches('default/database-url', 'InSync');
  assert.match(atob((await stack.get(SECRETS, 'default/database-url')).data.url), /^postgres:\/\/orders:\w{40}@db/);
  await stack.holds('default/site-tls', { 'tls.crt': 'crt', 'tls.key': MARKER });
  await stack.reaches('/registry-login', 'InSync', CLUSTER_HSM_SECRETS);
  await stack.holds('default/registry-login', {
    '.dockerconfigjson': `{"auths":{"registry.example.com":{"auth":"${btoa(`robot:${MARKER}`)}"}}}`,
  });
  await stack.holds('default/api-key', { key: 'an example value' });
});

test('nothing is written while all of that is idle', () => stack.assertSilent());

run();
