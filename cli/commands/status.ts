import { Option } from '@commander-js/extra-typings';
import { version } from '../../platform/package.ts';
import { quoted } from '../../platform/shell.ts';
import { counted, print } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Plugin } from '../plugin.ts';

function addAuthCommands(plugin: Plugin): void {
  const auth = plugin.command('auth').description('check the access that this plugin has');
  auth
    .command('status')
    .description('sign in, and say who you are and what you may write')
    .action(async () => {
      const access = await withPool(plugin.opts(), (pool) => pool.access());
      const lines = [
        `Signed in as ${access.user}`,
        `Reads the paths of: ${access.namespaces.join(', ') || 'this token'}`,
        `Writes: ${access.writable.join(', ') || 'nothing'}`,
      ];
      await print(plugin.opts(), { authenticated: true, ...access }, lines.join('\n'));
    });
  auth
    .command('clear')
    .description('does nothing: no token is kept between runs')
    .action(() => print(plugin.opts(), {}, 'No token is kept between runs, so there is nothing to clear.'));
  auth
    .command('config')
    .description('print the settings that make --service-account and --namespace the defaults')
    .action(() => {
      const { serviceAccount, namespace } = plugin.opts();
      const settings = {
        ...(serviceAccount && { HSM_SERVICE_ACCOUNT: serviceAccount }),
        ...(namespace && { HSM_OPERATOR_NAMESPACE: namespace }),
      };
      const lines = Object.entries(settings).map(([name, value]) => `export ${name}=${quoted(value)}`);
      return print(plugin.opts(), settings, lines.join('\n'));
    });
}

export function addStatusCommands(plugin: Plugin): void {
  plugin
    .command('health')
    .description('say whether the pool has its majority; it exits 0 either way')
    .action(async () => (await import('../status.ts')).showHealth(plugin.opts()));

  plugin
    .command('devices')
    .description("list the tokens' makers and models")
    .option('--detailed', 'add labels and firmware versions', false)
    .action(async ({ detailed }) => (await import('../status.ts')).showDevices(plugin.opts(), detailed));

  plugin
    .command('mirror')
    .description('mirroring needs no command, unless another program has written to a token')
    .command('sync')
    .description('read every token again now, and copy what differs')
    .option('--force', 'accepted for compatibility', false)
    .action(async ({ force }) => {
      const reply = await withPool(plugin.opts(), (pool) => pool.rescan(force));
      await print(plugin.opts(), reply, 'Every token is being read again; `kubectl hsm pool` shows their lag.');
    });

  plugin
    .command('doctor')
    .description(
      'check everything from the CRDs to your access, or with --module this machine, and print the first fix',
    )
    .action(async () => (await import('../doctor/doctor.ts')).doctor(plugin.opts()));

  plugin
    .command('migrate')
    .description('take over from evanjarrett/hsm-secrets-operator; run it before you install this operator')
    .option('--dry-run', 'print the plan, and change nothing', false)
    .addOption(
      new Option(
        '--objects',
        "instead, turn upstream's objects on the tokens into records, which upstream cannot read",
      ).conflicts('dryRun'),
    )
    .action(async ({ dryRun, objects }) => {
      if (!objects) return (await import('../migrate/migrate.ts')).migrate(plugin.opts(), dryRun);
      const reply = await withPool(plugin.opts(), (pool) => pool.takeOverUpstream());
      await print(plugin.opts(), reply, `moved ${counted(reply.paths, 'path')} from upstream's layout into records`);
    });

  plugin
    .command('version')
    .description("print this plugin's version")
    .action(() => print(plugin.opts(), { version: version() }, `kubectl-hsm ${version()}`));

  addAuthCommands(plugin);
}
