import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { staticPodOf, unitOf } from '../../cli/encryption/plugin-runners.ts';
import { stepsOf } from '../../cli/encryption/steps.ts';
import { Node } from '../agent/kms-plugin/node.ts';
import { execute, plugin } from '../command.ts';
import { scratch, suite } from '../suite.ts';

const test = suite('kubectl hsm encryption setup');
const [DIR, PIN_FILE] = ['/var/lib/hsm-secrets/encryption', '/var/lib/hsm-secrets/token/pin'];
const CONFIG = `${DIR}/config.yaml`;
const MANIFEST = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const PLAN = { dir: DIR, pinFile: PIN_FILE, spec: {}, distribution: 'kubeadm', device: { namespace: 'a', name: 'b' } };

/** Runs the step that makes a node's files, on a scratch folder that stands for the node's root. */
async function prepared(plan, files = {}) {
  const root = scratch();
  const rooted = (text) => text.replaceAll(/\/(etc|var\/lib)\//g, `${root}$&`);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(root + path), { recursive: true });
    writeFileSync(root + path, rooted(content));
  }
  const { shell } = stepsOf({ ...PLAN, ...plan }).find(({ name }) => name === 'files');
  const { code, errors } = await execute('sh', ['-c', rooted(shell)]);
  const read = (path) => (existsSync(root + path) ? readFileSync(root + path, 'utf8') : undefined);
  return { code, errors, read, mode: (path) => (statSync(root + path).mode & 0o777).toString(8) };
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
