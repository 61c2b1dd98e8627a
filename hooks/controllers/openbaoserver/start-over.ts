// `sys/init` shows the shares once, so a crash at that moment leaves storage that nobody can ever unseal. It holds no
// secret yet. The server starts over in a new folder of the same volumes, and nothing is deleted.
import { isFault } from '../../../api/fault.ts';
import { keyOf } from '../../../api/names.ts';
import { attemptIn, SHARES_KEY } from '../../../api/wire/openbao-names.ts';
import { certificateFrom } from './certificate.ts';
import type { ProbedMember } from './members.ts';
import { ATTEMPT_ANNOTATION } from './pod.ts';
import { poolOf, type Round } from './round.ts';
import { base64Of, changeSecret, textOf } from './secrets.ts';
import { loadShares, recoveryOf, type Shares } from './shares.ts';
import { readCopy } from './token-copy.ts';

const MOST_ATTEMPTS = 5;
/** An older mark may have come back with a backup of the Secret, beside a volume that has long been in use. */
const RECENT_MS = 3_600_000;

const attemptOf = (ca: string): number => attemptIn(certificateFrom(ca)?.subject);

export const hasEarlierPods = ({ pods, server }: Round, { stored, ca }: Shares, members: ProbedMember[]): boolean =>
  !stored &&
  members
    .flatMap(({ name }) => pods.get(keyOf({ namespace: server.metadata.namespace, name })) ?? [])
    .some(({ metadata }) => Number(metadata.annotations[ATTEMPT_ANNOTATION] ?? 1) < attemptOf(ca));

/** Begins the next attempt if `error` says that this one was cut off and nothing can have used it. Otherwise it throws. */
export async function startOver(
  round: Round,
  from: Shares,
  [first, ...others]: ProbedMember[],
  error: unknown,
): Promise<void> {
  if (!isFault(error, 'SharesLost', 'InitRefused')) throw error;
  const { secret, envelope, ca } = await loadShares(round);
  if (envelope.sealed !== from.envelope.sealed) return;
  const next = attemptOf(ca) + 1;
  const unused = ['Sealed', 'Empty'].includes(first?.state ?? '') && others.every(({ state }) => state === 'Empty');
  const recent = Date.now() - Date.parse(textOf(secret, SHARES_KEY.initializing)) < RECENT_MS;
  if (!unused || !recent || next > MOST_ATTEMPTS || (await readCopy(round))) throw error;

  const input = { server: envelope.server, recovery: recoveryOf(round), attempt: next };
  const prepared = await poolOf(round).client.call('openBaoPrepare', input);
  // A CA without the number would send the members back to the first folder.
  if (attemptOf(prepared.ca) !== next) throw error;
  await changeSecret(round, secret, {
    [SHARES_KEY.authority]: prepared.sealed,
    [SHARES_KEY.ca]: base64Of(prepared.ca),
    [SHARES_KEY.initializing]: null,
  });
}
