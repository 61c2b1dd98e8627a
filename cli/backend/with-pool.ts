import type { Globals } from '../plugin.ts';
import type { Pool } from './pool.ts';

/** Runs `work` on the cluster's pool, or in direct mode on one token. Each side loads only when it is used. */
export async function withPool<T>(globals: Globals, work: (pool: Pool) => Promise<T>): Promise<T> {
  const pool = globals.module
    ? await (await import('./direct.ts')).directPool(globals.module, globals)
    : await (await import('./remote.ts')).remotePool(globals);
  try {
    return await work(pool);
  } finally {
    await pool.close();
  }
}
