// Where the API server is, and how to be known to it.
import { existsSync, readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { Exchange } from '../http/client.ts';

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';
/** The kubelet replaces a token minutes before it expires. */
const TOKEN_MS = 60_000;
const KEEP_ALIVE = { keepAlive: true, timeout: 60_000 };

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
  as?: string;
  asGroup?: string[];
}

export interface Access {
  server: string;
  /** It is a kubeconfig's user, whose sign-in can expire. */
  isPersonal?: true;
  /** Gives a request's options these headers, the credentials, and a pool of connections. */
  optionsWith(headers: Record<string, string>): Promise<Exchange>;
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
  const ambient = env['KUBECONFIG'] || existsSync(join(env['HOME'] || homedir(), '.kube', 'config'));
  const folder = named ?? (ambient ? undefined : ACCOUNT_DIR);
  const isChosen = choice.kubeconfig || choice.context || choice.as || choice.asGroup;
  return !isChosen && host && folder && existsSync(join(folder, 'token'))
    ? byServiceAccount(folder, host, port)
    : (await import('./personal-access.ts')).personalAccess(choice, env);
}
