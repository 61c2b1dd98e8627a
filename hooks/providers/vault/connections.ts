import { Fault } from '../../../api/fault.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import type { ValueRef, VaultAuth } from '../../../api/kinds/vault-auth.ts';
import { keyOf } from '../../../api/names.ts';
import { certificatesIn, type ServerAccess } from '../access/server-access.ts';
import { LOCKOUT, type Lockable } from '../access/lockout.ts';
import { baseUrlOf, type Endpoint } from '../access/server.ts';
import { type Subscription, RefCounted } from '../polling/subscription.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { type Credential, VaultClient } from './client.ts';
import { Kv } from './kv.ts';

/** A server, and the Vault namespace to use on it. */
interface Site {
  endpoint: Endpoint;
  namespace?: string;
}

interface Connection {
  client: VaultClient;
  kv: Kv;
  /** Equal for the parents that share the login. */
  key: string;
  stop: () => void;
}

interface Identity {
  credential: Credential;
  key: unknown;
  tls?: Pick<Endpoint, 'cert' | 'key'>;
}

export const authOf = ({ spec: { auth, mounts } }: RemoteOpenBao): VaultAuth | undefined =>
  auth && { mount: mounts?.auth, ...auth };

export function ownSite({ metadata, status }: OpenBaoServer): Site {
  const { address, activeAddress, caBundle, sealed } = status ?? {};
  if (address && activeAddress && caBundle)
    return { endpoint: { url: activeAddress, ca: caBundle, serverName: new URL(address).hostname, own: true } };
  const cause = readyOf(status)?.message ?? 'it is starting';
  throw new Fault(sealed ? 'Sealed' : 'BackendNotReady', `OpenBaoServer ${metadata.name} does not serve: ${cause}`);
}

/**
 * Logins to Vault servers. Each namespace supplies its own credential, and a login is shared only if those are equal.
 */
export class Connections {
  readonly #access: ServerAccess;
  readonly #connections = new RefCounted<Connection>();

  constructor(access: ServerAccess) {
    this.#access = access;
  }

  async remoteSite(subscription: Subscription, { metadata: { namespace }, spec }: RemoteOpenBao): Promise<Site> {
    const { enabled, caBundleRef, serverName } = spec.tls ?? {};
    const url = baseUrlOf(spec.url, 'spec.url');
    if (!enabled && (caBundleRef || serverName))
      throw new Fault('InvalidInput', 'spec.tls has settings; set spec.tls.enabled');
    if (enabled && !url.startsWith('https:')) throw new Fault('InvalidInput', 'spec.tls.enabled needs an https URL');
    if (!caBundleRef) return { endpoint: { url, serverName }, namespace: spec.namespace };
    const { kind = 'Secret', name, key = 'ca.crt' } = caBundleRef;
    const text = (await this.#access.valuesIn(subscription, { kind, namespace, name })).text(key);
    const ca = certificatesIn(text, `"${key}" of ${kind} ${keyOf({ namespace, name })}`);
    return { endpoint: { url, ca, serverName }, namespace: spec.namespace };
  }

  async open(
    subscription: Subscription,
    namespace: string,
    site: Site,
    auth: VaultAuth | undefined,
  ): Promise<Connection> {
    const { credential, key: who, tls } = await this.#identityOf(subscription, namespace, site, auth);
    const { server, key: where } = this.#access.server(subscription, 'vault', { ...site.endpoint, ...tls });
    const key = fingerprintOf(where, site.namespace, auth?.method, credential, who);
    return this.#connections.take(subscription, key, () => {
      const client = new VaultClient(server, credential, site.namespace);
      return { client, kv: new Kv(client), key, stop: () => client.stop() };
    });
  }

  async #identityOf(
    subscription: Subscription,
    namespace: string,
    site: Site,
    auth: VaultAuth | undefined,
  ): Promise<Identity> {
    const valueAt = async ({ name = '', hsmPath: path, deviceRef, key }: ValueRef): Promise<string> => {
      const values = path
        ? this.#access.valuesOnToken(subscription, { namespace, path, deviceRef })
        : this.#access.valuesIn(subscription, { kind: 'Secret', namespace, name });
      return (await values).text(key).trim();
    };
    const { method, tokenRef, approle, cert, kubernetes } = auth ?? {};
    const mount = auth?.mount ?? method ?? '';
    const login = (body: object, lockable?: Lockable): Identity => ({
      credential: { mount, body: async () => body, lockable },
      key: body,
    });

    if (method === 'token' && tokenRef) return { credential: { token: await valueAt(tokenRef) }, key: '' };
    if (method === 'approle' && approle) {
      const roleId = await valueAt(approle.roleIdRef);
      return login(
        { role_id: roleId, secret_id: approle.secretIdRef && (await valueAt(approle.secretIdRef)) },
        { account: JSON.stringify([site.namespace, mount, roleId]), policy: LOCKOUT.appRole },
      );
    }
    if (method === 'cert' && cert)
      return {
        ...login({ name: cert.role }),
        tls: { cert: await valueAt(cert.certRef), key: await valueAt(cert.keyRef) },
      };
    if (method !== 'kubernetes' || !kubernetes)
      throw new Fault('InvalidInput', 'there is no way to log in; set spec.auth');
    const { role, serviceAccountName: name, audiences = [] } = kubernetes;
    const token = this.#access.accountToken(subscription, { namespace, name }, audiences);
    return { credential: { mount, body: async () => ({ role, jwt: await token() }) }, key: [namespace, kubernetes] };
  }
}
