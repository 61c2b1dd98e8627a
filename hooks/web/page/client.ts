import type { Access, Content, ListReply, PoolReply, ReplyOf, Revision, Secret, UsageReply } from './replies.ts';
import { Refusal, type Request } from './request.ts';

/** Sends a request as the account that is signed in, and gives the reply's `data`. */
export type Send = <T>(request: Omit<Request, 'bearer'>) => Promise<T>;

function routeOf(path: string): string {
  // A URL would resolve these, and so name another route.
  if (['', '.', '..'].includes(path)) throw new Refusal('InvalidInput', 'a path cannot be empty, "." or ".."');
  return `/hsm/secrets/${encodeURIComponent(path)}`;
}

/** The API, for one HSMDevice. Every write names the version that it replaces; 0 means none. */
export class Client {
  readonly #send: Send;
  readonly #query: string;

  constructor(send: Send, device: string) {
    this.#send = send;
    this.#query = `?device=${encodeURIComponent(device)}`;
  }

  pool(): Promise<PoolReply> {
    return this.#get('/hsm/pool');
  }

  list(): Promise<ListReply> {
    return this.#get('/hsm/secrets');
  }

  usage(path?: string): Promise<UsageReply> {
    return this.#get('/hsm/usage', path);
  }

  access(path?: string): Promise<Access> {
    return this.#get('/hsm/access', path);
  }

  async read(path: string): Promise<Secret> {
    return this.#get(routeOf(path));
  }

  async history(path: string): Promise<Revision[]> {
    return (await this.#get<ReplyOf<'history'>>(`${routeOf(path)}/history`)).revisions;
  }

  async replace(path: string, { data, metadata }: Content, ifVersion: number): Promise<ReplyOf<'replace'>> {
    const body = { binaryData: data, metadata, ifVersion };
    return this.#send({ method: 'PUT', route: routeOf(path) + this.#query, body });
  }

  async rollBack(path: string, to: string, ifVersion: number): Promise<ReplyOf<'rollback'>> {
    const route = `${routeOf(path)}/rollback${this.#query}`;
    return this.#send({ method: 'POST', route, body: { to, ifVersion } });
  }

  async delete(path: string, ifVersion: number): Promise<ReplyOf<'delete'>> {
    return this.#send({ method: 'DELETE', route: `${routeOf(path)}${this.#query}&ifVersion=${ifVersion}` });
  }

  #get<T>(route: string, path?: string): Promise<T> {
    const about = path === undefined ? '' : `&path=${encodeURIComponent(path)}`;
    return this.#send({ method: 'GET', route: route + this.#query + about });
  }
}
