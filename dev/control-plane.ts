import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Kube } from '../platform/kube/client.ts';
import { Credentials } from './credentials.ts';
import { prepareNode } from './encryption.ts';
import { withHostName } from './host-name.ts';
import { encryptionFolder, kubeconfigPath, numbered } from './layout.ts';
import { freeAddress } from './ports.ts';
import type { Launch, Processes } from './processes.ts';
import { type Program, programPath } from './programs.ts';

/** Every write is logged, without its content, so that anyone can check that idle is silent. */
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] }],
};

export interface Cluster {
  /** As cluster-admin. */
  kube: Kube;
  server: string;
  /** Starts the controller manager and the scheduler. */
  startControllers: () => void;
  /** Writes credentials with this token into `folder`, as a Pod has them and as a kubeconfig. Gives their variables. */
  actingAs: (folder: string, token: string) => Record<string, string>;
}

type Flags = Record<string, string | number | boolean>;

export const flagsOf = (flags: Flags): string[] => Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

/**
 * Starts etcd on loopback, and an API server on `host`, with `more` flags. Given `nodes`, it starts a server for each,
 * which loads that node's encryption configuration.
 */
export async function startControlPlane(
  dir: string,
  processes: Processes,
  host = '127.0.0.1',
  more: Flags = {},
  nodes: string[] = [],
): Promise<Cluster> {
  const pki = new Credentials(dir);
  await pki.create(host);
  const [etcd, peer] = [`https://${await freeAddress()}`, `https://${await freeAddress()}`];
  const newServer = async (): Promise<string> => `https://${(await freeAddress()).replace('127.0.0.1', host)}`;
  const server = await newServer();
  const launchOf = (name: Program, flags: Flags): Launch => ({
    command: programPath(name),
    args: flagsOf(flags),
    graceMs: 1500,
  });
  const start = (name: Program, flags: Flags): void => processes.start(name, launchOf(name, flags));
  const kubeconfigOf = (certificate: string): string =>
    pki.kubeconfig(pki.path(`${certificate}.kubeconfig`), server, { certificate });

  start('etcd', {
    name: 'local',
    logger: 'zap',
    'data-dir': join(dir, 'etcd'),
    'listen-client-urls': etcd,
    'advertise-client-urls': etcd,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `local=${peer}`,
    ...Object.fromEntries(
      ['', 'peer-'].flatMap((side) => [
        [`${side}client-cert-auth`, true],
        [`${side}trusted-ca-file`, pki.path('etcd-ca.crt')],
        [`${side}cert-file`, pki.path('etcd.crt')],
        [`${side}key-file`, pki.path('etcd.key')],
      ]),
    ),
  });

  writeFileSync(join(dir, 'audit-policy.json'), JSON.stringify(AUDIT_POLICY));
  const serverFlags: Flags = {
    'bind-address': host,
    'advertise-address': host,
    // The "kubernetes" Service may not have an endpoint on loopback.
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.96.0.0/16',
    'etcd-servers': etcd,
    'etcd-cafile': pki.path('etcd-ca.crt'),
    'etcd-certfile': pki.path('etcd.crt'),
    'etcd-keyfile': pki.path('etcd.key'),
    'tls-cert-file': pki.path('apiserver.crt'),
    'tls-private-key-file': pki.path('apiserver.key'),
    'client-ca-file': pki.path('ca.crt'),
    'authorization-mode': 'RBAC',
    'allow-privileged': true,
    'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
    // Simulated nodes send no heartbeat, so nothing may taint them for it.
    'disable-admission-plugins': 'TaintNodesByCondition',
    'service-account-issuer': 'https://kubernetes.default.svc.cluster.local',
    'service-account-key-file': pki.path('sa.key'),
    'service-account-signing-key-file': pki.path('sa.key'),
    'audit-policy-file': join(dir, 'audit-policy.json'),
    'audit-log-maxbackup': 1,
    'shutdown-watch-termination-grace-period': '1s',
  };
  async function startServer(number: number, url: string): Promise<Kube> {
    const [name, node] = [numbered('kube-apiserver', number), nodes[number - 1]];
    const launch = launchOf('kube-apiserver', {
      ...serverFlags,
      'secure-port': new URL(url).port,
      'audit-log-path': processes.logPath(numbered('audit', number)),
      ...(node && prepareNode(dir, node, url)),
      ...more,
    });
    if (node) launch.cwd = encryptionFolder(dir, node);
    processes.start(name, node && number > 1 ? withHostName(node, launch) : launch);
    const client = new Kube({
      kubeconfig: pki.kubeconfig(kubeconfigPath(dir, number), url, { certificate: 'admin' }),
      fieldManager: 'hsm-secrets-dev',
    });
    await processes.until(name, 'the API server', async () => {
      return (await client.stream('/readyz', AbortSignal.timeout(5000))).resume().statusCode === 200;
    });
    return client;
  }
  const kube = await startServer(1, server);
  for (let number = 2; number <= nodes.length; number++) await startServer(number, await newServer());

  function startControllers(): void {
    const alone = { 'secure-port': 0, 'leader-elect': false };
    start('kube-controller-manager', {
      ...alone,
      kubeconfig: kubeconfigOf('controller-manager'),
      controllers: '*,-node-lifecycle-controller',
      'use-service-account-credentials': true,
      'service-account-private-key-file': pki.path('sa.key'),
      'root-ca-file': pki.path('ca.crt'),
      'flex-volume-plugin-dir': join(dir, 'flexvolume'),
    });
    start('kube-scheduler', { ...alone, kubeconfig: kubeconfigOf('scheduler') });
  }
  const actingAs: Cluster['actingAs'] = (folder, token) => ({
    ...pki.account(folder, server, token),
    KUBECONFIG: pki.kubeconfig(join(folder, 'kubeconfig'), server, { token }),
  });
  return { kube, server, startControllers, actingAs };
}
