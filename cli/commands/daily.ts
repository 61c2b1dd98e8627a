import { pathArgument, wholeNumber } from '../options.ts';
import type { Plugin } from '../plugin.ts';

function addCopying(plugin: Plugin, name: 'cp' | 'mv', description: string): void {
  plugin
    .command(name)
    .description(description)
    .argument('<source>', 'a path, or a folder such as shop/')
    .argument('<target>', 'its new name; a path goes into one that ends in a slash')
    .option('--overwrite', 'replace a target that has other values', false)
    .option('--dry-run', 'show what would be done, and write nothing', false)
    .action(async (source, target, options) =>
      (await import('../secrets/copy.ts')).copy(plugin.opts(), source, target, { ...options, move: name === 'mv' }),
    );
}

export function addDailyCommands(plugin: Plugin): void {
  addCopying(plugin, 'cp', 'copy a secret, or every secret in a folder');
  addCopying(plugin, 'mv', 'move a secret or a folder, and say what still names the old path');

  plugin
    .command('exec')
    .description('run a command with the keys of these secrets in its environment')
    .usage('<path...> -- <command...>')
    .argument('<path...>', 'the secrets; of two keys with one name, the later wins')
    .action(async (words) => {
      // commander drops the dashes, and leaves the words on both sides in one list.
      const command = process.argv.includes('--') ? process.argv.slice(process.argv.indexOf('--') + 1) : [];
      const paths = words.slice(0, words.length - command.length);
      await (await import('../secrets/exec.ts')).exec(plugin.opts(), paths, command);
    });

  plugin
    .command('used-by')
    .description('list the objects that use a secret, and the workloads that use those')
    .addArgument(pathArgument())
    .action(async (path) => (await import('../secrets/usage.ts')).showUsers(plugin.opts(), path));

  plugin
    .command('web')
    .description('open the web page under your own name')
    .option('--no-open', 'only print the link')
    .option('--port <port>', 'the port on loopback; the default is any that is free', wholeNumber(0, 65_535), 0)
    .action(async (options) => (await import('../web.ts')).web(plugin.opts(), options));
}
