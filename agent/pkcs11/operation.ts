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

const WRITE_PROTECTED = "it is write-protected, so lift that with the vendor's tool";
const FIXES: Partial<Record<string, string>> = {
  CKR_TOKEN_WRITE_PROTECTED: WRITE_PROTECTED,
  CKR_SESSION_READ_ONLY: WRITE_PROTECTED,
  CKR_PIN_EXPIRED: 'its PIN has expired, so set it again with `kubectl hsm pin unblock`',
};

export class TokenError extends Fault {
  /** A PKCS#11 return code, or what happened to the worker. */
  readonly code: string;
  /** The worker was cut off at its deadline. */
  readonly timedOut: boolean;
  /** The cause and the fix, where the driver knows more than the return code says. */
  readonly explanation: string | undefined;

  constructor(operation: Operation, code: string, timedOut = false, explanation?: string) {
    const fix = timedOut
      ? 'replug it, and stop any other program that holds it'
      : (FIXES[code] ?? 'check that it is plugged in');
    super('TokenFailed', explanation ?? `the token failed during "${operation}" (${code}); ${fix}`);
    this.code = code;
    this.timedOut = timedOut;
    this.explanation = explanation;
  }
}

export const failedWith = (error: unknown, ...codes: string[]): boolean =>
  error instanceof TokenError && codes.includes(error.code);

export const isUnwritable = (error: unknown): boolean =>
  isFault(error, 'NoRoom') || failedWith(error, 'CKR_TOKEN_WRITE_PROTECTED', 'CKR_SESSION_READ_ONLY');
