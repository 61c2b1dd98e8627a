import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Fault } from '../../api/fault.ts';
import { within } from '../../platform/schedule.ts';
import { isOpenSc, isSoftHsm, OPENSC } from '../pkcs11/library.ts';
import type { Reader } from '../pkcs11/pcsc.ts';
import type { ModuleSource } from '../pkcs11/worker-channel.ts';
import { groupReaders } from './readers.ts';
import type { Bus } from './selection.ts';

export { isOpenSc, isSoftHsm };
export const TRIPLET = process.arch === 'arm64' ? 'aarch64-linux-gnu' : 'x86_64-linux-gnu';
const PCSCD_MS = 10_000;
const OPENSC_PATHS = [`/usr/lib/${TRIPLET}`, '/usr/lib', '/usr/lib64', '/usr/local/lib'].map((dir) =>
  join(dir, OPENSC),
);

/** OpenSC is found wherever it is installed: upstream's manifests name it at several paths. */
export function libraryOf(libraryPath = OPENSC): string {
  if (!isOpenSc(libraryPath) || existsSync(libraryPath)) return libraryPath;
  return OPENSC_PATHS.find((path) => existsSync(path)) ?? libraryPath;
}

/** One process of a module, and the part of the bus that it answers for. */
export interface ModuleInstance {
  name: string;
  source: ModuleSource;
  bus: Bus | undefined;
}

let listing: Promise<Reader[]> | undefined;

/** A call to a pcscd that hangs holds one of Node.js's few threads until pcscd ends, so there is only ever one. */
async function readersWithin(): Promise<Reader[]> {
  const { listReaders } = await import('../pkcs11/pcsc.ts');
  listing ??= listReaders().finally(() => (listing = undefined));
  return within(PCSCD_MS, listing, () => {
    throw new Fault('ModuleFailed', `pcscd did not answer in ${PCSCD_MS / 1000} s; replug the token, or restart pcscd`);
  });
}

/** OpenSC runs once for each card. */
export async function openScInstances(library: string, bus: Bus | undefined): Promise<ModuleInstance[]> {
  return groupReaders(await readersWithin(), bus).map(({ readers, bus: own }) => ({
    name: readers.length > 0 ? `${library} (${readers.join(', ')})` : library,
    source: { library, readers },
    bus: own,
  }));
}

/**
 * The instances of a module to run. SoftHSM reads one token directory per process, once. So where SOFTHSM2_CONF names
 * a folder, each `*.conf` in it is an instance, and they can come and go as USB tokens do.
 */
export async function moduleInstances(library: string, bus: Bus | undefined): Promise<ModuleInstance[]> {
  if (isOpenSc(library)) return openScInstances(library, bus);
  const folder = process.env['SOFTHSM2_CONF'];
  if (!isSoftHsm(library) || !folder || !statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    return [{ name: library, source: { library }, bus }];
  }
  return readdirSync(folder)
    .filter((file) => file.endsWith('.conf'))
    .toSorted()
    .map((file) => ({
      name: `${library} (${file})`,
      source: { library, env: { SOFTHSM2_CONF: join(folder, file) } },
      bus,
    }));
}
