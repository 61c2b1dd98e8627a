import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import type { SyncRequest } from '../../api/wire/hook.ts';
import { hooksApplySecrets } from './shared-engine.ts';

const MOST_PARENTS = 50_000;
/** A call this near to the time that was asked for is that very call, and is answered in full. */
const MARGIN_MS = 60_000;
const Versioned = z.object({ metadata: z.object({ uid: z.string(), resourceVersion: z.string() }) });

/** The parent's uid, and the versions of everything in the request, with who writes its Secrets. */
function versionsOf(request: SyncRequest): [uid: string, versions: string] | undefined {
  const { parent, object, children, related } = request;
  const others = [children, related].flatMap((byKind) => Object.values(byKind ?? {}).flatMap(Object.values));
  const all = [parent ?? object, ...others].map((each) => Versioned.safeParse(each).data?.metadata);
  const [own] = all;
  const versions = [hooksApplySecrets(request), ...all.map((each) => each?.resourceVersion)].join();
  return own && all.every(Boolean) ? [own.uid, versions] : undefined;
}

/**
 * A Metacontroller that has restarted asks about every parent again, and a real change waits behind them. So an answer
 * of "no change" is repeated from memory until its Retry-After ends. A requeue changes the parent's version, and misses.
 */
export class NoChangeCache {
  readonly #answers = new LRUCache<string, { versions: string; until: number }>({
    maxSize: MOST_PARENTS,
    sizeCalculation: () => 1,
  });

  remember(request: SyncRequest, seconds: number): void {
    const [uid, versions = ''] = versionsOf(request) ?? [];
    if (uid) this.#answers.set(uid, { versions, until: performance.now() + 1000 * seconds });
  }

  /** The seconds for which this very request still needs no change. */
  recall(request: SyncRequest): number | undefined {
    const [uid = '', versions] = versionsOf(request) ?? [];
    const answer = this.#answers.get(uid);
    const left = answer && answer.versions === versions ? answer.until - performance.now() : 0;
    if (left > MARGIN_MS) return Math.ceil(left / 1000);
    this.#answers.delete(uid);
    return undefined;
  }
}
