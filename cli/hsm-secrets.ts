#!/usr/bin/env node
import { Command, Option } from '@commander-js/extra-typings';
import { OPERATOR_NAMESPACE } from '../api/names.ts';
import { version } from '../platform/package.ts';
import { addDevCommands } from './commands/dev.ts';
import { addEncryptionAgent } from './commands/encryption-agent.ts';
import { addKmsPlugin } from './commands/kms-plugin.ts';
import { addLibccid } from './commands/libccid.ts';
import { objectName } from './options.ts';
import { run } from './run.ts';

const fromPod = <Flags extends string>(
  flags: Flags,
  variable: string,
  description: string,
): Option<Flags, undefined, undefined, undefined, true> =>
  new Option(flags, description).env(variable).makeOptionMandatory();

const namesIn = (list: string): string[] => list.match(/[^\s,]+/g) ?? [];

const program = new Command('hsm-secrets')
  .description('Keeps secrets on hardware security modules, and delivers them as Kubernetes Secrets.')
  .version(version());

program
  .command('hooks')
  .description("serve Metacontroller's hooks, the REST API and metrics")
  .addOption(
    new Option('--namespace <name>', "the operator's namespace").env('POD_NAMESPACE').default(OPERATOR_NAMESPACE),
  )
  .option('--device-namespaces <names>', 'further namespaces in which an HSMDevice works, separated by commas', '')
  .addOption(
    new Option('--without <parts>', 'which of kms, vault and encryption the install leaves out, separated by commas')
      .env('HSM_WITHOUT')
      .default(''),
  )
  .addOption(new Option('--pod-name <name>', 'this Pod').env('POD_NAME').default(''))
  .option('--agent-image <image>', "the agents' image; the default is this container's")
  .option('--hook-url <url>', 'where a shared Metacontroller reaches --hook-address, which then serves TLS')
  .option('--engine-lease <name>', 'wake parents only while the Metacontroller in this Pod holds this Lease')
  .option('--hook-address <address>', 'where Metacontroller calls', '127.0.0.1:8080')
  .option('--api-address <address>', 'where the REST API listens', ':8090')
  .option('--metrics-address <address>', 'where /metrics, /healthz and /readyz listen', ':8081')
  .action(async (options) => {
    const { runHooks } = await import('../hooks/main.ts');
    const deviceNamespaces = [...new Set([options.namespace, ...namesIn(options.deviceNamespaces)])];
    await runHooks({ ...options, deviceNamespaces, without: namesIn(options.without) });
  });

program
  .command('agent')
  .description("drive one HSMDevice's tokens on this node; the operator starts it")
  .requiredOption('--device <namespace/name>', 'the HSMDevice', objectName)
  .requiredOption('--operator <namespace/name>', "the hooks' ServiceAccount", objectName)
  .requiredOption('--settings <json>', "the HSMDevice's settings")
  .requiredOption('--peer-token-file <path>', 'the token that is shown to other agents')
  .addOption(fromPod('--node <name>', 'NODE_NAME', 'this node'))
  .addOption(fromPod('--pod-name <name>', 'POD_NAME', 'this Pod'))
  .addOption(fromPod('--pod-ip <address>', 'POD_IP', 'the address to listen on'))
  .option('--host-dev <folder>', "where the host's /dev is mounted", '/host/dev')
  .option('--usb-nodes <folder>', 'where pcscd looks for USB devices', '/dev/bus/usb')
  .option('--pcscd-run <folder>', "pcscd's folder", '/run/pcscd')
  .option('--claim-folder <folder>', 'a folder that all agents of the node share', '/run/hsm-secrets')
  .addOption(new Option('--records <folder>', "the node's folder of records").env('HSM_RECORDS'))
  .option('--node-pin-file <file>', "the PIN file of this node's KMS plugin, with which the tokens are shared")
  .action(async (options) => {
    const { parseJson } = await import('../api/fault.ts');
    const { AgentSettings } = await import('../api/wire/agent-settings.ts');
    const settings = parseJson(AgentSettings, options.settings, '--settings');
    await (await import('../agent/main.ts')).runAgent({ ...options, settings });
  });

addEncryptionAgent(program);
addKmsPlugin(program);
addLibccid(program);
addDevCommands(program.command('dev').description('run a local cluster with SoftHSM tokens, to try the operator'));

await run(program);
