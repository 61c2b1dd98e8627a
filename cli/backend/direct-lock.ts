import { closeSync, existsSync, openSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { isSoftHsm, tokenDirOf } from '../../agent/entry/token.ts';
import { Fault } from '../../api/fault.ts';
import { pause } from '../../platform/schedule.ts';
import { requireNativeModules } from './native.ts';

const POLL_MS = 25;
const NOTICE_MS = 3000;
/** A backup of a full smart card takes minutes. */
const PATIENCE_MINUTES = 10;

/** A folder that every user of these tokens can open, and that is the same whatever path they name the module by. */
function folderOf(library: string): string {
  const tokenDir = isSoftHsm(library) ? tokenDirOf(library) : undefined;
  return tokenDir ?? (existsSync(library) ? dirname(realpathSync(library)) : '/usr/lib');
}

/**
 * Waits until no other command on this machine uses the module's tokens, and gives a descriptor that holds the lock.
 * PKCS#11 has no transaction across processes, and a module may cache a token as it starts, so the lock comes first.
 */
export async function lockModule(library: string): Promise<number> {
  await requireNativeModules();
  const { tryLock } = await import('../../agent/entry/lock.ts');
  const folder = folderOf(library);
  const descriptor = openSync(folder, 'r');
  for (let waited = 0; !tryLock(descriptor); waited += POLL_MS) {
    if (waited === NOTICE_MS) console.error('Waiting for another command that has the token open...');
    if (waited >= PATIENCE_MINUTES * 60_000) {
      closeSync(descriptor);
      const fix = `end it, and try again; \`lslocks\` shows who has locked ${folder}`;
      throw new Fault('TokenInUse', `another command has had the token open for ${PATIENCE_MINUTES} minutes; ${fix}`);
    }
    await pause(POLL_MS);
  }
  return descriptor;
}
