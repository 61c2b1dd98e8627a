import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import type { Manifest } from '../../../api/kube/object.ts';
import {
  DAEMON_SETS,
  HSM_DEVICES,
  HSM_POOLS,
  type Resource,
  ROLE_BINDINGS,
  ROLES,
  SECRETS,
  SERVICE_ACCOUNTS,
} from '../../../api/kube/resource.ts';
import {
  agentAccountName,
  ANNOTATION,
  appLabels,
  daemonSetName,
  GROUP,
  poolName,
  stateSecretName,
} from '../../../api/names.ts';
import type { AgentSettings } from '../../../api/wire/agent-settings.ts';
import { ownerOf } from '../../runtime/children.ts';
import type { NamedChild } from '../../runtime/named-children.ts';
import type { AgentInstall } from '../../runtime/install.ts';
import { agentPodOf } from './agent-pod.ts';
import { needsPullSecret, PULL_SECRET, pullSecretOf, type RegistryLogins } from './pull-secret.ts';

export const CHILDREN: NamedChild[] = [
  PULL_SECRET,
  { resource: SERVICE_ACCOUNTS, nameOf: agentAccountName },
  { resource: ROLES, nameOf: agentAccountName },
  { resource: ROLE_BINDINGS, nameOf: agentAccountName },
  { resource: DAEMON_SETS, nameOf: daemonSetName },
  { resource: HSM_POOLS, nameOf: poolName },
];

export const namedChildrenOf = (device: HSMDevice, install: AgentInstall): NamedChild[] =>
  CHILDREN.filter((child) => child !== PULL_SECRET || needsPullSecret(device, install));

function rulesOf(device: string, { pinSecret }: AgentSettings): object[] {
  const read = ['get', 'list', 'watch'];
  return [
    ...(pinSecret ? [{ apiGroups: [''], resources: ['secrets'], resourceNames: [pinSecret.name], verbs: read }] : []),
    { apiGroups: [''], resources: ['secrets'], resourceNames: [stateSecretName(device)], verbs: [...read, 'patch'] },
    { apiGroups: [GROUP], resources: ['hsmpools'], resourceNames: [poolName(device)], verbs: ['get'] },
    // RBAC cannot name "its own Pod". The admission policy hsm-secrets-agent-report does.
    { apiGroups: [''], resources: ['pods'], verbs: [...read, 'patch'] },
    // OpenShift admits a privileged Pod only if its account has this.
    {
      apiGroups: ['security.openshift.io'],
      resources: ['securitycontextconstraints'],
      resourceNames: ['privileged'],
      verbs: ['use'],
    },
  ];
}

export function childrenOf(
  device: HSMDevice,
  settings: AgentSettings,
  install: AgentInstall,
  logins: RegistryLogins = {},
): Manifest[] {
  const { name, namespace } = device.metadata;
  const account = agentAccountName(name);
  // The operator's own names stay, for a Secret of such a name that someone has put in this namespace.
  const imagePullSecrets = needsPullSecret(device, install)
    ? [{ name: PULL_SECRET.nameOf(name) }, ...(install.imagePullSecrets ?? [])]
    : install.imagePullSecrets;
  const bodies = new Map<Resource, object>([
    [SECRETS, pullSecretOf(logins)],
    [ROLES, { rules: rulesOf(name, settings) }],
    [
      ROLE_BINDINGS,
      {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: account },
        subjects: [{ kind: 'ServiceAccount', name: account, namespace }],
      },
    ],
    [
      DAEMON_SETS,
      {
        spec: {
          selector: { matchLabels: appLabels('discovery', name) },
          // One node at a time, so that a pool of three keeps its majority.
          updateStrategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 1 } },
          template: agentPodOf(device, settings, { ...install, imagePullSecrets }),
        },
      },
    ],
    [HSM_POOLS, { spec: {} }],
  ]);
  return namedChildrenOf(device, install).map(({ resource, nameOf }) => ({
    apiVersion: resource.apiVersion,
    kind: resource.kind,
    metadata: {
      name: nameOf(name),
      namespace,
      labels: appLabels(resource === HSM_POOLS ? 'pool' : 'discovery', name),
      annotations: { [ANNOTATION.owner]: ownerOf(HSM_DEVICES, device) },
    },
    ...bodies.get(resource),
  }));
}
