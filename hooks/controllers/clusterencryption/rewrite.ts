// Has the API server store one page of objects again. It does so for an unchanged object whose key is not the write key.
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import * as z from 'zod';
import { Fault, isFault, parseJson } from '../../../api/fault.ts';
import { pathOf, type Resource } from '../../../api/kube/resource.ts';
import { keyOf, type ObjectName } from '../../../api/names.ts';
import { networkCause } from '../../../platform/http/client.ts';
import { delayAfter } from '../../../platform/jobs/backoff.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { pause } from '../../../platform/schedule.ts';

const [WORKERS, MAX_PAGE, ATTEMPTS] = [10, 100, 4];
const RETRY = { firstMs: 200, longestMs: 800 };

const Listed = z.object({
  metadata: z.object({ continue: z.string().default(''), remainingItemCount: z.int().optional() }).prefault({}),
  items: z.array(z.object({ metadata: z.object({ name: z.string(), namespace: z.string().default('') }) })).nullish(),
});

type RewriteApi = Pick<Kube, 'stream' | 'get' | 'patch'>;

export interface Page {
  rewritten: number;
  /** Where to go on. It is empty at the end. */
  cursor: string;
  remaining: number | undefined;
}

async function listPage(
  kube: RewriteApi,
  resource: Resource,
  limit: number,
  cursor: string,
): Promise<z.infer<typeof Listed>> {
  const query = new URLSearchParams({ limit: `${limit}`, continue: cursor });
  const response = await kube.stream(`${pathOf(resource)}?${query.toString()}`, AbortSignal.timeout(60_000));
  const body = await text(response).catch((error: unknown) => {
    throw new Fault('KubernetesFailed', `listing them failed: ${networkCause(error)}`);
  });
  const status = response.statusCode;
  if (status === 200) return parseJson(Listed, body, 'the list');
  if (cursor && (status === 410 || status === 400)) {
    // An expired cursor comes back with one that goes on from the same name. Without one, starting over is safe.
    const next = status === 410 ? parseJson(Listed, body, 'the list').metadata.continue : '';
    return listPage(kube, resource, limit, next === cursor ? '' : next);
  }
  if (status === 403) throw new Fault('Forbidden', 'listing them is forbidden');
  throw new Fault(
    'KubernetesFailed',
    `listing them gave ${status}; the API server's log names any that it cannot read`,
  );
}

async function rewriteOne(kube: RewriteApi, resource: Resource, object: ObjectName): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await kube.patch(resource, object, {});
    } catch (error) {
      // An object whose namespace is gone is also answered with 404, and is still in etcd.
      if (isFault(error, 'NotFound') && !(await kube.get(resource, object, z.unknown()))) return;
      if (!(error instanceof Fault)) throw error;
      if (attempt === ATTEMPTS || error.reason === 'Forbidden')
        throw new Fault(error.reason, `${keyOf(object)} cannot be written: ${error.message.slice(0, 500)}`);
      await pause(delayAfter(attempt, RETRY));
    }
  }
}

/** Resolves once every object of the page is rewritten or gone. A page lasts at most about five seconds. */
export async function rewritePage(
  kube: RewriteApi,
  resource: Resource,
  cursor: string,
  perSecond: number,
): Promise<Page> {
  const { metadata, items } = await listPage(kube, resource, Math.min(MAX_PAGE, 5 * perSecond), cursor);
  const limit = pLimit(WORKERS);
  let turn = Date.now();
  const results = await Promise.allSettled(
    (items ?? []).map((item) =>
      limit(async () => {
        turn = Math.max(turn, Date.now()) + 1000 / perSecond;
        await pause(turn - Date.now());
        await rewriteOne(kube, resource, item.metadata);
      }),
    ),
  );
  const failed = results.find((result) => result.status === 'rejected');
  if (failed) throw Fault.from(failed.reason);
  return { rewritten: results.length, cursor: metadata.continue, remaining: metadata.remainingItemCount };
}
