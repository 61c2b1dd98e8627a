import { dirOption } from '../encryption/node-paths.ts';
import type { Plugin } from '../plugin.ts';

const pins = (): Promise<typeof import('../pins.ts')> => import('../pins.ts');

export function addPinCommands(plugin: Plugin): void {
  plugin
    .command('rotate-pin')
    .description('change the PIN in its Secret and on every token')
    .option('--old-pin <pin>', 'the present PIN; other users can see a command line, so prefer the prompt or a file')
    .option('--new-pin <pin>', 'the new PIN; likewise')
    .option('--old-pin-file <file>', 'read the present PIN from a file')
    .option('--new-pin-file <file>', 'read the new PIN from a file')
    .option('--dry-run', 'list the tokens that would change', false)
    .option('--force', 'do not ask', false)
    .action(async (options) => (await pins()).rotatePin(plugin.opts(), options));

  const pin = plugin.command('pin').description('help a token that has refused the PIN');

  pin
    .command('retry')
    .description('offer the PIN once more, which can cost a try')
    .argument('<serial>', "the token's serial number")
    .option('--last-try', 'even if a wrong PIN now locks the token', false)
    .option('--on-node', "ask this node's KMS plugin, with no cluster", false)
    .addOption(dirOption().implies({ onNode: true }))
    .action(async (serial, options) => (await pins()).retryPin(plugin.opts(), serial, options));

  pin
    .command('unblock')
    .description('set the PIN again with the SO-PIN; every secret stays')
    .argument('<serial>', "the token's serial number")
    .option(
      '--so-pin-file <file>',
      'the SO-PIN, or - for standard input; the default is the one that autoProvision kept',
    )
    .action(async (serial, { soPinFile }) => (await pins()).unblockPin(plugin.opts(), serial, soPinFile));

  plugin
    .command('init')
    .description('direct mode: initialise a token that is certainly blank; given no PIN, it makes a strong one')
    .requiredOption(
      '--so-pin-file <file>',
      'the SO-PIN; if the file does not exist, a random one is written to it first',
    )
    .option('--label <label>', "the token's label, hsm-secrets unless given; a Pico HSM keeps its own")
    .action(async ({ soPinFile, label }) => (await import('../init.ts')).init(plugin.opts(), soPinFile, label));
}
