import { Option } from '@commander-js/extra-typings';
import { objectName, pathArgument } from '../options.ts';
import type { Plugin } from '../plugin.ts';

const FORMATS = ['env', 'json', 'yaml'] as const;

export function addTransferCommands(plugin: Plugin): void {
  plugin
    .command('import')
    .description('store the keys of a Secret, or of a .env, JSON or YAML file')
    .argument('[path]', "the secret; the default is the Secret's NAMESPACE/NAME")
    .option('--from-secret <namespace/name>', 'a Secret in the cluster', objectName)
    .option('-f, --from-file <file>', 'a file of keys and values, or a Secret manifest; - is standard input')
    .addOption(new Option('--format <format>', "the file's format, where its name does not say").choices(FORMATS))
    .option('--replace', 'remove the keys that are not given', false)
    .option('--dry-run', 'show which keys would change, and write nothing', false)
    .option('--manifest', 'print the HSMSecret that delivers it', false)
    .action(async (path, options) => (await import('../secrets/import.ts')).importValues(plugin.opts(), path, options));

  plugin
    .command('convert')
    .description(
      "turn the manifests of External Secrets, Sealed Secrets and SOPS, and Reloader's annotations, into ours",
    )
    .requiredOption('-f, --filename <file|folder>', 'the manifests; - is standard input')
    .option('--path-prefix <path>', "put each of the old store's keys under this path")
    .option('--in-place', 'edit the files, instead of printing the result', false)
    .option(
      '--values',
      'store the values of the live Secrets and SOPS files, and offer the Secrets for take-over',
      false,
    )
    .option('--dry-run', 'compare what would be delivered with the live Secrets, and change nothing', false)
    .action(async (options) => (await import('../convert/convert.ts')).convert(plugin.opts(), options));

  plugin
    .command('export')
    .description("print a secret's values, in a form that import reads")
    .addArgument(pathArgument())
    .addOption(
      new Option('--format <format>', 'the default is env, or that of -o').choices([...FORMATS, 'secret'] as const),
    )
    .option('--manifest', 'print the HSMSecret that delivers it, and no value', false)
    .action(async (path, options) => (await import('../secrets/export.ts')).exportValues(plugin.opts(), path, options));
}
