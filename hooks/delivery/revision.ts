import { unescape } from 'node:querystring';
import type { Fault } from '../../api/fault.ts';
import type { SecretData } from '../../api/secret.ts';

/** A version's place in its store's history. It leaves out a record's id, which can derive from the values. */
export interface Revision {
  /** Versions are comparable only within one store. */
  store: string;
  version: number;
  /** Orders two writes with one version number. */
  epoch: number;
  path: string;
}

/** A revision that a target holds. Two different writes can have the same revision, so `tag` is a digest of its data. */
export interface Delivered extends Revision {
  tag: string | undefined;
  pinned: boolean;
}

/** How a provider tells whether a target may give up a value that came from another store. */
export interface Succession {
  /**
   * `restored` means that it may, if this store has that value too. `ahead` means that the value is this store's own, and
   * that the store has lost it. A fault means that it may not.
   */
  verdictOn: (delivered: Delivered) => 'follow' | 'restored' | 'ahead' | Fault;
  /** Earlier versions that this store keeps, of those that were delivered. */
  kept: { path: string; data: SecretData }[];
  remedy: string;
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

export const formatDelivered = (delivered: Delivered): string =>
  `${formatRevision(delivered)}#${delivered.tag}${delivered.pinned ? '#pinned' : ''}`;

/** Reads `status.revision`, or a target's revision annotation. */
export const parseDelivered = (text: string | undefined): Delivered[] =>
  (text ?? '').split(' ').flatMap((entry) => {
    const [revision, tag, mark] = entry.split('#');
    const parsed = parseRevision(revision);
    return parsed ? { ...parsed, tag, pinned: mark === 'pinned' } : [];
  });

/** A target that moves to another store or path starts a new history. */
export const rollsBack = (rule: RollbackRule, comparison: Comparison): boolean =>
  comparison.delivered.store === comparison.read.store &&
  comparison.delivered.path === comparison.read.path &&
  rule.isRollback(comparison);
