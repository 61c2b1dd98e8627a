import type { CommandUnknownOpts } from '@commander-js/extra-typings';
import type { Outcome } from '../api/fault.ts';
import { printable } from './output.ts';

const EXIT_CODES: Record<Outcome, number> = {
  invalid: 1,
  bug: 1,
  absent: 3,
  unauthenticated: 4,
  denied: 4,
  unreachable: 5,
  limited: 5,
  conflict: 6,
  full: 7,
};

/** Runs a command line, and ends the process with a code that tells the kind of failure. */
export async function run(program: CommandUnknownOpts): Promise<never> {
  // `emit` judges a failed write. The stream's own event for it would end the process.
  process.stdout.on('error', () => undefined);
  try {
    await program.parseAsync();
  } catch (error) {
    const fault = (await import('../api/fault.ts')).Fault.from(error);
    console.error(printable(`Error: ${fault.cause instanceof Error ? fault.cause.stack : fault.message}`));
    process.exitCode = EXIT_CODES[fault.outcome];
  }
  await new Promise((flushed) => process.stdout.write('', flushed));
  return process.exit();
}
