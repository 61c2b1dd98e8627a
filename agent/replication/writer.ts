import { isDeepStrictEqual } from 'node:util';
import { Fault, parse } from '../../api/fault.ts';
import { type Head, LINEAGE, type SecretRecord } from '../../api/record.ts';
import { NewKeys, SecretData } from '../../api/secret.ts';
import type { Change, Write, Written } from '../../api/wire/agent.ts';
import { idOf, type Replica } from '../../platform/pool/view.ts';
import { encodeRecord } from '../store/record.ts';
import { agree, poll, type Quorum, shortfall, type Term } from './quorum.ts';
import { fetchFrom, holdersOf, type Inspected, notFound, revisionsIn } from './reader.ts';
import { type Survey, survey } from './survey.ts';

/** A secret's values, metadata and author. With no values, it is deleted. */
export type Content = Pick<SecretRecord, 'data' | 'metadata'> & { head?: Pick<Head, 'author'> };
export const DELETED: Content = { data: {}, metadata: {} };

/** The record that follows `base`, with a version above `floor` too. */
export function successor(
  term: Term,
  path: string,
  base: Head | undefined,
  content: Content,
  floor: number,
): SecretRecord {
  const { world } = term.quorum;
  const head: Head = {
    path,
    version: Math.max(base?.version ?? 0, floor) + 1,
    epoch: Math.max(term.epoch, 1),
    id: world.newId(),
    writtenAt: new Date(world.now()).toISOString(),
    replaces: base && !base.damaged ? [base.id, ...base.replaces].slice(0, LINEAGE) : [],
    ...(Object.keys(content.data).length === 0 && { deleted: true }),
    ...(term.direct && { direct: true }),
    ...(content.head?.author && { author: content.head.author }),
  };
  return { head, metadata: content.metadata, data: content.data };
}

/** Gets a record onto a majority. `holders` have it already. */
export async function spread(
  { quorum, epoch }: Term,
  record: SecretRecord,
  holders: Replica[] = [],
): Promise<Replica[]> {
  const answers = await agree(quorum, async (replica) => {
    if (!holders.some((holder) => idOf(holder) === idOf(replica)))
      await replica.calls.put({ token: idOf(replica), record, epoch });
  });
  return answers.map(({ replica }) => replica);
}

function merged(path: string, current: Content | undefined, change: Extract<Change, { kind: 'merge' }>): Content {
  if (!current && change.mustExist) throw notFound(path);
  const unknown = change.unset.find((key) => !Object.hasOwn(current?.data ?? {}, key));
  if (unknown) throw new Fault('NotFound', `"${path}" has no key "${unknown}"`);
  const kept = Object.entries(current?.data ?? {}).filter(([key]) => !change.unset.includes(key));
  const data = { ...Object.fromEntries(kept), ...change.set };
  if (Object.keys(data).length === 0) return DELETED;
  // Upstream's layout may hold keys that could not be written today. They must not stop their own removal.
  if (change.unset.length === 0) parse(SecretData, data, `"${path}" with this change`);
  return { data, metadata: { ...current?.metadata, ...change.metadata } };
}

/** Its rotating keys start their interval again, or the next rotation would undo the rollback at once. */
const withoutSchedule = ({ data, metadata: { generatedAt: _generatedAt, ...metadata } }: Content): Content => ({
  data,
  metadata,
});

function earlierVersion(path: string, answers: Inspected, to: string | undefined): Promise<Content> {
  const revisions = revisionsIn(answers);
  const usable = revisions.filter(({ head }) => !head.deleted && !head.damaged);
  const target = usable.find(({ revision, state }) => (to === undefined ? state === 'earlier' : revision === to));
  if (target) return fetchFrom(holdersOf(answers, target.head), target.head);
  if (revisions.length === 0) throw notFound(path);
  const wanted = to === undefined ? 'no earlier version' : `no readable version ${to}`;
  throw new Fault('NotFound', `"${path}" has ${wanted}; \`kubectl hsm history ${path}\` shows what is kept`);
}

async function contentOf({ path, change }: Write, answers: Inspected, current: Content | undefined): Promise<Content> {
  if (change.kind === 'delete') return DELETED;
  if (change.kind === 'rollback') return withoutSchedule(await earlierVersion(path, answers, change.to));
  const given = change.kind === 'merge' ? [...Object.keys(change.set), ...change.unset] : Object.keys(change.data);
  if (given.length === 0) throw new Fault('InvalidInput', 'a secret needs at least one key; to remove it, delete it');
  return change.kind === 'merge'
    ? merged(path, current, change)
    : { data: change.data, metadata: change.metadata ?? {} };
}

/**
 * An unconfirmed write can share its number with the write that beat it, and the caller may have read either. So a
 * compare-and-set on that number fails, and the winner gets a number of its own for the next try.
 */
const hasTwin = (answers: Inspected, { version, id }: Head): boolean =>
  answers.some(({ value }) =>
    value.versions.some((head) => head.version === version && head.id !== id && !head.damaged),
  );

/**
 * Applies one change. Invariant: an acknowledged write beats every earlier one, even one that reached only a minority.
 * Each version is one above something that a majority holds: the path's last version, the floor or the roster's reach.
 * So the next write can find a version that is at least as high, and it has a later epoch.
 */
export async function commit(term: Term, write: Write): Promise<Written> {
  const { quorum } = term;
  const { path, change, ifVersion } = write;
  const surveyed = await survey(term, path);
  const { answers, base, unheard, forgotten } = surveyed;
  const live = base && !base.deleted ? base : undefined;
  requireVersion(path, base, ifVersion);

  // A damaged version can be replaced, but not merged into.
  const readable = base && (!base.damaged || change.kind === 'merge');
  let holders = base ? holdersOf(answers, base) : [];
  const record = readable ? await fetchFrom(holders, base) : undefined;
  const content = await contentOf(write, answers, live && record);
  if (record && holders.length < quorum.need) holders = await spread(term, record, holders);

  if (record && ifVersion && hasTwin(answers, record.head)) {
    const renumbered = successor(term, path, base, record, versionFloor(term, surveyed));
    await publish(term, renumbered);
    requireVersion(path, renumbered.head, ifVersion);
  }

  const keys = Object.keys(content.data).length;
  const adds = Object.keys(content.data).some((key) => !Object.hasOwn(record?.data ?? {}, key));
  if (adds && change.kind !== 'rollback') parse(NewKeys, Object.keys(content.data), `"${path}" with this change`);
  const same = record
    ? isDeepStrictEqual([record.data, record.metadata], [content.data, content.metadata])
    : !base && keys === 0;
  // Where an unconfirmed write may lie out of sight, the same values are written again, to beat it.
  if (same && !unheard && !forgotten)
    return { version: base?.version ?? 0, keys, changed: false, holders: holders.map(({ state }) => state.serial) };

  const next = successor(term, path, base, { ...content, head: write }, versionFloor(term, surveyed));
  return { version: next.head.version, keys, changed: !same, holders: await publish(term, next) };
}

export function requireVersion(path: string, base: Head | undefined, ifVersion: number | undefined): void {
  const live = base && !base.deleted ? base : undefined;
  if (ifVersion === undefined || (ifVersion === 0 ? live === undefined : live?.version === ifVersion)) return;
  const found = live ? `is at version ${live.version}` : 'does not exist';
  throw new Fault('VersionMismatch', `"${path}" ${found}, and ${ifVersion || 'none'} was expected; read it again`);
}

/** What a new version's number must be above, besides the path's last version. */
export const versionFloor = ({ quorum }: Term, { base, floor, unheard }: Survey): number =>
  unheard ? Math.max(floor, quorum.roster?.reach ?? 0) : base && !base.deleted ? 0 : floor;

/** Gets a new version onto a majority, and gives the serial numbers of the tokens that took it. */
export async function publish(term: Term, record: SecretRecord): Promise<string[]> {
  await requireRoom(term.quorum, record);
  const took = await spread(term, record).catch((error: unknown) => {
    throw unconfirmed(term, Fault.from(error));
  });
  return took.map(({ state }) => state.serial);
}

/** Refuses before any member is touched, unless a majority has room. */
async function requireRoom(quorum: Quorum, record: SecretRecord): Promise<void> {
  const { path, deleted } = record.head;
  const writeBytes = encodeRecord(record).length;
  const result = await poll(quorum, async (replica) => {
    const { noRoom } = await replica.calls.inspect({ token: idOf(replica), path, writeBytes, deleting: deleted });
    if (noRoom) throw new Fault('NoRoom', noRoom);
  });
  if (result.answers.length < quorum.need) throw shortfall(quorum, result);
}

function unconfirmed({ quorum }: Term, cause: Fault): Fault {
  if (cause.reason === 'NoRoom' && quorum.members.length === 1) return cause;
  return new Fault('WriteUnconfirmed', `the write was not confirmed, and may still take effect: ${cause.message}`);
}
