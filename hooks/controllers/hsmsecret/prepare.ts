// The half of a sync that HSMSecret and ClusterHSMSecret share: from what was read to a shape, and to a status.
import { Fault } from '../../../api/fault.ts';
import { type DeliveryStatus, sourcesOf } from '../../../api/kinds/delivery.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { type SecretData, sortedEntries } from '../../../api/secret.ts';
import { type Shape, shapeOf } from '../../delivery/shape.ts';
import { dataOf } from '../../delivery/values.ts';
import { backoff, failing, readiness, recheckFor, type Verdict } from '../../runtime/conditions.ts';
import type { Digest } from '../../runtime/digest.ts';
import {
  type Delivering,
  forcedSync,
  type Gathered,
  generatedBy,
  type Part,
  type Versioned,
} from '../../providers/hsm/gather.ts';
import { parseRevision, revisionOf, turnsBack } from './revision.ts';

export interface Inputs {
  parent: Delivering;
  source: Gathered;
  /** Changes whenever the sources might have, or a target that Metacontroller does not watch has. */
  signal: string;
  digest: Digest;
  now: Date;
}

export interface Prepared extends Shape {
  checksum: string;
  /** Where there is one path. */
  version: number | undefined;
  /** What it is, for a message. */
  what: string;
}

const checksumOf = ({ parent, digest }: Pick<Inputs, 'parent' | 'digest'>, data: SecretData): string =>
  digest(parent.metadata, sortedEntries(data));

/** Two writes can stand level, so a revision also tells their data apart. */
const markOf = (inputs: Pick<Inputs, 'parent' | 'digest'>, fetched: Versioned): string =>
  `${revisionOf(fetched)}#${checksumOf(inputs, fetched.record.data).slice(-8)}`;

/** A pinned version is meant to be old, so it has no part in a revision. */
const following = (parts: Part[]): Versioned[] =>
  parts.flatMap(({ source, records }) => (source.version === undefined ? records : []));

export const revisionFor = (inputs: Pick<Inputs, 'parent' | 'digest'>, parts: Part[]): string =>
  following(parts)
    .map((fetched) => markOf(inputs, fetched))
    .join(' ');

function checkNotBehind(inputs: Inputs, parts: Part[], delivered: string, way: string): void {
  const marks = new Map(delivered.split(' ').map((mark) => [parseRevision(mark.split('#')[0])?.path, mark]));
  for (const fetched of following(parts)) {
    const { path, version } = fetched.record.head;
    const [revision, data] = marks.get(path)?.split('#') ?? [];
    if (revision === undefined) continue;
    if (!turnsBack(parseRevision(revision), fetched, markOf(inputs, fetched).endsWith(`#${data}`))) continue;
    const [holder, fix] = fetched.onServer
      ? ['server has', 'wait for it to catch up']
      : ['tokens present have', 'plug in a token that is up to date'];
    const cause = `version ${parseRevision(revision)?.version} of "${path}" was delivered, and the ${holder} another, ${version}`;
    throw new Fault('SourceBehind', `${cause}; ${fix}, or ${way} to accept ${version}`);
  }
}

/** `delivered` is the revision that must not be turned back, and `way` how a person lets it be. */
export function prepare(inputs: Inputs, delivered: string | undefined, way: string): Prepared | Fault {
  const {
    parent,
    source: { result: parts },
    digest,
  } = inputs;
  if (parts instanceof Fault) return parts;
  try {
    checkNotBehind(inputs, parts, delivered ?? '', way);
    const reads = parts.map(({ source, records, opened }) => ({
      source,
      secrets: opened
        ? [{ data: opened }]
        : records.map(({ record }) => ({ path: record.head.path, data: record.data })),
    }));
    const data = dataOf(reads, parent.spec.template, Buffer.from(digest(parent.metadata, 'salt')));
    const single = parts.length === 1 && parts[0]?.source.path ? parts[0].records[0] : undefined;
    const only = single?.record;
    const versioned = single?.onServer && !only?.head.version ? undefined : only;
    const what = only
      ? `${versioned ? `version ${only.head.version} of ` : ''}"${only.head.path}"`
      : `the newest of ${parts.length === 1 ? 'its source' : `its ${parts.length} sources`}`;
    return {
      ...shapeOf(parent.spec, data, revisionFor(inputs, parts), single?.onServer ? undefined : only),
      checksum: checksumOf(inputs, data),
      version: versioned?.head.version,
      what,
    };
  } catch (error) {
    return Fault.from(error);
  }
}

function generatedIn({ parent, source: { result } }: Inputs): string[] | undefined {
  const present =
    result instanceof Fault
      ? []
      : result
          .flatMap(({ records }) => records)
          .flatMap(({ record }) => Object.keys(record.data).map((key) => `${record.head.path}#${key}`));
  const generated = sourcesOf(parent)
    .flatMap(generatedBy)
    .filter((name) => present.includes(name) || parent.status?.generated?.includes(name));
  return generated.length > 0 ? generated : undefined;
}

export interface Report {
  status: DeliveryStatus;
  recheckSeconds: number | undefined;
}

/** The record of the last delivery stays, unless `fields` replaces it. */
export function report(inputs: Inputs, verdict: Verdict, fields: DeliveryStatus): Report {
  const { parent, source, signal, digest, now } = inputs;
  const { lastSyncTime, hsmChecksum, secretChecksum, version, revision, syncedGeneration, forceSync } =
    parent.status ?? {};
  const status = {
    lastSyncTime,
    hsmChecksum,
    secretChecksum,
    version,
    revision,
    syncedGeneration,
    ...fields,
    generated: generatedIn(inputs),
    forceSync: (verdict.status === 'Unknown' ? undefined : forcedSync(parent)) ?? forceSync,
    observedSource: digest(parent.metadata, signal),
    conditions: readiness(parent, verdict, now),
  };
  return { status, recheckSeconds: source.unforeseen ? backoff(parent, now) : undefined };
}

export function reportFailure(inputs: Inputs, fault: Fault, fields: DeliveryStatus = {}): Report {
  const { parent, now } = inputs;
  const awaited =
    !parent.status?.lastSyncTime && ['PathNotFound', 'DeviceNotFound', 'NoAgent', 'PinMissing'].includes(fault.reason);
  const { status, recheckSeconds } = report(inputs, failing(fault), {
    ...fields,
    syncStatus: awaited ? 'Pending' : 'Error',
    lastError: fault.message,
  });
  return { status, recheckSeconds: recheckSeconds ?? recheckFor(fault, parent, now) };
}

export function reportProgress(inputs: Inputs, { checksum }: Prepared, what: string): Report {
  const message = `${what} is being written; if this lasts, see this object's Events`;
  return report(
    inputs,
    { status: 'Unknown', reason: 'Delivering', message },
    { syncStatus: inputs.parent.status?.lastSyncTime ? 'OutOfSync' : 'Pending', hsmChecksum: checksum },
  );
}

/** The status fields of a finished delivery. */
export function deliveredFields(
  { parent, now }: Inputs,
  { checksum, version, revision }: Prepared,
  recreated = false,
): DeliveryStatus {
  const before = parent.status;
  const unchanged = !recreated && (before?.revision ?? '') === revision && before?.secretChecksum === checksum;
  const lastSyncTime = (unchanged && before.lastSyncTime) || timestampOf(now);
  return {
    syncStatus: 'InSync',
    lastSyncTime,
    hsmChecksum: checksum,
    secretChecksum: checksum,
    version,
    revision: revision || undefined,
    syncedGeneration: parent.metadata.generation,
  };
}

export const mustWithdraw = ({ parent, source }: Inputs): boolean =>
  source.deleted && parent.spec.target?.onSourceDeleted === 'Delete';
