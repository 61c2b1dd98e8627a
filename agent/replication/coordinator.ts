import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../api/fault.ts';
import { compareRosters, MAX_MEMBERS, type Member, type Remembered } from '../../api/roster.ts';
import { idOf, lagOf, memberOf, type PoolView, type Replica, viewOf } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';
import { FailedTaskCache } from './failed-tasks.ts';
import { admit, dismiss, enrol, forceOut } from './membership.ts';
import { Primary } from './primary.ts';
import { poll, type PoolTerm, superseded } from './quorum.ts';
import { tombstonesIn } from './tombstones.ts';

/** Until then a deleted secret can be brought back. */
const TOMBSTONE_AGE_MS = 24 * 3600 * 1000;
/** Writes wait while the last of a newcomer's lag is copied. */
const ADMISSION_LAG = 8;
const COPIES_PER_STEP = 64;

export interface PoolMemory {
  current(): Remembered;
  /** Does nothing if the revision is no longer `from`. */
  replace(from: number, next: Omit<Remembered, 'revision'>): Promise<void>;
}

export interface CoordinatorOptions {
  node: string;
  replicas: () => Replica[];
  memory: PoolMemory;
  world: World;
}

const isEmpty = ({ heads, membership }: Replica): boolean => heads.size === 0 && membership.floor === 0;
const lacksIdentities = ({ members }: PoolView, { state }: Replica): boolean =>
  state.recipient !== undefined &&
  members.some((member) => member.state.identities?.some((identity) => !state.identities?.includes(identity)));

const isReady = (view: PoolView, newcomer: Replica): boolean =>
  !newcomer.state.syncError && lagOf(view, newcomer).size <= ADMISSION_LAG && !lacksIdentities(view, newcomer);

/** One agent's share of running a pool. Each step is derived from what is in view; nothing is stored about progress. */
export class PoolCoordinator {
  readonly primary: Primary;
  readonly #options: CoordinatorOptions;
  readonly #failedTasks: FailedTaskCache;

  constructor(options: CoordinatorOptions) {
    this.#options = options;
    this.#failedTasks = new FailedTaskCache(options.world);
    this.primary = new Primary(() => this.view(), options.world);
  }

  view(): PoolView {
    return viewOf(this.#options.replicas(), this.#options.memory.current().roster);
  }

  /** Brings one of this node's tokens closer to its peers. Resolves to whether more is left to copy. */
  async catchUp(id: string): Promise<boolean> {
    const view = this.view();
    const { roster } = view;
    const replica = [...view.members, ...view.joining].find(
      (own) => idOf(own) === id && own.node === this.#options.node,
    );
    if (!roster || !replica || (!replica.membership.roster && !view.members.includes(replica))) return false;
    // The epoch is read before anything is fetched. If tombstones are collected meanwhile, the copy is refused.
    const { epoch, roster: held } = replica.membership;
    if (!held || compareRosters(held, roster) < 0) await replica.calls.advance({ token: id, epoch, roster });

    // Deletions go first, since they make room. One path that fails holds up no other.
    const lag = [...lagOf(view, replica).values()].toSorted(
      (a, b) => Number(b.head.deleted ?? 0) - Number(a.head.deleted ?? 0),
    );
    let [copied, failure]: [number, Fault | undefined] = [0, undefined];
    for (const { head, holder } of lag) {
      if (copied === COPIES_PER_STEP) return true;
      try {
        const record = await holder.calls.fetch({ token: idOf(holder), path: head.path });
        await replica.calls.put({ token: id, record, epoch });
        copied++;
      } catch (error) {
        failure = Fault.from(error);
        if (failure.reason !== 'NoRoom' && failure.reason !== 'RecordDamaged') break;
      }
    }
    if (failure) throw failure;
    return false;
  }

  /** Takes the pool's next step, if it is this node's to take. */
  async govern(): Promise<void> {
    const { node, memory, world } = this.#options;
    const remembered = memory.current();
    const view = this.view();
    const { roster } = view;
    if (!roster || !remembered.roster) return this.#found(view, remembered);
    if (view.members[0]?.node !== node) return;
    if (compareRosters(roster, remembered.roster) > 0)
      await memory.replace(remembered.revision, { ...remembered, roster });
    if (!view.quorate) return;

    const established = view.foreign.find(
      (replica) => replica.membership.roster?.pool !== remembered.yielded && !isEmpty(replica),
    );
    if (established && view.members.every(isEmpty)) return this.#yieldTo(established);

    const invited = view.foreign.filter(({ membership }) => membership.roster?.pool === remembered.yielded);
    const newcomers = roster.members.length < MAX_MEMBERS ? [...view.joining, ...invited.filter(isEmpty)] : [];
    for (const newcomer of newcomers) {
      const enrolled = newcomer.membership.roster?.pool === roster.pool;
      if (enrolled && !isReady(view, newcomer)) continue;
      const step = (): Promise<void> => this.#change(newcomer, enrolled ? admit : enrol);
      if (await this.#failedTasks.attempt(`${enrolled} ${idOf(newcomer)}`, view, step)) return;
    }
    // Upstream's tombstones stay until their room is needed: reading its layout never rewrites it.
    const due = tombstonesIn(
      view,
      ({ epoch, writtenAt }) => epoch > 0 && world.now() - Date.parse(writtenAt) > TOMBSTONE_AGE_MS,
    );
    if (due.length > 0) await this.#failedTasks.attempt('collection', view, () => this.primary.collect(due));
  }

  /** Merges in a token of another pool. */
  async add(serial: string): Promise<void> {
    const { foreign, members, joining } = this.view();
    const matches = ({ state, membership }: Replica): boolean => state.serial === serial || membership.id === serial;
    if (!foreign.some(matches) && [...members, ...joining].some(matches)) return;
    await this.#change(theOne(foreign.filter(matches), serial, 'open token'), enrol);
  }

  async forget(serial: string): Promise<void> {
    const view = this.view();
    const named = (view.roster?.members ?? []).filter((member) => member.serial === serial || member.id === serial);
    const absent = named.filter((member) => view.missing.includes(member));
    if (named.length > 0 && absent.length === 0) {
      throw new Fault('InvalidInput', `token ${serial} is present, and would join again at once; unplug it first`);
    }
    const member = theOne(absent, serial, 'member');
    if (view.quorate) return this.primary.lead((term) => dismiss(term, member), true);
    await this.primary.alone((epoch) => this.#force(member, epoch));
  }

  /** No majority can vouch for a forced roster, so it takes effect in the cluster's memory, which every node reads. */
  async #force(member: Member, epoch: number): Promise<void> {
    const { memory, world } = this.#options;
    const [view, remembered] = [this.view(), memory.current()];
    const forced = await forceOut(view, member, epoch, world);
    // With no member left, a half-filled token is the best that there is. With none of those, the pool starts afresh.
    const heirs = view.joining.filter(({ membership }) => membership.roster).slice(0, 1);
    const members = forced.members.length > 0 ? forced.members : heirs.map(memberOf);
    const roster = { ...forced, members };
    await memory.replace(remembered.revision, members.length > 0 ? { ...remembered, roster } : {});
    if (!isDeepStrictEqual(memory.current().roster, members.length > 0 ? roster : undefined)) throw superseded();
    // A member that misses this learns of the roster when it next catches up.
    await poll({ members: view.members, need: view.members.length, roster, world }, (replica) =>
      replica.calls.advance({ token: idOf(replica), epoch: roster.stamp[1], roster }),
    );
  }

  #change(newcomer: Replica, step: (term: PoolTerm, newcomer: Replica) => Promise<unknown>): Promise<void> {
    return this.primary.lead(async (term) => {
      if (!term.roster.members.some(({ id }) => id === idOf(newcomer))) await step(term, newcomer);
    }, true);
  }

  /** With no pool yet, a token that has one brings it along. Otherwise a new pool starts, with data if any has some. */
  async #found(view: PoolView, { revision }: Remembered): Promise<void> {
    const { node, memory, world } = this.#options;
    const [first] = [...view.foreign, ...view.joining.toSorted((a, b) => b.heads.size - a.heads.size)];
    if (first?.node !== node) return;
    const members = [memberOf(first)];
    const roster = first.membership.roster ?? { pool: world.newId(), members, stamp: [0, 0, 0], forgotten: [] };
    await memory.replace(revision, { roster });
  }

  /** A pool that has never held a secret gives way to one that has, so a blank start costs nothing. */
  #yieldTo({ membership: { roster } }: Replica): Promise<void> {
    const { memory } = this.#options;
    return this.primary.lead(async (term) => {
      const catalogs = await Promise.all(
        term.quorum.members.map((replica) => replica.calls.catalog({ token: idOf(replica) })),
      );
      if (catalogs.some(({ heads }) => heads.length > 0)) return;
      await memory.replace(memory.current().revision, { roster, yielded: term.roster.pool });
    }, true);
  }
}

export function theOne<T>(matches: T[], serial: string, what: string): T {
  const [match, another] = matches;
  if (!match)
    throw new Fault('NotFound', `no ${what} has the serial number or id "${serial}"; see \`kubectl hsm pool\``);
  if (another) throw new Fault('InvalidInput', `several tokens have the serial number "${serial}"; name one by its id`);
  return match;
}
