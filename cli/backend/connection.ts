import { Fault, isFault } from '../../api/fault.ts';
import { API_CA, keyOf, OPERATOR_NAMESPACE } from '../../api/names.ts';
import type { BodyOf } from '../../api/wire/routes.ts';
import { isLoopback } from '../../platform/http/optional-tls.ts';
import { Kube } from '../../platform/kube/client.ts';
import { readText } from '../input/file.ts';
import type { Globals } from '../plugin.ts';
import { createSignIn } from './sign-in.ts';
import { findOperator, openTunnel, type Tunnel } from './tunnel.ts';

export const BEARER_BYTES = 64 * 1024;
export const CA_BYTES = 1024 * 1024;
const TOKEN_SECONDS = 3600;

async function bearerFor(kube: Kube, namespace: string, serviceAccount: string): Promise<string> {
  const [name = '', own] = serviceAccount.split('/').toReversed();
  const account = { namespace: own ?? namespace, name };
  try {
    return await kube.tokenFor(account, { expirationSeconds: TOKEN_SECONDS });
  } catch (error) {
    if (!isFault(error, 'Forbidden', 'NotFound')) throw error;
    const cause =
      error.reason === 'NotFound'
        ? 'it does not exist; check -n and --service-account'
        : `you may not create its tokens; ask for ClusterRole hsm-secrets-cli in namespace ${namespace}`;
    throw new Fault('Forbidden', `cannot act as ServiceAccount ${keyOf(account)}: ${cause}`);
  }
}

async function straightTo(server: string, caFile: string | undefined): Promise<Tunnel> {
  const url = (server.includes('://') ? server : `http://${server}`).replace(/\/$/, '');
  if (!URL.canParse(url) || !/^https?:/.test(url))
    throw new Fault('InvalidInput', `--server: "${server}" is not an HTTP address`);
  if (url.startsWith('http:') && !isLoopback(new URL(url).hostname)) {
    const fix = `use ${url.replace('http', 'https')}, and give --server-ca the certificate in ConfigMap ${API_CA}`;
    throw new Fault('InvalidInput', `--server: plain HTTP would show the token and values to the network; ${fix}`);
  }
  return { url, name: url, ca: caFile ? await readText(caFile, CA_BYTES) : undefined, close: () => undefined };
}

const namespaceOf = async (kube: Kube, { namespace, server }: Globals): Promise<string> =>
  namespace ?? (server ? OPERATOR_NAMESPACE : findOperator(kube));

/** The operator's namespace, and the way to its REST API. */
export async function reach(kube: Kube, globals: Globals): Promise<{ tunnel: Tunnel; namespace: string }> {
  const { server, serverCa } = globals;
  const namespace = await namespaceOf(kube, globals);
  return { namespace, tunnel: await (server ? straightTo(server, serverCa) : openTunnel(kube, namespace)) };
}

/** A token to show the REST API, or a proof to exchange for one. */
export type Credential = string | BodyOf<'signInPerson'>;

/** The way to the REST API. `credential` makes a new one each time, unless a file gave it. */
export async function connect(globals: Globals): Promise<{ tunnel: Tunnel; credential: () => Promise<Credential> }> {
  const { bearerFile, serviceAccount } = globals;
  const given = bearerFile && (await readText(bearerFile, BEARER_BYTES)).trim();
  if (given !== undefined && !/^[\w.-]+$/.test(given))
    throw new Fault('InvalidInput', `${bearerFile} does not hold a token alone`);
  if (given && globals.as) throw new Fault('InvalidInput', '--as needs a kubeconfig, and not --bearer-file');
  const kube = new Kube(globals);
  const { tunnel, namespace } = await reach(kube, globals);
  const credential = async (): Promise<Credential> =>
    given ?? (serviceAccount ? bearerFor(kube, namespace, serviceAccount) : createSignIn(kube, namespace));
  return { tunnel, credential };
}
