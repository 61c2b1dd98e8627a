// What passes between the agent and a worker. It imports no code, so that a worker starts quickly.
import type { Driver } from './driver.ts';

export type Operation = keyof Driver;
export type Arguments<O extends Operation> = Parameters<Driver[O]>;
export type Result<O extends Operation> = Awaited<ReturnType<Driver[O]>>;

export interface Order<O extends Operation = Operation> {
  operation: O;
  args: Arguments<O>;
}

export type Outcome<O extends Operation> = { result: Result<O> } | { code: string; explanation?: string };

/** A failure whose cause and fix the driver knows. It names files, and never a value or a PIN. */
export class ExplainedError extends Error {}

export function perform<O extends Operation>(driver: Driver, { operation, args }: Order<O>): ReturnType<Driver[O]> {
  const table: { [K in Operation]: (...args: Arguments<K>) => ReturnType<Driver[K]> } = driver;
  return table[operation](...args);
}
