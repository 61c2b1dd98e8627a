import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { NODES } from '../../api/kube/resource.ts';
import { startControlPlane } from '../../dev/control-plane.ts';
import { Credentials } from '../../dev/credentials.ts';
import { kubeconfigPath } from '../../dev/layout.ts';
import { Processes } from '../../dev/processes.ts';
import { programPath } from '../../dev/programs.ts';
import { exchange } from '../../platform/http/client.ts';
import { succeed } from '../command.ts';
import { corednsPath } from '../tools.ts';

/** It exists only in the network namespace that `isolate` makes. */
const ADDRESS = '10.99.0.1';
const POD_RANGE = '10.244.0.0/24';
export const STATIC_PODS = '/etc/kubernetes/manifests';

/** Starts a one-node cluster with containerd, a kubelet, kube-proxy and CoreDNS, and imports the archives in `dir`. */
export async function startNode(dir) {
  const processes = new Processes(dir);
  const pki = new Credentials(dir);
  const write = (name, content) => {
    writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(dir, name);
  };
  for (const folder of ['log', 'cni', 'pki']) mkdirSync(join(dir, folder), { recursive: true });
  mkdirSync(STATIC_PODS, { recursive: true });
  const ca = await pki.pair('ca', 'CN=ca');
  // The local stack's own certificate lacks the names by which Pods know the API server.
  const names = ['kubernetes.default.svc', 'kubernetes.default.svc.cluster.local'];
  await pki.pair('apiserver', 'CN=kube-apiserver', ca, [ADDRESS, '10.96.0.1', ...names]);
  const cluster = await startControlPlane(dir, processes, ADDRESS, {
    'endpoint-reconciler-type': 'lease',
    'authorization-mode': 'Node,RBAC',
    'kubelet-client-certificate': pki.path('admin.crt'),
    'kubelet-client-key': pki.path('admin.key'),
    'kubelet-certificate-authority': pki.path('ca.crt'),
    'kubelet-preferred-address-types': 'InternalIP',
  });
  cluster.startControllers();
  await pki.pair('kubelet', 'O=system:nodes, CN=system:node:node-1', ca, [ADDRESS]);

  const ipam = { type: 'host-local', subnet: POD_RANGE, dataDir: '/run/cni-ipam' };
  write('cni/pods.conflist', {
    cniVersion: '1.0.0',
    name: 'pods',
    plugins: [{ type: 'bridge', bridge: 'cni0', isDefaultGateway: true, hairpinMode: true, ipam }],
  });
  const containerd = `version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "localhost/tools:test"
    restrict_oom_score_adj = true
    disable_apparmor = true
    cni = { bin_dir = "/usr/lib/cni", conf_dir = "${dir}/cni" }`;
  processes.start('containerd', { command: 'containerd', args: ['--config', write('containerd.toml', containerd)] });
  await processes.until('containerd', 'containerd', () => succeed('ctr', ['version']));
  for (const archive of readdirSync(dir).filter((file) => file.endsWith('.tar')))
    await succeed('ctr', ['-n', 'k8s.io', 'images', 'import', join(dir, archive)]);

  const kubelet = write('kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    address: ADDRESS,
    tlsCertFile: pki.path('kubelet.crt'),
    tlsPrivateKeyFile: pki.path('kubelet.key'),
    authentication: { x509: { clientCAFile: pki.path('ca.crt') } },
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    staticPodPath: STATIC_PODS,
    // As from Kubernetes 1.35.
    featureGates: { KubeletEnsureSecretPulledImages: true },
    volumePluginDir: '/var/lib/kubelet/volume-plugins',
    clusterDNS: [ADDRESS],
    clusterDomain: 'cluster.local',
    resolvConf: '',
    cgroupDriver: 'cgroupfs',
    failCgroupV1: false,
    failSwapOn: false,
    oomScoreAdj: 0,
    syncFrequency: '3s',
    // A collected image could not be pulled again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '100Mi' },
  });
  const kubeconfig = pki.kubeconfig(pki.path('kubelet.kubeconfig'), cluster.server, { certificate: 'kubelet' });
  processes.start('kubelet', {
    command: programPath('kubelet'),
    args: [`--config=${kubelet}`, `--kubeconfig=${kubeconfig}`, `--node-ip=${ADDRESS}`],
  });
  await processes.until('kubelet', 'the node', async () => {
    const { status } = await cluster.kube.get(NODES, { name: 'node-1' }, z.any());
    return status.conditions.some((condition) => condition.type === 'Ready' && condition.status === 'True');
  });

  const proxy = write('kube-proxy.json', {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    clientConnection: { kubeconfig: kubeconfigPath(dir) },
    mode: 'nftables',
    clusterCIDR: POD_RANGE,
    oomScoreAdj: 0,
    // The size of the connection table is the machine's.
    conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
  });
  processes.start('kube-proxy', { command: programPath('kube-proxy'), args: [`--config=${proxy}`] });
  const corefile = write(
    'Corefile',
    `cluster.local:53 {\nbind ${ADDRESS}\nkubernetes cluster.local {\nkubeconfig ${kubeconfigPath(dir)} hsm-secrets-dev\n}\n}\n`,
  );
  processes.start('coredns', { command: corednsPath(), args: ['-conf', corefile] });
  await processes.until('coredns', 'Services and DNS', async () => {
    const { body } = await exchange(new URL('https://kubernetes.default.svc.cluster.local/readyz'), {
      ca: ca.cert,
      signal: AbortSignal.timeout(2000),
    });
    return body === 'ok';
  });
  return processes;
}
