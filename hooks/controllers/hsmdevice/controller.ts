import { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { KubeObject } from '../../../api/kube/object.ts';
import { HSM_DEVICES, SECRETS } from '../../../api/kube/resource.ts';
import { stateSecretName } from '../../../api/names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { Controller } from '../../runtime/controller.ts';
import { occupantsOf } from '../../runtime/named-children.ts';
import { CHILDREN, namedChildrenOf } from './children.ts';
import { fetchRegistryLogins, needsPullSecret } from './pull-secret.ts';
import { type DeviceInputs, syncDevice } from './sync.ts';

type Setup = Pick<DeviceInputs, 'namespaces' | 'install' | 'digest'>;

export function deviceController(kube: Pick<Kube, 'get'>, setup: Setup): Controller<HSMDevice, DeviceInputs> {
  return {
    name: 'hsmdevice',
    resource: HSM_DEVICES,
    schema: HSMDevice,
    childKinds: CHILDREN.map(({ resource }) => resource),
    decide: syncDevice,
    async fetch(device, children, now) {
      const { namespace, name } = device.metadata;
      const [state, occupants = [], logins] = setup.namespaces.includes(namespace)
        ? await Promise.all([
            kube.get(SECRETS, { namespace, name: stateSecretName(name) }, KubeObject),
            occupantsOf(kube, device, namedChildrenOf(device, setup.install), children),
            needsPullSecret(device, setup.install) ? fetchRegistryLogins(kube, setup.install) : undefined,
          ])
        : [];
      return { ...setup, device, children, occupants, logins, hasStateSecret: state !== undefined, now };
    },
  };
}
