import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Fault } from '../api/fault.ts';
import { namesIn, writeWhole } from '../platform/whole-file.ts';
import { nodeName, portsOf, readInfo } from './layout.ts';
import { initialiseToken, softHsmConf, softHsmIn } from './softhsm.ts';

export const serialsIn = (dir: string): string[] =>
  namesIn(join(dir, 'tokens')).filter((name) => !name.startsWith('.'));

function folderOf(dir: string, serial: string): string {
  if (serialsIn(dir).includes(serial)) return join(dir, 'tokens', serial);
  throw new Fault('NotFound', `${dir} has no token "${serial}"; it has ${serialsIn(dir).join(', ') || 'none'}`);
}

/** Makes a token that is not plugged in, and resolves to its serial number. */
export async function newToken(dir: string, label = 'dev', pin?: string): Promise<string> {
  const staging = join(dir, 'tokens', '.new');
  rmSync(staging, { recursive: true, force: true });
  const serial = await initialiseToken(softHsmIn(staging), label, pin);
  renameSync(staging, join(dir, 'tokens', serial));
  softHsmIn(join(dir, 'tokens', serial));
  return serial;
}

export const pluggedIn = (dir: string, node: string): string[] =>
  serialsIn(dir).filter((serial) => existsSync(join(portsOf(dir, node), `${serial}.conf`)));

/** A node reaches a token through a link. Without it the module fails in mid-call, as it does when hardware is pulled. */
export function unplug(dir: string, serial: string): void {
  folderOf(dir, serial);
  for (const node of namesIn(join(dir, 'nodes'))) {
    for (const file of [serial, `${serial}.conf`]) rmSync(join(portsOf(dir, node), file), { force: true });
  }
}

export function plug(dir: string, serial: string, wanted?: number): void {
  const { nodes } = readInfo(dir);
  const folder = folderOf(dir, serial);
  const last = join(folder, 'node');
  const node = wanted ?? (existsSync(last) ? Math.min(Number(readFileSync(last, 'utf8')), nodes) : 1);
  if (node > nodes) throw new Fault('InvalidInput', `there is no node ${node}; the stack has ${nodes}`);
  if (pluggedIn(dir, nodeName(node)).includes(serial)) return;

  unplug(dir, serial);
  // The folder may have been copied from another stack.
  softHsmIn(folder);
  writeFileSync(last, `${node}`);
  const link = join(portsOf(dir, nodeName(node)), serial);
  mkdirSync(portsOf(dir, nodeName(node)), { recursive: true });
  symlinkSync(join(folder, 'store'), link);
  writeWhole(`${link}.conf`, softHsmConf(link));
}
