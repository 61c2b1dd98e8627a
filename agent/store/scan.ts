import { Fault } from '../../api/fault.ts';
import type { Head, SecretRecord } from '../../api/record.ts';
import { APPLICATION, type Handle } from '../pkcs11/types.ts';
import { type DataKey, TAG_BYTES } from './data-key.ts';
import { type StoredVersion, Inventory, type TokenObject } from './inventory.ts';
import { expiryOf } from './expiry.ts';
import { isEncrypted, isFromNewerRelease, isSystemPath, type Label, parseLabel, parseMark, unmasked } from './label.ts';
import type { Medium } from './medium.ts';
import { readRecord, readValues } from './read-record.ts';
import { claimedPath } from './record.ts';
import { placeOf, upstreamRecord } from './upstream.ts';

const RECORDS_PER_READ = 32;

export interface ScanOptions {
  previous: Inventory;
  /** Whether each handle still names the object that it did. */
  handlesHold: boolean;
  /** Read other programs' values again, which they may have changed in place. */
  deep: boolean;
  /** Has the token derive the data key with this id, or else its first. Nothing, if it lacks that key pair. */
  deriveKey: (id: string | undefined) => Promise<DataKey | undefined>;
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
async function listHandles(medium: Medium, { previous, handlesHold }: ScanOptions): Promise<Set<Handle>> {
  const handles = new Set(await medium.find('data'));
  if (
    !handlesHold ||
    previous.objects.size === 0 ||
    [...previous.objects.keys()].some((known) => !handles.has(known))
  ) {
    for (const handle of await medium.find('data')) handles.add(handle);
  }
  return handles;
}

async function describeObjects(
  medium: Medium,
  handles: Set<Handle>,
  { previous, handlesHold }: ScanOptions,
): Promise<TokenObject[]> {
  // An object that another process is still creating has no label yet.
  const known = (handle: string): TokenObject | undefined =>
    handlesHold && previous.objects.get(handle)?.label ? previous.objects.get(handle) : undefined;
  const unknown = [...handles].filter((handle) => !known(handle));
  const described = await medium.describe(unknown);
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

function headOf({ head, data }: SecretRecord): Head {
  const expires = expiryOf(data);
  return expires ? { ...head, expires } : head;
}

export const storedVersionOf = (record: SecretRecord, objects: TokenObject[]): StoredVersion => ({
  head: headOf(record),
  objects,
  ...(isSystemPath(record.head.path) && { record }),
});

const labelsOf = (objects: TokenObject[]): string => objects.map(({ label }) => label).join();

/**
 * A record's first chunk is created last and destroyed first. So chunks without it are orphans, and a first chunk
 * whose record does not add up is damage.
 */
async function takeRecords(
  medium: Medium,
  chunks: [Label, TokenObject][],
  previous: Inventory,
  found: Inventory,
): Promise<void> {
  const verified = new Map([...previous.records.values()].flat().map((stored) => [stored.objects[0]?.label, stored]));
  const unread: { label: Label | undefined; objects: TokenObject[] }[] = [];
  const reader = { medium, dataKey: found.dataKey };
  for (const group of grouped(chunks.map((chunk) => [chunk[0].group, chunk])).values()) {
    const objects = group.toSorted(([a], [b]) => a.index - b.index || b.format - a.format).map(([, object]) => object);
    const label = group.find(([{ index }]) => index === 0)?.[0];
    const before = verified.get(objects[0]?.label);
    if (before && !before.suspect && labelsOf(before.objects) === labelsOf(objects)) {
      for (const [at, object] of objects.entries()) object.bytes = before.objects[at]?.bytes ?? 0;
      found.addRecord({ ...before, objects });
    } else {
      unread.push({ label, objects });
    }
  }
  for (let at = 0; at < unread.length; at += RECORDS_PER_READ) {
    const batch = unread.slice(at, at + RECORDS_PER_READ);
    const values = await readValues(
      reader,
      batch.flatMap(({ objects }) => objects),
    );
    for (const { label, objects } of batch) {
      const own = values.splice(0, objects.length);
      const read = label && (await readRecord(reader, objects, own));
      if (read && 'record' in read) found.addRecord(storedVersionOf(read.record, objects));
      else if (label && read?.begun)
        found.damaged.push({ label: unmasked(label, found.dataKey), objects, claimedPath: claimedPath(read.bytes) });
      else found.orphanChunks.push(...objects);
    }
  }
}

async function takeOthers(
  medium: Medium,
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
  const values = await readValues({ medium, dataKey: undefined }, unread);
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
    const head = read.length < keys.length ? { ...record.head, damaged: true } : headOf(record);
    found.upstream.set(path, { head, record, objects: keys.map(({ object }) => object), upstream: true });
  }
}

function lockedOut({ slot }: Medium, cause: string): Fault {
  const fix = 'nothing is written to it. Check pkcs11.keyLabel, or initialise it again and let the pool fill it';
  return new Fault('TokenFailed', `the records of token ${slot.serial} are encrypted, and ${cause}, so ${fix}`);
}

/** Gets the data key, if any object needs it, and reads the marks. Resolves to whether a whole mark does not open. */
async function takeMarks(
  medium: Medium,
  objects: TokenObject[],
  options: ScanOptions,
  found: Inventory,
): Promise<boolean> {
  if (!objects.some(({ label }) => isEncrypted(label))) return false;
  const marks = objects.filter(({ label }) => parseMark(label));
  const [id] = marks.flatMap(({ label }) => parseMark(label) ?? []).toSorted();
  found.dataKey = options.previous.dataKey ?? (await options.deriveKey(id));
  if (!found.dataKey) throw lockedOut(medium, 'the key pair that opens them is gone');
  const values = await readValues({ medium, dataKey: found.dataKey }, marks);
  for (const [at, mark] of marks.entries())
    (Buffer.isBuffer(values[at]) && !mark.isAltered ? found.marks : found.orphanChunks).push(mark);
  // One that a crash cut short says nothing of the key.
  return marks.some(({ isAltered, bytes }) => isAltered && bytes === TAG_BYTES);
}

/** Under a wrong data key every record would read as damaged, and be replaced. */
function isKeyInDoubt({ marks, records, damaged }: Inventory, markFailed: boolean): boolean {
  const opens = ({ label, isAltered, stuck }: TokenObject): boolean => isEncrypted(label) && !isAltered && !stuck;
  if (marks.length > 0 || [...records.values()].flat().some(({ objects }) => objects.some(opens))) return false;
  return markFailed || damaged.some(({ label }) => label.format === 2);
}

async function readInventory(medium: Medium, handles: Set<Handle>, options: ScanOptions): Promise<Inventory> {
  const objects = await describeObjects(medium, handles, options);
  if (objects.some(({ label }) => isFromNewerRelease(label))) {
    throw new Fault('TokenFailed', `token ${medium.slot.serial} was written by a newer release; upgrade to read it`);
  }
  const found = new Inventory();
  const chunks: [Label, TokenObject][] = [];
  const others: TokenObject[] = [];
  for (const object of objects) {
    const label = parseLabel(object.label);
    if (label) chunks.push([label, object]);
    else if (!isEncrypted(object.label)) others.push(object);
  }
  const markFailed = await takeMarks(medium, objects, options, found);
  await takeRecords(medium, chunks, options.previous, found);
  if (found.dataKey !== options.previous.dataKey && isKeyInDoubt(found, markFailed))
    throw lockedOut(medium, 'its key pair does not open them');
  await takeOthers(medium, others, options, found);
  for (const object of objects) found.addObject(object);
  return found;
}

/**
 * Takes stock of a token, and gives the previous inventory itself if that still holds. Records are immutable, so only
 * those not seen before are read. It writes nothing.
 */
export async function scan(medium: Medium, options: ScanOptions): Promise<Inventory> {
  const { previous, handlesHold } = options;
  const handles = await listHandles(medium, options);
  const found = handlesHold && previous.accountsFor(handles) ? previous : await readInventory(medium, handles, options);
  const { limits } = medium.profile;
  if (Math.min(limits.objects, limits.bytes) < Infinity) found.otherObjects = (await medium.find('keys')).length;
  await medium.confirm();
  return found;
}
