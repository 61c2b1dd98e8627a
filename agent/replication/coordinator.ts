import { Fault } from '../../api/fault.ts';
import {
  type Approval,
  compareRosters,
  MAX_MEMBERS,
  type Member,
  type Remembered,
  type Roster,
} from '../../api/roster.ts';
import type { In } from '../../api/wire/agent.ts';
import {
  claimsIn,
  forcedForgetRisk,
  idOf,
  lagOf,
  memberOf,
  type PoolView,
  type Replica,
  viewOf,
} from '../../platform/pool/view.ts';
import { FailedTaskCache } from './failed-tasks.ts';
import { admit, amend, dismiss, enrol, forceOut, withKeys } from './membership.ts';
import { type ChoiceOptions, PoolChoice } from './pool-choice.ts';
import { Primary } from './primary.ts';
import { poll, type PoolTerm, superseded } from './quorum.ts';
import { approve, revocable, revoke } from './revocation.ts';
import { TombstoneAges } from './tombstones.ts';

/** Writes wait while the last of a newcomer's lag is copied. */
const ADMISSION_LAG = 8;
const COPIES_PER_STEP = 64;

const isNamed = ({ state, membership }: Replica, name: string): boolean =>
  state.serial === name || membership.id === name;
const lacksIdentities = ({ members }: PoolView, { state }: Replica): boolean =>
  state.recipient !== undefined &&
  members.some((member) => member.state.identities?.some((identity) => !state.identities?.includes(identity)));

const isReady = (view: PoolView, newcomer: Replica): boolean =>
  !newcomer.state.syncError && lagOf(view, newcomer).size <= ADMISSION_LAG && !lacksIdentities(view, newcomer);

/** One agent's share of running a pool. Each step is derived from what is in view; nothing is stored about progress. */
export class PoolCoordinator {
  readonly primary: Primary;
  readonly #options: ChoiceOptions;
  readonly #choice: PoolChoice;
  readonly #failedTasks: FailedTaskCache;
  readonly #tombstones: TombstoneAges;

  constructor(options: ChoiceOptions) {
    this.#options = options;
    this.#choice = new PoolChoice(options);
    this.#failedTasks = new FailedTaskCache(options.world);
    this.#tombstones = new TombstoneAges(options.world);
    this.primary = new Primary(() => this.view(), options.world);
  }

  remembered(): Remembered {
    return this.#choice.current();
  }

  /** The same, unless a token in view knows better, as after a restore of etcd. */
  newest(): Remembered {
    const remembered = this.remembered();
    return { ...remembered, roster: this.view().roster ?? remembered.roster };
  }

  view(): PoolView {
    return viewOf(this.#options.replicas(), this.remembered());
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
    if (!(await this.#choice.settle(this.view()))) return;
    const view = this.view();
    const { roster } = view;
    // Every agent keeps count, so that a new primary need not begin again.
    const due = this.#tombstones.dueIn(view);
    if (!roster || view.members[0]?.node !== this.#options.node) return;
    await this.#remember(roster);
    if (!view.quorate) return;

    // An agent that knows only format 1 would drop the keys again.
    if (roster.format === 2 && withKeys(roster, view.members) !== roster) {
      const note = (term: PoolTerm): Promise<Roster> => amend(term, withKeys(term.roster, term.quorum.members));
      if (await this.#failedTasks.attempt('keys', view, () => this.primary.lead(note, true))) return;
    }
    // A token that is here with another disk has left its old one for good.
    const replaced = view.missing.find(({ key }) => key && view.joining.some(({ state }) => state.key === key));
    if (replaced && (await this.#failedTasks.attempt(`vacating ${replaced.id}`, view, () => this.vacate(replaced.id))))
      return;
    for (const newcomer of roster.members.length < MAX_MEMBERS ? view.joining : []) {
      const enrolled = newcomer.membership.roster !== undefined;
      if (enrolled && !isReady(view, newcomer)) continue;
      const step = (): Promise<void> => this.#change(newcomer, enrolled ? admit : enrol);
      if (await this.#failedTasks.attempt(`${enrolled} ${idOf(newcomer)}`, view, step)) return;
    }
    if (due.length > 0) await this.#failedTasks.attempt('collection', view, () => this.primary.collect(due));
  }

  /** Serves the pool that this token belongs to from now on. No token is written to. */
  async use(serial: string): Promise<void> {
    const [view, remembered] = [this.view(), this.remembered()];
    const named = [...view.members, ...view.joining, ...view.foreign].filter((replica) => isNamed(replica, serial));
    const token = theOne(named, serial, 'open token');
    const roster = claimsIn(view.foreign).find(({ tokens }) => tokens.includes(token))?.roster ?? view.roster;
    if (!roster || !(token.membership.roster || view.members.includes(token)))
      throw new Fault('InvalidInput', `token ${serial} belongs to no pool yet; name a token of the pool that you want`);
    if (!(await this.#choice.replace(remembered, { roster }))) throw superseded();
  }

  /** Merges in a token of another pool. */
  async add(serial: string): Promise<void> {
    const { foreign, members, joining } = this.view();
    const matches = (replica: Replica): boolean => isNamed(replica, serial);
    if (!foreign.some(matches) && [...members, ...joining].some(matches)) return;
    const newcomer = theOne(foreign.filter(matches), serial, 'open token');
    await this.vacate(idOf(newcomer));
    await this.#change(newcomer, enrol);
  }

  /** Drops the member with this id, if there is one, so that a token that only has its id joins as a new one. */
  async vacate(id: string): Promise<void> {
    const member = this.view().missing.find((each) => each.id === id);
    if (member) await this.primary.lead((term) => dismiss(term, member), true);
  }

  async forget(serial: string, force = false): Promise<void> {
    const view = this.view();
    const named = (view.roster?.members ?? []).filter((member) => member.serial === serial || member.id === serial);
    const absent = named.filter((member) => view.missing.includes(member));
    if (named.length > 0 && absent.length === 0) {
      throw new Fault('InvalidInput', `token ${serial} is present, and would join again at once; unplug it first`);
    }
    const member = theOne(absent, serial, 'member');
    if (view.quorate) return this.primary.lead((term) => dismiss(term, member), true);
    if (!force) {
      const risk = forcedForgetRisk(
        view.members.length,
        view.missing.map((away) => away.serial),
      );
      throw new Fault('NoQuorum', `${risk} To forget token ${serial} all the same, add --force`);
    }
    await this.primary.alone((epoch) => this.#force(member, epoch));
  }

  /** Resolves to the serial number of the token that the name meant, once the cluster's note shuts it out too. */
  async revoke(name: string): Promise<string> {
    const token = theOne(revocable(this.view(), name), name, 'member, or token that was forgotten lately,');
    await this.#remember(await this.primary.lead((term) => revoke(term, token), true));
    return token.serial;
  }

  async approve(approval: Approval): Promise<void> {
    await this.#remember(await this.primary.lead((term) => approve(term, approval), true));
  }

  /** Each member then converts and moves its own records. */
  setStorage({ format, storage }: In<'setStorage'>): Promise<void> {
    return this.primary.lead(async (term) => {
      const next = { format: format ?? term.roster.format, storage };
      if (next.format !== term.roster.format || storage !== (term.roster.storage ?? 'token')) await amend(term, next);
    }, true);
  }

  /** Brings the cluster's note up to the newest roster. Failing that, the primary's next step does. */
  async #remember(roster: Roster): Promise<void> {
    const remembered = this.remembered();
    if (remembered.roster?.pool === roster.pool && compareRosters(roster, remembered.roster) > 0)
      await this.#choice.replace(remembered, { ...remembered, roster });
  }

  /** No majority can vouch for a forced roster, so it takes effect in the cluster's memory, which every node reads. */
  async #force(member: Member, epoch: number): Promise<void> {
    const { world } = this.#options;
    const [view, remembered] = [this.view(), this.remembered()];
    const forced = await forceOut(view, member, epoch, world);
    // With no member left, a half-filled token is the best that there is. With none of those, the pool starts afresh.
    const heirs = view.joining.filter(({ membership }) => membership.roster).slice(0, 1);
    const members = forced.members.length > 0 ? forced.members : heirs.map(memberOf);
    const roster = { ...forced, members };
    if (!(await this.#choice.replace(remembered, members.length > 0 ? { roster } : {}))) throw superseded();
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
}

export function theOne<T>(matches: T[], serial: string, what: string): T {
  const [match, another] = matches;
  if (!match)
    throw new Fault('NotFound', `no ${what} has the serial number or id "${serial}"; see \`kubectl hsm pool\``);
  if (another) throw new Fault('InvalidInput', `several tokens have the serial number "${serial}"; name one by its id`);
  return match;
}
