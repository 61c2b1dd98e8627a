import { isUtf8 } from 'node:buffer';
import { once } from 'node:events';
import { constants } from 'node:os';
import spawn from 'cross-spawn';
import { codeOf, Fault, parse } from '../../api/fault.ts';
import { Path } from '../../api/secret.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import { withPool } from '../backend/with-pool.ts';
import { warn, warnUnlessQuorate } from '../output.ts';
import type { Globals } from '../plugin.ts';

const SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'] as const;
/** Linux's limit for one variable, with its name. */
const VARIABLE_BYTES = 128 * 1024;
/** A shell's codes for a command that is not there, and for one that cannot be run. */
const [NOT_FOUND, CANNOT_RUN] = [127, 126];

function variablesOf({ path, data }: SecretReply): [string, string][] {
  return Object.entries(data).map(([key, value]) => {
    const bytes = Buffer.from(value, 'base64');
    const isText = isUtf8(bytes) && !bytes.includes(0);
    if (isText && key.length + bytes.length + 2 <= VARIABLE_BYTES) return [key, bytes.toString()];
    const cause = isText ? 'is over 128 KiB' : 'is not text';
    throw new Fault(
      'InvalidInput',
      `key "${key}" of "${path}" ${cause}, so no variable can hold it; use \`get --raw\``,
    );
  });
}

/** Runs a command with the keys of these paths in its environment, and ends as it does. A later path wins. */
export async function exec(globals: Globals, paths: string[], [command, ...args]: string[]): Promise<void> {
  if (!command || paths.length === 0) throw new Fault('InvalidInput', 'write it as exec PATH... -- COMMAND');
  for (const path of paths) parse(Path, path, 'the path');
  const secrets = await withPool(globals, async (pool) => {
    const read: SecretReply[] = [];
    for (const path of paths) read.push(await pool.read(path));
    return read;
  });
  warnUnlessQuorate({ quorate: secrets.every(({ quorate }) => quorate) });
  // The PIN opens every path, and not only these.
  const env = { ...process.env, HSM_PIN: undefined, ...Object.fromEntries(secrets.flatMap(variablesOf)) };
  const child = spawn(command, args, { env, stdio: 'inherit' });
  for (const signal of SIGNALS) {
    // A terminal sends these two to the command as well, and a second one makes many programs stop at once.
    const isFromKeyboard = process.stdin.isTTY && (signal === 'SIGINT' || signal === 'SIGQUIT');
    if (process.platform !== 'win32' || signal === 'SIGINT')
      process.on(signal, () => isFromKeyboard || child.kill(signal));
  }
  try {
    await once(child, 'close');
    process.exitCode = child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
  } catch (error) {
    warn(`cannot run ${command} (${codeOf(error)})`);
    process.exitCode = codeOf(error) === 'ENOENT' ? NOT_FOUND : CANNOT_RUN;
  }
}
