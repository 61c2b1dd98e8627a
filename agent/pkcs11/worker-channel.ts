import { type ChildProcess, fork } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { packagePath } from '../../platform/package.ts';
import { within } from '../../platform/schedule.ts';
import { type Channel, TokenError } from './operation.ts';
import type { Arguments, Operation, Outcome, Result } from './order.ts';

const WORKER = packagePath('dist/agent/pkcs11/worker.js');

export interface ModuleSource {
  library: string;
  env?: Record<string, string>;
  /** For OpenSC, the only readers that it sees. */
  readers?: string[];
  /** How long one call may go without a word from the token before the worker is killed. */
  deadlineMs?: number;
  /** A locked descriptor. The worker shares it, since a call goes on after the worker's parent is killed. */
  lock?: number;
}

/** A smart card takes seconds to make a key, and longer to erase itself. */
export const DEFAULT_DEADLINE_MS = 30_000;
/** A module that keeps asking, as for a card that another program holds, is cut off after this many deadlines. */
export const MOST_DEADLINES = 10;

/** How much a process's main thread has read. It rises with each answer that a module gets from pcscd or a server. */
const bytesReadBy = (pid: number | undefined): Promise<string | undefined> =>
  readFile(`/proc/${pid}/task/${pid}/io`, 'utf8').then(
    (text) => /^rchar: (\d+)/.exec(text)?.[1],
    () => undefined,
  );

/** A driver in a child process. Its owner makes one call at a time. */
export class WorkerChannel implements Channel {
  readonly #child: ChildProcess;
  readonly #deadlineMs: number;
  readonly #ended: Promise<string>;
  #onEnd: ((cause: string) => void) | undefined;
  #cause = 'the worker is gone';
  alive = true;

  constructor({ library, env, readers, lock, deadlineMs = DEFAULT_DEADLINE_MS }: ModuleSource) {
    this.#deadlineMs = deadlineMs;
    // A module's own output is discarded: in debug modes, some print PINs and values.
    this.#child = fork(WORKER, [library, ...(readers ? [readers.join('\n')] : [])], {
      // OpenSC may also be behind a proxy module, and must not read the host's configuration there either.
      env: { ...process.env, ...env, OPENSC_CONF: '/dev/null' },
      // The module does the work. Without its optimising compiler, Node.js is 5 MiB smaller.
      execArgv: ['--no-opt'],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc', lock ?? 'ignore'],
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
    const outcome = await this.#whileProgressing(answered);
    if (typeof outcome === 'string') {
      this.alive = false;
      this.#child.kill('SIGKILL');
      throw new TokenError(operation, outcome, true);
    }
    if ('code' in outcome) throw new TokenError(operation, outcome.code, false, outcome.explanation);
    return outcome.result;
  }

  async close(): Promise<void> {
    this.alive = false;
    if (this.#child.connected) this.#child.disconnect();
    await within(this.#deadlineMs, this.#ended, () => String(this.#child.kill('SIGKILL')));
  }

  /** The answer, or why it was given up on. One call to a full smart card is hundreds of exchanges with it. */
  async #whileProgressing<T extends object>(answered: Promise<T>): Promise<T | string> {
    const [seconds, checks] = [this.#deadlineMs / 1000, 10];
    let read: string | undefined;
    for (let check = 0, silent = 0; check < MOST_DEADLINES * checks; check++) {
      const answer = await within<T | undefined>(this.#deadlineMs / checks, answered, () => undefined);
      if (answer) return answer;
      const before = read;
      read = await bytesReadBy(this.pid);
      silent = read === before ? silent + 1 : 0;
      if (silent === checks) return `no answer in ${seconds} s`;
    }
    return `still busy after ${MOST_DEADLINES * seconds} s`;
  }
}
