// Where the API server is, and how to be known to it.
import { existsSync, readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Fault } from '../../api/fault.ts';
import type { Exchange } from '../http/client.ts';

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';
/** The kubelet replaces a token minutes before it expires. */
const TOKEN_MS = 60_000;
const KEEP_ALIVE = { keepAlive: true, timeout: 60_000 };

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

export interface Access {
  server: string;
  /** Gives a request's options these headers, the credentials, and a pool of connections. */
  optionsWith(headers: Record<string, string>): Promise<Exchange>;
}

/** Loading client-node takes 60 MiB, so a Pod, which needs none of it, never does. */
export async function loadKubeconfig({ kubeconfig, context }: ClusterChoice): Promise<KubeConfig> {
  const config = new (await import('@kubernetes/client-node/dist/config.js')).KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
  } catch {
    throw new Fault('InvalidInput', `cannot read the kubeconfig ${kubeconfig ?? process.env['KUBECONFIG'] ?? ''}`);
  }
  if (context) config.setCurrentContext(context);
  return config;
}

function byKubeconfig(config: KubeConfig): Access {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Fault('InvalidInput', `the kubeconfig has no context "${config.getCurrentContext()}"`);
  // client-node's own agent opens a new connection for every request, but it alone knows a proxy.
  const pooled = !cluster.proxyUrl && cluster.server.startsWith('https:') && { agent: new Agent(KEEP_ALIVE) };
  return {
    server: cluster.server.replace(/\/$/, ''),
    async optionsWith(headers) {
      const options: Exchange = { headers };
      await config.applyToHTTPSOptions(options);
      return { ...options, ...pooled };
    },
  };
}

function byServiceAccount(folder: string, host: string, port: string): Access {
  const secureContext = createSecureContext({ ca: readFileSync(join(folder, 'ca.crt')) });
  const agent = new Agent({ ...KEEP_ALIVE, secureContext });
  let bearer = { authorization: '', readAt: -Infinity };
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    async optionsWith(headers) {
      if (performance.now() - bearer.readAt > TOKEN_MS) {
        const token = readFileSync(join(folder, 'token'), 'utf8').trim();
        bearer = { authorization: `Bearer ${token}`, readAt: performance.now() };
      }
      return { agent, secureContext, headers: { ...headers, authorization: bearer.authorization } };
    },
  };
}

/** As kubectl chooses: the kubeconfig that is named, else the user's own, else the Pod's ServiceAccount. */
export async function accessTo(choice: ClusterChoice, env = process.env): Promise<Access> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = env;
  // The local stack has no mounts, so it names the folder.
  const named = env['HSM_SECRETS_ACCOUNT_DIR'];
  const ambient = env['KUBECONFIG'] || existsSync(join(homedir(), '.kube/config'));
  const folder = named ?? (ambient ? undefined : ACCOUNT_DIR);
  return !choice.kubeconfig && !choice.context && host && folder && existsSync(join(folder, 'token'))
    ? byServiceAccount(folder, host, port)
    : byKubeconfig(await loadKubeconfig(choice));
}
