import { type ChildProcess, fork } from 'node:child_process';
import { packagePath } from '../../platform/package.ts';
import { within } from '../../platform/schedule.ts';
import { type Channel, TokenError } from './operation.ts';
import type { Arguments, Operation, Outcome, Result } from './order.ts';

const WORKER = packagePath('dist/agent/pkcs11/worker.js');

export interface ModuleSource {
  library: string;
  env?: Record<string, string>;
  /** How long one call may take before the worker is killed. */
  deadlineMs?: number;
}

/** A smart card takes seconds to list its objects or to make a key, and longer to erase itself. */
export const DEFAULT_DEADLINE_MS = 30_000;

/** A driver in a child process. Its owner makes one call at a time. */
export class WorkerChannel implements Channel {
  readonly #child: ChildProcess;
  readonly #deadlineMs: number;
  readonly #ended: Promise<string>;
  #onEnd: ((cause: string) => void) | undefined;
  #cause = 'the worker is gone';
  alive = true;

  constructor({ library, env, deadlineMs = DEFAULT_DEADLINE_MS }: ModuleSource) {
    this.#deadlineMs = deadlineMs;
    // A module's own output is discarded: in debug modes, some print PINs and values.
    this.#child = fork(WORKER, [library], {
      env: { ...process.env, ...env },
      // The module does the work. Without its optimising compiler, Node.js is 5 MiB smaller.
      execArgv: ['--no-opt'],
      serialization: 'advanced',
      stdio: 'ignore',
    });
    this.#ended = new Promise<string>((resolve) => {
      this.#child.on('exit', (code, signal) => resolve(`the worker ended with ${signal ?? code}`));
      this.#child.on('error', () => resolve('the worker is gone'));
    }).then((cause) => {
      this.alive = false;
      this.#cause = cause;
      this.#onEnd?.(cause);
      return cause;
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  async call<O extends Operation>(operation: O, ...args: Arguments<O>): Promise<Result<O>> {
    if (!this.alive) throw new TokenError(operation, this.#cause);
    const answered = new Promise<Outcome<O>>((resolve) => {
      this.#onEnd = (code) => resolve({ code });
      this.#child.once('message', (outcome: Outcome<O>) => resolve(outcome));
      this.#child.send({ operation, args });
    });
    const outcome = await within(this.#deadlineMs, answered, () => {
      this.alive = false;
      this.#child.kill('SIGKILL');
      return { code: `no answer in ${this.#deadlineMs / 1000} s` };
    });
    if ('code' in outcome) throw new TokenError(operation, outcome.code);
    return outcome.result;
  }

  async close(): Promise<void> {
    this.alive = false;
    if (this.#child.connected) this.#child.disconnect();
    await within(this.#deadlineMs, this.#ended, () => String(this.#child.kill('SIGKILL')));
  }
}
