import { parse, stringify } from 'lossless-json';
import pLimit from 'p-limit';
import { Fault, isFault } from '../../../api/fault.ts';
import { MAX_PATHS } from '../../../api/kinds/delivery.ts';
import type { SecretData } from '../../../api/secret.ts';
import { KvOne, KvTwo, VaultAbsence, VaultList, VaultMount } from '../../../api/wire/vault.ts';
import type { Reply } from '../../../platform/http/client.ts';
import { outlastingQuota, PACED_CALLS, STALL_MS } from '../access/quota.ts';
import { apiPath, type VaultClient } from './client.ts';

export const KV_TYPES = ['kv', 'generic'];

export interface KvSecret {
  path: string;
  data: SecretData;
  /** Both are 0 on KV version 1. */
  version: number;
  createdMs: number;
}

interface Mount {
  /** It ends in a slash. */
  prefix: string;
  versioned: boolean;
}

export const isGone = (error: unknown): boolean => isFault(error, 'PathNotFound', 'PathDeleted');

/** A value that is not a string is delivered as JSON, with each number as it was written. */
function dataIn({ body }: Reply, versioned: boolean): SecretData {
  const outer = KvOne.parse(parse(body));
  const { data } = versioned ? KvOne.parse(outer.data) : outer;
  const text = (value: unknown): string => (typeof value === 'string' ? value : (stringify(value) ?? ''));
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, Buffer.from(text(value)).toString('base64')]),
  );
}

/** The KV mounts of either version, as one identity sees them. */
export class Kv {
  readonly #client: VaultClient;
  readonly #mounts = new Map<string, Mount>();

  constructor(client: VaultClient) {
    this.#client = client;
  }

  read(path: string, version?: number): Promise<KvSecret> {
    return this.#onMount(path, (mount) => this.#read(mount, path, version));
  }

  /** In order. A secret that is deleted is still listed, and is left out. */
  folder(folder: string, recursive: boolean): Promise<KvSecret[]> {
    return this.#onMount(folder, async (mount) => {
      const [folders, paths]: [string[], string[]] = [[folder], []];
      const [patiently, limit] = [outlastingQuota(STALL_MS), pLimit(PACED_CALLS)];
      for (const each of folders) {
        const list = (): Promise<string[]> => this.#list(mount, each);
        // Until the first call has succeeded there is nothing to lose, so its 429 shows in status at once.
        for (const name of await (each === folder ? list() : patiently(list))) {
          if (!name.endsWith('/')) paths.push(`${each}/${name}`);
          else if (recursive) folders.push(`${each}/${name.slice(0, -1)}`);
        }
        if (Math.max(paths.length, folders.length) > MAX_PATHS)
          throw new Fault('InvalidSecret', `"${folder}" has over ${MAX_PATHS} secrets or folders; name a smaller one`);
      }
      const read = (path: string): Promise<KvSecret[]> =>
        this.#read(mount, path).then(
          (secret) => [secret],
          (error: unknown) => (isGone(error) ? [] : Promise.reject(error)),
        );
      const reads = paths.toSorted().map((path) => limit(() => patiently(() => read(path))));
      const secrets = (await Promise.all(reads).finally(() => limit.clearQueue())).flat();
      if (secrets.length > 0) return secrets;
      throw new Fault('PathNotFound', `there is no secret in "${folder}"; store one, or make the source optional`);
    });
  }

  /**
   * After a mount is upgraded or replaced, its paths look absent or denied. So those faults have it looked up again.
   */
  async #onMount<T>(path: string, work: (mount: Mount) => Promise<T>): Promise<T> {
    const known = [...this.#mounts.values()].find(({ prefix }) => `${path}/`.startsWith(prefix));
    try {
      if (known) return await work(known);
    } catch (error) {
      if (!isGone(error) && !isFault(error, 'MountMissing', 'MountType', 'PermissionDenied', 'VersionNotKept'))
        throw error;
      this.#mounts.delete(known?.prefix ?? '');
    }
    return work(await this.#discover(path));
  }

  /** Unlike sys/mounts, this route is open to whoever has any right on the mount. */
  async #discover(path: string): Promise<Mount> {
    const client = this.#client;
    const reply = await client.call({ path: apiPath(`sys/internal/ui/mounts/${path}`) });
    if (reply.status === 403) {
      // That is also its answer where there is no mount, which shows only on a route that the policy allows.
      for (const route of [path, path.replace(/\/|$/, '/data$&')]) {
        const tried = await client.call({ path: apiPath(route) });
        if (tried.status === 404 && client.server.json(VaultAbsence, tried) === 'no mount') throw this.#noMount(path);
      }
      throw client.refusal(reply, `use the mount of "${path}", or there is no such mount`);
    }
    if (reply.status !== 200) throw client.refusal(reply, `find the mount of "${path}"`);
    const { path: named, type, options } = client.server.json(VaultMount, reply).data;
    // A mount in a child of the client's namespace is named from the root namespace.
    const own = `${client.namespace?.replaceAll(/^\/|\/$/g, '')}/`;
    const prefix = [named.startsWith(own) && named.slice(own.length), named].find(
      (each) => each && `${path}/`.startsWith(each),
    );
    if (!KV_TYPES.includes(type) || !prefix)
      throw new Fault('MountType', `"${path}" is not on a KV mount; only those can be read`);
    const mount = { prefix, versioned: options?.version === '2' };
    this.#mounts.set(prefix, mount);
    return mount;
  }

  #route({ prefix, versioned }: Mount, area: 'data' | 'metadata', path: string): string {
    return apiPath(versioned ? [prefix + area, path.slice(prefix.length)].filter(Boolean).join('/') : path);
  }

  async #read(mount: Mount, path: string, pinned?: number): Promise<KvSecret> {
    const { server } = this.#client;
    if (pinned && !mount.versioned) throw new Fault('MountType', `"${path}" is on KV version 1, which has no versions`);
    const reply = await this.#client.call({
      path: this.#route(mount, 'data', path) + (pinned ? `?version=${pinned}` : ''),
    });
    if (reply.status === 404) throw this.#absence(reply, mount, path, pinned);
    if (reply.status !== 200) throw this.#client.refusal(reply, `read "${path}"`);
    server.json(KvOne, reply);
    const metadata = mount.versioned ? server.json(KvTwo, reply).data.metadata : undefined;
    const createdMs = Date.parse(metadata?.created_time ?? '') || 0;
    return { path, data: dataIn(reply, mount.versioned), version: metadata?.version ?? 0, createdMs };
  }

  async #list(mount: Mount, folder: string): Promise<string[]> {
    const reply = await this.#client.call({ path: `${this.#route(mount, 'metadata', folder)}/?list=true` });
    if (reply.status === 200) return this.#client.server.json(VaultList, reply).data.keys;
    const fault =
      reply.status === 404 ? this.#absence(reply, mount, folder) : this.#client.refusal(reply, `list "${folder}"`);
    if (isGone(fault)) return [];
    throw fault;
  }

  #absence(reply: Reply, { prefix, versioned }: Mount, path: string, pinned?: number): Fault {
    const kind = this.#client.server.json(VaultAbsence, reply);
    if (kind === 'no mount') return this.#noMount(path);
    if (kind === 'wrong version')
      return new Fault('MountType', `the mount of "${path}" is changing its KV version; it is read again`);
    if (pinned) return new Fault('VersionNotKept', `the server has no version ${pinned} of "${path}"; pin another`);
    if (kind === 'deleted')
      return new Fault('PathDeleted', `"${path}" is deleted or destroyed; undelete it, or write it again`);
    const hint = versioned && path.startsWith(`${prefix}data/`) ? 'leave "data/" out of the path' : 'store one there';
    return new Fault('PathNotFound', `there is no secret at "${path}"; ${hint}`);
  }

  #noMount(path: string): Fault {
    return new Fault(
      'MountMissing',
      `${this.#client.server.origin} has no mount for "${path}"; correct the path, or enable one`,
    );
  }
}
