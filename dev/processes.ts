import { spawn } from 'node:child_process';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Fault } from '../api/fault.ts';
import { pause } from '../platform/schedule.ts';
import { namesIn } from '../platform/whole-file.ts';
import { SUPERVISOR } from './layout.ts';

const RESTART_MS = 1000;

/** When a live process started. With its id, that names it for certain, so a recycled id is never signalled. */
function startTime(pid: number): string | undefined {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /s, '').split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch {
    return undefined;
  }
}

export const pluginName = (node: string): string => `kms-plugin.${node}`;

export interface Launch {
  command: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
  /** The default is the stack's folder. */
  cwd?: string;
  /** How long it may take to end when asked. */
  graceMs?: number;
}

/**
 * A stack's processes. Each has `run/NAME.pid` and `log/NAME.log`, and is started again when it ends, unless
 * `run/NAME.hold` exists.
 */
export class Processes {
  /** Once set, nothing more is started. */
  closed = false;
  readonly #dir: string;
  readonly #wanted = new Map<string, Launch>();
  /** Those started here, so that they can be stopped even if the folder has been deleted. */
  readonly #children = new Map<string, number>();

  constructor(dir: string) {
    this.#dir = dir;
  }

  logPath(name: string): string {
    return join(this.#dir, 'log', `${name}.log`);
  }

  names(): string[] {
    const files = namesIn(join(this.#dir, 'run'));
    const noted = files.filter((file) => file.endsWith('.pid')).map((file) => file.slice(0, -'.pid'.length));
    return [...new Set([...noted, ...this.#children.keys()])];
  }

  pidOf(name: string): number | undefined {
    try {
      const [pid, since] = readFileSync(this.#runFile(name, 'pid'), 'utf8').trim().split(' ');
      return since && startTime(Number(pid)) === since ? Number(pid) : undefined;
    } catch {
      return this.#children.get(name);
    }
  }

  note(name: string, pid: number): void {
    for (const folder of ['run', 'log']) mkdirSync(join(this.#dir, folder), { recursive: true });
    writeFileSync(this.#runFile(name, 'pid'), `${pid} ${startTime(pid)}\n`);
  }

  start(name: string, launch: Launch): void {
    this.#wanted.set(name, launch);
    this.#spawn(name, launch);
  }

  async stop(name: string, graceMs = this.#wanted.get(name)?.graceMs ?? 5000): Promise<void> {
    this.#wanted.delete(name);
    this.signal(name, 'SIGTERM');
    for (const deadline = Date.now() + graceMs; this.pidOf(name); await pause(25)) {
      if (Date.now() > deadline) this.signal(name, 'SIGKILL');
    }
    rmSync(this.#runFile(name, 'pid'), { force: true });
  }

  /** Stops everything but the supervisor, the API servers after their clients and before what they depend on. */
  async stopAll(): Promise<void> {
    const turnOf = (name: string): number =>
      name === 'etcd' || name.startsWith(pluginName('')) ? 2 : Number(name.startsWith('kube-apiserver'));
    for (const turn of [0, 1, 2]) {
      const names = this.names().filter((name) => name !== SUPERVISOR && turnOf(name) === turn);
      await Promise.all(names.map((name) => this.stop(name)));
    }
  }

  /** Waits until `ready` says so. It gives up at once if the process `name` has ended. */
  async until(name: string, what: string, ready: () => Promise<unknown>): Promise<void> {
    for (const deadline = Date.now() + 180_000; !(await ready().catch(() => false)); await pause(100)) {
      if (this.pidOf(name) && Date.now() < deadline) continue;
      const tail = readFileSync(this.logPath(name), 'utf8').split('\n').slice(-8).join('\n');
      throw new Fault('ServerUnreachable', `gave up waiting for ${what}; ${this.logPath(name)} ends with:\n${tail}`);
    }
  }

  #runFile(name: string, kind: 'pid' | 'hold'): string {
    return join(this.#dir, 'run', `${name}.${kind}`);
  }

  signal(name: string, signal: NodeJS.Signals): void {
    const pid = this.pidOf(name);
    try {
      if (pid) process.kill(pid, signal);
    } catch {
      // It has just ended.
    }
  }

  #spawn(name: string, launch: Launch): void {
    if (this.closed || this.#wanted.get(name) !== launch) return;
    const later = (): void => void setTimeout(() => this.#spawn(name, launch), RESTART_MS);
    if (existsSync(this.#runFile(name, 'hold')) || !existsSync(join(this.#dir, 'log'))) return later();
    const log = openSync(this.logPath(name), 'a');
    const { command, args, cwd = this.#dir, env = { PATH: process.env['PATH'] } } = launch;
    const child = spawn(command, args, { cwd, env, stdio: ['ignore', log, log] });
    closeSync(log);
    const { pid } = child;
    if (pid) {
      this.note(name, pid);
      this.#children.set(name, pid);
      child.on('exit', () => this.#children.get(name) === pid && this.#children.delete(name));
    }
    child.on('error', (error) => console.error(`${name} does not start: ${error.message}`)).on('exit', later);
  }
}
