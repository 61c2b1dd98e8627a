// Node.js has no file locks. flock(2) needs no right to write, holds across users and containers, and ends with its holder.
import { closeSync, openSync } from 'node:fs';
import koffi from 'koffi';

const EXCLUSIVE = 2;
const WITHOUT_WAITING = 4;
const flock = koffi.load(null).func('int flock(int, int)');

/** Locks an open folder until every copy of the descriptor is closed. It is false while another holds the lock. */
export const tryLock = (descriptor: number): boolean =>
  flock(descriptor, EXCLUSIVE | WITHOUT_WAITING) === 0 || koffi.errno() !== koffi.os.errno['EAGAIN'];

/** Blocks until no other process holds the folder's lock. */
export function whileLocked<T>(folder: string, work: () => T): T {
  const descriptor = openSync(folder, 'r');
  try {
    // A signal that the process ignores still interrupts the wait.
    while (flock(descriptor, EXCLUSIVE) !== 0 && koffi.errno() === koffi.os.errno['EINTR']);
    return work();
  } finally {
    closeSync(descriptor);
  }
}
