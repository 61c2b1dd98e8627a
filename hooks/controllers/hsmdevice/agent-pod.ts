import { basename, dirname } from 'node:path';
import { CONTROL_PLANE_LABEL } from '../../../api/kinds/cluster-encryption.ts';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import {
  AGENT_METRICS_PORT,
  AGENT_PORT,
  agentAccountName,
  appLabels,
  keyOf,
  poolAudience,
  RECORDS_DIR,
} from '../../../api/names.ts';
import { sortedEntries } from '../../../api/secret.ts';
import type { AgentSettings } from '../../../api/wire/agent-settings.ts';
import type { AgentInstall } from '../../runtime/install.ts';

export interface Mount {
  name: string;
  mountPath: string;
  source: object;
  /** The agent's flag for this path. */
  flag?: string;
}

export const USB_MOUNTS: Mount[] = [
  // Mounted over the container's own /dev, it would hide /dev/termination-log.
  { name: 'host-dev', mountPath: '/host/dev', source: { hostPath: { path: '/dev' } }, flag: 'host-dev' },
  { name: 'usb-nodes', mountPath: '/dev/bus/usb', source: { emptyDir: {} }, flag: 'usb-nodes' },
  { name: 'pcscd', mountPath: '/run/pcscd', source: { emptyDir: {} }, flag: 'pcscd-run' },
  {
    name: 'claims',
    mountPath: '/run/hsm-secrets',
    source: { hostPath: { path: '/run/hsm-secrets', type: 'DirectoryOrCreate' } },
    flag: 'claim-folder',
  },
];

export const RECORDS_MOUNT: Mount = {
  name: 'records',
  mountPath: RECORDS_DIR,
  source: { hostPath: { path: RECORDS_DIR, type: 'DirectoryOrCreate' } },
};

/** Otherwise V8's young generation grows to over 30 MiB, and glibc keeps a heap for each thread and large freed blocks. */
const SMALL_HEAP = { NODE_OPTIONS: '--max-semi-space-size=2', MALLOC_ARENA_MAX: '1', MALLOC_MMAP_THRESHOLD_: '131072' };
const PEER_FOLDER = '/var/run/secrets/hsm.j5t.io';
const PLUGIN_FOLDER = '/var/run/kms-plugin';
const fromField = (name: string, fieldPath: string): object => ({ name, valueFrom: { fieldRef: { fieldPath } } });

export function agentPodOf(
  { metadata, spec }: HSMDevice,
  settings: AgentSettings,
  { image, imagePullPolicy, imagePullSecrets, operator }: AgentInstall,
): object {
  const { agent = {}, pkcs11: { nodePinFile } = {} } = spec;
  const pluginFolder = nodePinFile && { hostPath: { path: dirname(nodePinFile), type: 'DirectoryOrCreate' } };
  const peerToken = {
    serviceAccountToken: { audience: poolAudience(metadata), expirationSeconds: 3600, path: 'token' },
  };
  const mounts: Mount[] = [
    { name: 'peer-token', mountPath: PEER_FOLDER, source: { projected: { sources: [peerToken] } } },
    { name: 'tmp', mountPath: '/tmp', source: { emptyDir: {} } },
    ...(settings.slots ? [] : USB_MOUNTS),
    ...(settings.storage ? [RECORDS_MOUNT] : []),
    ...(pluginFolder ? [{ name: 'kms-plugin', mountPath: PLUGIN_FOLDER, source: pluginFolder }] : []),
    ...(agent.mounts ?? []).map(({ mountPath, hostPath, secret, configMap }, at) => ({
      name: `module-${at}`,
      mountPath,
      source: hostPath
        ? { hostPath: { path: hostPath } }
        : secret
          ? { secret: { secretName: secret } }
          : { configMap: { name: configMap } },
    })),
  ];
  const taints = ['hsm-node', ...(nodePinFile ? [CONTROL_PLANE_LABEL] : [])];
  const probe = (path: string): object => ({ httpGet: { path, port: AGENT_METRICS_PORT }, timeoutSeconds: 5 });
  const container = {
    name: 'agent',
    image: agent.image ?? image,
    imagePullPolicy,
    command: ['hsm-secrets'],
    args: [
      'agent',
      `--device=${keyOf(metadata)}`,
      `--operator=${keyOf(operator)}`,
      // The kubelet expands $(NAME) in arguments.
      `--settings=${JSON.stringify(settings).replaceAll('$', '\\u0024')}`,
      `--peer-token-file=${PEER_FOLDER}/token`,
      ...mounts.flatMap(({ flag, mountPath }) => (flag ? [`--${flag}=${mountPath}`] : [])),
      ...(nodePinFile ? [`--node-pin-file=${PLUGIN_FOLDER}/${basename(nodePinFile)}`] : []),
    ],
    env: [
      fromField('NODE_NAME', 'spec.nodeName'),
      fromField('POD_NAME', 'metadata.name'),
      fromField('POD_IP', 'status.podIP'),
      // Not a flag, which a vendor's image of an earlier release would stop at.
      ...(settings.storage ? [{ name: 'HSM_RECORDS', value: RECORDS_DIR }] : []),
      ...sortedEntries({ ...SMALL_HEAP, ...agent.env }).map(([name, value]) => ({
        name,
        value: value.replaceAll('$', () => '$$') || undefined,
      })),
    ],
    ports: [
      { name: 'agent', containerPort: AGENT_PORT },
      { name: 'metrics', containerPort: AGENT_METRICS_PORT },
    ],
    // A node with no token is healthy: a restart would not bring one.
    readinessProbe: { ...probe('/readyz'), periodSeconds: 2 },
    livenessProbe: { ...probe('/healthz'), initialDelaySeconds: 30, periodSeconds: 20 },
    resources: agent.resources ?? { requests: { cpu: '20m', memory: '128Mi' }, limits: { memory: '1Gi' } },
    securityContext: { privileged: true, runAsUser: 0, readOnlyRootFilesystem: true },
    volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath })),
  };
  return {
    metadata: { labels: appLabels('discovery', metadata.name) },
    spec: {
      serviceAccountName: agentAccountName(metadata.name),
      nodeSelector: { 'kubernetes.io/os': 'linux', ...spec.nodeSelector },
      tolerations: [
        ...taints.map((key) => ({ key, operator: 'Exists', effect: 'NoSchedule' })),
        ...(agent.tolerations ?? []),
      ],
      imagePullSecrets,
      // Longer than a call's deadline, so that the token is never cut off in the middle of one.
      terminationGracePeriodSeconds: 45,
      containers: [container],
      volumes: mounts.map(({ name, source }) => ({ name, ...source })),
    },
  };
}
