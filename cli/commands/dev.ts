import { resolve } from 'node:path';
import { type Command, Option } from '@commander-js/extra-typings';
import { wholeNumber } from '../options.ts';

const PLACES = ['token', 'node'] as const;

const folder = (path: string): string => resolve(path);

export function addDevCommands(dev: Command): void {
  const control = (): Promise<typeof import('../../dev/control.ts')> => import('../../dev/control.ts');

  dev
    .command('up')
    .description('start the stack, and return or wait once its pool is Ready')
    .requiredOption('--dir <folder>', 'where its state is kept', folder)
    .option('--nodes <count>', 'how many nodes', wholeNumber(1, 9), 1)
    .option('--tokens <count>', 'how many tokens a new stack gets, spread over the nodes', wholeNumber(0, 9), 1)
    .option('--api-servers <count>', 'how many of the nodes run an API server, on one etcd', wholeNumber(1, 3), 1)
    .addOption(new Option('--storage <place>', 'where a new stack keeps its records').choices(PLACES))
    .option('--detach', 'leave it running in the background', false)
    .action(async (options) => (await control()).up(options));

  dev
    .command('env')
    .description('print the exports that point kubectl and kubectl hsm at the stack')
    .argument('<dir>', "the stack's folder", folder)
    .action(async (dir) => console.log((await control()).exportsOf(dir)));

  dev
    .command('down')
    .description('stop the stack; its folder stays, and can be started again')
    .argument('<dir>', "the stack's folder", folder)
    .action(async (dir) => (await control()).down(dir));

  dev
    .command('unplug')
    .description('pull a token out')
    .argument('<dir>', "the stack's folder", folder)
    .argument('<serial>', 'a name in DIR/tokens')
    .action(async (dir, serial) => (await import('../../dev/tokens.ts')).unplug(dir, serial));

  dev
    .command('plug')
    .description('plug a token in, or move it to another node')
    .argument('<dir>', "the stack's folder", folder)
    .argument('<serial>', 'a name in DIR/tokens')
    .option('--node <number>', 'the node; the default is where it last was', (text) =>
      wholeNumber(1)(text.replace(/^node-/, '')),
    )
    .action(async (dir, serial, { node }) => (await import('../../dev/tokens.ts')).plug(dir, serial, node));

  dev
    .command('demo')
    .description('start a stack, deliver a secret, change it, and stay up')
    .option('--once', 'clean up and exit afterwards', false)
    .action(async ({ once }) => (await import('../../dev/demo.ts')).demo(once));

  dev
    .command('supervise', { hidden: true })
    .argument('<dir>')
    .requiredOption('--nodes <count>', '', wholeNumber(1))
    .requiredOption('--tokens <count>', '', wholeNumber(0))
    .requiredOption('--api-servers <count>', '', wholeNumber(1))
    .addOption(new Option('--storage <place>').choices(PLACES))
    .option('--detach', '', false)
    .action(async (dir, options) => (await import('../../dev/supervisor.ts')).supervise({ ...options, dir }));

  dev.command('engine', { hidden: true }).action(async () => (await import('../../dev/engine/main.ts')).runEngine());
}
