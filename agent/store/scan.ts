import { attempt, Fault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import { APPLICATION, type Handle, type Value } from '../pkcs11/driver.ts';
import type { Session } from '../pkcs11/session.ts';
import { type StoredVersion, Inventory, type TokenObject } from './inventory.ts';
import { isFromNewerRelease, isSystemPath, type Label, parseLabel } from './label.ts';
import { claimedPath, decodeRecord } from './record.ts';
import { placeOf, upstreamRecord } from './upstream.ts';

const RECORDS_PER_READ = 32;

export interface ScanOptions {
  previous: Inventory;
  /** Whether each handle still names the object that it did. */
  handlesHold: boolean;
  /** Read other programs' values again, which they may have changed in place. */
  deep: boolean;
}

function grouped<T>(entries: [string, T][]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const [key, item] of entries) {
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** A search can come back short without an error. So when anything seems gone, or nothing is known, it is made twice. */
async function listHandles(session: Session, { previous, handlesHold }: ScanOptions): Promise<Set<Handle>> {
  const handles = new Set(await session.find('data'));
  if (!handlesHold || previous.pieces.size === 0 || [...previous.pieces.keys()].some((known) => !handles.has(known))) {
    for (const handle of await session.find('data')) handles.add(handle);
  }
  return handles;
}

async function piecesOf(
  session: Session,
  handles: Set<Handle>,
  { previous, handlesHold }: ScanOptions,
): Promise<TokenObject[]> {
  // An object that another process is still creating has no label yet.
  const known = (handle: string): TokenObject | undefined =>
    handlesHold && previous.pieces.get(handle)?.label ? previous.pieces.get(handle) : undefined;
  const unknown = [...handles].filter((handle) => !known(handle));
  const described = await session.describe(unknown);
  const fresh = new Map(unknown.map((handle, at) => [handle, described[at]]));
  return [...handles].map((handle) => ({
    handle,
    label: '',
    application: '',
    bytes: 0,
    ...known(handle),
    ...fresh.get(handle),
  }));
}

/** Reads values, and notes what that shows of each object. */
async function readValues(session: Session, pieces: TokenObject[]): Promise<Value[]> {
  const values = await session.values(pieces.map(({ handle }) => handle));
  for (const [at, piece] of pieces.entries()) {
    piece.bytes = Buffer.isBuffer(values[at]) ? values[at].length : 0;
    piece.stuck = values[at] === 'unreadable' && session.profile.caches;
  }
  return values;
}

/** What was read in place of a record. `begun` is false where its first chunk never got a value. */
export interface CorruptRecord {
  bytes: Buffer;
  begun: boolean;
}

/** Reads a record's chunks, in order, unless `first` has them. A failed checksum is believed only the second time. */
export async function readRecord(
  session: Session,
  pieces: TokenObject[],
  first?: Value[],
): Promise<SecretRecord | CorruptRecord> {
  let values = first ?? (await readValues(session, pieces));
  for (let tries = 1; ; tries++, values = await readValues(session, pieces)) {
    const bytes = Buffer.concat(values.filter((value) => Buffer.isBuffer(value)));
    const record = attempt(() => decodeRecord(bytes));
    if (!(record instanceof Fault)) return record;
    if (record.reason !== 'RecordDamaged') throw record;
    if (tries === 2) return { bytes, begun: values[0] === 'unreadable' || pieces[0]?.bytes !== 0 };
  }
}

export const heldOf = (record: SecretRecord, pieces: TokenObject[]): StoredVersion => ({
  head: record.head,
  pieces,
  ...(isSystemPath(record.head.path) && { record }),
});

/**
 * A record's first chunk is created last and destroyed first. So chunks without it are debris, and a first chunk
 * whose record does not add up is damage.
 */
async function takeRecords(
  session: Session,
  chunks: [Label, TokenObject][],
  previous: Inventory,
  found: Inventory,
): Promise<void> {
  const verified = new Map([...previous.records.values()].flat().map((held) => [held.pieces[0]?.label, held]));
  const unread: { label: Label | undefined; pieces: TokenObject[] }[] = [];
  for (const group of grouped(chunks.map((chunk) => [chunk[0].record, chunk])).values()) {
    const pieces = group.toSorted(([a], [b]) => a.index - b.index).map(([, piece]) => piece);
    const label = group.find(([{ index }]) => index === 0)?.[0];
    const before = verified.get(pieces[0]?.label);
    if (before?.pieces.length === pieces.length && !before.suspect) {
      for (const [at, piece] of pieces.entries()) piece.bytes = before.pieces[at]?.bytes ?? 0;
      found.addRecord({ ...before, pieces });
    } else {
      unread.push({ label, pieces });
    }
  }
  for (let at = 0; at < unread.length; at += RECORDS_PER_READ) {
    const batch = unread.slice(at, at + RECORDS_PER_READ);
    const values = await readValues(
      session,
      batch.flatMap(({ pieces }) => pieces),
    );
    for (const { label, pieces } of batch) {
      const own = values.splice(0, pieces.length);
      const read = label && (await readRecord(session, pieces, own));
      if (read && 'head' in read) found.addRecord(heldOf(read, pieces));
      else if (label && read?.begun) found.damaged.push({ label, pieces, claimedPath: claimedPath(read.bytes) });
      else found.debris.push(...pieces);
    }
  }
}

async function takeOthers(
  session: Session,
  pieces: TokenObject[],
  { previous, deep }: ScanOptions,
  found: Inventory,
): Promise<void> {
  const before = grouped([...previous.pieces.values()].map((piece) => [piece.label, piece]));
  for (const piece of pieces) {
    const twins = before.get(piece.label);
    piece.value = !deep && piece.label && twins?.length === 1 ? twins[0]?.value : undefined;
  }
  const unread = pieces.filter(({ value }) => !value);
  const values = await readValues(session, unread);
  const unreadable = new Set(unread.filter((_, at) => values[at] === 'unreadable'));
  for (const [at, piece] of unread.entries()) piece.value = Buffer.isBuffer(values[at]) ? values[at] : undefined;

  const isAbandoned = (piece: TokenObject): boolean =>
    piece.application === APPLICATION || (piece.application === '' && piece.bytes === 0 && !unreadable.has(piece));
  const placed: [string, { key: string; piece: TokenObject }][] = [];
  for (const piece of pieces) {
    piece.bytes = piece.value?.length ?? 0;
    const place = placeOf(piece.label);
    if (place) placed.push([place.path, { key: place.key, piece }]);
    else if (!piece.label && isAbandoned(piece)) found.debris.push(piece);
  }
  for (const [path, objects] of grouped(placed)) {
    const read = objects.flatMap(({ key, piece: { value } }) => (value ? [{ key, value }] : []));
    const record = upstreamRecord(path, read);
    const head = read.length < objects.length ? { ...record.head, damaged: true } : record.head;
    found.upstream.set(path, { head, record, pieces: objects.map(({ piece }) => piece), upstream: true });
  }
}

async function takeStock(session: Session, handles: Set<Handle>, options: ScanOptions): Promise<Inventory> {
  const pieces = await piecesOf(session, handles, options);
  if (pieces.some(({ label }) => isFromNewerRelease(label))) {
    throw new Fault('TokenFailed', `token ${session.slot.serial} was written by a newer release; upgrade to read it`);
  }
  const found = new Inventory();
  const chunks: [Label, TokenObject][] = [];
  const others: TokenObject[] = [];
  for (const piece of pieces) {
    const label = parseLabel(piece.label);
    if (label) chunks.push([label, piece]);
    else others.push(piece);
  }
  await takeRecords(session, chunks, options.previous, found);
  await takeOthers(session, others, options, found);
  for (const piece of pieces) found.addPiece(piece);
  return found;
}

/**
 * Takes stock of a token, and gives the previous inventory itself if that still holds. Records are immutable, so only
 * those not seen before are read. It writes nothing.
 */
export async function scan(session: Session, options: ScanOptions): Promise<Inventory> {
  const { previous, handlesHold } = options;
  const handles = await listHandles(session, options);
  const found = handlesHold && previous.accountsFor(handles) ? previous : await takeStock(session, handles, options);
  const { objects, bytes } = session.profile.limits;
  if (Math.min(objects, bytes) < Infinity) found.otherObjects = (await session.find('keys')).length;
  await session.confirm();
  return found;
}
