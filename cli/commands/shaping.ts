import { Option } from '@commander-js/extra-typings';
import { withPool } from '../backend/with-pool.ts';
import { repeated } from '../options.ts';
import type { Plugin } from '../plugin.ts';

const backupOption = (): Option<'--backup <file>'> =>
  new Option('--backup <file>', 'read this backup, with no cluster or token');
const identityOption = (): Option<'--identity <file>'> =>
  new Option('--identity <file>', 'the recovery key that opens --backup');

export function addShapingCommands(plugin: Plugin): void {
  plugin
    .command('seal')
    .description('turn a Secret manifest into an HSMSecret that is safe in Git, and opens only with a token')
    .option('-f, --filename <file>', 'the Secret manifests', '-')
    .option(
      '--recipient <key>',
      "one of the HSMPool's status.recipients, to seal with no cluster; may be repeated",
      repeated,
    )
    .addOption(
      new Option('--scope <scope>', 'where it opens: under this name, anywhere in its namespace, or anywhere')
        .choices(['strict', 'namespace', 'cluster'] as const)
        .default('strict' as const),
    )
    .action(async (options) => (await import('../seal.ts')).sealManifests(plugin.opts(), options));

  plugin
    .command('reseal')
    .description("seal the sealed values in files again, to the pool's newest generation; nothing else in them changes")
    .argument('<files...>', 'manifests, or any other text files')
    .action(async (files) => {
      const { resealFiles } = await import('../reseal.ts');
      await withPool(plugin.opts(), (pool) => resealFiles(plugin.opts(), pool, files));
    });

  plugin
    .command('render')
    .description('print the Secret that an HSMSecret would give, values included; it writes nothing')
    .option('-f, --filename <file>', 'the HSMSecret manifests', '-')
    .option(
      '--from-literal <key=value>',
      'made-up values in place of the sources, with no cluster; may be repeated',
      repeated,
    )
    .addOption(backupOption())
    .addOption(identityOption())
    .option('--adopt', 'annotate each Secret so that its HSMSecret can take it over later', false)
    .action(async (options) => (await import('../render.ts')).renderManifests(plugin.opts(), options));

  plugin
    .command('unseal')
    .description("print HSMSecrets' sealed values as Secrets, with a token or a backup")
    .option('-f, --filename <file>', 'the HSMSecret manifests', '-')
    .addOption(backupOption())
    .addOption(identityOption())
    .action(async (options) => (await import('../render.ts')).unsealManifests(plugin.opts(), options));

  plugin
    .command('inject')
    .description('print a text file with each hsm://PATH#KEY replaced by its value')
    .option('-f, --filename <file>', 'the file', '-')
    .addOption(backupOption())
    .addOption(identityOption())
    .action(async (options) => (await import('../inject.ts')).inject(plugin.opts(), options));
}
