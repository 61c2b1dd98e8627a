import { type ClusterEncryption, CONTROL_PLANE_LABEL } from '../../../api/kinds/cluster-encryption.ts';
import type { Manifest } from '../../../api/kube/object.ts';
import { DAEMON_SETS, SECRETS } from '../../../api/kube/resource.ts';
import { APP_NAME, DEFAULT_ENCRYPTION_DIR } from '../../../api/names.ts';
import {
  CONFIG_KEY,
  CONFIG_SECRET,
  ENCRYPTION_AGENT,
  ENCRYPTION_LABEL,
  sealedName,
  STATE_SECRET,
} from '../../../api/wire/encryption.ts';
import type { AgentInstall } from '../../runtime/install.ts';
import type { NamedChild } from '../../runtime/named-children.ts';
import type { Plan } from './plan.ts';

export const CHILDREN: NamedChild[] = [
  { resource: SECRETS, nameOf: () => CONFIG_SECRET },
  { resource: DAEMON_SETS, nameOf: () => ENCRYPTION_AGENT },
];

const LABELS = { 'app.kubernetes.io/name': APP_NAME, 'app.kubernetes.io/component': 'encryption' };

/** It has no owner, since it remembers the members. */
export const stateSecretOf = (namespace: string): Manifest => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: STATE_SECRET, namespace, labels: { ...LABELS, [ENCRYPTION_LABEL]: 'state.v1' } },
});

/** Nothing, until there is a key. */
export function configSecretOf({ config, sealed }: Plan, namespace: string): Manifest | undefined {
  const envelopes = [...sealed].toSorted(([a], [b]) => a - b).map(([id, envelope]) => [sealedName(id), envelope]);
  const entries = [...(config ? [[CONFIG_KEY, config.bytes.toString('base64')]] : []), ...envelopes];
  if (entries.length === 0) return undefined;
  const metadata = { name: CONFIG_SECRET, namespace, labels: LABELS };
  return { apiVersion: 'v1', kind: 'Secret', metadata, data: Object.fromEntries(entries) };
}

export function agentsOf({ spec }: ClusterEncryption, install: AgentInstall): Manifest {
  const { image, imagePullPolicy, imagePullSecrets, operator } = install;
  const dir = spec.directory ?? DEFAULT_ENCRYPTION_DIR;
  const container = {
    name: 'agent',
    image,
    imagePullPolicy,
    command: ['hsm-secrets'],
    args: ['encryption-agent', `--dir=${dir}`, `--namespace=${operator.namespace}`],
    env: [{ name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }],
    resources: { requests: { cpu: '10m', memory: '96Mi' } },
    securityContext: {
      runAsUser: 0,
      readOnlyRootFilesystem: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      // The kubelet never relabels a hostPath, and SELinux keeps an ordinary container out of the node's /var/lib.
      seLinuxOptions: { type: 'spc_t' },
    },
    volumeMounts: [{ name: 'encryption', mountPath: dir }],
  };
  // The label's value differs between distributions.
  const labelled = { nodeSelectorTerms: [{ matchExpressions: [{ key: CONTROL_PLANE_LABEL, operator: 'Exists' }] }] };
  const pod = {
    serviceAccountName: ENCRYPTION_AGENT,
    // It asks the API server of its own node, on loopback.
    hostNetwork: true,
    nodeSelector: { 'kubernetes.io/os': 'linux', ...spec.nodeSelector },
    affinity: spec.nodeSelector
      ? undefined
      : { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: labelled } },
    tolerations: [{ operator: 'Exists' }],
    imagePullSecrets,
    containers: [container],
    volumes: [{ name: 'encryption', hostPath: { path: dir, type: 'DirectoryOrCreate' } }],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name: ENCRYPTION_AGENT, namespace: operator.namespace, labels: LABELS },
    spec: { selector: { matchLabels: LABELS }, template: { metadata: { labels: LABELS }, spec: pod } },
  };
}
