import type { Plugin } from '../plugin.ts';

export function addIssuerCommands(plugin: Plugin): void {
  plugin
    .command('issuers')
    .description("list the HSMIssuers, each token's root, and the certificates to issue again")
    .action(async () => (await import('../issuers.ts')).listIssuers(plugin.opts()))
    .command('bundle')
    .description('print what clients are to trust, in PEM')
    .argument('<name>', 'the HSMIssuer')
    .action(async (name) => (await import('../issuers.ts')).printBundle(plugin.opts(), name));
}
