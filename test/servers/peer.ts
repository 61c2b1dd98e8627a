import { spawn } from 'node:child_process';
import { openSync } from 'node:fs';
import { join } from 'node:path';

/** Runs another project's controller against a stack, as its administrator. It gives the function that ends it. */
export function startPeer(stack, name, command, flags) {
  const log = openSync(join(stack.dir, `${name}.log`), 'a');
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const child = spawn(command, args, { env: stack.env, stdio: ['ignore', log, log] });
  return () => child.kill('SIGKILL');
}
