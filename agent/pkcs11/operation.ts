import { Fault, isFault } from '../../api/fault.ts';
import type { Arguments, Operation, Result } from './order.ts';

/** Somewhere that runs a driver. */
export interface Channel {
  /** Fails with a TokenError. */
  call<O extends Operation>(operation: O, ...args: Arguments<O>): Promise<Result<O>>;
  /** False once the driver's process has ended. */
  readonly alive: boolean;
  close(): Promise<void>;
}

export class TokenError extends Fault {
  /** A PKCS#11 return code, or what happened to the worker. */
  readonly code: string;
  /** The worker was cut off at its deadline. */
  readonly timedOut: boolean;

  constructor(operation: Operation, code: string, timedOut = false) {
    const fix = timedOut ? 'replug it, and stop any other program that holds it' : 'check that it is plugged in';
    super('TokenFailed', `the token failed during "${operation}" (${code}); ${fix}`);
    this.code = code;
    this.timedOut = timedOut;
  }
}

export const failedWith = (error: unknown, ...codes: string[]): boolean =>
  error instanceof TokenError && codes.includes(error.code);

export const isUnwritable = (error: unknown): boolean =>
  isFault(error, 'NoRoom') || failedWith(error, 'CKR_TOKEN_WRITE_PROTECTED', 'CKR_SESSION_READ_ONLY');
