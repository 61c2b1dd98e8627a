// What pcscd and a module find under /dev/bus/usb. containerd fills that folder with every USB device of the host, and
// outside a container it may be the host's own. The two cannot be told apart for certain, so no node is ever removed.
import { lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { LibccidList, usbIdOf } from './libccid.ts';
import { listUsb } from './usb.ts';

export interface PcscdFolders {
  /** Where the host's /dev is mounted. */
  hostDev: string;
  /** Where libusb looks for devices. It may hold any of the host's device nodes, or be the host's own folder. */
  usbNodes: string;
  /** The Pod's own /run/pcscd. */
  pcscdRun: string;
}

const USB_NODES = '/dev/bus/usb';

/** The view is filled before it is moved into place, since `from` and `over` may be one folder. */
const MOUNT_AND_RUN = `
view=$1 from=$2 over=$3 nodes=$4 own_list=$5 list=$6; shift 6
mount -n -t tmpfs -o mode=755 tmpfs "$view"
for node in $nodes; do
  [ -e "$from/$node" ] || continue
  install -D /dev/null "$view/$node"
  mount -n --bind "$from/$node" "$view/$node"
done
mount -n --move "$view" "$over"
[ -z "$list" ] || mount -n --bind "$own_list" "$list"
exec "$@"`;

/** Writes libccid's list with these devices to `copy`, and gives the original's path. Nothing, if it lacks none. */
async function completeList(nodes: string[], copy: string): Promise<string | undefined> {
  const ids = (await listUsb()).filter(({ node }) => nodes.includes(node)).map(usbIdOf);
  const list = LibccidList.find();
  if (!list || list.lacking(ids).length === 0) return undefined;
  writeFileSync(copy, list.including(ids));
  return list.path;
}

/**
 * The arguments with which `unshare` runs a command that sees only these USB devices, and a libccid that knows them.
 * Its mounts are in a namespace of its own, which ends with it.
 */
export async function confined(
  { hostDev, usbNodes, pcscdRun }: PcscdFolders,
  nodes: string[],
  command: string[],
): Promise<string[]> {
  const [view, ownList] = [join(pcscdRun, 'usb'), join(pcscdRun, 'Info.plist')];
  mkdirSync(view, { recursive: true });
  const names = nodes.map((node) => relative(USB_NODES, node)).join(' ');
  const list = (await completeList(nodes, ownList)) ?? '';
  const parameters = [view, join(hostDev, 'bus/usb'), usbNodes, names, ownList, list];
  return ['--mount', '--propagation=private', 'sh', '-euc', MOUNT_AND_RUN, 'sh', ...parameters, ...command];
}

function isOneFolder(first: string, second: string): boolean {
  const [a, b] = [statSync(first), statSync(second, { throwIfNoEntry: false })];
  return a.dev === b?.dev && a.ino === b.ino;
}

/** A vendor's module may use libusb itself, and a container has no node for a device that was plugged in later. */
export function linkUsbNodes({ hostDev, usbNodes }: PcscdFolders, nodes: string[]): void {
  const hostNodes = join(hostDev, 'bus/usb');
  if (isOneFolder(usbNodes, hostNodes)) return;
  for (const entry of readdirSync(usbNodes, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isSymbolicLink() && readlinkSync(path) === join(hostNodes, relative(usbNodes, path))) rmSync(path);
  }
  for (const name of nodes.map((node) => relative(USB_NODES, node))) {
    const link = join(usbNodes, name);
    // A node's numbers follow from its name, so one that the runtime made leads to whichever device has that address.
    if (lstatSync(link, { throwIfNoEntry: false })) continue;
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(hostNodes, name), link);
  }
}
