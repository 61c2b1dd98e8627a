// The two ways to run the KMS plugin with no API server. Both find and open tokens as the HSMDevice's agent does.
import { dirname, join } from 'node:path';
import type { HSMDeviceSpec, UsbMatch } from '../../api/kinds/hsm-device.ts';
import { APP_NAME } from '../../api/names.ts';
import { sortedEntries } from '../../api/secret.ts';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { type Mount, RECORDS_MOUNT, USB_MOUNTS } from '../../hooks/entry/devices.ts';

export const PLUGIN_NAME = 'hsm-secrets-kms';
const UNIT_DEV = `/run/${PLUGIN_NAME}/dev`;

export interface NodePlan {
  dir: string;
  pinFile: string;
  spec: HSMDeviceSpec;
}

export const usbFlagOf = ({ vendorId, productId, serialNumber }: UsbMatch): string =>
  `--usb=${vendorId}:${productId}${serialNumber ? `:${serialNumber}` : ''}`;

function argumentsOf({ dir, pinFile, spec }: NodePlan): string[] {
  const { libraryPath, tokenLabel, keyLabel, slots, usb, autoDiscovery, devicePath } = settingsOf(spec);
  const onUsb = [
    ...usb.map(usbFlagOf),
    ...(devicePath ? [`--device-path=${devicePath}`] : []),
    ...(autoDiscovery ? ['--auto-discovery'] : []),
  ];
  return [
    'kms-plugin',
    `--dir=${dir}`,
    `--pin-file=${pinFile}`,
    ...(libraryPath ? [`--module=${libraryPath}`] : []),
    ...(tokenLabel ? [`--token-label=${tokenLabel}`] : []),
    ...(keyLabel ? [`--key-label=${keyLabel}`] : []),
    ...(slots ? ['--slots'] : onUsb),
  ];
}

/** The module's files. Those that the agent gets from the cluster must be copied to the node, at `hostPath`. */
export function moduleFilesOf({ pinFile, spec }: NodePlan): { mountPath: string; hostPath: string; from?: string }[] {
  return (spec.agent?.mounts ?? []).map(({ mountPath, hostPath, secret, configMap }, at) =>
    hostPath
      ? { mountPath, hostPath }
      : {
          mountPath,
          hostPath: join(dirname(pinFile), `module-${at}`),
          from: secret ? `Secret ${secret}` : `ConfigMap ${configMap}`,
        },
  );
}

/** The kubelet expands $(NAME). */
const literal = (text: string): string => text.replaceAll('$', () => '$$');

export function staticPodOf(plan: NodePlan, image: string): object {
  const { dir, pinFile, spec } = plan;
  const folder = (name: string, path: string): Mount => ({
    name,
    mountPath: path,
    source: { hostPath: { path, type: 'DirectoryOrCreate' } },
  });
  const mounts: Mount[] = [
    folder('encryption', dir),
    folder('token', dirname(pinFile)),
    RECORDS_MOUNT,
    { name: 'tmp', mountPath: '/tmp', source: { emptyDir: {} } },
    ...(settingsOf(spec).slots ? [] : USB_MOUNTS),
    ...moduleFilesOf(plan).map(({ mountPath, hostPath: path }, at) => ({
      name: `module-${at}`,
      mountPath,
      source: { hostPath: { path } },
    })),
  ];
  // It has no probe and no memory limit, because a restart loses the keys of a node whose token is away.
  const container = {
    name: 'plugin',
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['hsm-secrets'],
    args: argumentsOf(plan).map(literal),
    env: sortedEntries(spec.agent?.env ?? {}).map(([name, value]) => ({ name, value: literal(value) })),
    resources: { requests: { cpu: '20m', memory: '128Mi' } },
    securityContext: { privileged: true, runAsUser: 0, readOnlyRootFilesystem: true },
    volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath })),
  };
  const labels = { 'app.kubernetes.io/name': APP_NAME, 'app.kubernetes.io/component': 'kms-plugin' };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: PLUGIN_NAME, namespace: 'kube-system', labels },
    spec: {
      // A network plugin needs the API server.
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      priority: 2_000_001_000,
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 45,
      containers: [container],
      volumes: mounts.map(({ name, source }) => ({ name, ...source })),
    },
  };
}

/** One word of a unit, in which % starts a specifier. */
const word = (text: string): string =>
  /^[\w./:=@,+-]+$/.test(text) ? text : JSON.stringify(text).replaceAll('%', '%%');

export function unitOf(plan: NodePlan): string {
  const onUsb = !settingsOf(plan.spec).slots;
  const command = ['/usr/bin/env', 'hsm-secrets', ...argumentsOf(plan), ...(onUsb ? [`--host-dev=${UNIT_DEV}`] : [])];
  const usb = [
    '# Its pcscd sees only the devices that it has taken.',
    `RuntimeDirectory=${PLUGIN_NAME}`,
    `BindPaths=/dev:${UNIT_DEV}:norbind`,
    'TemporaryFileSystem=/dev/bus/usb /run/pcscd',
  ];
  const lines = [
    '[Unit]',
    'Description=hsm-secrets KMS plugin',
    'Before=k3s.service kubelet.service',
    'StartLimitIntervalSec=0',
    '',
    '[Service]',
    `ExecStart=${command.map((each) => word(literal(each))).join(' ')}`,
    ...sortedEntries(plan.spec.agent?.env ?? {}).map(([name, value]) => `Environment=${word(`${name}=${value}`)}`),
    ...moduleFilesOf(plan)
      .filter(({ hostPath, mountPath }) => hostPath !== mountPath)
      .map(({ hostPath, mountPath }) => `BindPaths=${word(hostPath)}:${word(mountPath)}`),
    ...(onUsb ? usb : []),
    'Restart=always',
    'RestartSec=2',
    '# The plugin ends its own children, once no call to a token is under way.',
    'KillMode=mixed',
    'TimeoutStopSec=45',
    'OOMScoreAdjust=-997',
    'LimitCORE=0',
    'UMask=0077',
    '',
    '[Install]',
    'WantedBy=multi-user.target',
  ];
  return `${lines.join('\n')}\n`;
}
