import { Fault } from '../../api/fault.ts';
import { majorityOf, type Roster } from '../../api/roster.ts';
import { idOf, noQuorum, type PoolView, type Replica } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';

/** Whom to ask, and how many must answer. */
export interface Quorum {
  members: Replica[];
  need: number;
  roster: Roster | undefined;
  world: World;
}

/** The right to write: an epoch that a majority has promised, or direct mode's one token. */
export interface Term {
  quorum: Quorum;
  epoch: number;
  direct?: boolean;
}

/** A term with the roster that it was claimed under. */
export interface PoolTerm extends Term {
  roster: Roster;
}

export interface Answer<T> {
  replica: Replica;
  value: T;
}

export interface Poll<T> {
  answers: Answer<T>[];
  faults: Fault[];
}

export const superseded = (): Fault =>
  new Fault('Superseded', "the pool's primary or members have just changed; try again");

export function quorumOf({ roster, members }: PoolView, world: World): Quorum {
  return { members, need: roster ? majorityOf(roster) : 1, roster, world };
}

/** Asks every member. It resolves when all have answered, or shortly after enough have; the rest go on unwatched. */
export function poll<T>({ members, need, world }: Quorum, ask: (replica: Replica) => Promise<T>): Promise<Poll<T>> {
  const answers: Answer<T>[] = [];
  const faults: Fault[] = [];
  return new Promise((resolve) => {
    const finish = (): void => resolve({ answers: [...answers], faults: [...faults] });
    const asked = members.map(async (replica) => {
      try {
        const value = await ask(replica);
        answers.push({ replica, value });
        if (answers.length === need && need < members.length) void world.grace().then(finish);
      } catch (error) {
        faults.push(Fault.from(error));
      }
    });
    void Promise.all(asked).then(finish);
  });
}

/** Why too few answered: a member's own cause where that says more than "it is missing". */
export function shortfall({ roster }: Quorum, { answers, faults }: Poll<unknown>): Fault {
  const telling = ['Superseded', 'NoRoom', 'Internal'].flatMap((reason) =>
    faults.filter((fault) => fault.reason === reason),
  );
  const cause = telling[0] ?? ((roster?.members.length ?? 1) === 1 ? faults[0] : undefined);
  const missing = roster?.members.filter(({ id }) => !answers.some(({ replica }) => idOf(replica) === id)) ?? [];
  return cause ?? noQuorum({ roster, missing });
}

/** The answers of a majority, or else a fault. */
export async function agree<T>(quorum: Quorum, ask: (replica: Replica) => Promise<T>): Promise<Answer<T>[]> {
  const result = await poll(quorum, ask);
  if (result.answers.length < quorum.need) throw shortfall(quorum, result);
  return result.answers;
}

/** The first answer, asking one replica at a time. */
export async function firstOf<T>(replicas: Replica[], ask: (replica: Replica) => Promise<T>): Promise<T> {
  let failure: unknown;
  for (const replica of replicas) {
    try {
      return await ask(replica);
    } catch (error) {
      failure = error;
    }
  }
  throw failure ?? new Fault('NoToken', 'no token is open; see `kubectl hsm pool`');
}
