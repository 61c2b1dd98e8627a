import { X509Certificate } from 'node:crypto';
import * as z from 'zod';
import { Fault, isFault } from '../../../api/fault.ts';
import { REFUSED_TYPES } from '../../../api/kinds/delivery.ts';
import { ObjectMeta, Secret, type Stored } from '../../../api/kube/object.ts';
import { SECRETS, SERVICE_ACCOUNTS } from '../../../api/kube/resource.ts';
import { FENCES, keyOf, type ObjectName } from '../../../api/names.ts';
import type { SecretData } from '../../../api/secret.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { within } from '../../../platform/schedule.ts';
import { type Place, type Target, TARGETS } from '../../delivery/target.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import type { Informers, InformerSpec } from '../../runtime/informers.ts';
import { type Digest, fingerprintOf } from '../../runtime/digest.ts';
import type { HsmSource, PathRequest } from '../hsm/source.ts';
import type { Pools } from '../hsm/pools.ts';
import { Fences, matchesAny, wordsOf } from './fences.ts';
import { guardOf } from './guard.ts';
import { Lockouts } from './lockout.ts';
import { RefusedLogins } from './refused-logins.ts';
import { type Endpoint, Server } from './server.ts';
import { type Subscription, RefCounted, Topics } from '../polling/subscription.ts';

const LIST_MS = 15_000;
const TOKEN_SECONDS = 600;
const Account = z.object({ metadata: ObjectMeta, secrets: z.array(z.object({ name: z.string() })).default([]) });

/** A Secret's or a path's values, as text. */
export interface Values {
  /** Fails if it is absent or empty. A BOM and line endings around it are an editor's, and are dropped. */
  text(key: string): string;
  has(key: string): boolean;
}

export const textsOf = (data: SecretData): Record<string, string> =>
  Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, new TextDecoder().decode(Buffer.from(value, 'base64'))]),
  );

function valuesOf(data: SecretData, where: string): Values {
  const texts = new Map(Object.entries(textsOf(data)));
  return {
    has: (key) => texts.has(key),
    text(key) {
      const text = texts.get(key)?.replace(/\r?\n$/, '');
      if (text?.trim()) return text;
      throw new Fault('CredentialMissing', `${where} has no value for the key "${key}"; add one`);
    },
  };
}

/** The certificates in a text, and nothing else of it, since they are shown in status. */
export function certificatesIn(text: string, where: string): string {
  try {
    const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [''];
    return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch {
    throw new Fault('CredentialMissing', `${where} is not certificates in PEM; correct it`);
  }
}

const specOf = ({ kind, namespace, name }: Place): InformerSpec<Target> => ({
  ...TARGETS[kind],
  namespace,
  fieldSelector: `metadata.name=${name}`,
});

interface AccessDependencies {
  kube: Kube;
  informers: Informers;
  pools: Pools;
  digest: Digest;
  metrics: Metrics;
  install: { operator: ObjectName };
}

/**
 * Gives a provider's plan its credentials and servers, as far as the access policy allows. A change to any of them
 * remakes the plan.
 */
export class ServerAccess {
  readonly topics = new Topics();
  readonly #informers: Informers;
  readonly #kube: Kube;
  readonly #metrics: Metrics;
  readonly #hsm: HsmSource;
  readonly #namespaces: ReadonlyMap<string, Stored>;
  readonly #servers = new RefCounted<Server>();
  readonly #lockouts: Lockouts;
  #fences: Fences | Fault;

  constructor({ kube, informers, pools, metrics, install, digest }: AccessDependencies, hsm: HsmSource) {
    const namespaces = informers.get(SLIM_CACHES.namespaces);
    this.#informers = informers;
    this.#kube = kube;
    this.#metrics = metrics;
    this.#hsm = hsm;
    this.#namespaces = namespaces.items;
    const { namespace } = install.operator;
    this.#lockouts = new Lockouts(new RefusedLogins(kube, namespace, digest));
    this.#fences = new Fences(namespace, {});
    informers.get(specOf({ kind: 'ConfigMap', namespace, name: FENCES })).subscribe((_key, map) => {
      try {
        this.#fences = new Fences(namespace, textsOf(map?.data ?? {}));
      } catch (error) {
        this.#fences = new Fault('FencesInvalid', Fault.from(error).message);
      }
      this.topics.announce('fences');
    });
    namespaces.subscribe((key) => this.topics.announce(`Namespace${key}`));
    pools.on('change', (changed) => {
      for (const topic of changed === 'everything' ? ['pools'] : changed.map((path) => `path ${path}`))
        this.topics.announce(topic);
    });
  }

  fences(subscription: Subscription): Fences {
    this.topics.join(subscription, 'fences');
    return this.#current();
  }

  /** Fails unless the Namespace `to` names `from` in this annotation. */
  requireConsent(subscription: Subscription, from: string, to: string, annotation: string): void {
    if (from === to) return;
    this.topics.join(subscription, `Namespace/${to}`);
    const namespace = this.#namespaces.get(`/${to}`);
    if (!namespace) throw new Fault('ConsentMissing', `there is no namespace "${to}"; create it, or name another`);
    if (this.fences(subscription).singleTenant) return;
    const isGlob = (word: string): boolean => /^[a-z0-9-]*\*?[a-z0-9-]*$/.test(word);
    if (matchesAny(wordsOf(namespace.metadata.annotations[annotation]).filter(isGlob), from)) return;
    throw new Fault(
      'ConsentMissing',
      `namespace "${to}" has not consented to "${from}"; annotate that Namespace with ${annotation}: ${from}`,
    );
  }

  /** Each object has a watch of its own, as the kubelet has, so that no other Secret is held in memory. */
  async object(subscription: Subscription, place: Place): Promise<Target | undefined> {
    const watch = this.#informers.lease(specOf(place), subscription.replan);
    subscription.releases.push(watch.stop);
    const listed = (await within<unknown>(LIST_MS, watch.synced, () => 'late')) !== 'late';
    if (!listed) throw new Fault('KubernetesFailed', `cannot read ${place.kind} ${keyOf(place)}; it is tried again`);
    return watch.items.get(keyOf(place));
  }

  async valuesIn(subscription: Subscription, place: Place): Promise<Values> {
    const [object, where] = [await this.object(subscription, place), `${place.kind} ${keyOf(place)}`];
    if (!object) throw new Fault('CredentialMissing', `${where} does not exist; create it`);
    if (REFUSED_TYPES.includes(object.type))
      throw new Fault('IdentityNotLent', `${where} is a token of the cluster's; use Kubernetes authentication`);
    return valuesOf(object.data, where);
  }

  async valuesOnToken(subscription: Subscription, request: PathRequest): Promise<Values> {
    for (const topic of ['pools', `path ${request.path}`]) this.topics.join(subscription, topic);
    subscription.releases.push(() => this.#hsm.forget(request));
    const { result } = await this.#hsm.fetch(request);
    if (isFault(result, 'PathNotFound')) throw new Fault('CredentialMissing', result.message);
    if (result instanceof Fault) throw result;
    return valuesOf(result.record.data, `the path "${request.path}"`);
  }

  /**
   * Gives a function that requests a new token. With no `audiences`, it reads the token in the account's first Secret.
   */
  accountToken(
    subscription: Subscription,
    account: ObjectName,
    audiences: string[] | undefined,
  ): () => Promise<string> {
    this.fences(subscription).requireAccount(account);
    const missing = (what: string): Fault => new Fault('CredentialMissing', `ServiceAccount ${keyOf(account)} ${what}`);
    return async () => {
      const found = await this.#kube.get(SERVICE_ACCOUNTS, account, Account);
      if (!found) throw missing('does not exist; create it');
      if (audiences) return this.#kube.tokenFor(account, { audiences, expirationSeconds: TOKEN_SECONDS });
      const name = found.secrets[0]?.name;
      const secret = name ? await this.#kube.get(SECRETS, { ...account, name }, Secret) : undefined;
      // An account can list any Secret, and only its own token is lent.
      if (secret?.metadata.annotations['kubernetes.io/service-account.name'] === account.name && secret.data['token'])
        return atob(secret.data['token']);
      throw missing('lists no Secret with its token; set autoCreateServiceAccountToken');
    };
  }

  /**
   * `source` labels the server's metrics. The key changes with the fences, so no result read under older fences is
   * reused.
   */
  server(subscription: Subscription, source: string, endpoint: Endpoint): { server: Server; key: string } {
    const fences = this.fences(subscription);
    if (!endpoint.own) fences.requireUrl(new URL(endpoint.url));
    const key = fingerprintOf(source, endpoint, endpoint.own || fences.reach);
    const count = (outcome: string): void => this.#metrics.serverRequests.inc({ source, outcome });
    const guard = guardOf(() => this.#current());
    return {
      server: this.#servers.take(subscription, key, () => new Server(endpoint, guard, count, this.#lockouts)),
      key,
    };
  }

  #current(): Fences {
    if (this.#fences instanceof Fault) throw this.#fences;
    return this.#fences;
  }
}
