import { Fault, isFault } from '../../../api/fault.ts';
import { generateValue } from '../../../api/generate.ts';
import {
  type DeliverySpec,
  type DeliveryStatus,
  MAX_PATHS,
  type Source,
  sourcesOf,
} from '../../../api/kinds/delivery.ts';
import type { Stored } from '../../../api/kube/object.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { Head, SecretRecord } from '../../../api/record.ts';
import type { SecretData } from '../../../api/secret.ts';
import type { Fetched, HsmSource, Outcome, Wanted } from './hsm.ts';
import type { Turn } from './turnstile.ts';

/** An object of any kind that delivers. */
export interface Delivering extends Stored {
  spec: DeliverySpec;
  status?: DeliveryStatus | undefined;
}

/** One version of one path, wherever it is kept. */
export interface Versioned {
  record: Pick<SecretRecord, 'data' | 'metadata'> & { head: Pick<Head, 'path' | 'version' | 'epoch'> };
  /** Versions of one path are comparable within this. */
  pool: string;
  quorate: boolean;
  /** It is from a server, and its epoch is the time when it was written. */
  onServer?: true;
}

/** What one source gave: its paths' records, or its sealed values opened. An absent optional one has neither. */
export interface Part {
  source: Source;
  records: Versioned[];
  opened?: SecretData;
}

export interface Gathered extends Outcome<Part[]> {
  /** The fault is that a path has been deleted, which a tombstone proves. A blank pool has none. */
  deleted: boolean;
}

const wantedBy = ({ metadata, spec }: Delivering, path: string, version?: number): Wanted => ({
  namespace: metadata.namespace,
  deviceRef: spec.deviceRef,
  path,
  version,
});

export const generatedBy = ({ path, generate = {} }: Source): string[] =>
  Object.keys(generate).map((key) => `${path}#${key}`);

/** The annotation's value, until it has been acted on. */
export function forcedSync({ metadata, status }: Delivering): string | undefined {
  const asked = metadata.annotations[ANNOTATION.forceSync];
  return asked === status?.forceSync ? undefined : asked;
}

/** Changes whenever what `gather` gives might. It is from memory alone. */
export function signalOf(hsm: HsmSource, parent: Delivering): string {
  const signals = sourcesOf(parent).map(({ path, glob, version, generate }) => {
    if (path !== undefined)
      return hsm.signal(wantedBy(parent, path, version)) + (generate ? hsm.mayWrite(wantedBy(parent, path)) : '');
    if (glob === undefined) return hsm.sealSignal(parent.spec.deviceRef);
    const paths = hsm.expand(wantedBy(parent, glob));
    return paths instanceof Fault
      ? paths.message
      : paths
          .slice(0, MAX_PATHS + 1)
          .map((each) => [each, hsm.signal(wantedBy(parent, each))])
          .join();
  });
  return signals.join('\n');
}

/** Of several objects that race to generate a key, one write passes its condition, and all deliver that one. */
async function withGenerated(
  hsm: HsmSource,
  parent: Delivering,
  source: Source,
  wanted: Wanted,
): Promise<Outcome<Fetched>> {
  const outcome = await hsm.fetch(wanted);
  const held = outcome.result instanceof Fault ? undefined : outcome.result.record;
  if (!held && !isFault(outcome.result, 'PathNotFound')) return outcome;
  // A key that has existed and is gone was deleted, or is on other tokens. A new one would replace a password in use.
  const due = Object.entries(source.generate ?? {}).filter(
    ([key]) => !Object.hasOwn(held?.data ?? {}, key) && !parent.status?.generated?.includes(`${wanted.path}#${key}`),
  );
  if (due.length === 0) return outcome;
  const set = Object.fromEntries(due.map(([key, generator]) => [key, generateValue(generator)]));
  const ifVersion = held ? held.head.version || undefined : 0;
  try {
    await hsm.write(wanted, { kind: 'merge', set, unset: [], mustExist: false }, ifVersion);
  } catch (error) {
    if (!isFault(error, 'VersionMismatch'))
      return { ...outcome, result: Fault.from(error), unforeseen: !isFault(error, 'PathNotGranted') };
  }
  return hsm.fetch(wanted, 'fresh');
}

async function partOf(
  hsm: HsmSource,
  parent: Delivering,
  [source, paths]: [Source, string[]],
  place: number,
  turn: Turn | undefined,
): Promise<Omit<Gathered, 'signal'>> {
  if (source.sealed) {
    const { result, unforeseen } = await hsm.open(parent.metadata, place, parent.spec.deviceRef, source.sealed, turn);
    return {
      result: result instanceof Fault ? result : [{ source, records: [], opened: result }],
      unforeseen,
      deleted: false,
    };
  }
  // The streams may not have caught up with a forced rescan yet.
  const fresh = forcedSync(parent) !== undefined && source.version === undefined ? 'fresh' : undefined;
  const wanted = paths.map((path) => ({ ...wantedBy(parent, path, source.version), turn }));
  const outcomes = await Promise.all(
    wanted.map((each) => (source.generate ? withGenerated(hsm, parent, source, each) : hsm.fetch(each, fresh))),
  );
  const unforeseen = outcomes.some((outcome) => outcome.unforeseen);
  const results = outcomes
    .map(({ result }) => result)
    .filter((result) => !(source.optional && isFault(result, 'PathNotFound')));
  const fault = results.find((result) => result instanceof Fault);
  if (fault)
    return {
      result: fault,
      unforeseen,
      deleted: fault.reason === 'PathNotFound' && wanted.every((each) => hsm.isDeleted(each)),
    };
  if (paths.length > 0 || source.optional)
    return {
      result: [{ source, records: results.flatMap((result) => (result instanceof Fault ? [] : result)) }],
      unforeseen,
      deleted: false,
    };
  const deleted = hsm.isDeleted(wantedBy(parent, source.glob ?? ''));
  return {
    result: new Fault(
      'PathNotFound',
      `no secret's path matches "${source.glob}"; store one, or make the source optional`,
    ),
    unforeseen,
    deleted,
  };
}

/** Reads every source, or gives the fault of the first that fails. Nothing is delivered from a part of them. */
export const gather = (hsm: HsmSource, parent: Delivering): Promise<Gathered> =>
  hsm.inTurn(parent.spec.deviceRef, (turn) => gatherInTurn(hsm, parent, turn));

async function gatherInTurn(hsm: HsmSource, parent: Delivering, turn: Turn | undefined): Promise<Gathered> {
  if (forcedSync(parent) !== undefined) {
    await turn?.();
    await hsm.rescan(parent.spec.deviceRef);
  }
  const signal = signalOf(hsm, parent);
  const failed = (result: Fault): Gathered => ({ result, signal, unforeseen: false, deleted: false });
  const planned: [Source, string[]][] = [];
  for (const source of sourcesOf(parent)) {
    const paths = source.glob === undefined ? [source.path ?? []].flat() : hsm.expand(wantedBy(parent, source.glob));
    if (paths instanceof Fault) return failed(paths);
    planned.push([source, paths]);
  }
  if (planned.flatMap(([, paths]) => paths).length > MAX_PATHS)
    return failed(new Fault('InvalidSecret', `the sources name over ${MAX_PATHS} paths; narrow the glob`));

  const parts = await Promise.all(planned.map((plan, place) => partOf(hsm, parent, plan, place, turn)));
  const unforeseen = parts.some((part) => part.unforeseen);
  const failures = parts.filter(({ result }) => result instanceof Fault);
  const failure = failures.find(({ deleted }) => !deleted) ?? failures[0];
  if (failure) return { ...failure, signal, unforeseen };
  return {
    result: parts.flatMap(({ result }) => (result instanceof Fault ? [] : result)),
    signal,
    unforeseen,
    deleted: false,
  };
}
