import { createHash } from 'node:crypto';
import { isFault } from '../../api/fault.ts';
import { idOf, type PoolView } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';

/** Another program can free room without the pool's contents changing. */
const PATIENCE_MS = 600_000;

function contentsOf({ members, joining, foreign }: PoolView): string {
  const hash = createHash('sha256');
  for (const replica of [...members, ...joining, ...foreign]) {
    hash.update(idOf(replica));
    for (const { id } of replica.heads.values()) hash.update(id);
  }
  return hash.digest('hex');
}

/** Tasks that failed for a lasting reason. Each try writes to every member, so repeating one would wear them out. */
export class FailedTaskCache {
  readonly #failed = new Map<string, { contents: string; at: number }>();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  /** Runs `work`, unless it failed lately and no token's contents have changed since. Resolves to whether it ran. */
  async attempt(task: string, view: PoolView, work: () => Promise<unknown>): Promise<boolean> {
    const [contents, at] = [contentsOf(view), this.#world.elapsed()];
    const last = this.#failed.get(task);
    if (last?.contents === contents && at - last.at < PATIENCE_MS) return false;
    this.#failed.delete(task);
    await work().catch((error: unknown) => {
      if (isFault(error, 'NoRoom', 'RecordDamaged')) this.#failed.set(task, { contents, at });
      throw error;
    });
    return true;
  }
}
