import { dirname } from 'node:path';
import { isOpenSc } from '../../agent/entry/usb.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { configPath, keysFolder, socketsFolder } from '../../api/wire/kms-node.ts';
import { quoted } from '../../platform/shell.ts';
import { yamlOf } from '../yaml.ts';
import { moduleFilesOf, type NodePlan, PLUGIN_NAME, staticPodOf, unitOf, usbFlagOf } from './plugin-runners.ts';
import { repositoryOf } from './pull-credential.ts';

export interface SetupPlan extends NodePlan {
  distribution: 'kubeadm' | 'k3s';
  /** The static Pod's image. Without one, the plugin is a systemd unit. */
  image: string | undefined;
  /** The agents pull that image with a Secret. */
  privateImage: boolean;
  /** Nothing, where there is no cluster to ask. */
  device: ObjectName | undefined;
  /** The cluster has a ClusterEncryption, so stored data may need keys. */
  encrypted: boolean;
}

export interface Step {
  name: 'device' | 'files' | 'registry' | 'plugin' | 'server' | 'kubeadm';
  text: string;
  /** Commands, which may be run again. */
  shell?: string;
  /** A file's content, or a part of it. */
  yaml?: string;
}

const KUBELET_CREDENTIALS = '/var/lib/kubelet/config.json';
/** The kubelet reads only the first of its credential files that exists. */
const LATER_CREDENTIALS = ['/config.json', '/root/.docker/config.json', '/.docker/config.json'];

const IDENTITY_CONFIG = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'EncryptionConfiguration',
  resources: [{ resources: ['secrets'], providers: [{ identity: {} }] }],
};

/** The kubelet and k3s skip a file whose name starts with a dot, so they never read half of one. */
function writing(path: string, content: string): string {
  const partial = quoted(`${dirname(path)}/.${PLUGIN_NAME}.partial`);
  return `cat >${partial} <<'END'\n${content}END\nmv ${partial} ${quoted(path)}`;
}

/** It stops at the first failure, and leaves a shell that it is pasted into as it was. */
const script = (...lines: string[]): string => ['(', 'set -eu', 'umask 077', ...lines, ')'].join('\n');

function deviceStep({ device, pinFile, spec }: SetupPlan): Step[] {
  if (spec.pkcs11?.nodePinFile === pinFile && device) return [];
  const patch = JSON.stringify({ spec: { pkcs11: { nodePinFile: pinFile } } });
  const why = "Its agents then share the tokens with the plugin, and keep the node's PIN file. They restart for it.";
  if (!device)
    return [
      { name: 'device', text: `Once the cluster runs, set pkcs11.nodePinFile to ${pinFile} in the HSMDevice. ${why}` },
    ];
  const shell = `kubectl -n ${quoted(device.namespace)} patch hsmdevice ${quoted(device.name)} --type merge -p ${quoted(patch)}`;
  return [
    { name: 'device', text: `Once, from anywhere. If the HSMDevice is in Git, make the change there. ${why}`, shell },
  ];
}

/** A server that is given an identity-only file in place of the one that it has can read none of its Secrets. */
function firstConfig({ dir, distribution, encrypted }: SetupPlan): string[] {
  const config = quoted(configPath(dir));
  if (encrypted) {
    const advice =
      'This cluster has a ClusterEncryption: copy config.yaml, keys and kept from another control-plane node.';
    return [`[ -s ${config} ] || { echo '${advice}' >&2; exit 1; }`];
  }
  const sources =
    distribution === 'k3s'
      ? '/etc/rancher/k3s/config.yaml /etc/rancher/k3s/config.yaml.d/* /etc/systemd/system/k3s.service'
      : '/etc/kubernetes/manifests/kube-apiserver.yaml';
  const ownFile = '/var/lib/rancher/k3s/server/cred/encryption-config.json';
  // With quotes and list marks gone, the flag's value is the next word, in YAML and in a unit alike.
  const words = String.raw`sed '/^[[:space:]]*#/d' | tr -s "=,[]\"'\\\\[:space:]" '\n' | grep -vx -- -`;
  const advice = `copy the present EncryptionConfiguration to ${configPath(dir)}, then run this again`;
  return [
    `if [ ! -s ${config} ]; then`,
    `used=$(for file in ${sources}; do cat "$file" 2>/dev/null || true; echo; done |`,
    `  ${words} | sed -n '/^-*encryption-provider-config$/{n;p;}' | tail -n 1)`,
    ...(distribution === 'k3s' ? [`[ -n "$used" ] || [ ! -e ${ownFile} ] || used=${ownFile}`] : []),
    'if [ -n "$used" ]; then',
    `cp "$used" ${config} || { echo ${quoted(advice)} >&2; exit 1; }`,
    'else',
    writing(configPath(dir), yamlOf(IDENTITY_CONFIG)),
    'fi',
    'fi',
  ];
}

function filesStep(plan: SetupPlan): Step {
  const { dir, pinFile, device } = plan;
  const folders = [dir, keysFolder(dir), socketsFolder(dir), dirname(pinFile)].map(quoted).join(' ');
  const text = [
    'On each control-plane node, as root: the folders, the PIN file and a first configuration.',
    'A configuration that the API server already has is copied, and none is replaced.',
    device
      ? `The node's agent fills in the PIN. On a node that has not joined yet, write it into ${pinFile} yourself.`
      : `Then write the PIN into ${pinFile}.`,
    ...(plan.spec.nodeSelector ? ["The HSMDevice's nodeSelector must match each of these nodes."] : []),
    ...moduleFilesOf(plan).flatMap(({ from, hostPath }) =>
      from ? `The plugin cannot read ${from}, so copy its keys as files into ${hostPath}.` : [],
    ),
  ];
  const shell = script(`install -d -m 700 ${folders}`, `touch ${quoted(pinFile)}`, ...firstConfig(plan));
  return { name: 'files', text: text.join(' '), shell };
}

function registryStep({ image, privateImage, device }: SetupPlan): Step[] {
  if (!image || !privateImage || !device) return [];
  const text = [
    `The agents pull ${image} with a Secret, which a static Pod cannot use.`,
    'From Kubernetes 1.35 it may then not run the image, even if that is on the node, so the kubelet needs the credential.',
    `From anywhere, write it to a file. Copy that to ${KUBELET_CREDENTIALS} on each control-plane node, delete your copy, and restart the kubelet.`,
    `The kubelet reads one such file: if the node has that one already, or one of ${LATER_CREDENTIALS.join(', ')}, add the entry there instead.`,
  ];
  const command = `kubectl hsm --device ${quoted(keyOf(device))} encryption pull-credential --image ${quoted(image)}`;
  return [{ name: 'registry', text: text.join(' '), shell: script(`${command} >kubelet-config.json`) }];
}

function staticPodStep(plan: SetupPlan, image: string): Step {
  const [registry = ''] = repositoryOf(image).split('/');
  const advice = `the kubelet has no credential for ${registry}: do the step before this one`;
  const files = [KUBELET_CREDENTIALS, ...LATER_CREDENTIALS].join(' ');
  const shell = script(
    ...(plan.privateImage ? [`grep -qsF ${quoted(registry)} ${files} || { echo ${quoted(advice)} >&2; exit 1; }`] : []),
    writing(`/etc/kubernetes/manifests/${PLUGIN_NAME}.yaml`, yamlOf(staticPodOf(plan, image))),
  );
  const text =
    'On each control-plane node, start the plugin. Its image must stay on the node, and a static Pod cannot use a pull Secret.';
  return { name: 'plugin', text, shell };
}

function unitStep(plan: SetupPlan): Step {
  const { libraryPath, slots, usb } = settingsOf(plan.spec);
  const check = ['hsm-secrets', 'libccid', ...(slots ? [] : ['--own-pcscd', ...usb.map(usbFlagOf)])];
  const text =
    "On the same nodes, install Node.js, this package and the token's module (for USB: opensc, pcscd and libccid, with the node's own pcscd disabled), plug the token in, and start the plugin.";
  const shell = script(
    // While an agent runs, the plugin leaves the token to it. So nothing else would show this before a cold start.
    ...(isOpenSc(libraryPath) ? [check.map(quoted).join(' ')] : []),
    writing(`/etc/systemd/system/${PLUGIN_NAME}.service`, unitOf(plan)),
    'systemctl daemon-reload',
    `systemctl enable --now ${PLUGIN_NAME}`,
  );
  return { name: 'plugin', text, shell };
}

function serverSteps({ dir, distribution }: SetupPlan): Step[] {
  const flags = Object.entries({
    'encryption-provider-config': configPath(dir),
    'encryption-provider-config-automatic-reload': 'true',
  });
  const oneByOne = 'One node at a time, waiting until `kubectl get --raw /readyz` at that node says ok';
  if (distribution === 'k3s') {
    const file = '/etc/rancher/k3s/config.yaml.d/hsm-secrets.yaml';
    const content = yamlOf({ 'kube-apiserver-arg+': flags.map((flag) => flag.join('=')) });
    // k3s lets kube-apiserver-arg override the file that its secrets-encryption names.
    const text = [
      `${oneByOne}. First remove any encryption-provider-config from k3s's own options.`,
      'Leave secrets-encryption as it is, on every server: one with disable-etcd does not start if it differs from the others.',
      'From now on, do not run `k3s secrets-encrypt`.',
    ].join(' ');
    const ready = `test -s ${quoted(configPath(dir))}`;
    const shell = script(ready, `mkdir -p ${dirname(file)}`, writing(file, content), 'systemctl restart k3s');
    return [{ name: 'server', text, shell }];
  }
  const apiServer = {
    extraArgs: flags.map(([name, value]) => ({ name, value })),
    extraVolumes: [{ name: 'hsm-secrets', hostPath: dir, mountPath: dir, readOnly: true, pathType: 'Directory' }],
  };
  return [
    {
      name: 'kubeadm',
      text: "Once every node has its files, merge this into kubeadm's ClusterConfiguration (v1beta4), in place of any flags of the same names, so that upgrades keep it: `kubectl -n kube-system edit configmap kubeadm-config`. A new cluster takes it in `kubeadm init --config`, and needs no more.",
      yaml: yamlOf({ apiServer }),
    },
    {
      name: 'server',
      text: `${oneByOne}: have kubeadm write the API server's manifest again. Give it any --patches that the node was made with.`,
      shell: script(
        `test -s ${quoted(configPath(dir))}`,
        'kubeadm upgrade node phase control-plane --etcd-upgrade=false --certificate-renewal=false',
      ),
    },
  ];
}

/** In an order that is safe to stop anywhere: an API server is pointed at the folder last. */
export const stepsOf = (plan: SetupPlan): Step[] => [
  ...deviceStep(plan),
  filesStep(plan),
  ...registryStep(plan),
  plan.image ? staticPodStep(plan, plan.image) : unitStep(plan),
  ...serverSteps(plan),
];

const wrapped = (text: string): string => text.replaceAll(/\s*(\S.{0,99}|\S+)(?:\s+|$)/g, '# $1\n');

export function textOf(steps: Step[]): string {
  const parts = steps.map(({ text, shell, yaml }, at) =>
    `${wrapped(`${at + 1}. ${text}`)}${shell ?? yaml ?? ''}`.trimEnd(),
  );
  const last = 'Then create the ClusterEncryption. Before its type is kms, give the HSMDevice recoveryRecipients.';
  return [...parts, wrapped(last).trimEnd()].join('\n\n');
}
