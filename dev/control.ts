import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, openSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, Fault } from '../api/fault.ts';
import { terminated } from '../platform/schedule.ts';
import { quoted } from '../platform/shell.ts';
import { commandPath, infoPath, kubeconfigPath, readInfo, SUPERVISOR } from './layout.ts';
import { Processes } from './processes.ts';
import { installPrograms, metacontrollerPath } from './programs.ts';
import type { News, StackOptions } from './supervisor.ts';

/** Longer than an agent may take to let go of its token. */
const SHUTDOWN_MS = 90_000;

export function environmentOf(dir: string): Record<'KUBECONFIG' | 'HSM_SERVER' | 'PATH', string> {
  return {
    KUBECONFIG: kubeconfigPath(dir),
    HSM_SERVER: `http://${readInfo(dir).api}`,
    PATH: `${join(dir, 'bin')}:${process.env['PATH']}`,
  };
}

export function exportsOf(dir: string): string {
  const { KUBECONFIG, HSM_SERVER } = environmentOf(dir);
  return [
    `export KUBECONFIG=${quoted(KUBECONFIG)}`,
    `export HSM_SERVER=${quoted(HSM_SERVER)}`,
    `export PATH=${quoted(join(dir, 'bin'))}:"$PATH"`,
  ].join('\n');
}

/** Also ends what a supervisor that was killed has left behind. */
export async function down(dir: string): Promise<void> {
  readInfo(dir);
  const processes = new Processes(dir);
  await processes.stop(SUPERVISOR, SHUTDOWN_MS);
  await processes.stopAll();
}

function prepare(dir: string): void {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new Fault('InvalidInput', `cannot make the folder ${dir}: ${codeOf(error)}`);
  }
  if (new Processes(dir).pidOf(SUPERVISOR))
    throw new Fault('Conflict', `a stack is running in ${dir}; stop it with \`hsm-secrets dev down ${dir}\``);
  const clash = existsSync(infoPath(dir))
    ? undefined
    : readdirSync(dir).find((name) => ['bin', 'kubeconfig', 'pki', 'run'].includes(name));
  if (clash) throw new Fault('InvalidInput', `${dir} has a "${clash}" that is not a stack's; choose an empty folder`);
  mkdirSync(join(dir, 'log'), { recursive: true });
}

/** Starts a stack, and resolves to its supervisor once the pool is Ready. */
export async function launch(options: StackOptions): Promise<ChildProcess> {
  const { dir, nodes, tokens, apiServers = 1, storage = 'token', detach } = options;
  prepare(dir);
  metacontrollerPath();
  installPrograms();
  await new Processes(dir).stopAll();

  const started = Date.now();
  const log = openSync(new Processes(dir).logPath(SUPERVISOR), 'a');
  const counts = [`--nodes=${nodes}`, `--tokens=${tokens}`, `--api-servers=${apiServers}`];
  const args = ['dev', 'supervise', dir, ...counts, `--storage=${storage}`, ...(detach ? ['--detach'] : [])];
  // In a process group of its own, so that Ctrl-C reaches the stack as an orderly shutdown.
  const supervisor = fork(commandPath('hsm-secrets'), args, {
    detached: true,
    execArgv: [],
    stdio: ['ignore', log, log, 'ipc'],
  });
  await new Promise<void>((resolve, reject) => {
    let fault = new Fault('ServerUnreachable', `the stack stopped; see ${join(dir, 'log')}`);
    supervisor.on('exit', () => reject(fault));
    supervisor.on('message', (news: News) => {
      if ('step' in news) console.error(`${news.step}...`);
      else if ('fault' in news) fault = Fault.of(news.fault);
      else resolve();
    });
  });
  console.log(`The stack is up after ${Math.round((Date.now() - started) / 1000)} s. Engine: ${readInfo(dir).engine}`);
  return supervisor;
}

/** Waits for Ctrl-C, or for `dev down`, and stops the stack. */
export async function stayUp(dir: string, supervisor: ChildProcess): Promise<void> {
  console.log('Press Ctrl-C to stop it.');
  await Promise.race([terminated(), once(supervisor, 'exit')]);
  await down(dir);
}

export async function up(options: StackOptions): Promise<void> {
  const supervisor = await launch(options);
  console.log(`To use it: eval "$(${quoted(join(options.dir, 'bin/hsm-secrets'))} dev env ${quoted(options.dir)})"`);
  if (options.detach) supervisor.disconnect();
  else await stayUp(options.dir, supervisor);
}
