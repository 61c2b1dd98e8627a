import { Command, Option } from '@commander-js/extra-typings';
import { version } from '../platform/package.ts';

/** The options that every command takes. */
export type Globals = {
  output: 'text' | 'table' | 'json' | 'yaml';
  serviceAccount?: string;
  verbose?: true;
  namespace?: string;
  server?: string;
  serverCa?: string;
  bearerFile?: string;
  device?: string;
  kubeconfig?: string;
  context?: string;
  as?: string;
  asGroup?: string[];
  module?: string;
  token?: string;
  pinFile?: string;
  records?: string;
  keyLabel?: string;
};

export type Plugin = Command<[], Globals>;

export function newPlugin(): Plugin {
  return new Command('kubectl hsm')
    .description('Reads and writes the secrets on a pool of tokens.')
    .version(version())
    .addOption(
      new Option('-n, --namespace <name>', "the operator's namespace; by default it is looked for").env(
        'HSM_OPERATOR_NAMESPACE',
      ),
    )
    .addOption(
      new Option('-o, --output <format>', 'the output')
        .choices(['text', 'table', 'json', 'yaml'] as const)
        .default('text' as const),
    )
    .option('-v, --verbose', 'print each request, without its content')
    .option('--device <[namespace/]name>', 'the HSMDevice, where there are several')
    .addOption(
      new Option('--service-account <[namespace/]name>', 'act as this ServiceAccount, and not as yourself').env(
        'HSM_SERVICE_ACCOUNT',
      ),
    )
    .addOption(
      new Option('--server <url>', "the REST API's address; by default it is reached through the API server").env(
        'HSM_SERVER',
      ),
    )
    .addOption(new Option('--server-ca <file>', 'the certificate that verifies --server').env('HSM_SERVER_CA'))
    .option('--bearer-file <file>', "act with this ServiceAccount token, such as a Pod's own")
    .option('--kubeconfig <file>', 'the kubeconfig')
    .option('--context <name>', "the kubeconfig's context")
    .option('--as <user>', 'act as this user, as kubectl does')
    .option('--as-group <group>', 'with --as: a group of that user; may be repeated', (group, earlier?: string[]) => [
      ...(earlier ?? []),
      group,
    ])
    .option('--module <library>', 'direct mode: use a token of this PKCS#11 module, with no cluster')
    .option('--token <serial|label>', 'direct mode: the token, where there are several')
    .option('--pin-file <file>', 'direct mode: read the PIN from a file, not from HSM_PIN or a prompt')
    .option('--records <folder>', "direct mode: the node's folder of records, for a token under `storage: node`")
    .option('--key-label <label>', "direct mode: the HSMDevice's pkcs11.keyLabel")
    .hook('preAction', async (_, { registeredArguments: [first], args: [path] }) => {
      if (first?.name() !== 'path' || path === undefined) return;
      const [{ parse }, { Path }] = await Promise.all([import('../api/fault.ts'), import('../api/secret.ts')]);
      parse(Path, path, 'the path');
    })
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      // commander repeats a mistyped option whole, and its value may be a secret.
      outputError: (text, write) => write(text.replace(/(unknown option '[^=']*)=.*'/s, "$1=...'")),
    });
}
