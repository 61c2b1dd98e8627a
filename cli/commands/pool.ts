import { print, warn } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Plugin } from '../plugin.ts';
import { poolTable } from '../backend/table.ts';

export function addPoolCommands(plugin: Plugin): void {
  const pool = plugin.command('pool').description("list, add and forget the pool's tokens");

  pool
    .command('list', { isDefault: true })
    .description('list the tokens')
    .action(async () => {
      const reply = await withPool(plugin.opts(), (tokens) => tokens.tokens());
      if (!reply.quorate) warn('no majority of the members is present, so writes are refused');
      await print(plugin.opts(), reply, poolTable(reply));
    });

  const changes = [
    [
      'add',
      'merge in a token of another pool; any other token that takes the PIN joins unasked',
      'is joining the pool',
    ],
    ['forget', 'give up a member that is away', 'is no longer a member'],
  ] as const;
  for (const [change, description, result] of changes) {
    pool
      .command(change)
      .description(description)
      .argument('<serial>', "the token's serial number, or its id")
      .action(async (serial) => {
        await withPool(plugin.opts(), (tokens) => tokens.changeMembers(change, serial));
        await print(plugin.opts(), { serial }, `token ${serial} ${result}`);
      });
  }
}
