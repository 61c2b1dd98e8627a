import { unescape } from 'node:querystring';
import type { Versioned } from '../../providers/hsm/gather.ts';

/** Where a delivered version stands in its pool. It leaves out the record's id, which can derive from the values. */
export interface Revision {
  pool: string;
  version: number;
  epoch: number;
  path: string;
}

/** A space and a "#" are separators, and a server's path may have them. */
const escaped = (path: string): string => path.replaceAll(/[\s#%]/g, (character) => encodeURIComponent(character));

export const revisionOf = ({ pool, record: { head } }: Versioned): string =>
  `${pool}:${head.version}:${head.epoch}:${escaped(head.path)}`;

export function parseRevision(text: string | undefined): Revision | undefined {
  const [, pool, version, epoch, path] = /^([^:]*):(\d+):(\d+):(.+)$/.exec(text ?? '') ?? [];
  return pool === undefined || path === undefined
    ? undefined
    : { pool, version: Number(version), epoch: Number(epoch), path: unescape(path) };
}

/**
 * Whether delivering `fetched` over `delivered` would turn a Secret back. Another pool or path starts afresh. Two
 * different writes can stand level, and only a majority may choose between them.
 */
export function turnsBack(delivered: Revision | undefined, fetched: Versioned, sameData: boolean): boolean {
  const { path, version, epoch } = fetched.record.head;
  if (delivered?.pool !== fetched.pool || delivered.path !== path) return false;
  // A path whose history was deleted starts again at version 1.
  if (fetched.onServer) return version > 0 && version < delivered.version && epoch <= delivered.epoch;
  // Programs that write upstream's layout by hand keep no version, so only a majority can say what is current there.
  if (epoch === 0 && delivered.epoch === 0 && fetched.quorate) return false;
  const order = version - delivered.version || epoch - delivered.epoch;
  return order < 0 || (order === 0 && !sameData && !fetched.quorate);
}
