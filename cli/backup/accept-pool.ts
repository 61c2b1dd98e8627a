import { Fault } from '../../api/fault.ts';
import { withPool } from '../backend/with-pool.ts';
import { ask } from '../input/prompt.ts';
import { print } from '../output.ts';
import type { Globals } from '../plugin.ts';

const QUESTION =
  "Secrets that came from another pool will take this pool's values, and lose the optional keys that it lacks.\n" +
  'If you have a backup, restore it instead. To go on, type "accept": ';

export async function acceptPool(globals: Globals, force: boolean): Promise<void> {
  if (!force && (await ask(QUESTION))?.trim() !== 'accept')
    throw new Fault('InvalidInput', 'the pool was not accepted; --force skips the question');
  const reply = await withPool(globals, (pool) => pool.acceptPool());
  await print(globals, reply, `targets now follow pool ${reply.pool}`);
}
