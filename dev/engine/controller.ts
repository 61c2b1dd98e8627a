import { randomUUID } from 'node:crypto';
import type * as z from 'zod';
import { Fault, parseJson } from '../../api/fault.ts';
import { Secret } from '../../api/kube/object.ts';
import { EVENTS, type Resource, SECRETS } from '../../api/kube/resource.ts';
import { exchange, networkCause, type Reply } from '../../platform/http/client.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { logFault } from '../../platform/log.ts';
import { watchAll, type Whole } from './objects.ts';
import { Queue } from './queue.ts';
import { Related } from './related.ts';
import type { Hooks } from './spec.ts';

const HOOK_TIMEOUT_MS = 10_000;

/** What differs between the two kinds of controller. */
export interface Behaviour<Answer> {
  resource: Resource;
  selects?: (parent: Whole) => boolean;
  /** Strict, as Metacontroller is with v2 hooks. */
  answer: z.ZodType<Answer>;
  /** Resolves once its own caches are full. */
  watch(wake: (key: string) => void): Promise<unknown>;
  request(parent: Whole): Promise<object>;
  apply(parent: Whole, answer: Answer): Promise<void>;
}

export async function runController<Answer extends { resyncAfterSeconds?: number }>(
  kube: Kube,
  controller: Whole,
  hooks: Hooks,
  behaviour: Behaviour<Answer>,
): Promise<void> {
  // Credentials are read once.
  const { secretRef } = hooks.sync.webhook.authorization;
  const token = (await kube.get(SECRETS, secretRef, Secret))?.data[secretRef.key];
  if (!token) throw new Fault('NotFound', `Secret ${secretRef.name} is missing`);
  const headers = { authorization: `Bearer ${atob(token)}`, 'content-type': 'application/json' };

  const call = (url: string, request: object): Promise<Reply> =>
    exchange(new URL(url), {
      method: 'POST',
      headers,
      body: JSON.stringify({ controller, ...request }),
      signal: AbortSignal.timeout(HOOK_TIMEOUT_MS),
    }).catch((error: unknown) => {
      throw new Fault('ServerUnreachable', `a hook failed: ${networkCause(error)}`);
    });
  const { customize } = hooks;
  const relations =
    customize &&
    new Related(
      kube,
      async (parent) => (await call(customize.webhook.url, { parent })).body,
      (key) => queue.add(key),
    );

  async function sync(key: string, parent: Whole): Promise<void> {
    const related = (await relations?.of(parent)) ?? {};
    const reply = await call(hooks.sync.webhook.url, {
      ...(await behaviour.request(parent)),
      related,
      finalizing: false,
    });
    // Anything but whole seconds reads as 0.
    if (reply.status === 429)
      return queue.addAfter(key, 1000 * Number(/^\d+$/.exec(reply.headers['retry-after'] ?? '')?.[0] ?? 0));
    if (reply.status !== 200) throw new Fault('ServerUnreachable', `the sync hook failed: ${reply.body}`);
    const answer = parseJson(behaviour.answer, reply.body, "the sync hook's answer");
    if (answer.resyncAfterSeconds) queue.addAfter(key, 1000 * answer.resyncAfterSeconds);
    await behaviour.apply(parent, answer);
    queue.forget(key);
  }

  let caches: Promise<unknown> = Promise.resolve();
  const queue: Queue = new Queue(async (key) => {
    await caches;
    const parent = parents.items.get(key);
    if (!parent || behaviour.selects?.(parent) === false) return;
    await sync(key, parent).catch(async (error: unknown) => {
      const { name, namespace, uid } = parent.metadata;
      const { apiVersion, kind } = behaviour.resource;
      const { message } = logFault(error, 'a sync failed', { key });
      await kube.create(EVENTS, {
        metadata: { name: randomUUID(), namespace: namespace || 'default' },
        type: 'Warning',
        reason: 'SyncError',
        message,
        involvedObject: { apiVersion, kind, name, namespace, uid },
      });
      throw error;
    });
  });
  const parents = watchAll(kube, behaviour.resource, (current) => {
    if (current) queue.add(`${current.metadata.namespace}/${current.metadata.name}`);
  });
  caches = Promise.all([parents.synced, behaviour.watch((key) => queue.add(key))]);
}
