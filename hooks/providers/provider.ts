// The one interface between a store of secrets and the controllers that deliver from it.
import type { PolledStatus } from '../../api/kinds/polled.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Reading } from '../delivery/snapshot.ts';
import { readiness } from '../runtime/conditions.ts';
import type { BackgroundJobs, Decision } from '../runtime/controller.ts';
import type { Digest } from '../runtime/digest.ts';

export interface ProvidedParent extends Stored {
  status?: PolledStatus | undefined;
}

/** What a provider has for one parent. */
export interface Observation<T, Write = never> {
  value: T;
  /** The provider's `fingerprint` as of this value. */
  fingerprint: string;
  /** When a polled value was read. Status records it, so that another replica never delivers an earlier read. */
  readAt?: number;
  /** Status fields of the provider's own. */
  status?: object;
  /** Something to store at the source before anything is delivered, such as a generated password. */
  write?: Write;
}

export interface Provider<P, T = Reading, Write = never> {
  /** Changes whenever the value might. It reads only memory, and gives nothing while a first read is under way. */
  fingerprint(parent: P): string | undefined;
  /** Writes nothing, and never waits long. It gives nothing while a first read is under way. */
  read(parent: P): Promise<Observation<T, Write> | undefined>;
  /** Makes an observation's `write`, and reads again. */
  write?(parent: P, write: Write): Promise<Observation<T>>;
  /** Reports the parents whose fingerprint may have changed. A provider with `jobs` has those do it. */
  watch?(changed: (keys: Iterable<string>) => void, isStale: (parent: P) => boolean): void;
  jobs?: BackgroundJobs<P>[];
}

/**
 * A parent's `status.observedSource`: the provider's fingerprint, and `local`, whatever else the answer depends on.
 * Status keeps it across upgrades, so a change to the text that is digested syncs every parent once.
 */
export const sourceFingerprint = (digest: Digest, { metadata }: Stored, provided: string, local = ''): string =>
  digest(metadata, `${provided}\n${local}`);

/** The status fields that say which state of the sources an answer describes. */
export function sourceStatus(
  digest: Digest,
  parent: ProvidedParent,
  { fingerprint, readAt, status }: Observation<unknown, unknown>,
  local?: string,
): PolledStatus {
  const observedSource = sourceFingerprint(digest, parent, fingerprint, local);
  if (readAt === undefined) return { ...status, observedSource };
  const recorded = observedSource === parent.status?.observedSource && parent.status.sourceTime;
  return { ...status, observedSource, sourceTime: recorded || new Date(readAt).toISOString() };
}

/** The answer while a first read is under way. A status for this very spec stays, so that a restart writes nothing. */
export function awaitingFirstRead(parent: ProvidedParent, now: Date): Decision<PolledStatus> {
  const { metadata, status } = parent;
  if (status?.observedSource && status.observedGeneration === metadata.generation) return { leave: true };
  const verdict = { status: 'Unknown', reason: 'Fetching', message: 'waiting for the server' } as const;
  return { status: { ...status, observedSource: 'nothing', conditions: readiness(parent, verdict, now) } };
}
