import { type Command, Option } from '@commander-js/extra-typings';
import { DEFAULT_ENCRYPTION_DIR, OPERATOR_NAMESPACE } from '../../api/names.ts';

export function addEncryptionAgent(program: Command): void {
  program
    .command('encryption-agent')
    .description("keep a control-plane node's encryption configuration up to date; the operator starts it")
    .option('--dir <folder>', "the node's folder", DEFAULT_ENCRYPTION_DIR)
    .option('--namespace <name>', "the operator's namespace", OPERATOR_NAMESPACE)
    .addOption(new Option('--node <name>', 'this node').env('NODE_NAME').makeOptionMandatory())
    .action(async (options) => (await import('../../agent/encryption-agent/main.ts')).runEncryptionAgent(options));
}
