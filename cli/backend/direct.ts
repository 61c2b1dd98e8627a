import { hostname } from 'node:os';
import {
  commit,
  envelopeCalls,
  history,
  list,
  localReplica,
  type Opened,
  type Pins,
  type Quorum,
  read,
  REAL_WORLD,
  restoreEarlier,
  restoreNewest,
  type Term,
  type Token,
} from '../../agent/entry/token.ts';
import { Fault, isFault, parse } from '../../api/fault.ts';
import type { Author } from '../../api/record.ts';
import { Write } from '../../api/wire/agent.ts';
import { secretReplyOf } from '../../api/wire/replies.ts';
import type { PoolToken } from '../../api/wire/rest.ts';
import { directPin } from '../input/pin.ts';
import { warn } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { type DirectToken, findToken, NODE } from './direct-token.ts';
import type { Pool } from './pool.ts';

const warned = new WeakSet<Token>();

/** Nothing vouches for this name. */
const localUser = (): string =>
  `${process.env['SUDO_USER'] ?? process.env['USER'] ?? process.getuid?.()}@${hostname()}`.slice(0, 128);

const restoredHere = <T extends { author?: Author | undefined }>(saved: T): T => ({
  ...saved,
  author: { ...saved.author, unverified: true, restoredBy: localUser() },
});

function quorumOf(token: Token, opened: Opened): Quorum {
  const replica = localReplica(
    NODE,
    () => token.state(),
    opened,
    () => undefined,
  );
  return { members: [replica], need: 1, roster: undefined, world: REAL_WORLD };
}

/** A token that is a pool's only one has nobody to tell of a deletion, so its tombstones can go when room is short. */
async function dropTombstones({ tokenReplica }: Opened): Promise<boolean> {
  const { id: token, epoch, roster } = tokenReplica.membership;
  const tombstones = [...tokenReplica.store.heads.values()].filter(({ deleted, damaged }) => deleted && !damaged);
  if (tombstones.length === 0 || roster?.members.some(({ id }) => id !== token)) return false;
  const floor = tombstones.reduce((highest, { version }) => Math.max(highest, version), 0);
  if (roster) await tokenReplica.calls.advance({ token, epoch, roster, floor });
  await tokenReplica.calls.purge({ token, tombstones, epoch });
  return true;
}

/** A token of a pool waits for that pool, whose agents may be older. Any other has nobody to wait for. */
async function encryptIfAllowed(token: Token, { tokenReplica, storage }: Opened): Promise<void> {
  const { roster } = tokenReplica.membership;
  if (roster && roster.format !== 2) return;
  await storage.encrypt();
  const { obstacle } = storage.state;
  if (obstacle && !warned.has(token)) warn(`token ${token.serial} keeps its records in clear: ${obstacle}`);
  warned.add(token);
  try {
    while (await storage.store.convert(2));
  } catch (error) {
    // A token that is too full for this must still take a deletion.
    if (!isFault(error, 'NoRoom')) throw error;
  }
}

const inClusterOnly = (): Promise<never> =>
  Promise.reject(new Fault('InvalidInput', "a pool's members are changed in its cluster; leave out --module"));

function tokensOf(token: Token, { tokenReplica }: Opened): PoolToken[] {
  const { id, roster } = tokenReplica.membership;
  const { serial, pin, usage, info, records, damaged = [] } = token.state();
  const others = (roster?.members ?? []).filter((member) => member.id !== id);
  const member = others.length < (roster?.members.length ?? 0);
  const standing =
    damaged.length > 0 ? { health: 'Damaged', message: `cannot read ${damaged.join(', ')}` } : { health: 'Healthy' };
  return [
    {
      serialNumber: serial,
      tokenId: id || undefined,
      member,
      pin,
      capacity: usage,
      deviceInfo: info,
      storage: records?.place,
      recordFormat: records?.format,
      ...standing,
    },
    ...others.map((other) => ({ serialNumber: other.serial, tokenId: other.id, member: true, health: 'Missing' })),
  ];
}

/** One token, with no cluster. Reading writes nothing to it. */
export async function directPool(library: string, globals: Globals): Promise<Pool> {
  let pins: Pins | undefined;
  let found: DirectToken | undefined;

  async function find(name = globals.token): Promise<Token> {
    // The file may be a pipe from another command, which could not write it while this one had the lock.
    if (globals.pinFile) pins ??= await directPin(globals.pinFile);
    found ??= await findToken(library, name, () => pins ?? { current: '', source: '' }, globals);
    pins ??= await directPin(globals.pinFile);
    return found.token;
  }
  async function logIn(): Promise<[Token, Opened]> {
    const token = await find();
    if (!token.opened) await token.tend(false);
    if (!token.opened) throw new Fault('NoToken', `token ${token.serial} did not open`);
    return [token, token.opened];
  }
  async function open(): Promise<[Token, Opened]> {
    const [token, opened] = await logIn();
    const { unreachable, disk } = opened.storage;
    if (unreachable) throw unreachable;
    if (disk?.doubt)
      throw new Fault(
        'RecordDamaged',
        `${disk.folder.path} may lack writes, because ${disk.doubt}; use it in a cluster`,
      );
    return [token, opened];
  }
  async function openToWrite(): Promise<[Token, Opened]> {
    const [token, opened] = await open();
    await opened.tokenReplica.identify(token.serial);
    await encryptIfAllowed(token, opened);
    return [token, opened];
  }
  async function withRoom<T>(write: (term: Term) => Promise<T>): Promise<T> {
    const [token, opened] = await openToWrite();
    const attempt = (): Promise<T> =>
      write({ quorum: quorumOf(token, opened), epoch: opened.tokenReplica.membership.epoch, direct: true });
    return attempt().catch(async (error: unknown) => {
      if (isFault(error, 'NoRoom') && (await dropTombstones(opened))) return attempt();
      throw error;
    });
  }
  const quorum = async (): Promise<Quorum> => quorumOf(...(await open()));
  const envelope = envelopeCalls(
    async () => (await open())[1].keyring,
    () => [found?.token.opened?.keyring.recipient ?? []].flat(),
    () => found?.token.opened?.tokenReplica.membership.roster,
  );

  return {
    read: async (path, version) => secretReplyOf(await read(await quorum(), path, version)),
    history: async (path) => (await history(await quorum(), path)).revisions,
    async list() {
      const { paths, ...more } = await list(await quorum());
      return { secrets: paths, count: paths.length, ...more };
    },
    usage: async () => undefined,
    access: async () => (await open(), { user: localUser(), namespaces: [], writable: ['**'] }),
    async write(input) {
      const write = parse(Write, { ...input, author: { name: localUser(), unverified: true } }, 'the write');
      const { keys, version, changed } = await withRoom((term) => commit(term, write));
      return { path: write.path, keys, version, changed };
    },
    async tokens() {
      const [token, opened] = await open();
      return { tokens: tokensOf(token, opened), quorate: true, id: opened.tokenReplica.membership.roster?.pool };
    },
    rescan: () => Promise.reject(new Fault('InvalidInput', 'tokens are mirrored in their cluster; leave out --module')),
    changeMembers: inClusterOnly,
    revoke: inClusterOnly,
    resealValue: envelope.resealValue,
    openValues: envelope.openValues,
    takeOverUpstream: async () => ({ paths: await (await openToWrite())[1].tokenReplica.store.takeOverUpstream() }),
    retryPin: async (serial, lastTry) => (await find(globals.token ?? serial)).retryPin(lastTry, false),
    async unblockPin(serial, soPin) {
      if (!soPin) throw new Fault('InvalidInput', 'direct mode needs the SO-PIN; give it with --so-pin-file');
      await (await find(globals.token ?? serial)).unblock(soPin, false);
    },
    async changePin(from, to) {
      pins = { current: from, source: 'the old PIN' };
      const [token] = await logIn();
      pins = { current: to, previous: from, source: 'the new PIN' };
      await token.tend(false);
      const { pin, syncError } = token.state();
      if (pin !== 'Accepted') throw new Fault('InvalidInput', syncError ?? `token ${token.serial} kept its old PIN`);
      return { success_count: 1, total_count: 1, message: `token ${token.serial} has the new PIN`, errors: [] };
    },
    async exportIdentities(recipients) {
      if (recipients.length === 0) await (await openToWrite())[1].keyring.ensureKey();
      return { ...(await envelope.exportIdentities({ recipients })), recoverable: recipients.length > 0 };
    },
    adoptIdentities: async (sealed) => void (await envelope.adoptIdentities({ sealed, identities: [] })),
    backupKey: envelope.backupKey,
    noteBackup: () => Promise.resolve(),
    restoreNewest: (saved) => withRoom((term) => restoreNewest(term, restoredHere(saved))),
    restoreEarlier: (saved) => withRoom((term) => restoreEarlier(term, restoredHere(saved))),
    noteRestore: async () => ({ lastCopies: [] }),
    acceptPool: () =>
      Promise.reject(new Fault('InvalidInput', 'a pool is accepted in its cluster; leave out --module')),
    close: async () => found?.close(),
  };
}
