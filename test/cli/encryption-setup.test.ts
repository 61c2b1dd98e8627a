import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { staticPodOf, unitOf } from '../../cli/encryption/plugin-runners.ts';
import { credentialFor, repositoryOf } from '../../cli/encryption/pull-credential.ts';
import { stepsOf } from '../../cli/encryption/steps.ts';
import { Node } from '../agent/kms-plugin/node.ts';
import { execute, plugin } from '../command.ts';
import { scratch, suite } from '../suite.ts';
import { k3sServerOf } from './k3s-rules.ts';

const test = suite('kubectl hsm encryption setup');
const [DIR, PIN_FILE] = ['/var/lib/hsm-secrets/encryption', '/var/lib/hsm-secrets/token/pin'];
const CONFIG = `${DIR}/config.yaml`;
const MANIFEST = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const PLAN = { dir: DIR, pinFile: PIN_FILE, spec: {}, distribution: 'kubeadm', device: { namespace: 'a', name: 'b' } };

/** Runs a step on a scratch folder that stands for the node's root. `programs` are FAKE, and exit with these codes. */
async function prepared(plan, files = {}, step = 'files', programs = { systemctl: 0 }) {
  const root = scratch();
  mkdirSync(join(root, 'bin'));
  for (const [name, code] of Object.entries(programs))
    writeFileSync(join(root, 'bin', name), `#!/bin/sh\necho ${name} "$@"\nexit ${code}\n`, { mode: 0o755 });
  const rooted = (text) => text.replaceAll(/\/(etc|var\/lib|root\/\.docker)\//g, `${root}$&`);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(root + path), { recursive: true });
    writeFileSync(root + path, rooted(content));
  }
  const { shell } = stepsOf({ ...PLAN, ...plan }).find(({ name }) => name === step);
  const env = { PATH: `${root}/bin:${process.env.PATH}` };
  const { code, output, errors } = await execute('sh', ['-c', rooted(shell)], { env });
  const read = (path) => (existsSync(root + path) ? readFileSync(root + path, 'utf8') : undefined);
  return { root, code, output, errors, read, mode: (path) => (statSync(root + path).mode & 0o777).toString(8) };
}

test('a new node gets an identity-only configuration, and files for root alone', async () => {
  const { read, mode } = await prepared({}, { [MANIFEST]: '    # - --encryption-provider-config=/etc/gone.yaml\n' });
  assert.equal(parse(read(CONFIG)).resources, [{ resources: ['secrets'], providers: [{ identity: {} }] }]);
  assert.equal([DIR, dirname(PIN_FILE), CONFIG, PIN_FILE].map(mode), ['700', '700', '600', '600']);
});

test('running it again replaces nothing', async () => {
  const { code, read } = await prepared({}, { [CONFIG]: 'keys', [PIN_FILE]: '123456' });
  assert.equal([code, read(CONFIG), read(PIN_FILE)], [0, 'keys', '123456']);
});

const RELOAD = '    - --encryption-provider-config-automatic-reload=true\n';
for (const [what, distribution, path, content] of [
  ['a flag', 'kubeadm', MANIFEST, `    - --encryption-provider-config=/etc/own.yaml\n${RELOAD}`],
  ['a quoted flag', 'kubeadm', MANIFEST, '    - "--encryption-provider-config=/etc/own.yaml"\r\n'],
  ['a flag in two items', 'kubeadm', MANIFEST, '    - --encryption-provider-config\r\n    - /etc/own.yaml\r\n'],
  [
    'a list on one line',
    'k3s',
    '/etc/rancher/k3s/config.yaml',
    'kube-apiserver-arg: [encryption-provider-config=/etc/own.yaml]',
  ],
  ["k3s's unit", 'k3s', '/etc/systemd/system/k3s.service', "\t'encryption-provider-config=/etc/own.yaml' \\\n"],
  ["k3s's own file", 'k3s', '/var/lib/rancher/k3s/server/cred/encryption-config.json', 'keys'],
]) {
  test(`the configuration that a server has is copied, from ${what}`, async () => {
    assert.is((await prepared({ distribution }, { '/etc/own.yaml': 'keys', [path]: content })).read(CONFIG), 'keys');
  });
}

test('no identity-only configuration is made where stored data may need keys', async () => {
  for (const { code, errors, read } of [
    await prepared({ encrypted: true }),
    await prepared({}, { [MANIFEST]: '    - --encryption-provider-config=/etc/mounted-from-elsewhere.yaml\n' }),
  ]) {
    assert.equal([code, read(CONFIG)], [1, undefined]);
    assert.match(errors, /copy /);
  }
});

test('the API server is changed last, and is not given the PIN', () => {
  const steps = stepsOf({ ...PLAN, image: 'a' });
  assert.equal(
    steps.map(({ name }) => name),
    ['device', 'files', 'plugin', 'kubeadm', 'server'],
  );
  const { extraArgs, extraVolumes } = parse(steps[3].yaml).apiServer;
  assert.equal([extraArgs[0].value, extraVolumes.map(({ hostPath }) => hostPath)], [CONFIG, [DIR]]);
});

test('a k3s server with disable-etcd loads our file, and still agrees with servers that have not been changed', async () => {
  const options = 'disable-etcd: true\nsecrets-encryption: true\nkube-apiserver-arg: [audit-log-maxage=3]\n';
  const files = { '/etc/rancher/k3s/config.yaml': options, [CONFIG]: 'keys' };
  const before = k3sServerOf((await prepared({ distribution: 'k3s' }, files)).root);
  const { root, output } = await prepared({ distribution: 'k3s' }, files, 'server');
  const after = k3sServerOf(root);
  assert.is(output, 'systemctl restart k3s\n');
  assert.match(before.apiServerFlags['encryption-provider-config'], 'cred/encryption-config.json');
  assert.equal(after.apiServerFlags, { ...before.apiServerFlags, 'encryption-provider-config': root + CONFIG });
  assert.equal(after.mustAgree, before.mustAgree);
  const { text } = stepsOf({ ...PLAN, distribution: 'k3s' }).at(-1);
  assert.equal(text.match(/\w+ secrets-encryption/g), ['Leave secrets-encryption']);
});

test("the unit is not installed on a node whose libccid fails its check, and a vendor's module needs none", async () => {
  const UNIT = '/etc/systemd/system/hsm-secrets-kms.service';
  const usb = { vendorId: '1209', productId: '0001' };
  for (const [spec, code, first] of [
    [{ discovery: { slots: true } }, 1, 'hsm-secrets libccid'],
    [{ discovery: { usb } }, 1, 'hsm-secrets libccid --own-pcscd --usb=1209:0001'],
    [{ discovery: { usb }, pkcs11: { libraryPath: '/opt/vendor.so' } }, 0, 'systemctl daemon-reload'],
  ]) {
    const ran = await prepared({ spec }, { [`${dirname(UNIT)}/k3s.service`]: '' }, 'plugin', {
      systemctl: 0,
      'hsm-secrets': 1,
    });
    assert.equal([ran.code, ran.output.split('\n')[0], ran.read(UNIT) !== undefined], [code, first, code === 0]);
  }
});

test('a static Pod with a private image is not installed until the kubelet has a credential for its registry', async () => {
  const plan = { image: 'registry.example.com/team/hsm-secrets:1', privateImage: true };
  const auths = (registry) => JSON.stringify({ auths: { [registry]: { auth: 'YTpi' } } });
  for (const [files, code] of [
    [{}, 1],
    [{ '/var/lib/kubelet/config.json': auths('other.example.com') }, 1],
    [{ '/var/lib/kubelet/config.json': auths('registry.example.com/team/hsm-secrets') }, 0],
    [{ '/root/.docker/config.json': auths('registry.example.com') }, 0],
  ]) {
    const ran = await prepared(plan, { [MANIFEST]: '', ...files }, 'plugin');
    assert.equal([ran.code, ran.read(`${dirname(MANIFEST)}/hsm-secrets-kms.yaml`) !== undefined], [code, code === 0]);
  }
});

test('the pull credential is the one that a kubelet would try first', () => {
  for (const [image, repository, keys, chosen] of [
    ['r.io/a/b:1', 'r.io/a/b', ['r.io', 'r.io/a', 'r.io/c'], 'r.io/a'],
    ['r.io/a/b:1@sha256:00', 'r.io/a/b', ['https://r.io/v2/', 'other.io'], 'https://r.io/v2/'],
    ['r.io:5000/b', 'r.io:5000/b', ['r.io', 'http://r.io:5000/'], 'http://r.io:5000/'],
    ['eu.r.io/b:1', 'eu.r.io/b', ['*.io', '*.r.io'], '*.r.io'],
    ['localhost/b:1', 'localhost/b', ['', 'https://index.docker.io/v1/'], undefined],
    ['a/b:1', 'docker.io/a/b', ['r.io', 'https://index.docker.io/v1/'], 'https://index.docker.io/v1/'],
    ['b', 'docker.io/library/b', ['index.docker.io', 'docker.io'], 'docker.io'],
  ]) {
    assert.is(repositoryOf(image), repository);
    const configs = keys.map((key) => ({ [key]: { username: key } }));
    assert.is(credentialFor(repository, configs)?.username, chosen);
  }
});

test("the plugin takes the static Pod's arguments, and an HSMDevice's text stays text", async () => {
  const node = await Node.create();
  await node.addKey(1);
  const spec = {
    discovery: { slots: true },
    pkcs11: { libraryPath: node.token.source.library, tokenLabel: 'test' },
    agent: { env: { A: '$(B) 100%\n"' }, mounts: [{ mountPath: '/etc/vendor', secret: 'client' }] },
  };
  const plan = { dir: node.dir, pinFile: node.pinFile, spec };
  const { containers, volumes } = staticPodOf(plan, 'a').spec;
  assert.equal(containers[0].env, [{ name: 'A', value: '$$(B) 100%\n"' }]);
  assert.equal(volumes.at(-1).hostPath, { path: join(dirname(node.pinFile), 'module-0') });
  assert.match(unitOf(plan), String.raw`Environment="A=$(B) 100%%\n\""`);
  try {
    node.args = containers[0].args.slice(1);
    await node.start();
    await node.serves(1);

    const discovery = { usb: [{ vendorId: '0x20A0', productId: '', serialNumber: 'a:b' }], autoDiscovery: true };
    node.args = staticPodOf({ ...plan, spec: { discovery } }, 'a').spec.containers[0].args.slice(1);
    assert.equal(node.args.slice(2), ['--usb=0x20A0::a:b', '--auto-discovery']);
    node.args.push(`--host-dev=${node.root}/none`);
    await node.restart();
    await node.waits(1, 'ModuleFailed', "needs the node's /dev");
  } finally {
    await node.stop();
  }
});

test('it refuses a PIN file that the API server would mount, and a Pod with no image', async () => {
  const hsm = plugin(['--module', 'opensc-pkcs11.so', 'encryption', 'setup'], {});
  await hsm.refused(`--node-pin-file ${DIR}/pin`, 1, 'the API server mounts');
  await hsm.refused('--node-pin-file /etc/pin', 1, 'needs a folder of its own');
  await hsm.refused('kubeadm', 1, 'give --image');
  assert.match((await hsm('k3s')).output, 'systemctl enable --now hsm-secrets-kms');
});

test.run();
