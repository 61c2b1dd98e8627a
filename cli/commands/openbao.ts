import type { Command } from '@commander-js/extra-typings';
import type { Initialised } from '../../agent/entry/envelopes.ts';
import type { ObjectName } from '../../api/names.ts';
import { objectName } from '../options.ts';
import { print } from '../output.ts';
import type { Plugin } from '../plugin.ts';
import type { Sources } from '../recover-shares.ts';

export function addOpenBaoCommands(plugin: Plugin): void {
  const openbao = plugin.command('openbao').description('recover what is sealed for an OpenBaoServer');
  const command = (name: string, description: string): Command<[ObjectName], Sources> =>
    openbao
      .command(name)
      .description(description)
      .argument('<namespace/name>', 'the OpenBaoServer', objectName)
      .option('-f, --filename <file>', "its shares' Secret, their envelope or a backup; by default, the tokens' copy")
      .option('--identity <file>', 'open it with this recovery key, not with a token');
  const recover = async (server: ObjectName, sources: Sources): Promise<Initialised> =>
    (await import('../recover-shares.ts')).recoverShares(plugin.opts(), server, sources);

  command('shares', 'print the unseal shares, one a line').action(async (server, sources) => {
    const { shares, threshold } = (await recover(server, sources)).init;
    await print(plugin.opts(), { shares, threshold }, shares.join('\n'));
  });
  command('login', "print the operator's own AppRole login, for when no other is left").action(
    async (server, sources) => {
      const { roleId, secretId } = (await recover(server, sources)).operator;
      await print(plugin.opts(), { role_id: roleId, secret_id: secretId }, `role_id=${roleId}\nsecret_id=${secretId}`);
    },
  );
}
