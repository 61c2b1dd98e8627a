// The API server as a kubeconfig's user reaches it.
import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import { Agent } from 'node:https';
import { Fault } from '../../api/fault.ts';
import type { Exchange } from '../http/client.ts';
import { fileFault } from '../whole-file.ts';
import type { Access, ClusterChoice } from './access.ts';
import { credentialsFrom } from './credential-plugin.ts';
import { type Cluster, readKubeconfig, type User } from './kubeconfig.ts';
import { proxyFor } from './proxy.ts';

type Proof = Pick<Exchange, 'cert' | 'key' | 'auth'> & { token?: string };

/** A kubeconfig has each of these inline, in base64, or in a file. */
function contentOf(path: string | undefined, inline?: string): string | undefined {
  if (inline) return Buffer.from(inline, 'base64').toString();
  try {
    return path && readFileSync(path, 'utf8');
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
function proofsOf(user: User, cluster: Cluster, env: NodeJS.ProcessEnv): () => Promise<Proof> {
  const cert = contentOf(user['client-certificate'], user['client-certificate-data']);
  const key = contentOf(user['client-key'], user['client-key-data']);
  const { exec, token, tokenFile, username, password = '' } = user;
  const auth = username && `${username}:${password}`;
  if (!exec || token || tokenFile || username || cert)
    return async () => ({ cert, key, auth, token: contentOf(tokenFile)?.trim() ?? token });
  const run = credentialsFrom(exec, cluster, env);
  return async () => {
    const given = await run();
    return { token: given.token, cert: given.clientCertificateData, key: given.clientKeyData };
  };
}

/** Adds a proxy's agent, or an auth-provider's token. client-node is slow to load, and few kubeconfigs have either. */
async function addByLibrary(
  options: Exchange,
  { server, proxyUrl, authProvider }: { server: string; proxyUrl?: string; authProvider?: object },
): Promise<void> {
  const config = new (await import('@kubernetes/client-node/dist/config.js')).KubeConfig();
  // It refuses plain HTTP without this, and `kubectl proxy` speaks nothing else.
  const skipTLSVerify = server.startsWith('http:');
  config.loadFromClusterAndUser({ name: '', server, proxyUrl, skipTLSVerify }, { name: 'user', authProvider });
  await config.applyToHTTPSOptions(options).catch(() => {
    throw new Fault('Unauthenticated', "the kubeconfig's auth-provider gives no token; sign in again");
  });
}

export async function personalAccess(choice: ClusterChoice, env: NodeJS.ProcessEnv): Promise<Access> {
  const { cluster, user } = await readKubeconfig(choice, env);
  const server = cluster.server.replace(/\/$/, '');
  if (!URL.canParse(server) || !/^https?:/.test(server))
    throw new Fault('InvalidInput', `the kubeconfig's server "${server}" must start with https://`);
  const isSecure = server.startsWith('https:');
  const trust: Exchange = {
    ca: contentOf(cluster['certificate-authority'], cluster['certificate-authority-data']),
    ...(cluster['insecure-skip-tls-verify'] && { rejectUnauthorized: false }),
    ...(cluster['tls-server-name'] && { servername: cluster['tls-server-name'] }),
  };
  const proxyUrl = cluster['proxy-url'] ?? proxyFor(new URL(server), env);
  const impersonation = impersonationOf(user, choice);
  const proofs = isSecure ? proofsOf(user, cluster, env) : async (): Promise<Proof> => ({});
  const pooled = isSecure && !proxyUrl && { agent: new Agent({ keepAlive: true, timeout: 60_000 }) };
  return {
    server,
    isPersonal: true,
    async optionsWith(headers) {
      const { token, ...proof } = await proofs();
      const bearer = token && { authorization: `Bearer ${token}` };
      const options: Exchange = { ...trust, ...proof, headers: { ...headers, ...impersonation, ...bearer } };
      const authProvider = isSecure && !token ? user['auth-provider'] : undefined;
      if (proxyUrl || authProvider) await addByLibrary(options, { server, proxyUrl, authProvider });
      return { ...options, ...pooled };
    },
  };
}
