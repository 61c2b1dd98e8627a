import { Fault } from '../../../api/fault.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { keyOf, type ObjectName } from '../../../api/names.ts';
import { SHARES_KEY, sharesName, tlsName } from '../../../api/wire/openbao-names.ts';
import { recoveryKeysOf } from '../../../platform/recipients.ts';
import { base64Of, cachedSecret, createSecret, liveSecret, ownSecret, textOf } from './secrets.ts';
import { poolOf, type Round } from './round.ts';
import { readCopy } from './token-copy.ts';

/** The shares' Secret, as read. */
export interface Shares {
  secret: Secret;
  /** What the agent's calls start with. */
  envelope: { server: ObjectName; sealed: string };
  /** Whether the envelope has shares yet. Before that it has only the CA. */
  stored: boolean;
  /** Whether `sys/init` may have been called. */
  attempted: boolean;
  /** Used only for health checks. The agent trusts only the copy inside the envelope. */
  ca: string;
  clusterId: string | undefined;
}

const nameOf = ({ server: { metadata } }: Round): ObjectName => ({
  namespace: metadata.namespace,
  name: metadata.name,
});

export const sharesKeyOf = ({ namespace, name }: ObjectName): string => keyOf({ namespace, name: sharesName(name) });

export const recoveryOf = (round: Round): string[] =>
  [
    ...new Set([
      ...recoveryKeysOf(poolOf(round).device.spec.recoveryRecipients),
      ...(round.server.spec.recoveryRecipients ?? []),
    ]),
  ].toSorted();

/** Brings the Secret back from the tokens, or starts one for a server that has never had one. */
async function createShares(round: Round): Promise<void> {
  const server = nameOf(round);
  const copy = await readCopy(round);
  if (copy?.[SHARES_KEY.shares]) return createSecret(round, sharesName(server.name), copy);
  if (ownSecret(round, await liveSecret(round, tlsName(server.name)))) {
    throw new Fault(
      'SharesMissing',
      `Secret ${sharesKeyOf(server)} is gone, and without it a restart leaves the server sealed for good; restore it, or start afresh by deleting the volumes and Secret ${tlsName(server.name)}`,
    );
  }
  const { sealed, ca } = await poolOf(round).client.call('openBaoPrepare', { server, recovery: recoveryOf(round) });
  await createSecret(round, sharesName(server.name), { [SHARES_KEY.authority]: sealed, [SHARES_KEY.ca]: base64Of(ca) });
}

export async function loadShares(round: Round): Promise<Shares> {
  const server = nameOf(round);
  const cached = cachedSecret(round, sharesName(server.name));
  // A cache can be behind, so only a live read may say that there are no shares.
  const secret = cached?.data[SHARES_KEY.shares] ? cached : await liveSecret(round, sharesName(server.name));
  if (!secret) return createShares(round).then(() => loadShares(round));
  const shares = secret.data[SHARES_KEY.shares];
  // A restore by hand may have dropped the owner annotation, and nobody should be told to delete the shares.
  if (!shares) ownSecret(round, secret);
  const [sealed, ca] = [shares || secret.data[SHARES_KEY.authority], textOf(secret, SHARES_KEY.ca)];
  if (!sealed || !ca) {
    const key = ca ? SHARES_KEY.shares : SHARES_KEY.ca;
    throw new Fault('SharesMissing', `Secret ${sharesKeyOf(server)} has lost its key "${key}"; restore it`);
  }
  return {
    secret,
    envelope: { server, sealed },
    stored: Boolean(shares),
    attempted: SHARES_KEY.initializing in secret.data,
    ca,
    clusterId: textOf(secret, SHARES_KEY.clusterId) || undefined,
  };
}
