import { print, warn } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Plugin } from '../plugin.ts';

const SERIAL = "the token's serial number, or its id";

const choices = (): Promise<typeof import('../pool-choices.ts')> => import('../pool-choices.ts');

export function addPoolCommands(plugin: Plugin): void {
  const pool = plugin.command('pool').description("list, add, forget and revoke the pool's tokens, or choose a pool");

  pool
    .command('list', { isDefault: true })
    .description('list the tokens')
    .action(async () => {
      const reply = await withPool(plugin.opts(), (tokens) => tokens.tokens());
      if (!reply.quorate) warn('no majority of the members is present, so writes are refused');
      await print(plugin.opts(), reply, (await import('../backend/table.ts')).poolTable(reply));
    });

  pool
    .command('add')
    .description('approve a token after a revocation, or merge in one of another pool')
    .argument('<serial>', SERIAL)
    .action(async (serial) => {
      await withPool(plugin.opts(), (tokens) => tokens.changeMembers('add', serial));
      await print(plugin.opts(), { serial }, `token ${serial} is joining the pool`);
    });

  pool
    .command('forget')
    .description('give up a member that is away')
    .argument('<serial>', SERIAL)
    .option('--force', 'without a majority, do not ask before giving up what only the absent tokens hold', false)
    .action(async (serial, { force }) => {
      await withPool(plugin.opts(), async (tokens) => (await choices()).forgetToken(tokens, serial, force));
      await print(plugin.opts(), { serial }, `token ${serial} is no longer a member`);
    });

  pool
    .command('revoke')
    .description('shut out a token that was lost or stolen, and start a new generation of keys')
    .argument('<serial>', SERIAL)
    .option('--force', 'do not ask', false)
    .action(async (serial, { force }) => {
      const { revokeToken } = await import('../revoke.ts');
      await withPool(plugin.opts(), (tokens) => revokeToken(plugin.opts(), tokens, serial, force));
    });

  pool
    .command('use')
    .description('serve the pool that a token belongs to; no token is changed')
    .argument('<serial>', SERIAL)
    .option('--force', 'do not ask before leaving the pool that is in use', false)
    .action(async (serial, { force }) => {
      await withPool(plugin.opts(), async (tokens) => (await choices()).usePool(tokens, serial, force));
      await print(plugin.opts(), { serial }, `the pool of token ${serial} is in use`);
    });
}
