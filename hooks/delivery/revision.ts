import { unescape } from 'node:querystring';

/** A version's place in its store's history. It leaves out a record's id, which can derive from the values. */
export interface Revision {
  /** Versions are comparable only within one store. */
  store: string;
  version: number;
  /** Orders two writes with one version number. */
  epoch: number;
  path: string;
}

/** A revision that has just been read, beside the delivered revision of the same store and path. */
export interface Comparison {
  delivered: Revision;
  read: Revision;
  sameData: boolean;
  confirmed: boolean;
}

/** How a provider tells that what it read is older than what a target holds. */
export interface RollbackRule {
  isRollback: (comparison: Comparison) => boolean;
  /** Completes "version 3 was delivered, and the ... another". */
  holder: string;
  remedy: string;
}

/** In a list of revisions a space and a "#" are separators, and a server's path may have them. */
const escaped = (path: string): string => path.replaceAll(/[\s#%]/g, (character) => encodeURIComponent(character));

export const formatRevision = ({ store, version, epoch, path }: Revision): string =>
  `${store}:${version}:${epoch}:${escaped(path)}`;

export function parseRevision(text: string | undefined): Revision | undefined {
  const [, store, version, epoch, path] = /^([^:]*):(\d+):(\d+):(.+)$/.exec(text ?? '') ?? [];
  return store === undefined || path === undefined
    ? undefined
    : { store, version: Number(version), epoch: Number(epoch), path: unescape(path) };
}

/** A target that moves to another store or path starts a new history. */
export const rollsBack = (rule: RollbackRule, comparison: Comparison): boolean =>
  comparison.delivered.store === comparison.read.store &&
  comparison.delivered.path === comparison.read.path &&
  rule.isRollback(comparison);
