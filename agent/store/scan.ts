import { attempt, Fault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import { APPLICATION } from '../pkcs11/driver.ts';
import type { Session } from '../pkcs11/session.ts';
import type { Handle, Value } from '../pkcs11/types.ts';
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
  if (
    !handlesHold ||
    previous.objects.size === 0 ||
    [...previous.objects.keys()].some((known) => !handles.has(known))
  ) {
    for (const handle of await session.find('data')) handles.add(handle);
  }
  return handles;
}

async function describeObjects(
  session: Session,
  handles: Set<Handle>,
  { previous, handlesHold }: ScanOptions,
): Promise<TokenObject[]> {
  // An object that another process is still creating has no label yet.
  const known = (handle: string): TokenObject | undefined =>
    handlesHold && previous.objects.get(handle)?.label ? previous.objects.get(handle) : undefined;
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
async function readValues(session: Session, objects: TokenObject[]): Promise<Value[]> {
  const values = await session.values(objects.map(({ handle }) => handle));
  for (const [at, object] of objects.entries()) {
    object.bytes = Buffer.isBuffer(values[at]) ? values[at].length : 0;
    object.stuck = values[at] === 'unreadable' && session.profile.caches;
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
  objects: TokenObject[],
  first?: Value[],
): Promise<SecretRecord | CorruptRecord> {
  let values = first ?? (await readValues(session, objects));
  for (let tries = 1; ; tries++, values = await readValues(session, objects)) {
    const bytes = Buffer.concat(values.filter((value) => Buffer.isBuffer(value)));
    const record = attempt(() => decodeRecord(bytes));
    if (!(record instanceof Fault)) return record;
    if (record.reason !== 'RecordDamaged') throw record;
    if (tries === 2) return { bytes, begun: values[0] === 'unreadable' || objects[0]?.bytes !== 0 };
  }
}

export const storedVersionOf = (record: SecretRecord, objects: TokenObject[]): StoredVersion => ({
  head: record.head,
  objects,
  ...(isSystemPath(record.head.path) && { record }),
});

/**
 * A record's first chunk is created last and destroyed first. So chunks without it are orphans, and a first chunk
 * whose record does not add up is damage.
 */
async function takeRecords(
  session: Session,
  chunks: [Label, TokenObject][],
  previous: Inventory,
  found: Inventory,
): Promise<void> {
  const verified = new Map([...previous.records.values()].flat().map((stored) => [stored.objects[0]?.label, stored]));
  const unread: { label: Label | undefined; objects: TokenObject[] }[] = [];
  for (const group of grouped(chunks.map((chunk) => [chunk[0].record, chunk])).values()) {
    const objects = group.toSorted(([a], [b]) => a.index - b.index).map(([, object]) => object);
    const label = group.find(([{ index }]) => index === 0)?.[0];
    const before = verified.get(objects[0]?.label);
    if (before?.objects.length === objects.length && !before.suspect) {
      for (const [at, object] of objects.entries()) object.bytes = before.objects[at]?.bytes ?? 0;
      found.addRecord({ ...before, objects });
    } else {
      unread.push({ label, objects });
    }
  }
  for (let at = 0; at < unread.length; at += RECORDS_PER_READ) {
    const batch = unread.slice(at, at + RECORDS_PER_READ);
    const values = await readValues(
      session,
      batch.flatMap(({ objects }) => objects),
    );
    for (const { label, objects } of batch) {
      const own = values.splice(0, objects.length);
      const read = label && (await readRecord(session, objects, own));
      if (read && 'head' in read) found.addRecord(storedVersionOf(read, objects));
      else if (label && read?.begun) found.damaged.push({ label, objects, claimedPath: claimedPath(read.bytes) });
      else found.orphanChunks.push(...objects);
    }
  }
}

async function takeOthers(
  session: Session,
  objects: TokenObject[],
  { previous, deep }: ScanOptions,
  found: Inventory,
): Promise<void> {
  const before = grouped([...previous.objects.values()].map((object) => [object.label, object]));
  for (const object of objects) {
    const twins = before.get(object.label);
    object.value = !deep && object.label && twins?.length === 1 ? twins[0]?.value : undefined;
  }
  const unread = objects.filter(({ value }) => !value);
  const values = await readValues(session, unread);
  const unreadable = new Set(unread.filter((_, at) => values[at] === 'unreadable'));
  for (const [at, object] of unread.entries()) object.value = Buffer.isBuffer(values[at]) ? values[at] : undefined;

  const isAbandoned = (object: TokenObject): boolean =>
    object.application === APPLICATION || (object.application === '' && object.bytes === 0 && !unreadable.has(object));
  const placed: [string, { key: string; object: TokenObject }][] = [];
  for (const object of objects) {
    object.bytes = object.value?.length ?? 0;
    const place = placeOf(object.label);
    if (place) placed.push([place.path, { key: place.key, object }]);
    else if (!object.label && isAbandoned(object)) found.orphanChunks.push(object);
  }
  for (const [path, keys] of grouped(placed)) {
    const read = keys.flatMap(({ key, object: { value } }) => (value ? [{ key, value }] : []));
    const record = upstreamRecord(path, read);
    const head = read.length < keys.length ? { ...record.head, damaged: true } : record.head;
    found.upstream.set(path, { head, record, objects: keys.map(({ object }) => object), upstream: true });
  }
}

async function readInventory(session: Session, handles: Set<Handle>, options: ScanOptions): Promise<Inventory> {
  const objects = await describeObjects(session, handles, options);
  if (objects.some(({ label }) => isFromNewerRelease(label))) {
    throw new Fault('TokenFailed', `token ${session.slot.serial} was written by a newer release; upgrade to read it`);
  }
  const found = new Inventory();
  const chunks: [Label, TokenObject][] = [];
  const others: TokenObject[] = [];
  for (const object of objects) {
    const label = parseLabel(object.label);
    if (label) chunks.push([label, object]);
    else others.push(object);
  }
  await takeRecords(session, chunks, options.previous, found);
  await takeOthers(session, others, options, found);
  for (const object of objects) found.addObject(object);
  return found;
}

/**
 * Takes stock of a token, and gives the previous inventory itself if that still holds. Records are immutable, so only
 * those not seen before are read. It writes nothing.
 */
export async function scan(session: Session, options: ScanOptions): Promise<Inventory> {
  const { previous, handlesHold } = options;
  const handles = await listHandles(session, options);
  const found =
    handlesHold && previous.accountsFor(handles) ? previous : await readInventory(session, handles, options);
  const { limits } = session.profile;
  if (Math.min(limits.objects, limits.bytes) < Infinity) found.otherObjects = (await session.find('keys')).length;
  await session.confirm();
  return found;
}
