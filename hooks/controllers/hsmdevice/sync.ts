import { attempt, Fault } from '../../../api/fault.ts';
import type { HSMDevice, HSMDeviceStatus } from '../../../api/kinds/hsm-device.ts';
import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import type { KubeObject, Manifest } from '../../../api/kube/object.ts';
import { HSM_DEVICES, HSM_POOLS, SECRETS } from '../../../api/kube/resource.ts';
import { appLabels, poolName, stateSecretName } from '../../../api/names.ts';
import { settingsOf } from '../../../api/wire/agent-settings.ts';
import { flawOf } from '../../../platform/recipients.ts';
import { echoOf, findChild, stamped } from '../../runtime/children.ts';
import { failing, readiness, recheckFor, type Verdict } from '../../runtime/conditions.ts';
import type { Decision, Effect } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { adoptionsOf, beingWritten, conflictIn, unwrittenOf } from '../../runtime/named-children.ts';
import type { AgentInstall } from '../../runtime/install.ts';
import { CHILDREN, childrenOf } from './children.ts';
import type { RegistryLogins } from './pull-secret.ts';

/** No watch reports that the state Secret was deleted, or that a pull secret has changed. */
const RECHECK_SECONDS = 60;

export interface DeviceInputs {
  device: HSMDevice;
  children: KubeObject[];
  occupants: KubeObject[];
  hasStateSecret: boolean;
  namespaces: string[];
  install: AgentInstall;
  logins?: RegistryLogins;
  digest: Digest;
  now: Date;
}

/** It has no owner, because the SO-PIN in it must outlive the HSMDevice. */
function stateSecretOf({ metadata: { name, namespace } }: HSMDevice): Effect {
  const metadata = { name: stateSecretName(name), namespace, labels: appLabels('pool', name) };
  return { effect: 'create', resource: SECRETS, manifest: { apiVersion: 'v1', kind: 'Secret', metadata } };
}

function wantedChildren({ device, occupants, install, logins, digest }: DeviceInputs): Manifest[] | Fault {
  return (
    conflictIn(occupants, HSM_DEVICES, device) ??
    attempt(() => childrenOf(device, settingsOf(device.spec), install, logins).map((child) => stamped(child, digest)))
  );
}

/** The API server cannot check a key's checksum. */
function badRecipientOf({ spec: { recoveryRecipients = [] } }: HSMDevice): Verdict | undefined {
  const flaws = recoveryRecipients.map(flawOf);
  const at = flaws.findIndex(Boolean);
  return at < 0 ? undefined : failing(new Fault('InvalidInput', `spec.recoveryRecipients[${at}] ${flaws[at]}`));
}

function verdictOf({ device, children }: DeviceInputs, wanted: Manifest[]): Verdict {
  const pool = findChild(children, { kind: HSM_POOLS.kind, metadata: { name: poolName(device.metadata.name) } });
  const ready = readyOf(HSMPool.safeParse(pool).data?.status);
  const mirrored = ready && { status: ready.status, reason: ready.reason, message: ready.message };
  const badRecipient = ready?.status === 'False' ? undefined : badRecipientOf(device);
  return badRecipient ?? unwrittenOf(wanted, children) ?? mirrored ?? beingWritten("the pool's status");
}

export function syncDevice(inputs: DeviceInputs): Decision<HSMDeviceStatus> {
  const { device, children, namespaces, now } = inputs;
  const statusOf = (verdict: Verdict): HSMDeviceStatus => ({
    conditions: readiness(device, verdict, now),
  });
  if (!namespaces.includes(device.metadata.namespace)) {
    const message = `an HSMDevice starts privileged Pods, so it works only in ${namespaces.join(', ')}; move it there, or list its namespace in the operator's --device-namespaces`;
    return { status: statusOf(failing(new Fault('NamespaceNotAllowed', message))) };
  }
  const wanted = wantedChildren(inputs);
  // A mistake in the manifest leaves the running agents alone.
  if (wanted instanceof Fault) {
    return {
      status: statusOf(failing(wanted)),
      kept: children.map(echoOf),
      recheckSeconds: recheckFor(wanted, device, now),
    };
  }
  const adoptions = adoptionsOf(inputs.occupants, CHILDREN, HSM_DEVICES, device);
  if (adoptions.length > 0) return { leave: true, effects: adoptions };
  const effects = inputs.hasStateSecret ? [] : [stateSecretOf(device)];
  return { status: statusOf(verdictOf(inputs, wanted)), children: wanted, effects, recheckSeconds: RECHECK_SECONDS };
}
