import { pino } from 'pino';
import { Fault } from '../api/fault.ts';

export const log = pino(
  { level: process.env['LOG_LEVEL'] ?? 'info', base: null },
  pino.destination({ fd: 2, sync: true }),
);

/** Of an error that is not a Fault, only the stack's frames are logged: its message is foreign text. */
Fault.onUnexpected = (fault) => {
  const stack = fault.cause instanceof Error ? fault.cause.stack : undefined;
  const frames = stack?.split('\n').filter((line) => /^ {4}at .*:\d+:\d+\)?$/.test(line));
  log.error({ ...fault.toJSON(), frames }, 'an unexpected error');
};

export function logFault(error: unknown, doing: string, context: object = {}): Fault {
  const fault = Fault.from(error);
  log[fault.cause instanceof Error ? 'error' : 'warn']({ ...context, ...fault.toJSON() }, doing);
  return fault;
}
