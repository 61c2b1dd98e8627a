import { attempt, Fault } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import type { Value } from '../pkcs11/types.ts';
import type { DataKey } from './data-key.ts';
import type { TokenObject } from './inventory.ts';
import { isEncrypted, parseLabel } from './label.ts';
import type { Medium } from './medium.ts';
import { decodeRecord } from './record.ts';

export interface Reader {
  medium: Medium;
  dataKey: DataKey | undefined;
}

/** Reads values, decrypts those in format 2, and notes what that shows of each object. */
export async function readValues({ medium, dataKey }: Reader, objects: TokenObject[]): Promise<Value[]> {
  const stored = await medium.values(objects.map(({ handle }) => handle));
  return objects.map((object, at) => {
    let value = stored[at] ?? null;
    object.isAltered = false;
    if (Buffer.isBuffer(value) && dataKey && isEncrypted(object.label)) {
      const opened = dataKey.decrypt(object.label, value);
      object.isAltered = !opened;
      value = opened ?? dataKey.guess(value);
    }
    object.bytes = Buffer.isBuffer(value) ? value.length : 0;
    object.stuck = value === 'unreadable' && medium.profile.caches;
    return value;
  });
}

/** One chunk of a record, and the object that it was read from. */
interface Chunk {
  object: TokenObject;
  value: Buffer;
}

export interface WholeRecord {
  record: SecretRecord;
  chunks: Chunk[];
}

/** What was read in place of a record. `begun` is false where its first chunk never got a value. */
export interface CorruptRecord {
  bytes: Buffer;
  begun: boolean;
}

/** While a record changes format, a chunk may be there in both. The first copy that is authentic counts. */
function chunksIn(objects: TokenObject[], values: Value[]): Chunk[] {
  const byIndex = new Map<number | undefined, Chunk>();
  for (const [at, object] of objects.entries()) {
    const [index, value] = [parseLabel(object.label)?.index, values[at]];
    if (Buffer.isBuffer(value) && byIndex.get(index)?.object.isAltered !== false) byIndex.set(index, { object, value });
  }
  return [...byIndex.values()];
}

/** Reads a record's objects, in order, unless `first` has their values. Damage is believed only the second time. */
export async function readRecord(
  reader: Reader,
  objects: TokenObject[],
  first?: Value[],
): Promise<WholeRecord | CorruptRecord> {
  let values = first ?? (await readValues(reader, objects));
  for (let tries = 1; ; tries++, values = await readValues(reader, objects)) {
    const chunks = chunksIn(objects, values);
    const bytes = Buffer.concat(chunks.map(({ value }) => value));
    const record = chunks.some(({ object }) => object.isAltered) ? undefined : attempt(() => decodeRecord(bytes));
    if (record && !(record instanceof Fault)) return { record, chunks };
    if (record && record.reason !== 'RecordDamaged') throw record;
    const hasValue = (object: TokenObject, at: number): boolean =>
      parseLabel(object.label)?.index === 0 && (values[at] === 'unreadable' || object.bytes !== 0);
    if (tries === 2) return { bytes, begun: objects.some(hasValue) };
  }
}
