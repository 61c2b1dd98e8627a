import { compareHeads, type Head, type SecretRecord } from '../../api/record.ts';
import type { DataObject, Handle } from '../pkcs11/types.ts';
import type { DataKey } from './data-key.ts';
import { isEncrypted, isSystemPath, parseLabel, type Label, tagOf } from './label.ts';

/** One data object on the token. */
export interface TokenObject extends DataObject {
  handle: Handle;
  /** Of its value, before encryption. */
  bytes: number;
  /** It is in format 2, and did not decrypt when it was last read. */
  isAltered?: boolean;
  /** Kept only for upstream's layout, which has no checksum to read it against later. */
  value?: Buffer;
  /** OpenSC deletes an object's value, then its description. Cut off in between, it can never read or destroy it. */
  stuck?: boolean;
}

/** One version of a path, and the objects that hold it. They are in the chunks' order, and format 2 comes first. */
export interface StoredVersion {
  head: Head;
  objects: TokenObject[];
  /** Kept for upstream's layout and for the store's own records. A secret's values stay on the token. */
  record?: SecretRecord;
  upstream?: boolean;
  /** It failed to read back, so the next scan looks at it afresh. */
  suspect?: boolean;
}

export interface Damaged {
  label: Label;
  objects: TokenObject[];
  claimedPath: string | undefined;
}

const isClear = ({ label }: TokenObject): boolean => !isEncrypted(label) && parseLabel(label) !== undefined;

/** What is on one token, or one disk. */
export class Inventory {
  readonly objects = new Map<Handle, TokenObject>();
  readonly records = new Map<string, StoredVersion[]>();
  readonly upstream = new Map<string, StoredVersion>();
  damaged: Damaged[] = [];
  /** Objects of ours that no record needs: left by a crash, or part of a write under way. */
  orphanChunks: TokenObject[] = [];
  /** Set while any object is in format 2. */
  dataKey: DataKey | undefined;
  marks: TokenObject[] = [];
  /** Keys and certificates, which take room too. */
  otherObjects = 0;
  bytes = 0;
  /** How many chunks are in format 1. */
  clearChunks = 0;

  addObject(object: TokenObject): void {
    this.objects.set(object.handle, object);
    this.bytes += object.bytes;
    this.clearChunks += Number(isClear(object));
  }

  /** Forgets a destroyed object, and nothing that was made of it. */
  removeObject({ handle }: TokenObject): void {
    const object = this.objects.get(handle);
    if (!object) return;
    this.objects.delete(handle);
    this.bytes -= object.bytes;
    this.clearChunks -= Number(isClear(object));
  }

  addRecord(stored: StoredVersion): void {
    const { path } = stored.head;
    this.records.set(path, [...(this.records.get(path) ?? []), stored]);
  }

  /** Forgets destroyed objects, and whatever at `path` was made of them. */
  remove(path: string, objects: TokenObject[]): void {
    const gone = new Set(objects);
    for (const object of objects) this.removeObject(object);
    const isWhole = (holder: { objects: TokenObject[] }): boolean => !holder.objects.some((object) => gone.has(object));
    const records = this.records.get(path)?.filter(isWhole) ?? [];
    if (records.length > 0) this.records.set(path, records);
    else this.records.delete(path);
    const upstream = this.upstream.get(path);
    if (upstream) upstream.objects = upstream.objects.filter((object) => !gone.has(object));
    if (upstream?.objects.length === 0) this.upstream.delete(path);
    for (const corrupt of this.damaged)
      if (corrupt.objects[0]?.stuck) corrupt.objects = corrupt.objects.filter((object) => !gone.has(object));
    this.damaged = this.damaged.filter(isWhole);
    this.orphanChunks = this.orphanChunks.filter((object) => !gone.has(object));
    this.marks = this.marks.filter((object) => !gone.has(object));
  }

  /** Whether these are exactly its objects, and each is a mark, or part of a record that was verified and is still trusted. */
  accountsFor(handles: Set<Handle>): boolean {
    let verified = this.marks.filter(({ handle }) => handles.has(handle)).length;
    for (const versions of this.records.values())
      for (const { objects, suspect } of versions)
        if (!suspect && objects.every(({ handle }) => handles.has(handle))) verified += objects.length;
    return verified === handles.size && verified === this.objects.size;
  }

  /** The paths of secrets. A damaged record's claim may be wrong, in which case that path has no versions. */
  paths(): Set<string> {
    const claimed = this.damaged.flatMap(({ claimedPath }) => claimedPath ?? []);
    return new Set([...this.records.keys(), ...this.upstream.keys(), ...claimed].filter((path) => !isSystemPath(path)));
  }

  /** Newest first. */
  versions(path: string, salt: string): StoredVersion[] {
    const damaged = this.damaged
      .filter(({ label }) => label.tag === tagOf(salt, label.group, path))
      .map(({ label: { version }, objects }): StoredVersion => {
        return { head: { path, version, epoch: 0, id: '', writtenAt: '', replaces: [], damaged: true }, objects };
      });
    const own = [...(this.records.get(path) ?? []), ...damaged];
    // Upstream's objects go one by one once a record has replaced them, so what is left of them is never a version.
    const upstream = this.upstream.get(path);
    const standing = upstream && own.every(({ head }) => head.version < upstream.head.version);
    return [...own, ...(standing ? [upstream] : [])].toSorted((a, b) => compareHeads(b.head, a.head));
  }
}
