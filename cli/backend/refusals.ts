import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Ledger, Logins, memoryLedger } from '../../agent/entry/token.ts';
import { Fault, parseJson } from '../../api/fault.ts';
import { makeFolder, writeWhole } from '../../platform/whole-file.ts';
import { warn } from '../output.ts';

const refusedIn = ({ attempts }: Logins): string =>
  JSON.stringify({ attempts: attempts.filter(({ outcome }) => outcome === 'refused') });

/**
 * Direct mode's ledger. It remembers refused PINs between runs, so a script with a wrong PIN costs one try.
 * Nothing about a PIN that a token accepts is written to disk.
 */
export function refusalLedger(stateHome = process.env['XDG_STATE_HOME']): Ledger {
  const folder = join(stateHome || join(homedir(), '.local/state'), 'hsm-secrets');
  const fileOf = (key: string): string => join(folder, `refused.v1.${key}.json`);
  const stored = (key: string): Logins =>
    existsSync(fileOf(key)) ? parseJson(Logins, readFileSync(fileOf(key), 'utf8'), fileOf(key)) : { attempts: [] };
  const memory = memoryLedger(stored);

  return {
    ...memory,
    async update(key, change) {
      await memory.update(key, change);
      const refused = refusedIn(memory.peek(key));
      if (refused === refusedIn(stored(key))) return;
      try {
        makeFolder(folder);
        writeWhole(fileOf(key), refused);
      } catch (error) {
        warn(`${Fault.from(error).message}; until XDG_STATE_HOME is writable, each run with a wrong PIN costs a try`);
      }
    },
  };
}
