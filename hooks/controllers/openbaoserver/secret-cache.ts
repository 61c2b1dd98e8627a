import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION, keyOf, type ObjectName } from '../../../api/names.ts';
import { SERVER_LABEL, sharesName, tlsName } from '../../../api/wire/openbao-names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { Informer, Informers } from '../../runtime/informers.ts';

/** Another annotation may hold the values, as that of `kubectl apply` does. */
const Marked = Secret.transform((secret): Secret => {
  const own = Object.entries(secret.metadata.annotations).filter(([name]) => name === ANNOTATION.owner);
  return { ...secret, metadata: { ...secret.metadata, annotations: Object.fromEntries(own) } };
});

const secretsOf = ({ metadata: { namespace, name } }: OpenBaoServer): ObjectName[] =>
  [sharesName(name), tlsName(name)].map((each) => ({ namespace, name: each }));

/**
 * The Secrets that have a server's label. Anyone can set that label, so only their metadata is watched, and data is read
 * only for an existing server's shares and certificate.
 */
export class SecretCache {
  readonly informer: Informer<Secret>;
  readonly #kube: Pick<Kube, 'get'>;
  readonly #loaded = new Map<string, Secret>();

  constructor(kube: Pick<Kube, 'get'>, informers: Informers, servers: Informer<OpenBaoServer>) {
    this.#kube = kube;
    this.informer = informers.get({
      resource: SECRETS,
      schema: Marked,
      labelSelector: SERVER_LABEL,
      metadataOnly: true,
    });
    this.informer.subscribe((key, current) => current ?? this.#loaded.delete(key));
    servers.subscribe((_key, current, previous) => {
      if (previous && !current) for (const at of secretsOf(previous)) this.#loaded.delete(keyOf(at));
    });
  }

  /** By `namespace/name`. One that `load` has not read has no data. */
  get(key: string): Secret | undefined {
    const listed = this.informer.items.get(key);
    return listed && (this.#loaded.get(key) ?? listed);
  }

  /** Reads those of a server's Secrets that have changed. */
  async load(server: OpenBaoServer): Promise<void> {
    for (const at of secretsOf(server)) {
      const key = keyOf(at);
      const version = this.informer.items.get(key)?.metadata.resourceVersion;
      if (!version || version === this.#loaded.get(key)?.metadata.resourceVersion) continue;
      const live = await this.#kube.get(SECRETS, at, Marked);
      if (live) this.#loaded.set(key, live);
    }
  }
}
