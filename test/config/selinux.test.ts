// A MODEL of container-selinux: a container is container_t unless it is privileged or asks for a type. The kubelet does
// not relabel a hostPath, and of the two types only spc_t may use what the node has in /var/lib, /run and /dev.
import * as assert from 'uvu/assert';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { staticPodOf } from '../../cli/encryption/plugin-runners.ts';
import { agentsOf } from '../../hooks/controllers/clusterencryption/children.ts';
import { agentPodOf } from '../../hooks/controllers/hsmdevice/agent-pod.ts';
import { suite } from '../suite.ts';

const test = suite('under SELinux');
const INSTALL = { image: 'a', operator: { namespace: 'a', name: 'b' } };
const spec = { deviceType: 'PicoHSM', pkcs11: { nodePinFile: '/var/lib/hsm-secrets/token/pin' } };

const typeOf = (pod, { securityContext }) =>
  securityContext.privileged
    ? 'spc_t'
    : ((securityContext.seLinuxOptions ?? pod.securityContext?.seLinuxOptions)?.type ?? 'container_t');

for (const [name, { spec: pod }] of Object.entries({
  'the agent': agentPodOf({ metadata: INSTALL.operator, spec }, settingsOf(spec), INSTALL),
  'the encryption agent': agentsOf({ spec: {} }, INSTALL).spec.template,
  'the KMS plugin': staticPodOf(
    { dir: '/var/lib/hsm-secrets/encryption', pinFile: spec.pkcs11.nodePinFile, spec },
    'a',
  ),
})) {
  test(`${name} may use its hostPath volumes`, () => {
    assert.ok(pod.volumes.some(({ hostPath }) => hostPath));
    assert.equal(
      pod.containers.map((container) => typeOf(pod, container)),
      ['spc_t'],
    );
  });
}

test.run();
