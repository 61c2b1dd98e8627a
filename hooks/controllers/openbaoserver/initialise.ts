import { Fault } from '../../../api/fault.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { SHARES_KEY } from '../../../api/wire/openbao-names.ts';
import { base64Of, changeSecret } from './secrets.ts';
import type { Up } from './members.ts';
import { loadShares, recoveryOf, type Shares } from './shares.ts';
import { poolOf, type Round } from './round.ts';

async function store(round: Round, from: Shares, sealed: string, recovery?: string[]): Promise<void> {
  const { secret, envelope, stored } = await loadShares(round);
  if (stored || envelope.sealed !== from.envelope.sealed) return;
  await changeSecret(round, secret, {
    [SHARES_KEY.shares]: sealed,
    [SHARES_KEY.recovery]: recovery ? base64Of(JSON.stringify(recovery)) : null,
    [SHARES_KEY.authority]: null,
    [SHARES_KEY.initializing]: null,
  });
}

/**
 * The Secret's `initializing` key is set first, by compare-and-set. A round that finds that key and no shares may try
 * again, since a server accepts only one `sys/init`. Unsealing comes later, from the stored shares, which proves them.
 */
export async function initialise(round: Round, shares: Shares, { ip }: Up): Promise<void> {
  const { client } = poolOf(round);
  if (client.state.outage) throw client.state.outage;
  const recovery = recoveryOf(round);
  if (!shares.attempted)
    await changeSecret(round, shares.secret, { [SHARES_KEY.initializing]: base64Of(timestampOf(new Date())) });
  const split = round.server.spec.init ?? { shares: 1, threshold: 1 };
  const { sealed } = await client.call('openBaoInit', { ...shares.envelope, ...split, ip, recovery });
  await store(round, shares, sealed, recovery);
}

/**
 * Stores shares that an agent still has from an earlier attempt, and resolves to whether there were any. An agent that
 * does not answer may have them, which is a fault.
 */
export async function collect(round: Round, shares: Shares): Promise<boolean> {
  const answers = await poolOf(round).client.callEach('openBaoCollect', shares.envelope);
  const [sealed] = answers.flatMap((answer) => (answer.status === 'fulfilled' && answer.value.sealed) || []);
  // Which recovery keys they were sealed to is not known, so they will be sealed again.
  if (sealed) return store(round, shares, sealed).then(() => true);
  const silent = answers.find((answer) => answer.status === 'rejected');
  if (!silent) return false;
  const { reason, message } = Fault.from(silent.reason);
  throw new Fault(reason, `initialisation was interrupted, and an agent may still have the shares: ${message}`);
}
