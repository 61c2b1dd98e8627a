import { once } from 'node:events';
import { chmodSync, existsSync, openSync, rmSync } from 'node:fs';
import { connect, type Server } from 'node:net';
import { basename, dirname } from 'node:path';
import { codeOf } from '../../api/fault.ts';
import { fileFault } from '../../platform/whole-file.ts';

const MAX_SOCKET_PATH_BYTES = 107;

const folders = new Map<string, number>();

/** The same socket, by a path that is within the kernel's limit. */
export function reachable(path: string): string {
  const folder = dirname(path);
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES || !existsSync(folder)) return path;
  if (!folders.has(folder)) folders.set(folder, openSync(folder, 'r'));
  return `/proc/self/fd/${folders.get(folder)}/${basename(path)}`;
}

/** Whether a live process listens there. One that is too busy to answer counts. */
export async function isListening(path: string): Promise<boolean> {
  const probe = connect(reachable(path));
  const failure = await once(probe, 'connect').then(() => '', codeOf);
  probe.destroy();
  return !['ENOENT', 'ECONNREFUSED'].includes(failure);
}

/** Listens for this user alone, in place of any socket that a dead process left. */
export async function listenAt<S extends Server>(server: S, path: string): Promise<S> {
  try {
    rmSync(path, { force: true });
    const umask = process.umask(0o177);
    try {
      server.listen(reachable(path));
    } finally {
      process.umask(umask);
    }
    await once(server, 'listening');
    // A folder's default ACL overrides the umask.
    chmodSync(path, 0o600);
    return server;
  } catch (error) {
    throw fileFault('listen on', path, error);
  }
}
