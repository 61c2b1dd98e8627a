import { Fault, isFault } from '../../api/fault.ts';
import { compareHeads, conflictsIn, type Head, isBehind, newest, type SecretRecord } from '../../api/record.ts';
import { isForeignTo, majorityOf, type Membership, newestRoster } from '../../api/roster.ts';
import type { Out, Reading, Revision } from '../../api/wire/agent.ts';
import { idOf, type Replica } from '../../platform/pool/view.ts';
import { damagedFault } from '../store/store.ts';
import { type Answer, firstOf, type Poll, poll, type Quorum, shortfall } from './quorum.ts';
import { writeBack } from './write-back.ts';

export type Inspected = Answer<Out<'inspect'>>[];

export const notFound = (path: string): Fault =>
  new Fault('PathNotFound', `there is no secret at "${path}"; store one with \`kubectl hsm create ${path}\``);

export const headIn = (answers: Inspected): Head | undefined => newest(answers.map(({ value }) => value.versions[0]));

export const holdersOf = (answers: Inspected, { id }: Head): Replica[] =>
  answers
    .filter(({ value }) => value.versions.some((head) => head.id === id && !head.damaged))
    .map(({ replica }) => replica);

export function fetchFrom(holders: Replica[], head: Head): Promise<SecretRecord> {
  if (head.damaged) return Promise.reject(damagedFault(head));
  return firstOf(holders, (replica) => replica.calls.fetch({ token: idOf(replica), path: head.path, id: head.id }));
}

type Hearing<T> = Poll<T> & {
  quorum: Quorum;
  quorate: boolean;
  /** Why the newest version could not be copied to a majority. */
  writeBackFault?: Fault;
};

/**
 * Asks every member, and counts the answers by the newest roster that any of them holds. The asker's own may be out of
 * date, and a majority of that one can have missed an acknowledged write.
 */
async function ask<T extends { membership: Membership }>(
  asked: Quorum,
  question: (replica: Replica) => Promise<T>,
): Promise<Hearing<T>> {
  const { answers: heard, faults } = await poll(asked, question);
  const all = heard.filter(({ value }) => !asked.roster || !isForeignTo(asked.roster, value.membership.roster));
  const roster = newestRoster(
    asked.roster,
    all.map(({ value }) => value.membership),
  );
  const quorum = roster && roster !== asked.roster ? { ...asked, roster, need: majorityOf(roster) } : asked;
  const answers = all.filter(({ replica }) => roster?.members.some(({ id }) => id === idOf(replica)) ?? true);
  if (answers.length === 0) throw shortfall(quorum, { answers, faults });
  return { answers, faults, quorum, quorate: answers.length >= quorum.need };
}

const absence = (path: string, hearing: Hearing<unknown>): Fault =>
  hearing.quorate ? notFound(path) : (hearing.writeBackFault ?? shortfall(hearing.quorum, hearing));

/** Asks about a path. The answers count as a majority's only once a majority holds the newest version among them. */
async function askAndWriteBack(quorum: Quorum, path: string): Promise<Hearing<Out<'inspect'>>> {
  for (let attempt = 0; ; attempt++) {
    const hearing = await ask(quorum, (replica) => replica.calls.inspect({ token: idOf(replica), path }));
    const head = headIn(hearing.answers);
    try {
      if (head && hearing.quorate) await writeBack(hearing.quorum, hearing.answers, head);
      return hearing;
    } catch (error) {
      if (attempt === 2) return { ...hearing, quorate: false, writeBackFault: Fault.from(error) };
    }
  }
}

/** The newest version that any answering member has. Only a majority can say that there is none. */
export async function read(quorum: Quorum, path: string, version?: number): Promise<Reading> {
  for (let attempt = 0; ; attempt++) {
    const result = await askAndWriteBack(quorum, path);
    const current = headIn(result.answers);
    if (!current || (current.deleted && !current.damaged)) throw absence(path, result);
    const head =
      version === undefined
        ? current
        : revisionsIn(result.answers).find(({ revision, state }) => revision === `${version}` && state !== 'deleted')
            ?.head;
    if (!head && !result.quorate) throw absence(path, result);
    if (!head)
      throw new Fault(
        'VersionNotKept',
        `version ${version} of "${path}" is not kept; \`kubectl hsm history ${path}\` lists those that are`,
      );
    const holders = holdersOf(result.answers, head);
    try {
      const record = await fetchFrom(holders, head);
      return { record, pool: quorum.roster?.pool ?? '', quorate: result.quorate, holders: holders.length };
    } catch (error) {
      // The version was replaced meanwhile, or the token is recovering.
      if (attempt === 2 || !isFault(error, 'Superseded', 'TokenFailed')) throw error;
    }
  }
}

/** Each path's newest version among the answers. */
export function newestByPath(catalogs: Answer<Out<'catalog'>>[]): Map<string, Head> {
  const heads = new Map<string, Head>();
  for (const head of catalogs.flatMap(({ value }) => value.heads)) {
    if (isBehind(heads.get(head.path), head)) heads.set(head.path, head);
  }
  return heads;
}

export async function list(quorum: Quorum): Promise<Out<'list'>> {
  const { answers, quorate } = await ask(quorum, async (replica) => {
    const token = idOf(replica);
    const { heads } = await replica.calls.catalog({ token });
    // Any path will do: it is the token's roster that is wanted.
    return { heads, membership: (await replica.calls.inspect({ token, path: '-' })).membership };
  });
  const live = [...newestByPath(answers).values()].filter(({ deleted }) => !deleted);
  const expiring = live.flatMap(({ path, expires }) => (expires ? { path, ...expires } : []));
  return { paths: live.map(({ path }) => path).toSorted(), expiring, quorate };
}

/** Every version that any member holds, newest first. */
export function revisionsIn(answers: Inspected): (Revision & { head: Head })[] {
  const all = answers.flatMap(({ value }) => value.versions).toSorted((a, b) => compareHeads(b, a));
  const heads = all.filter((head, at) =>
    all.slice(0, at).every((other) => (head.damaged ? other.version !== head.version : other.id !== head.id)),
  );
  const losers = conflictsIn(heads);
  return heads.map((head, at) => {
    const twins = heads.slice(0, at).filter(({ version }) => version === head.version).length;
    const author = head.author ?? all.find((copy) => copy.id === head.id && copy.author)?.author;
    const standing = losers.includes(head) ? 'conflict' : at === 0 ? 'current' : 'earlier';
    return {
      head,
      revision: twins > 0 ? `${head.version}.${twins}` : `${head.version}`,
      version: head.version,
      writtenAt: head.writtenAt,
      // An older agent drops the author from its copy.
      ...(author && { author }),
      state: head.damaged ? 'damaged' : head.deleted ? 'deleted' : standing,
    };
  });
}

export async function history(quorum: Quorum, path: string): Promise<Out<'history'>> {
  const result = await ask(quorum, (replica) => replica.calls.inspect({ token: idOf(replica), path }));
  const revisions = revisionsIn(result.answers).map(({ head: _head, ...revision }) => revision);
  if (revisions.length === 0) throw absence(path, result);
  return { revisions };
}
