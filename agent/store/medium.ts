import type { Profile } from '../pkcs11/profile.ts';
import type { DataObject, Handle, Slot, Value } from '../pkcs11/types.ts';

/** Where a store keeps its objects: a token's `Session`, or a `Disk`. */
export interface Medium {
  readonly profile: Pick<Profile, 'limits' | 'caches' | 'retiresHandles' | 'fullCodes'>;
  readonly slot: Pick<Slot, 'serial' | 'verified'>;
  /** Rises whenever every handle becomes void. */
  readonly logins: number;
  /** Whether only `dropCache` shows that a write was kept. */
  readonly hidesLostWrites: boolean;
  /** Whether it has been written to since its cache was last dropped. */
  readonly wasWritten: boolean;
  /** Whether `confirm` fails after another program's write. If so, no rescan is needed before our own. */
  readonly showsOtherWriters?: boolean;
  /** Runs `work` alone. Every method but `check` is called from inside it. */
  exclusively<T>(work: () => Promise<T>): Promise<T>;
  /** Fails unless the objects can be reached, after every step of recovery has been tried. */
  check(forWrite?: boolean): Promise<void>;
  /** The same, with no recovery. */
  confirm(): Promise<void>;
  dropCache(): Promise<void>;
  find(what: 'data' | 'keys'): Promise<Handle[]>;
  describe(objects: Handle[]): Promise<(DataObject | null)[]>;
  values(objects: Handle[]): Promise<Value[]>;
  create(label: string, value: Buffer): Promise<Handle>;
  destroy(object: Handle): Promise<void>;
}
