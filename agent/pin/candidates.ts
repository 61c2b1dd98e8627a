import { digestOf, type Logins } from './ledger.ts';
import type { PoolPins, TokenNames } from './pool-pins.ts';

export interface PinSources {
  /** The PIN Secret's two keys, or the KMS plugin's two files. */
  current?: string | undefined;
  previous?: string | undefined;
  /** The PIN that this token accepted last from this process. */
  remembered?: string | undefined;
  /** For an agent, the KMS plugin's files. */
  onNode: string[];
}

export interface TokenKnowledge extends TokenNames {
  logins: Logins;
  /** Absent without a cluster: in the KMS plugin, and in direct mode. */
  pool?: PoolPins | undefined;
  /** Another node has given this token the current PIN. */
  changedElsewhere: boolean;
}

/** The PINs that a token may be offered, the likeliest first. */
export function candidatesOf(sources: PinSources, token: TokenKnowledge): string[] {
  const { current, previous, remembered, onNode } = sources;
  const { logins, ledgerKey, pool } = token;
  const members = pool?.membersNamed(token) ?? [];
  const wasOpened = logins.accepted !== undefined;
  const tookLast = (pin: string): boolean => wasOpened && logins.accepted === digestOf(pin, ledgerKey);
  // A member with no record was last seen by an earlier release, or in another cluster.
  const mayStillHave = (pin: string | undefined): boolean =>
    pin !== undefined && (pool ? members.some(({ id }) => pool.has(id, pin) !== false || tookLast(pin)) : wasOpened);
  const mayBeMember = pool?.knowsMembers ? members.length > 0 : wasOpened;

  function mayOffer(pin: string | undefined): pin is string {
    if (pin === undefined) return false;
    // The node's files outlive a restore of etcd, so they may be right where the records are wrong.
    if (pin === remembered || (onNode.includes(pin) && mayBeMember)) return true;
    // A crash can hide a rotation, even one back to a retired PIN.
    if (pin === current) return !pool?.isRetired(pin) || mayStillHave(pin) || mayStillHave(previous);
    if (pin === previous || pool?.isRetired(pin)) return mayStillHave(pin);
    return wasOpened;
  }

  const [stored, storedOld] = onNode;
  const allowed = [remembered, wasOpened ? stored : undefined, current, stored, storedOld, previous].filter(mayOffer);
  const first = token.changedElsewhere
    ? allowed.find((pin) => pin === current)
    : (remembered ?? allowed.find(tookLast));
  return [...new Set(first === undefined ? allowed : [first, ...allowed])];
}
