import { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { KubeObject } from '../../../api/kube/object.ts';
import { HSM_DEVICES, SECRETS } from '../../../api/kube/resource.ts';
import { stateSecretName } from '../../../api/names.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { occupantsOf } from '../../runtime/named-children.ts';
import { CHILDREN, namedChildrenOf } from './children.ts';
import { fetchRegistryLogins, needsPullSecret } from './pull-secret.ts';
import { type DeviceInputs, syncDevice } from './sync.ts';

export function deviceController({ kube, pools, install, digest }: Dependencies): Controller<HSMDevice, DeviceInputs> {
  const { namespaces } = pools;
  return {
    name: 'hsmdevice',
    resource: HSM_DEVICES,
    schema: HSMDevice,
    childKinds: CHILDREN.map(({ resource }) => resource),
    parents: pools.devices,
    decide: syncDevice,
    async fetch(device, children, now) {
      const { namespace, name } = device.metadata;
      const [state, occupants = [], logins] = namespaces.includes(namespace)
        ? await Promise.all([
            kube.get(SECRETS, { namespace, name: stateSecretName(name) }, KubeObject),
            occupantsOf(kube, device, namedChildrenOf(device, install), children),
            needsPullSecret(device, install) ? fetchRegistryLogins(kube, install) : undefined,
          ])
        : [];
      return {
        namespaces,
        install,
        digest,
        device,
        children,
        occupants,
        logins,
        hasStateSecret: state !== undefined,
        now,
      };
    },
  };
}
