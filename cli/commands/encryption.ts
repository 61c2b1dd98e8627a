import { Argument } from '@commander-js/extra-typings';
import { DEFAULT_PIN_FILE } from '../../api/names.ts';
import { dirOption } from '../encryption/node-paths.ts';
import type { Plugin } from '../plugin.ts';

export function addEncryptionCommands(plugin: Plugin): void {
  const encryption = plugin.command('encryption').description("encrypt the cluster's etcd, and rotate its keys");
  const cluster = (): Promise<typeof import('../encryption/cluster.ts')> => import('../encryption/cluster.ts');

  encryption
    .command('status')
    .description('show the keys, what each API server has loaded, and what is waited for')
    .action(async () => (await cluster()).showStatus(plugin.opts()));

  encryption
    .command('rotate')
    .description('make a new key now, and rewrite everything with it')
    .option('--reason <text>', 'why, for the Events; the default is the time')
    .action(async ({ reason }) => (await cluster()).rotate(plugin.opts(), reason));

  encryption
    .command('forget')
    .description('stop waiting for a control-plane node that will never start again with its old files')
    .argument('<node>', 'the node, or the host name that `status` gives')
    .action(async (node) => (await cluster()).forget(plugin.opts(), node));

  encryption
    .command('setup')
    .description("print what each control-plane node needs, for the cluster's HSMDevice or for --module")
    .addArgument(new Argument('[distribution]').choices(['kubeadm', 'k3s'] as const).default('kubeadm' as const))
    .addOption(dirOption())
    .option('--node-pin-file <file>', `the plugin's PIN file; the default is the HSMDevice's, or ${DEFAULT_PIN_FILE}`)
    .option('--image <image>', "the static Pod's image; the default is the agents'")
    .option('--systemd', 'run the plugin as a systemd unit, as is always done for k3s', false)
    .action(async (distribution, options) =>
      (await import('../encryption/setup.ts')).setup(distribution, options, plugin.opts()),
    );

  encryption
    .command('pull-credential')
    .description("print a kubelet's config.json, with the agents' pull credential for the static Pod's image alone")
    .option('--image <image>', "the static Pod's image; the default is the agents'")
    .action(async ({ image }) => (await import('../encryption/setup.ts')).printPullCredential(image, plugin.opts()));

  encryption
    .command('recover')
    .description('on a node, with no cluster: open its keys with --identity or --module, and hand them to its plugin')
    .addOption(dirOption())
    .option('--identity <file>', 'a recovery key, or - for standard input')
    .option('--dry-run', 'only check that every key opens; this needs no plugin', false)
    .action(async (options) => (await import('../encryption/recover.ts')).recover(options, plugin.opts()));
}
