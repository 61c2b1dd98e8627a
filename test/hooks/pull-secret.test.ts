import * as assert from 'uvu/assert';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { childrenOf } from '../../hooks/controllers/hsmdevice/children.ts';
import { ownImage } from '../../hooks/controllers/hsmdevice/image.ts';
import { fetchRegistryLogins } from '../../hooks/controllers/hsmdevice/pull-secret.ts';
import { suite } from '../suite.ts';
import { device } from './objects.ts';

const test = suite("the agents' pull secrets");
const operator = { namespace: 'hsm', name: 'hsm-secrets' };
const imagePullSecrets = [{ name: 'registry' }];
const loginsFrom = (secret, image = 'one.example/hsm') =>
  fetchRegistryLogins({ get: async () => secret }, { image, imagePullSecrets, operator });
const secretOf = (text, type = 'kubernetes.io/dockerconfigjson') => ({
  type,
  data: { '.dockerconfigjson': btoa(text) },
});

test('a login is copied exactly when the kubelet would try it for the image', async () => {
  for (const [image, tried, untried] of [
    [
      'eu.one.example/team/hsm:1',
      [
        'eu.one.example',
        'https://eu.one.example/v2/',
        'eu.one.example/team',
        'http://eu.one.example/v1/team/hsm',
        '*.one.example',
      ],
      [
        'one.example',
        '*.example',
        'eu.one.example:5000',
        'eu.one.example/other',
        'https://index.docker.io/v1/',
        '',
        '**',
      ],
    ],
    [
      'one.example:5000/hsm@sha256:00',
      ['one.example:5000', '*.example:5000'],
      ['one.example', 'one.*', 'one.example:500'],
    ],
    ['team/hsm:1', ['https://index.docker.io/v1/', 'docker.io', 'docker.io/team'], ['team', 'docker.io/other']],
  ]) {
    const auths = Object.fromEntries([...tried, ...untried].map((registry) => [registry, { auth: registry }]));
    assert.equal(Object.keys(await loginsFrom(secretOf(JSON.stringify({ auths })), image)), tried);
  }
});

test('a Secret that is missing, malformed or of another type gives no login', async () => {
  const text = JSON.stringify({ auths: { 'one.example': {} } });
  assert.equal(await loginsFrom(secretOf(text)), { 'one.example': {} });
  for (const secret of [undefined, secretOf('{'), secretOf('{}'), secretOf(text, 'kubernetes.io/dockercfg')])
    assert.equal(await loginsFrom(secret), {});
});

test("there is a copy only outside the operator's namespace, and only if the operator has a pull secret", () => {
  function namesFor(key, more) {
    const pico = device(key, {});
    const children = childrenOf(pico, settingsOf(pico.spec), { image: 'hsm', operator, ...more });
    const named = children.find(({ kind }) => kind === 'DaemonSet').spec.template.spec.imagePullSecrets ?? [];
    return [
      children.filter(({ kind }) => kind === 'Secret').map(({ metadata }) => metadata.name),
      named.map(({ name }) => name),
    ];
  }
  assert.equal(namesFor('rack/pico', { imagePullSecrets }), [['pico-hsm-pull'], ['pico-hsm-pull', 'registry']]);
  assert.equal(namesFor('hsm/pico', { imagePullSecrets }), [[], ['registry']]);
  assert.equal(namesFor('rack/pico', {}), [[], []]);
});

test("the Secret that OpenShift gives the operator's own account is not passed on", async () => {
  const spec = {
    containers: [{ name: 'hooks', image: 'hsm' }],
    imagePullSecrets: [{ name: 'hsm-secrets-dockercfg-x7k2p' }],
  };
  assert.is((await ownImage({ request: async () => ({ spec }) }, operator)).imagePullSecrets, undefined);
});

test.run();
