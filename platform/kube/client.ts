import { Agent, type IncomingMessage } from 'node:http';
import { type Duplex, Writable } from 'node:stream';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import * as z from 'zod';
import { Fault, isFault, parseJson } from '../../api/fault.ts';
import type { Manifest } from '../../api/kube/object.ts';
import { pathOf, type Resource, SERVICE_ACCOUNTS } from '../../api/kube/resource.ts';
import type { ObjectName } from '../../api/names.ts';
import { exchange, type Exchange, networkCause, type Reply, send } from '../http/client.ts';
import { type Access, accessTo, type ClusterChoice } from './access.ts';

const TIMEOUT_MS = 15_000;
const Causes = z.object({ causes: z.array(z.object({ reason: z.string().optional() })).optional() });
const Status = z.object({ message: z.string(), details: Causes.optional() });
const IssuedToken = z.object({ status: z.object({ token: z.string() }) });

const CONTENT_TYPES = {
  GET: 'application/json',
  POST: 'application/json',
  PUT: 'application/json',
  DELETE: 'application/json',
  MERGE: 'application/merge-patch+json',
  APPLY: 'application/apply-patch+yaml',
};
type Verb = keyof typeof CONTENT_TYPES;
const ACCEPT = 'application/json, */*';

/** A manifest that may leave its `apiVersion` and `kind` to the resource. */
type Unkinded = Pick<Manifest, 'metadata'> & Record<string, unknown>;

type Selection = Partial<Record<'namespace' | 'labelSelector' | 'fieldSelector', string>>;

export interface KubeOptions extends ClusterChoice {
  /** The admission policy tells the hooks' own writes from the engine's by this name. */
  fieldManager?: string;
}

/** The API server could not be reached, as opposed to having refused. */
export class NoAnswer extends Fault {
  constructor(server: string, error: unknown) {
    super('KubernetesFailed', `cannot reach the API server at ${server}: ${networkCause(error)}`);
  }
}

/** The Kubernetes API as paths and JSON. client-node's generated clients open a TLS connection for every request. */
export class Kube {
  readonly #choice: ClusterChoice;
  readonly #fieldManager: string;
  #access: Promise<Access> | undefined;

  constructor({ kubeconfig, context, as, asGroup, fieldManager = 'hsm-secrets' }: KubeOptions = {}) {
    this.#choice = { kubeconfig, context, as, asGroup };
    this.#fieldManager = fieldManager;
  }

  /** Fails with InvalidInput if there is no usable kubeconfig, as every request then does. */
  access(): Promise<Access> {
    return (this.#access ??= accessTo(this.#choice));
  }

  /** Fails with NotFound, Conflict, Forbidden or KubernetesFailed. */
  async request<T>(verb: Verb, path: string, schema: z.ZodType<T>, body?: unknown, accept = ACCEPT): Promise<T> {
    return resultOf(await this.#exchange(verb, path, body, accept), `${methodOf(verb)} ${path}`, schema);
  }

  stream(path: string, signal: AbortSignal, accept = ACCEPT): Promise<IncomingMessage> {
    return this.#reach(path, { accept }, (url, options) => send(url, { ...options, signal }));
  }

  /** Whatever silenced one connection, such as a load balancer that lost its server, has silenced the idle ones too. */
  async closeIdleConnections(): Promise<void> {
    const { agent } = await (await this.access()).optionsWith({});
    if (agent instanceof Agent) for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }

  async get<T>(resource: Resource, at: Partial<ObjectName>, schema: z.ZodType<T>): Promise<T | undefined> {
    const path = pathOf(resource, at);
    const reply = await this.#exchange('GET', path);
    return reply.status === 404 ? undefined : resultOf(reply, `GET ${path}`, schema);
  }

  /** Every object that the selectors match, in one namespace or in all. */
  async list<T>(resource: Resource, schema: z.ZodType<T>, { namespace, ...selectors }: Selection = {}): Promise<T[]> {
    const Page = z.object({ metadata: z.object({ continue: z.string().default('') }), items: z.array(schema) });
    const items: T[] = [];
    let next = '';
    do {
      const query = new URLSearchParams({ ...selectors, limit: '500', continue: next });
      const page = await this.request('GET', `${pathOf(resource, { namespace })}?${query.toString()}`, Page);
      items.push(...page.items);
      next = page.metadata.continue;
    } while (next);
    return items;
  }

  /** Never replaces anything. Resolves to false if the object exists. */
  async create(resource: Resource, object: Unkinded, dryRun?: 'dryRun'): Promise<boolean> {
    const path = pathOf(resource, { namespace: object.metadata.namespace });
    const manifest = { apiVersion: resource.apiVersion, kind: resource.kind, ...object };
    try {
      await this.request('POST', dryRun ? `${path}?dryRun=All` : path, z.unknown(), manifest);
      return true;
    } catch (error) {
      if (isFault(error, 'Conflict')) return false;
      throw error;
    }
  }

  /** A JSON merge patch. A `metadata.resourceVersion` in it is a precondition. */
  async patch(resource: Resource, at: Partial<ObjectName>, patch: object): Promise<void> {
    await this.request('MERGE', pathOf(resource, at), z.unknown(), patch);
  }

  /** Deletes the object, if it is still at this version. */
  async delete(resource: Resource, at: Partial<ObjectName>, resourceVersion: string): Promise<void> {
    await this.request('DELETE', pathOf(resource, at), z.unknown(), { preconditions: { resourceVersion } });
  }

  async tokenFor(account: ObjectName, spec: object): Promise<string> {
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec };
    const issued = await this.request('POST', `${pathOf(SERVICE_ACCOUNTS, account)}/token`, IssuedToken, body);
    return issued.status.token;
  }

  /** Joins `socket` to a port of a Pod, through the API server. */
  async forward({ namespace, name }: ObjectName, port: number, socket: Duplex): Promise<void> {
    const { PortForward } = await import('@kubernetes/client-node/dist/portforward.js');
    const access = await this.access();
    const options = await access.optionsWith({});
    const route: Pick<KubeConfig, 'getCurrentCluster' | 'applyToHTTPSOptions'> = {
      getCurrentCluster: () => ({ name: '', server: access.server, skipTLSVerify: false }),
      applyToHTTPSOptions: async (given) => void Object.assign(given, options),
    };
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- it calls only these, and the class is slow to load
    const config = route as KubeConfig;
    const hangUp = new Writable({
      write: (text: Buffer, _encoding, done) => done(text.length > 0 ? void socket.destroy() : undefined),
    });
    const channel = await new PortForward(config)
      .portForward(namespace, name, [port], socket, hangUp, socket)
      .catch((error: unknown) => {
        const { message } = Status.catch({ message: '' }).parse(error);
        if (message.endsWith(' 403'))
          throw new Fault(
            'Forbidden',
            `you may not forward ports in namespace ${namespace}; ask for Role hsm-secrets-sign-in there`,
          );
        throw new Fault('ServerUnreachable', `cannot forward a port of Pod ${namespace}/${name}: ${message}`);
      });
    if (typeof channel !== 'function') channel.on('close', () => socket.end());
  }

  async #exchange(verb: Verb, path: string, body?: unknown, accept = ACCEPT): Promise<Reply> {
    const reply = await this.#reach(path, { accept, 'content-type': CONTENT_TYPES[verb] }, (url, options) => {
      if (verb !== 'GET' && verb !== 'DELETE' && !url.searchParams.has('fieldManager'))
        url.searchParams.set('fieldManager', this.#fieldManager);
      if (verb === 'APPLY') url.searchParams.set('force', 'true');
      const text = body === undefined ? undefined : JSON.stringify(body);
      return exchange(url, { ...options, method: methodOf(verb), body: text }, TIMEOUT_MS);
    });
    const { server, isPersonal } = await this.access();
    if (reply.status !== 401 || !isPersonal) return reply;
    throw new Fault('Unauthenticated', `${server} refuses the kubeconfig's credential; sign in to the cluster again`);
  }

  async #reach<T>(
    path: string,
    headers: Record<string, string>,
    ask: (url: URL, options: Exchange) => Promise<T>,
  ): Promise<T> {
    const access = await this.access();
    try {
      return await ask(new URL(access.server + path), await access.optionsWith(headers));
    } catch (error) {
      throw error instanceof Fault ? error : new NoAnswer(access.server, error);
    }
  }
}

const methodOf = (verb: Verb): string => (verb === 'MERGE' || verb === 'APPLY' ? 'PATCH' : verb);

function resultOf<T>(reply: Reply, request: string, schema: z.ZodType<T>): T {
  const [what = ''] = request.split('?');
  if (reply.status >= 300) throw refusalOf(reply, what);
  return parseJson(schema, reply.body, `the answer to ${what}`);
}

function refusalOf({ status, body }: Reply, what: string): Fault {
  const reason = ({ 403: 'Forbidden', 404: 'NotFound', 409: 'Conflict' } as const)[status] ?? 'KubernetesFailed';
  // The server's complaint about an invalid Secret can quote it.
  const quotable = !(/\/(secrets|configmaps)/.test(what) && (status === 400 || status === 422)) && body.startsWith('{');
  const { message, details } = parseJson(Status.catch({ message: '' }), quotable ? body : '{}', what);
  // A namespace that is being deleted refuses new objects with a 403, and is as good as gone.
  const gone = details?.causes?.some((cause) => cause.reason === 'NamespaceTerminating');
  return new Fault(gone ? 'NotFound' : reason, `${what}: ${status} ${message}`.trim());
}
