import { Fault, isFault } from '../../../api/fault.ts';
import {
  type DeliverySpec,
  type DeliveryStatus,
  type Generator,
  MAX_PATHS,
  pendingForceSync,
  type Source,
  sourcesOf,
} from '../../../api/kinds/delivery.ts';
import type { Stored } from '../../../api/kube/object.ts';
import type { SecretRecord } from '../../../api/record.ts';
import type { Reading, SourceRead } from '../../delivery/snapshot.ts';
import type { Fetched, HsmSource, Outcome, PathRequest } from './source.ts';
import { dueTimesOf, generatedAtOf } from './rotation.ts';
import { HSM_ROLLBACK, metadataOf, secretOf } from './snapshot.ts';
import type { AcquireSlot } from './limiter.ts';

/** An HSMSecret or a ClusterHSMSecret. */
export interface HsmParent extends Stored {
  spec: DeliverySpec & { autoSync?: boolean };
  status?: DeliveryStatus | undefined;
}

/** Keys of a source's `generate` that its path lacks, or that are due for a new value. */
export interface MissingKeys {
  /** The source's index in the spec. */
  index: number;
  path: string;
  generators: [key: string, generator: Generator][];
  /** The path's `metadata.generatedAt`, with each of the source's rotating keys. */
  generatedAt: Record<string, string>;
  ifVersion: number | undefined;
}

export interface ReadContext {
  hsm: HsmSource;
  parent: HsmParent;
  acquire: AcquireSlot | undefined;
  /** By source index, how generating its keys has just ended. */
  generated?: Map<number, 'stored' | Fault>;
}

interface SourceResult {
  result: SourceRead | Fault;
  needsRequeue: boolean;
  deleted?: boolean;
  /** The record of a source that names one path. */
  record?: SecretRecord;
  missing?: MissingKeys;
  /** When each of its rotating keys is due. */
  dueTimes?: number[];
}

export const requestFor = ({ metadata, spec }: HsmParent, path: string, version?: number): PathRequest => ({
  namespace: metadata.namespace,
  deviceRef: spec.deviceRef,
  path,
  version,
});

function missingKeys(
  parent: HsmParent,
  source: Source,
  index: number,
  result: Fetched | Fault,
): MissingKeys | undefined {
  const { path, generate = {} } = source;
  const record = result instanceof Fault ? undefined : result.record;
  if (path === undefined || (!record && !isFault(result, 'PathNotFound'))) return undefined;
  // A key that once existed was deleted, or is on other tokens. A new one would replace a password that is in use.
  const isNew = (key: string): boolean =>
    !Object.hasOwn(record?.data ?? {}, key) && !parent.status?.generated?.includes(`${path}#${key}`);
  const dueAt = new Map(record && dueTimesOf(parent, source, record));
  const generators = Object.entries(generate).filter(
    ([key]) => isNew(key) || (dueAt.get(key) ?? Infinity) <= Date.now(),
  );
  const generatedAt = { ...record?.metadata.generatedAt, ...(record && generatedAtOf(source, record)) };
  const ifVersion = record ? record.head.version || undefined : 0;
  return generators.length > 0 ? { index, path, generators, generatedAt, ifVersion } : undefined;
}

async function readPath(
  { hsm, parent, acquire, generated }: ReadContext,
  source: Source,
  index: number,
  path: string,
): Promise<Outcome<Fetched>> {
  const write = generated?.get(index);
  if (write instanceof Fault) return { result: write, needsRequeue: write.reason !== 'PathNotGranted' };
  // The agents' streams may not show a write or a forced rescan yet.
  const fresh = source.generate
    ? write === 'stored'
    : pendingForceSync(parent) !== undefined && source.version === undefined;
  return hsm.fetch({ ...requestFor(parent, path, source.version), acquire }, fresh ? 'fresh' : undefined);
}

async function readSource(context: ReadContext, source: Source, index: number, paths: string[]): Promise<SourceResult> {
  const { hsm, parent, acquire } = context;
  if (source.sealed) {
    const { metadata, spec } = parent;
    const { result, needsRequeue } = await hsm.open(metadata, index, spec.deviceRef, source.sealed, acquire);
    return { result: result instanceof Fault ? result : { source, secrets: [{ data: result }] }, needsRequeue };
  }
  if (paths.length === 0 && !source.optional) {
    const message = `no secret's path matches "${source.glob}"; store one, or make the source optional`;
    const deleted = hsm.isDeleted(requestFor(parent, source.glob ?? ''));
    return { result: new Fault('PathNotFound', message), needsRequeue: false, deleted };
  }
  const outcomes = await Promise.all(paths.map((path) => readPath(context, source, index, path)));
  const needsRequeue = outcomes.some((outcome) => outcome.needsRequeue);
  const results = outcomes.map(({ result }) => result);
  const missing = results[0] && missingKeys(parent, source, index, results[0]);
  const fault = results
    .filter((result) => result instanceof Fault)
    .find(({ reason }) => !(source.optional && reason === 'PathNotFound'));
  if (fault) {
    const deleted = fault.reason === 'PathNotFound' && paths.every((path) => hsm.isDeleted(requestFor(parent, path)));
    return { result: fault, needsRequeue, deleted, missing };
  }
  const records = results.flatMap((result) => (result instanceof Fault ? [] : result));
  const secrets = records.map((fetched) => secretOf(fetched, source.version !== undefined));
  const record = source.path ? records[0]?.record : undefined;
  const dueTimes = record && dueTimesOf(parent, source, record).map(([, at]) => at);
  return { result: { source, secrets }, needsRequeue, missing, record, dueTimes };
}

/** Every source, or the fault of the first that fails. An outage counts before a deletion. */
export async function readSources(
  context: ReadContext,
): Promise<Reading & { missing?: MissingKeys[]; dueTimes?: number[] }> {
  const { hsm, parent } = context;
  const expanded: { source: Source; paths: string[] }[] = [];
  for (const source of sourcesOf(parent)) {
    const paths = source.glob === undefined ? [source.path ?? []].flat() : hsm.expand(requestFor(parent, source.glob));
    if (paths instanceof Fault) return { result: paths };
    expanded.push({ source, paths });
  }
  if (expanded.flatMap(({ paths }) => paths).length > MAX_PATHS)
    return { result: new Fault('InvalidSecret', `the sources name over ${MAX_PATHS} paths; narrow the glob`) };

  const results = await Promise.all(
    expanded.map(({ source, paths }, index) => readSource(context, source, index, paths)),
  );
  const needsRequeue = results.some((each) => each.needsRequeue);
  const missing = results.flatMap((each) => each.missing ?? []);
  const failures = results.filter(({ result }) => result instanceof Fault);
  const { result, deleted } = failures.find((failure) => !failure.deleted) ?? failures[0] ?? {};
  if (result instanceof Fault) return { result, deleted, needsRequeue, missing };
  const reads = results.flatMap((each) => (each.result instanceof Fault ? [] : each.result));
  const only = results.length === 1 ? results[0]?.record : undefined;
  const dueTimes = results.flatMap((each) => each.dueTimes ?? []);
  return {
    result: { reads, metadata: only && metadataOf(only), rollback: HSM_ROLLBACK },
    needsRequeue,
    missing,
    dueTimes,
  };
}
