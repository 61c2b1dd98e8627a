import { keyOf } from '../../../api/names.ts';
import { SHARES_KEY, sharesPath } from '../../../api/wire/openbao-names.ts';
import { base64Of, changeSecret, textOf } from './secrets.ts';
import { recoveryOf, type Shares, sharesKeyOf } from './shares.ts';
import { poolOf, type Round } from './round.ts';
import { writeCopy } from './token-copy.ts';

/**
 * Sees that the stored shares open, before a restart depends on it; that they are sealed to today's recovery keys; and
 * that the tokens have their copy. It resolves to a description of where they are.
 */
export async function safeguard(
  round: Round,
  { secret, envelope }: Pick<Shares, 'secret' | 'envelope'>,
): Promise<string> {
  const { client, device } = poolOf(round);
  const recovery = recoveryOf(round);
  const { sealed } = await client.call('openBaoReseal', { ...envelope, recovery });
  const changed = { [SHARES_KEY.shares]: sealed, [SHARES_KEY.recovery]: base64Of(JSON.stringify(recovery)) };
  const outdated = textOf(secret, SHARES_KEY.recovery) !== JSON.stringify(recovery);
  if (outdated) await changeSecret(round, secret, changed);
  const copied = await writeCopy(round, outdated ? { ...secret, data: { ...secret.data, ...changed } } : secret);

  const path = sharesPath(envelope.server);
  const where = copied
    ? `and on the tokens at "${path}"`
    : `alone, so back it up, or grant "${path}" for writing in HSMDevice ${keyOf(device.metadata)} to have a copy on the tokens`;
  return `the shares open with the pool and ${recovery.length} recovery key${recovery.length === 1 ? '' : 's'}; they are in Secret ${sharesKeyOf(envelope.server)} ${where}`;
}
