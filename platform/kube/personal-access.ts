// The API server as a kubeconfig's user reaches it. Loading client-node takes 60 MiB, so a Pod never loads this.
import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import { Agent } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Fault } from '../../api/fault.ts';
import type { Exchange } from '../http/client.ts';
import { fileFault } from '../whole-file.ts';
import type { Access, ClusterChoice } from './access.ts';
import { type Credential, credentialsFrom } from './credential-plugin.ts';
import { type Cluster, readKubeconfig, type User } from './kubeconfig.ts';
import { proxyFor } from './proxy.ts';

function contentOf(path: string | undefined, encoding: 'base64' | 'utf8'): string | undefined {
  try {
    return path && readFileSync(path, encoding);
  } catch (error) {
    throw fileFault("read the kubeconfig's", path ?? '', error);
  }
}

function impersonationOf(
  user: User,
  { as = user.as, asGroup = user['as-groups'] }: ClusterChoice,
): OutgoingHttpHeaders {
  if (!as && asGroup?.length) throw new Fault('InvalidInput', '--as-group needs --as');
  if (!as) return {};
  const extra = Object.entries(user['as-user-extra'] ?? {});
  // Node.js sends a header's text as Latin-1, and the API server reads it as UTF-8.
  const asBytes = (text: string): string => Buffer.from(text).toString('latin1');
  return {
    'impersonate-user': asBytes(as),
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(asGroup && { 'impersonate-group': asGroup.map(asBytes) }),
    ...Object.fromEntries(extra.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}

/** A plugin runs only for a user who has no other credential. */
function credentialsOf(user: User, cluster: Cluster, env: NodeJS.ProcessEnv): () => Promise<object> {
  const certData = user['client-certificate-data'] ?? contentOf(user['client-certificate'], 'base64');
  const keyData = user['client-key-data'] ?? contentOf(user['client-key'], 'base64');
  const { exec, token, tokenFile, username, password, 'auth-provider': authProvider } = user;
  const fixed = { certData, keyData, username, password, authProvider };
  if (!exec || token || tokenFile || username || certData)
    return async () => ({ ...fixed, token: contentOf(tokenFile, 'utf8')?.trim() ?? token });
  const run = credentialsFrom(exec, cluster, env);
  const asUser = ({ token: given, clientCertificateData: cert, clientKeyData: key }: Credential): object => ({
    token: given,
    certData: cert && btoa(cert),
    keyData: key && btoa(key),
  });
  return async () => asUser(await run());
}

export async function personalAccess(choice: ClusterChoice, env: NodeJS.ProcessEnv): Promise<Access> {
  const { cluster, user } = await readKubeconfig(choice, env);
  const server = cluster.server.replace(/\/$/, '');
  if (!URL.canParse(server) || !/^https?:/.test(server))
    throw new Fault('InvalidInput', `the kubeconfig's server "${server}" must start with https://`);
  const isSecure = server.startsWith('https:');
  const settings = {
    name: '',
    server,
    caData: cluster['certificate-authority-data'] ?? contentOf(cluster['certificate-authority'], 'base64'),
    // client-node refuses plain HTTP without this, and `kubectl proxy` speaks nothing else.
    skipTLSVerify: cluster['insecure-skip-tls-verify'] ?? !isSecure,
    tlsServerName: cluster['tls-server-name'],
    proxyUrl: cluster['proxy-url'] ?? proxyFor(new URL(server), env),
  };
  const impersonation = impersonationOf(user, choice);
  const credentials = isSecure ? credentialsOf(user, cluster, env) : async (): Promise<object> => ({});
  // client-node's own agent opens a new connection for every request, but it alone knows a proxy.
  const pooled = isSecure && !settings.proxyUrl && { agent: new Agent({ keepAlive: true, timeout: 60_000 }) };
  const config = new KubeConfig();
  return {
    server,
    isPersonal: true,
    async optionsWith(headers) {
      const options: Exchange = { headers: { ...headers, ...impersonation } };
      config.loadFromClusterAndUser(settings, { name: 'user', ...(await credentials()) });
      await config.applyToHTTPSOptions(options).catch(() => {
        throw new Fault('Unauthenticated', "the kubeconfig's auth-provider gives no token; sign in again");
      });
      return { ...options, ...pooled };
    },
  };
}
