import type { Head } from '../../api/record.ts';
import type { Out } from '../../api/wire/agent.ts';
import { idOf, type Replica } from '../../platform/pool/view.ts';
import { agree, superseded, type Term } from './quorum.ts';
import { headIn, type Inspected } from './reader.ts';

/** What a write builds on. */
export interface Survey {
  answers: Inspected;
  base: Head | undefined;
  /** A majority holds this floor, so every later survey finds it too. */
  floor: number;
  /** A member that did not answer may hold an unconfirmed write that is newer than `base`. */
  unheard: boolean;
  /** So may a forgotten token. */
  forgotten: boolean;
}

const floorIn = (answers: Inspected): number => Math.max(...answers.map(({ value }) => value.membership.floor));

/** Asks a majority about a path. Each member that answers has taken this term's epoch, so no earlier write can follow. */
export async function survey({ quorum, epoch }: Term, path: string): Promise<Survey> {
  const { roster } = quorum;
  async function inspect(replica: Replica): Promise<Out<'inspect'>> {
    const answer = await replica.calls.inspect({ token: idOf(replica), path, writeBytes: 0 });
    if (roster && answer.membership.epoch > epoch) throw superseded();
    return answer;
  }
  let answers = await agree(quorum, inspect);
  const floor = floorIn(answers);
  if (!roster) return { answers, base: headIn(answers), floor, unheard: false, forgotten: false };

  if (answers.some(({ value: { membership } }) => membership.epoch < epoch || membership.floor < floor)) {
    answers = await agree(quorum, async (replica) => {
      await replica.calls.advance({ token: idOf(replica), epoch, roster, floor });
      return inspect(replica);
    });
  }
  const base = headIn(answers);
  // A record of this very term was made to beat all that came before it.
  const ownTerm = base?.epoch === epoch && !base.direct;
  return {
    answers,
    base,
    floor,
    unheard: !ownTerm && answers.length < roster.members.length,
    forgotten: !ownTerm && roster.forgotten.some((token) => (base?.epoch ?? 0) < token.epoch),
  };
}
