import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { Membership, type Place } from '../../api/roster.ts';
import type { RecordsState } from '../../api/wire/agent.ts';
import type { TokenKey } from '../envelope/token-key.ts';
import { isUnwritable, TokenError } from '../pkcs11/operation.ts';
import type { Session } from '../pkcs11/session.ts';
import type { World } from '../world.ts';
import type { DataKey } from './data-key.ts';
import type { Checkpoints } from './disk/checkpoints.ts';
import { Disk } from './disk/disk.ts';
import type { Folder, Folders } from './disk/folder.ts';
import { copyRecords, requireRoomForAll } from './move.ts';
import { Store } from './store.ts';
import { SystemRecord } from './system-record.ts';
import { mayBeUpstreams } from './upstream.ts';

const POINTER = '/disk';
/** While a token has this record, its other records are void. The folder's name ends with `suffix`. */
const Pointer = z.object({ suffix: z.string().regex(/^[\w-]*$/) });

export interface StorageOptions {
  session: Session;
  key: TokenKey;
  node: string;
  history: number;
  claimed: boolean | undefined;
  world: World;
  /** Where a token that holds nothing starts. Absent where no disk may be started: in direct mode, and the KMS plugin. */
  startsOn: Place | undefined;
  folders: Folders | undefined;
  checkpoints: Checkpoints | undefined;
  onChange: (paths: string[]) => void;
}

/**
 * Where one token's records are, and in which format. Creating or destroying the token's pointer commits a move, so a
 * crash leaves the records whole in one place, whichever node the token is plugged into next.
 */
export class Storage {
  /** The member's records. */
  store: Store;
  /** Set while they are on the node. */
  disk: Disk | undefined;
  /** Set where they are on a disk that this process does not have. `store` then holds nothing of them. */
  unreachable: Fault | undefined;
  readonly #options: StorageOptions;
  readonly #onToken: Store;
  readonly #pointer: SystemRecord<z.infer<typeof Pointer>>;
  /** Two callers at once would each write a mark. */
  readonly #encrypting = pLimit(1);
  #isOnToken = false;
  #hasLeftovers = true;
  #noRoomForMark = false;

  constructor(options: StorageOptions) {
    const { session, key, history, claimed, world, onChange } = options;
    this.#options = options;
    this.store = this.#onToken = new Store(session, {
      history,
      claimed,
      world,
      deriveKey: (id) => key.deriveDataKey(id),
      onChange: (paths) => {
        // Another node that shares the token may have moved them, too.
        if (this.#isOnToken && this.#onToken.system(POINTER)) this.close();
        if (this.#isOnToken) onChange(this.store.isClosed ? [] : paths);
      },
    });
    this.#pointer = new SystemRecord(this.#onToken, POINTER, Pointer, world);
  }

  get place(): Place {
    return this.disk ? 'node' : 'token';
  }

  get state(): RecordsState {
    const { dataKey, clearChunks, upstream } = this.store.inventory;
    const noRoom = this.#noRoomForMark ? 'it is too full to be marked; delete a secret' : undefined;
    return {
      place: this.place,
      format: dataKey ? 2 : 1,
      converting: dataKey !== undefined && clearChunks > 0,
      upstream: [...upstream.values()].some(({ objects }) => objects.some(mayBeUpstreams)),
      obstacle: dataKey ? undefined : (this.#options.key.obstacle ?? noRoom),
    };
  }

  async open(): Promise<void> {
    const { key, folders, startsOn, session } = this.#options;
    await key.load();
    await this.#onToken.open();
    const pointer = this.#pointer.value;
    // A token that cannot hold data has no pointer, so its folder speaks for itself.
    const hasFolder = (): boolean => (this.#folderOf(pointer?.suffix ?? '')?.names().length ?? 0) > 0;
    const { records, upstream } = this.#onToken.inventory;
    const holdsRecords = records.size > 0 || [...upstream.values()].some(({ objects }) => objects.some(mayBeUpstreams));
    this.#isOnToken = !pointer && (holdsRecords || (startsOn !== 'node' && !hasFolder()));
    if (this.#isOnToken) return;
    if (!hasFolder() && !(startsOn && folders)) {
      const fix = startsOn ? "set the HSMDevice's `storage`" : 'give their folder with --records';
      this.unreachable = new Fault(
        'NoToken',
        `the records of token ${session.slot.serial} are on a node's disk; ${fix}`,
      );
      if (startsOn) throw this.unreachable;
      return;
    }
    const isNew = !hasFolder();
    if (isNew) await key.ensure(this.#onToken);
    const known = this.#onToken.inventory.dataKey;
    const dataKey = known ?? (await (isNew ? this.#newDataKey() : session.exclusively(() => key.deriveDataKey())));
    if (isNew && !pointer) await this.#point('').catch(ignoreRefusal);
    this.disk = this.#diskAt(pointer?.suffix ?? '', dataKey);
    this.store = await this.#storeOn(this.disk, this.#options.onChange);
    if (startsOn && !this.disk.doubt) await this.encrypt();
  }

  /** What the token itself holds, wherever the member's records are. Keys take their room there. */
  get tokenStore(): Pick<Store, 'shortage' | 'rescan'> {
    return this.#onToken;
  }

  close(): void {
    this.#onToken.close();
    this.store.close();
  }

  /** Has every later write encrypted, if the token can do that. */
  encrypt(): Promise<void> {
    return this.#encrypting(() => this.#encrypt());
  }

  async #encrypt(): Promise<void> {
    const { key } = this.#options;
    const { marks, dataKey } = this.store.inventory;
    if (marks.length > 0) return;
    await key.ensure(this.#onToken);
    if (!key.recipient) return;
    // One object must stay free, or the token could record no epoch, and so take no delete.
    this.#noRoomForMark = this.store.shortage({ objects: 2, bytes: 1, mayUseReserve: true }) !== undefined;
    if (this.#noRoomForMark) return;
    await this.store.mark(dataKey ?? (await key.newDataKey())).catch((error: unknown) => {
      if (!isUnwritable(error)) throw error;
      this.#noRoomForMark = true;
    });
  }

  /** Destroys one more thing that a move to this node has left on the token, and resolves to whether there was one. */
  async eraseLeftover({ id }: Membership): Promise<boolean> {
    // Another node that shares the token could be moving records back to it.
    if (!this.#hasLeftovers || !this.disk || this.#pointer.value?.suffix !== this.#suffixOf(id)) return false;
    return (this.#hasLeftovers = await this.#onToken.eraseNext(POINTER));
  }

  /** It ends closed, unless the token was not touched. */
  async moveToNode(membership: Membership): Promise<void> {
    const suffix = this.#suffixOf(membership.id);
    await this.encrypt();
    const dataKey = this.store.inventory.dataKey ?? (await this.#newDataKey());
    const disk = this.#diskAt(suffix, dataKey);
    await disk.erase();
    const target = await this.#storeOn(disk, () => undefined);
    await target.mark(dataKey);
    await this.store.pausingWrites(async (paused) => {
      await this.store.rescan();
      await this.#copy(target, membership);
      await new SystemRecord(paused, POINTER, Pointer, this.#options.world).set({ suffix }).finally(() => this.close());
    });
  }

  /** It ends closed, unless the pointer was not touched. */
  async moveToToken(membership: Membership): Promise<void> {
    const { session } = this.#options;
    await this.#onToken.rescan();
    if (!this.#pointer.value) await this.#point('');
    while (await this.#onToken.eraseNext(POINTER));
    requireRoomForAll(this.store, this.#onToken, session.profile.limits, session.slot.serial);
    await this.store.pausingWrites(async () => {
      await this.#copy(this.#onToken, membership);
      await this.#onToken.destroySystem(POINTER).finally(() => this.close());
    });
    await this.disk?.erase();
  }

  async #copy(target: Store, membership: Membership): Promise<void> {
    target.useSalt(membership.id);
    await copyRecords(this.store, target);
    // A token that was too full for this record has it only in memory.
    if (!target.system('/token'))
      await new SystemRecord(target, '/token', Membership, this.#options.world).set(membership);
  }

  /** The mark comes first, so that the token is encrypted if its records ever come back. */
  async #point(suffix: string): Promise<void> {
    const { marks, dataKey } = this.#onToken.inventory;
    if (marks.length === 0) await this.#onToken.mark(dataKey ?? (await this.#newDataKey()));
    await this.#pointer.set({ suffix });
  }

  async #newDataKey(): Promise<DataKey> {
    this.#options.key.requireRecipient();
    return this.#options.key.newDataKey();
  }

  /** A copy that a crash left on another node is never taken for the one that was committed. */
  #suffixOf(id: string): string {
    return `-${createHash('sha256').update(`${id} ${this.#options.node}`).digest('base64url').slice(0, 11)}`;
  }

  #folderOf(suffix: string): Folder | undefined {
    const { key, folders } = this.#options;
    return key.dataKeyId === undefined ? undefined : folders?.(`token-${key.dataKeyId}${suffix}`);
  }

  #diskAt(suffix: string, dataKey: DataKey | undefined): Disk {
    const { session: token, world, checkpoints, node } = this.#options;
    const folder = this.#folderOf(suffix);
    if (folder && dataKey) return new Disk({ folder, dataKey, token, checkpoints, newId: () => world.newId() });
    throw new Fault('NoToken', `the agent on node ${node} has no folder for records; set the HSMDevice's \`storage\``);
  }

  async #storeOn(disk: Disk, onChange: (paths: string[]) => void): Promise<Store> {
    const { history, world, node } = this.#options;
    await disk.open();
    const describeFull = (): string => `the disk of node ${node} is full; free some room for ${disk.folder.path}`;
    const store = new Store(disk, {
      history,
      world,
      claimed: true,
      deriveKey: async () => disk.dataKey,
      describeFull,
      onChange,
    });
    await store.open();
    return store;
  }
}

/** A YubiKey and a YubiHSM take no private data object. */
function ignoreRefusal(error: unknown): void {
  if (!isUnwritable(error) && !(error instanceof TokenError && error.code.startsWith('CKR_'))) throw error;
}
