import pLimit from 'p-limit';
import { Fault } from '../../api/fault.ts';
import { type Channel, TokenError } from './operation.ts';
import type { Arguments, Operation, Result } from './order.ts';
import { timed } from './timing.ts';

const CHANGES = new Set<Operation>(['create', 'destroy', 'generateKeyPair']);

/** One supervised PKCS#11 module. `call`, `reinitialise` and `restart` are used from inside `exclusively`. */
export class Module {
  readonly name: string;
  /** Rises whenever sessions and handles become void. */
  generation = 0;
  manufacturer = '';
  /** Whether it has been asked to change a token since it was initialised. If it caches, that may not have happened. */
  changed = false;
  readonly #connect: () => Channel;
  readonly #queue = pLimit(1);
  #channel: Channel | undefined;
  #closed = false;

  constructor(name: string, connect: () => Channel) {
    this.name = name;
    this.#connect = connect;
  }

  /** Runs `work` alone. The lock covers all the module's tokens, since initialising it afresh affects them all. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue(async () => {
      if (!this.#channel?.alive) await this.restart();
      return work();
    });
  }

  call<O extends Operation>(operation: O, ...args: Arguments<O>): Promise<Result<O>> {
    this.changed ||= CHANGES.has(operation);
    const call = this.#channel?.call(operation, ...args);
    return call ? timed(operation, call) : Promise.reject(new TokenError(operation, 'the worker is gone'));
  }

  async reinitialise(): Promise<void> {
    this.generation++;
    this.changed = false;
    try {
      this.manufacturer = (await this.call('initialise')).manufacturer;
    } catch (error) {
      await this.#disconnect();
      // The library has loaded, and waits for its token.
      if (error instanceof TokenError && error.timedOut) throw error;
      if (error instanceof TokenError && error.explanation) throw new Fault('ModuleFailed', error.explanation);
      const cause = error instanceof TokenError ? error.code : 'an unknown error';
      // A return code shows that the library has loaded.
      const fix = cause.startsWith('CKR_') ? "check the module's own configuration" : 'check libraryPath';
      throw new Fault('ModuleFailed', `the PKCS#11 module ${this.name} does not start (${cause}); ${fix}`);
    }
  }

  /** Initialises the module afresh, unless its cache is known to be right. It resolves to whether it did. */
  async refresh(): Promise<boolean> {
    const outdated = !(await this.call('isCurrent'));
    if (outdated) await this.reinitialise();
    this.changed = false;
    return outdated;
  }

  async restart(): Promise<void> {
    await this.#disconnect();
    if (this.#closed) throw new Fault('TokenFailed', 'the token was closed');
    this.#channel = this.#connect();
    await this.reinitialise();
  }

  /** Stops the worker for a change to what it talks to. The next call starts a new one. */
  around(change: () => Promise<void>): Promise<void> {
    return this.#queue(() => this.#disconnect().then(change));
  }

  /** Lets the work under way finish. */
  close(): Promise<void> {
    this.#closed = true;
    return this.#queue(() => this.#disconnect());
  }

  async #disconnect(): Promise<void> {
    const channel = this.#channel;
    this.#channel = undefined;
    await channel?.close();
  }
}
