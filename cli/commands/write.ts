import { Option } from '@commander-js/extra-typings';
import { ifVersionOption, pathArgument, repeated } from '../options.ts';
import type { Plugin } from '../plugin.ts';

const writing = (): Promise<typeof import('../secrets/write.ts')> => import('../secrets/write.ts');

function addStoring(plugin: Plugin, name: 'create' | 'update', description: string): void {
  const mustExist = name === 'update';
  plugin
    .command(name)
    .description(description)
    .addArgument(pathArgument())
    .option('--from-literal <key=value>', 'one value; may be repeated', repeated)
    .option(
      '--from-file <[key=]file>',
      "a file's exact bytes, or without a key the entries of a .env or .json file; may be repeated",
      repeated,
    )
    .option('--from-stdin <key>', 'one value from standard input, without its last newline')
    .option('--generate <key[=length]>', 'a new random value of 32 letters and digits; may be repeated', repeated)
    .option('--interactive', 'ask for keys and values')
    .option('--description <text>', 'what the secret is for')
    .addOption(new Option('--replace', 'remove the keys that are not given').default(false).hideHelp(mustExist))
    .addOption(ifVersionOption())
    .option('--dry-run', 'show which keys would change, and write nothing', false)
    .option('--diff', 'show which keys change', false)
    .option('--manifest', 'print the HSMSecret that delivers it', false)
    .action(async (path, options) => (await writing()).storeValues(plugin.opts(), path, { ...options, mustExist }));
}

export function addWriteCommands(plugin: Plugin): void {
  addStoring(plugin, 'create', 'store a secret; keys that are there already and not given stay');
  addStoring(plugin, 'update', 'change keys of a secret that exists');

  plugin
    .command('delete')
    .description('delete a secret, or one key')
    .addArgument(pathArgument())
    .option('--key <key>', 'delete this key alone')
    .option('--force', 'do not ask', false)
    .addOption(ifVersionOption())
    .action(async (path, options) => (await writing()).remove(plugin.opts(), path, options));

  plugin
    .command('rename-key')
    .description('give a key another name')
    .addArgument(pathArgument())
    .argument('<old>', 'its name')
    .argument('<new>', 'its new name')
    .action(async (path, from, to) => (await writing()).renameKey(plugin.opts(), path, from, to));

  plugin
    .command('rollback')
    .description('write an earlier version again, as a new one; this also undoes a deletion')
    .addArgument(pathArgument())
    .option('--to <version>', 'a version that `history` lists; the default is the one before')
    .addOption(ifVersionOption())
    .action(async (path, { to, ifVersion }) => (await writing()).rollBack(plugin.opts(), path, to, ifVersion));
}
