import type { ExportReply } from '../../api/wire/rest.ts';
import { isPostQuantum } from '../../platform/recipients.ts';
import type { Pool } from '../backend/pool.ts';
import { checkRecipients } from '../input/recipients.ts';
import { warn } from '../output.ts';

/** Whom a backup is sealed to, and the pool's identities for it. A file is only as strong as its weakest recipient. */
export async function recipientsFor(pool: Pool, given: string[]): Promise<ExportReply> {
  const wanted = checkRecipients(given);
  const reply = await pool.exportIdentities(wanted);
  if (wanted.some(isPostQuantum)) {
    warn("a token's key is not post-quantum, so no token can open this backup; restore it with --identity");
    return { ...reply, recipients: reply.recipients.filter(isPostQuantum) };
  }
  if (reply.recipients.some(isPostQuantum))
    warn("the backup is not post-quantum, since the tokens can open it too; give the HSMDevice's key with --recipient");
  return reply;
}
