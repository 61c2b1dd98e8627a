import { createHash, randomBytes, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { Fault } from '../../api/fault.ts';
import { KubeObject, Secret } from '../../api/kube/object.ts';
import { CONFIG_MAPS, SECRETS } from '../../api/kube/resource.ts';
import { API_CA, API_SERVICE, APP_NAME, keyOf, type ObjectName } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { sameJson } from './digest.ts';

interface Keys {
  /** What Metacontroller shows the hooks. */
  hookToken: string;
  digestKey: string;
  /** Signs the REST API's tokens. */
  sessionKey: string;
}

/** A Secret that is created once and never changed, so all replicas and restarts agree on it. */
async function createOnce(
  kube: Kube,
  at: ObjectName,
  make: () => Promise<Record<string, string>>,
): Promise<(key: string) => string> {
  let secret = await kube.get(SECRETS, at, Secret);
  if (!secret) {
    const metadata = { ...at, labels: { 'app.kubernetes.io/name': APP_NAME } };
    const stringData = await make();
    await kube.create(SECRETS, { apiVersion: 'v1', kind: 'Secret', metadata, immutable: true, stringData });
    // Another replica may have been first.
    secret = await kube.get(SECRETS, at, Secret);
  }
  return (key) => {
    const value = atob(secret?.data[key] ?? '').trim();
    if (value.length >= 16) return value;
    throw new Fault(
      'InvalidInput',
      `Secret ${keyOf(at)} needs 16 or more characters in "${key}"; delete it to get a new one`,
    );
  };
}

export async function loadKeys(kube: Kube, namespace: string): Promise<Keys> {
  const load = async (name: string, key: string): Promise<string> =>
    (await createOnce(kube, { namespace, name }, async () => ({ [key]: randomBytes(32).toString('base64url') })))(key);
  const hookToken = await load('hsm-secrets-hook-token', 'token');
  if (/[^!-~]/.test(hookToken)) {
    const cause = `Secret ${namespace}/hsm-secrets-hook-token has a space or another character that a header cannot carry`;
    throw new Fault('InvalidInput', `${cause}; delete it to get a new one`);
  }
  return {
    hookToken,
    digestKey: await load('hsm-secrets-digest-key', 'key'),
    sessionKey: await load('hsm-secrets-session-key', 'key'),
  };
}

interface KeyPair {
  cert: string;
  key: string;
}

async function certifyOnce(kube: Kube, at: ObjectName, subject: string, hosts: string[]): Promise<KeyPair> {
  const valueOf = await createOnce(kube, at, async () => {
    const { certify } = await import('../../platform/http/certificate.ts');
    const { cert, key } = await certify({ subject, hosts });
    return { 'tls.crt': cert, 'tls.key': key };
  });
  return { cert: valueOf('tls.crt'), key: valueOf('tls.key') };
}

/** The REST API's certificate, for the names of its Service. It signs itself, and clients find it in a ConfigMap. */
export async function loadApiCertificate(kube: Kube, namespace: string): Promise<KeyPair> {
  const suffixes = ['', `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`];
  const hosts = [...suffixes.map((suffix) => API_SERVICE + suffix), 'localhost'];
  const pair = await certifyOnce(kube, { namespace, name: 'hsm-secrets-api-tls' }, 'CN=hsm-secrets-api', hosts);
  const metadata = { namespace, name: API_CA, labels: { 'app.kubernetes.io/name': APP_NAME } };
  const data = { 'ca.crt': `${pair.cert}\n` };
  const published = await kube.get(CONFIG_MAPS, metadata, KubeObject);
  if (!published) await kube.create(CONFIG_MAPS, { apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
  else if (!sameJson(published['data'], data)) await kube.patch(CONFIG_MAPS, metadata, { data });
  return pair;
}

/**
 * The hooks' certificate. It signs itself, and is the only one that Metacontroller is told to trust. A later host gets
 * a Secret of its own: during a rollout, replicas with the old and the new host would keep replacing a shared one.
 */
export async function loadCertificate(kube: Kube, namespace: string, hostname: string): Promise<KeyPair> {
  const host = hostname.replace(/^\[(.*)\]$/, '$1');
  const load = (name: string): Promise<KeyPair> =>
    certifyOnce(kube, { namespace, name }, 'CN=hsm-secrets-hooks', [host]);
  const first = await load('hsm-secrets-hook-tls');
  const certificate = new X509Certificate(first.cert);
  if (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' })) return first;
  return load(`hsm-secrets-hook-tls-${createHash('sha256').update(host).digest('hex').slice(0, 8)}`);
}
