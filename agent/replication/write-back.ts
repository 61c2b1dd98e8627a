import { isFault } from '../../api/fault.ts';
import type { Head } from '../../api/record.ts';
import type { Out } from '../../api/wire/agent.ts';
import { idOf, lacks } from '../../platform/pool/view.ts';
import { agree, type Answer, firstOf, type Quorum, superseded } from './quorum.ts';

/**
 * Copies a version that a read is about to show onto a majority, so that no later read can miss it. Only a write that
 * is under way, or was never confirmed, leaves anything to copy. A full token is passed over, so that it stops no read.
 */
export async function writeBack(quorum: Quorum, answers: Answer<Out<'inspect'>>[], head: Head): Promise<void> {
  const behind = answers.filter(({ value }) => lacks(value.versions[0], value.membership, head));
  const need = quorum.need - (answers.length - behind.length);
  if (need <= 0) return;

  // As when a token catches up: the epochs are known first, and the holder gives its newest version, whichever that is
  // by now. So nothing that has been deleted and collected meanwhile is put back.
  const epochs = new Map(behind.map(({ replica, value }) => [replica, value.membership.epoch]));
  const holders = answers.filter(({ value }) => value.versions[0]?.id === head.id).map(({ replica }) => replica);
  const record = await firstOf(holders, (holder) => holder.calls.fetch({ token: idOf(holder), path: head.path }));
  // The read would show a version that only a minority knows, under a number that a compare-and-set accepts.
  if (record.head.version === head.version && record.head.id !== head.id) throw superseded();
  await agree({ ...quorum, members: [...epochs.keys()], need }, async (replica) => {
    try {
      await replica.calls.put({ token: idOf(replica), record, epoch: epochs.get(replica) ?? 0 });
    } catch (error) {
      if (!isFault(error, 'NoRoom')) throw error;
    }
  });
}
