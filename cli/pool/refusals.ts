import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Ledger, Logins, memoryLedger } from '../../agent/token/ledger.ts';
import { parseJson } from '../../api/fault.ts';
import { writeWhole } from '../../platform/whole-file.ts';

/**
 * Direct mode's ledger. It remembers refused PINs between runs, so a script with a wrong PIN costs one try.
 * Nothing about a PIN that a token accepts is written to disk.
 */
export function refusalLedger(): Ledger {
  const folder = join(process.env['XDG_STATE_HOME'] || join(homedir(), '.local/state'), 'hsm-secrets');
  const fileOf = (key: string): string => join(folder, `refused.v1.${key}.json`);
  const memory = memoryLedger();
  const loaded = new Set<string>();

  const stored = (key: string): Logins =>
    existsSync(fileOf(key)) ? parseJson(Logins, readFileSync(fileOf(key), 'utf8'), fileOf(key)) : { attempts: [] };
  const peek = (key: string): Logins => (loaded.has(key) ? memory.peek(key) : stored(key));
  const refusedIn = ({ attempts }: Logins): string =>
    JSON.stringify({ attempts: attempts.filter(({ outcome }) => outcome === 'refused') });

  return {
    peek,
    async update(key, change) {
      const next = await change(peek(key));
      await memory.update(key, () => Promise.resolve(next));
      loaded.add(key);
      if (refusedIn(next) === refusedIn(stored(key))) return;
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeWhole(fileOf(key), refusedIn(next));
    },
  };
}
