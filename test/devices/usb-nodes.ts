import { lstatSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { attempt } from '../../api/fault.ts';

/** The device nodes in a folder like /dev/bus/usb. */
export const nodesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => lstatSync(path).isCharacterDevice())
    .map((path) => relative(folder, path))
    .toSorted();

/** For each pcscd in the suite's namespace, the device nodes that it sees in this folder. */
export const pcscdViews = (folder) =>
  readdirSync('/proc')
    .filter((pid) => /^\d+$/.test(pid))
    .filter((pid) => /^\d+ \(pcscd\) [^Z]/.test(String(attempt(() => readFileSync(`/proc/${pid}/stat`)))))
    .map((pid) => nodesIn(join('/proc', pid, 'root', folder)));
