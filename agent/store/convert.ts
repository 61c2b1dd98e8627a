// Changes the format of records in place, a chunk at a time, so that one free object is room enough for any record.
// Invariant: a chunk's old copy is destroyed only once its new copy has been read back from the token itself.
import { Fault, isFault } from '../../api/fault.ts';
import type { StoredVersion, TokenObject } from './inventory.ts';
import { chunkLabel, isEncrypted, parseLabel, unmasked } from './label.ts';
import type { Medium } from './medium.ts';
import { readRecord } from './read-record.ts';
import type { RecordWriter } from './record-writer.ts';
import { usedBy } from './room.ts';

const indexOf = ({ label }: TokenObject): number => parseLabel(label)?.index ?? 0;
const groupOf = ({ objects: [first] }: StoredVersion): string | undefined => first && parseLabel(first.label)?.group;

const hasTwoCopies = ({ objects }: StoredVersion): boolean =>
  objects.length > 1 && new Set(objects.map(indexOf)).size < objects.length;

/** One that was left with two copies of a chunk goes first, since that may have taken the last free object. */
function nextToConvert({ inventory, writeKey }: RecordWriter): StoredVersion | undefined {
  const isOld = ({ label, stuck }: TokenObject): boolean => !stuck && isEncrypted(label) !== (writeKey !== undefined);
  const due = [...inventory.records.values()].flat().filter(({ objects }) => objects.some(isOld));
  return due.find(hasTwoCopies) ?? due[0];
}

const noRoom = ({ slot }: Medium): Fault =>
  new Fault('NoRoom', `token ${slot.serial} has no free object to convert its records with; delete a secret`);

/** Brings one record into the format of new writes, and resolves to whether there was one. */
export async function convertNext(medium: Medium, writer: RecordWriter): Promise<boolean> {
  const found = nextToConvert(writer);
  if (!found) return false;
  const [{ path }, group] = [found.head, groupOf(found)];
  /** Each scan gives the record new objects. */
  function stored(): StoredVersion {
    const current = writer.inventory.records.get(path)?.find((each) => groupOf(each) === group);
    if (current) return current;
    throw new Fault('Superseded', `"${path}" changed while its format did`);
  }
  async function destroyCopies(index: number, isUnwanted: (object: TokenObject) => boolean): Promise<void> {
    const record = stored();
    for (const object of record.objects.filter((each) => indexOf(each) === index && !each.stuck && isUnwanted(each))) {
      await writer.destroy(object);
      writer.inventory.removeObject(object);
      record.objects = record.objects.filter((other) => other !== object);
    }
  }

  // A copy that an earlier attempt left may exist only in the module's cache.
  if (hasTwoCopies(found)) await writer.reread();
  const read = await readRecord(writer.reader, stored().objects);
  if (!('record' in read) || read.record.head.id !== found.head.id) {
    stored().suspect = true;
    await writer.scan(false);
    return true;
  }
  const { dataKey } = writer.inventory;
  const key = writer.writeKey;
  for (const { object, value } of read.chunks) {
    const parsed = parseLabel(object.label);
    if (!parsed) continue;
    const label = chunkLabel(unmasked(parsed, dataKey), key);
    await destroyCopies(parsed.index, (other) => other.label !== object.label || other.isAltered === true);
    if (label === object.label) continue;
    // A smart card with one object more could not do the ECDH that opens it.
    if (usedBy(writer.inventory).objects >= medium.profile.limits.objects) throw noRoom(medium);
    const created = await writer.create([{ label, value, key }]).catch(async (error: unknown) => {
      await writer.reread();
      throw isFault(writer.explained(error), 'NoRoom') ? noRoom(medium) : error;
    });
    if (!medium.hidesLostWrites) {
      for (const copy of created) writer.inventory.addObject(copy);
      const newer = (each: TokenObject): number => Number(isEncrypted(each.label));
      stored().objects = [...stored().objects, ...created].toSorted(
        (a, b) => indexOf(a) - indexOf(b) || newer(b) - newer(a),
      );
    }
    await destroyCopies(parsed.index, (other) => other.label !== label);
  }
  return true;
}

/** The last step back to format 1. A damaged record keeps the token marked, since its loss would not show. */
export async function unmark(writer: RecordWriter): Promise<void> {
  const isBlocked = (): boolean => writer.inventory.damaged.some(({ label }) => label.format === 2);
  if (isBlocked()) return;
  await writer.reread();
  const { orphanChunks, marks } = writer.inventory;
  if (nextToConvert(writer) || isBlocked()) return;
  await writer.remove('', [...orphanChunks.filter(({ label }) => isEncrypted(label)), ...marks]);
  await writer.reread();
}
