import { randomInt } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { Fault, parse, parseJson } from '../../api/fault.ts';
import type { Stored } from '../../api/kube/object.ts';
import { pathOf, type Resource } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import { linesOf } from '../http/client.ts';
import { Backoff, type BackoffPolicy } from '../jobs/backoff.ts';
import { log, logFault } from '../log.ts';
import { pause } from '../schedule.ts';
import { type Kube, NoAnswer } from './client.ts';

export interface WatchTiming {
  /** The server is asked to end each watch after a time in this range. */
  watchSeconds: [least: number, most: number];
  /** A watch that is still open this long after that time has gone silent. */
  graceMs: number;
  /** For a server that refuses, sends ERROR, or ends a watch at once. */
  refused: BackoffPolicy;
  /** For a server that cannot be reached. Such a try costs it nothing, so its return is noticed sooner. */
  unreachable: BackoffPolicy;
}

/**
 * HTTP/1.1 has no ping, and TCP's keep-alive is answered by a proxy or a frozen server's kernel, so the end of a short
 * watch is the heartbeat. A bookmark comes just before it, and the next watch resumes there on the same connection.
 */
export const WATCH_TIMING: WatchTiming = {
  watchSeconds: [35, 45],
  graceMs: 10_000,
  // The figures of client-go's reflector.
  refused: { firstMs: 800, longestMs: 30_000, jitter: 1, resetMs: 120_000 },
  unreachable: { firstMs: 200, longestMs: 2000, jitter: 0.5 },
};

const SHORT_WATCH_MS = 1000;
/** A page is parsed whole. Of the largest objects that etcd takes, 500 would not fit in a string. */
const PAGE_SIZE = '100';
const Status = z.object({ code: z.number() });
const Versioned = z.object({ metadata: z.object({ resourceVersion: z.string() }) });
const WatchEvent = z.object({ type: z.string(), object: z.unknown() });
const Page = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  // An empty list of metadata has null here.
  items: z.array(z.unknown()).nullable(),
});

export interface WatchOptions<T> {
  resource: Resource;
  schema: z.ZodType<T>;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** The server sends nothing of an object but its metadata. */
  metadataOnly?: boolean;
  onChange?: (current: T | undefined, previous: T | undefined) => void;
}

/**
 * A cache of one resource, kept by LIST and WATCH (streamed lists fail on an older etcd). It holds only what the
 * schema keeps, and an object that does not parse is skipped without harm to the others.
 */
export class Watch<T extends Stored> {
  /** By `namespace/name`. */
  readonly items = new Map<string, T>();
  readonly synced: Promise<void>;
  readonly #kube: Kube;
  readonly #options: WatchOptions<T>;
  readonly #listeners: ((key: string, current: T | undefined, previous: T | undefined) => void)[] = [];
  readonly #stop = new AbortController();
  readonly #timing: WatchTiming;
  /** The resourceVersion to resume from. Without one, the next step is a list. */
  #version: string | undefined;

  constructor(kube: Kube, options: WatchOptions<T>, timing = WATCH_TIMING) {
    this.#timing = timing;
    this.#kube = kube;
    this.#options = options;
    this.synced = new Promise((resolve) => void this.#run(resolve));
  }

  /** Tells `listener` of what is there now, and then of each change. */
  subscribe(listener: (key: string, current: T | undefined, previous: T | undefined) => void): void {
    this.#listeners.push(listener);
    for (const [key, item] of this.items) listener(key, item, undefined);
  }

  stop(): void {
    this.#stop.abort();
  }

  async #run(listed: () => void): Promise<void> {
    const { signal } = this.#stop;
    const [refused, unreachable] = [new Backoff(this.#timing.refused), new Backoff(this.#timing.unreachable)];
    while (!signal.aborted) {
      try {
        this.#version ??= await this.#list();
        listed();
        await this.#follow(this.#version);
        unreachable.reset();
      } catch (error) {
        if (signal.aborted) return;
        // A server that was away may have been restored from a backup, and would wait in silence for our version.
        if (error instanceof NoAnswer) this.#version = undefined;
        const backoff = error instanceof NoAnswer ? unreachable : refused;
        if (backoff.failures === 0) logFault(error, `watching ${this.#options.resource.plural} failed`);
        await pause(backoff.next(), signal);
      }
    }
  }

  #path(query: Record<string, string>): string {
    const { resource, namespace, labelSelector = '', fieldSelector = '' } = this.#options;
    const search = new URLSearchParams({ labelSelector, fieldSelector, ...query });
    return `${pathOf(resource, { namespace })}?${search.toString()}`;
  }

  #accept(list: 'List' | ''): string | undefined {
    return this.#options.metadataOnly
      ? `application/json;as=PartialObjectMetadata${list};g=meta.k8s.io;v=v1`
      : undefined;
  }

  async #list(): Promise<string> {
    const gone = new Set(this.items.keys());
    for (let next = ''; ;) {
      const page = await this.#kube.request(
        'GET',
        this.#path({ limit: PAGE_SIZE, continue: next }),
        Page,
        undefined,
        this.#accept('List'),
      );
      for (const item of page.items ?? []) gone.delete(this.#take(item, false) ?? '');
      next = page.metadata.continue ?? '';
      if (next) continue;
      for (const key of gone) this.#set(key, undefined);
      return page.metadata.resourceVersion;
    }
  }

  /** Follows one watch to its end. It fails if the next one must wait. */
  async #follow(from: string): Promise<void> {
    const [least, most] = this.#timing.watchSeconds;
    const seconds = randomInt(least, most + 1);
    const query = { watch: '1', allowWatchBookmarks: 'true', resourceVersion: from, timeoutSeconds: `${seconds}` };
    const started = performance.now();
    const cancel = new AbortController();
    const abort = (): void => cancel.abort();
    const deadline = setTimeout(abort, seconds * 1000 + this.#timing.graceMs).unref();
    this.#stop.signal.addEventListener('abort', abort);
    try {
      this.#stop.signal.throwIfAborted();
      await this.#read(await this.#kube.stream(this.#path(query), cancel.signal, this.#accept('')));
    } catch (error) {
      // A connection that is cut loses no event: the next watch resumes after the last one that arrived.
      if (error instanceof Fault && !cancel.signal.aborted) throw error;
    } finally {
      clearTimeout(deadline);
      this.#stop.signal.removeEventListener('abort', abort);
    }
    if (this.#stop.signal.aborted) return;
    if (cancel.signal.aborted) {
      log.warn(`the watch of ${this.#options.resource.plural} went silent, and is opened again`);
      await this.#kube.closeIdleConnections();
    } else if (this.#version === from && performance.now() - started < SHORT_WATCH_MS) {
      throw new Fault('KubernetesFailed', 'the watch ended at once; check any proxy in front of the API server');
    }
  }

  async #read(response: IncomingMessage): Promise<void> {
    let code = response.statusCode;
    try {
      if (code !== 200) throw new Fault('KubernetesFailed', `the watch got ${code}`);
      for await (const line of linesOf(response)) {
        const { type, object } = parseJson(WatchEvent, line, 'a watch event');
        if (type === 'ERROR') {
          ({ code } = parse(Status, object, 'a watch event'));
          throw new Fault('KubernetesFailed', `the watch ended with error ${code}`);
        }
        this.#version = parse(Versioned, object, 'a watch event').metadata.resourceVersion;
        if (type !== 'BOOKMARK') this.#take(object, type === 'DELETED');
      }
    } catch (error) {
      // As in client-go, any refusal leads to a list, except that of a server that is overloaded already.
      if (error instanceof Fault && code !== 429) this.#version = undefined;
      response.destroy();
      throw error;
    }
  }

  #take(object: unknown, deleted: boolean): string | undefined {
    try {
      const item = parse(this.#options.schema, object, `a stored ${this.#options.resource.kind}`);
      const key = keyOf(item.metadata);
      this.#set(key, deleted ? undefined : item);
      return key;
    } catch (error) {
      logFault(error, 'skipped an object');
      return undefined;
    }
  }

  #set(key: string, item: T | undefined): void {
    const previous = this.items.get(key);
    if (previous?.metadata.resourceVersion === item?.metadata.resourceVersion) return;
    if (item) this.items.set(key, item);
    else this.items.delete(key);
    this.#options.onChange?.(item, previous);
    for (const listener of this.#listeners) listener(key, item, previous);
  }
}
