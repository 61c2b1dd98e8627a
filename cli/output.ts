import { fstatSync, writeFileSync } from 'node:fs';
import type { Globals } from './plugin.ts';

/** Text from a token is printed without its control characters, so that it cannot steer the terminal. */
export const printable = (text: string): string => text.replaceAll(/[^\P{Cc}\n]/gu, '?');

export function table(header: string[], rows: (string | number | undefined)[][]): string {
  const cells = [header, ...rows.map((row) => row.map((cell) => String(cell ?? '') || '-'))];
  const widths = header.map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const padded = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(padded).join('   ').trimEnd()).join('\n');
}

/** Writes to standard output, whole or with a fault. */
export async function emit(content: string | Buffer): Promise<void> {
  try {
    // On a file, process.stdout takes a short write for a whole one, as when the disk fills.
    if (fstatSync(1).isFile()) return writeFileSync(1, content);
    await new Promise<void>((done, fail) => process.stdout.write(content, (error) => (error ? fail(error) : done())));
  } catch (error) {
    // A reader such as `head` may stop reading.
    if (error instanceof Error && 'code' in error && error.code === 'EPIPE') process.exit();
    throw (await import('../platform/whole-file.ts')).fileFault('write', 'standard output', error);
  }
}

export const isForPeople = ({ output }: Globals): boolean => output !== 'json' && output !== 'yaml';

/** Prints a result: `value` for programs, or `text` for people. */
export async function print({ output }: Globals, value: object, text: string): Promise<void> {
  if (output === 'json') await emit(`${JSON.stringify(value, undefined, 2)}\n`);
  else if (output === 'yaml') await emit((await import('./yaml.ts')).yamlOf(value));
  else if (text) await emit(`${printable(text)}\n`);
}

export const warn = (message: string): void => console.error(`Warning: ${printable(message)}`);

export function warnUnlessQuorate({ quorate }: { quorate: boolean }): void {
  if (!quorate) warn('too few tokens are present to rule out newer data; see `kubectl hsm pool`');
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Counts on standard error: in place on a terminal, and otherwise a line for each tenth. */
export function progress(doing: string, total: number): () => void {
  let done = 0;
  return () => {
    const line = `${doing} ${++done} of ${total}`;
    if (process.stderr.isTTY) process.stderr.write(`\r${line}${done === total ? '\n' : ''}`);
    else if (done === total || done % Math.max(10, Math.ceil(total / 10)) === 0) console.error(line);
  };
}
