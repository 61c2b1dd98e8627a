import { duration, pathArgument } from '../options.ts';
import type { Plugin } from '../plugin.ts';

const reading = (): Promise<typeof import('../secrets/read.ts')> => import('../secrets/read.ts');

export function addReadCommands(plugin: Plugin): void {
  plugin
    .command('get')
    .description("show a secret's keys, or with --key or -o its values")
    .addArgument(pathArgument())
    .option('--key <key>', 'print this value, followed by a newline if it is text')
    .option('--raw', "with --key: print the value's exact bytes", false)
    .action(async (path, { key, raw }) => (await reading()).get(plugin.opts(), path, key, raw));

  plugin
    .command('list')
    .description('list the paths, one a line')
    .option('--all-namespaces', 'accepted for compatibility: every path that you may read is listed')
    .option('--show-devices', 'list the tokens too')
    .option('--unused', 'only the paths that no object uses')
    .option('--expiring <duration>', 'only those with a certificate that ends within this time, such as 30d', duration)
    .action(async (options) => (await reading()).list(plugin.opts(), options));

  plugin
    .command('history')
    .description('list the versions of a secret that are kept')
    .addArgument(pathArgument())
    .action(async (path) => (await reading()).history(plugin.opts(), path));
}
