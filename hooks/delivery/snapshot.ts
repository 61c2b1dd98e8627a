// What a provider hands to delivery. Nothing here depends on where the values are stored.
import type { Fault } from '../../api/fault.ts';
import type { Source } from '../../api/kinds/delivery.ts';
import type { SecretData } from '../../api/secret.ts';
import type { Revision, RollbackRule, Succession } from './revision.ts';

/** Which keys to take from a source, and how to name them. */
type Selection = Omit<Source, 'sealed' | 'version'>;

export interface SourceSecret {
  /** Absent for values that the spec itself holds. */
  path?: string;
  data: SecretData;
  /** Absent if the store keeps no versions. */
  version?: number;
  /** Its place in the store's history. Absent if nothing is to be remembered of it. */
  revision?: Revision;
  /** The spec names this version, so it may be older than the one delivered before. */
  pinned?: boolean;
  /** Only a minority of the store's replicas answered, so a newer version may exist. */
  unconfirmed?: boolean;
}

/** What one source of a spec gave. An optional source that is absent has no secrets. */
export interface SourceRead {
  source: Selection;
  secrets: SourceSecret[];
}

/** Labels and annotations that describe the one secret which all of a target's data comes from. */
export interface SourceMetadata {
  path: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

/** Every source of one parent, read in full. */
export interface Snapshot {
  reads: SourceRead[];
  metadata?: SourceMetadata;
  /** Needed if the secrets have revisions. */
  rollback?: RollbackRule;
}

/** A snapshot, or the one fault that prevents it. A part of the sources is never delivered. */
export interface Reading {
  result: Snapshot | Fault;
  /** The fault is a proven deletion, not an outage. Only this lets `onSourceDeleted` remove a target. */
  deleted?: boolean;
  /** The provider will not report when this result changes, so the parent is synced again on a timer. */
  needsRequeue?: boolean;
  /** Without it, a target that moves to another store starts a new history. */
  succession?: Succession;
}

export const secretsOf = ({ reads }: Snapshot): SourceSecret[] => reads.flatMap(({ secrets }) => secrets);

export const isConfirmed = (snapshot: Snapshot): boolean => !secretsOf(snapshot).some(({ unconfirmed }) => unconfirmed);

/** The secret of a spec that names exactly one path. */
export const onlySecretOf = ({ reads: [read, another] }: Snapshot): SourceSecret | undefined =>
  read?.source.path && !another ? read.secrets[0] : undefined;
