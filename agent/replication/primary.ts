import pLimit from 'p-limit';
import { isFault } from '../../api/fault.ts';
import type { Head } from '../../api/record.ts';
import { compareRosters, majorityOf, type Roster } from '../../api/roster.ts';
import type { In, Write, Written } from '../../api/wire/agent.ts';
import { idOf, noQuorum, type PoolView } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';
import { extendReach } from './membership.ts';
import { agree, type PoolTerm, type Quorum, superseded } from './quorum.ts';
import { restoreNewest } from './restore.ts';
import { WriteTickets } from './tickets.ts';
import { collect, tombstonesIn } from './tombstones.ts';
import { commit } from './writer.ts';

/** The quorum of `roster`, out of the tokens in view. */
function quorumFor(roster: Roster, view: PoolView, world: World): Quorum {
  const present = [...view.members, ...view.joining];
  const members = roster.members.flatMap(({ id }) => present.filter((replica) => idOf(replica) === id));
  return { members, need: majorityOf(roster), roster, world };
}

/** Above every epoch in view, so that any token there can accept it. */
function nextEpoch({ roster, members, joining, foreign }: PoolView, used: number): number {
  const held = [...members, ...joining, ...foreign].map(({ membership }) => membership.epoch);
  return Math.max(used, roster?.stamp[1] ?? 0, ...held) + 1;
}

/** Changes a pool, one change at a time, under an epoch that a majority has promised. Any agent can claim a newer one. */
export class Primary {
  readonly #view: () => PoolView;
  readonly #world: World;
  readonly #queue = pLimit(1);
  readonly #tickets: WriteTickets;
  #claim: { epoch: number; roster: Roster } | undefined;
  #usedEpoch = 0;

  constructor(view: () => PoolView, world: World) {
    this.#view = view;
    this.#world = world;
    this.#tickets = new WriteTickets(world);
  }

  /** A ticket for one write of `path`, good for the current term. It waits in the queue only if a term must be claimed. */
  async ticket(path: string): Promise<string> {
    const { epoch } = this.#heldClaim(this.#view()) ?? (await this.lead(async (term) => term));
    return this.#tickets.issue(path, epoch);
  }

  write(write: Write, ticket?: string): Promise<Written> {
    return this.#withRoom(() => this.#inOrder(write.path, ticket, (term) => commit(term, write)));
  }

  async restore(saved: In<'restoreNewest'>): Promise<Written> {
    const { members = [], reach = 1 } = this.#view().roster ?? {};
    if (members.length > 1 && saved.version > reach) await this.lead((term) => extendReach(term, saved.version), true);
    return this.#withRoom(() => this.#inOrder(saved.path, saved.ticket, (term) => restoreNewest(term, saved)));
  }

  async #withRoom(write: () => Promise<Written>): Promise<Written> {
    try {
      return await write();
    } catch (error) {
      const tombstones = isFault(error, 'NoRoom') ? tombstonesIn(this.#view(), () => true) : [];
      if (tombstones.length === 0) throw error;
      await this.collect(tombstones).catch(() => Promise.reject(error));
      return write();
    }
  }

  /** Collects tombstones that `tombstonesIn` gave. */
  collect(tombstones: Head[]): Promise<void> {
    return this.lead((term) => collect(term, tombstones, () => this.#freshEpoch()), true);
  }

  /** Runs `work` alone, without a claim. */
  alone<T>(work: (epoch: number) => Promise<T>): Promise<T> {
    return this.#queue(() => {
      this.#claim = undefined;
      return work(this.#freshEpoch());
    });
  }

  /** Runs `work` alone in a term. `endsTerm` is for work that changes the epoch or the roster. */
  lead<T>(work: (term: PoolTerm) => Promise<T>, endsTerm = false): Promise<T> {
    return this.#queue(async () => {
      for (let attempt = 0; ; attempt++) {
        try {
          if (endsTerm) this.#claim = undefined;
          return await work(await this.#term());
        } catch (error) {
          // A write that may have reached a minority must not share its epoch with the one that is to beat it.
          if (!isFault(error, 'InvalidInput', 'VersionMismatch', 'PathNotFound', 'NotFound', 'NoRoom'))
            this.#claim = undefined;
          if (attempt === 2 || !isFault(error, 'Superseded')) throw error;
          await this.#world.grace();
        } finally {
          if (endsTerm) this.#claim = undefined;
        }
      }
    });
  }

  async #inOrder(
    path: string,
    ticket: string | undefined,
    write: (term: PoolTerm) => Promise<Written>,
  ): Promise<Written> {
    const written = await this.lead(async (term) => this.#tickets.redeem(ticket, path, term.epoch) && write(term));
    // Thrown out here, since a void ticket is no reason to claim another term.
    if (!written) throw superseded();
    return written;
  }

  #heldClaim({ roster, members }: PoolView): { epoch: number; roster: Roster } | undefined {
    const held = this.#claim;
    if (!held || held.roster.pool !== roster?.pool || compareRosters(held.roster, roster) !== 0) return undefined;
    return members.every(({ membership }) => membership.epoch <= held.epoch) ? held : undefined;
  }

  #freshEpoch(): number {
    return (this.#usedEpoch = nextEpoch(this.#view(), this.#usedEpoch));
  }

  async #term(): Promise<PoolTerm> {
    const view = this.#view();
    const { roster } = view;
    if (!roster || !view.quorate) throw noQuorum(view);
    const quorum = quorumFor(roster, view, this.#world);
    const held = this.#heldClaim(view);
    if (held) return { quorum, ...held };

    const epoch = this.#freshEpoch();
    const promises = await agree(quorum, (replica) =>
      replica.calls.advance({ token: idOf(replica), epoch, claim: true, roster }),
    );
    if (promises.some(({ value }) => value.roster && compareRosters(value.roster, roster) > 0)) throw superseded();
    this.#claim = { epoch, roster };
    return { quorum, epoch, roster };
  }
}
