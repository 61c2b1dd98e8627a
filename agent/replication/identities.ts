import { Fault } from '../../api/fault.ts';
import { generationOf, hasRevoked, type Roster } from '../../api/roster.ts';
import type { Handlers } from '../../api/wire/agent.ts';
import { backupKeyOf } from '../../platform/backup.ts';
import { idOf, newestOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import { type Keyring, openIdentities } from '../envelope/keyring.ts';
import { openValue, resealValue } from '../envelope/sealed-value.ts';

/** The tokens that may hold the pool's identities: its members, and those that it has enrolled. */
export const trusteesOf = ({ members, joining }: PoolView): Replica[] => [
  ...members,
  ...joining.filter(({ membership }) => membership.roster),
];

/** Gives a token its own key, and every identity that another of the pool's tokens holds. */
export async function completeKeyring(view: PoolView, id: string, keyring: Keyring): Promise<void> {
  const trustees = trusteesOf(view);
  const { roster } = view;
  const own = trustees.find((replica) => idOf(replica) === id);
  // A token that has a new generation must itself know whom to keep it from.
  if (!own || generationOf(own.membership.roster) !== generationOf(roster)) return;
  await keyring.ensureKey();
  if (!keyring.recipient) return;
  if (hasRevoked(roster)) await keyring.retireFirstGeneration();
  for (const peer of trustees) {
    if (!peer.state.identities?.some((identity) => !keyring.identities.includes(identity))) continue;
    await keyring.accept((await peer.calls.shareIdentities({ token: idOf(peer), withToken: id })).identities);
  }
  const first = view.members.find(({ state }) => state.recipient);
  const none = [keyring, ...trustees.map(({ state }) => state)].every((held) => newestOf(held, roster).length === 0);
  // A token with an identity but no roster would pass for a blank one in another cluster.
  if (none && view.quorate && first?.membership.roster && idOf(first) === id)
    await keyring.createIdentity(generationOf(roster));
}

/** The calls behind backup and restore. Identities leave a token only sealed. */
export function envelopeCalls(
  keyringOf: () => Promise<Keyring>,
  tokenRecipients: () => string[],
  rosterOf: () => Roster | undefined,
): Handlers<'resealValue' | 'exportIdentities' | 'backupKey' | 'adoptIdentities' | 'openValues'> {
  return {
    async exportIdentities(input) {
      const keyring = await keyringOf();
      const recipients = [...new Set([...newestOf(keyring, rosterOf()), ...tokenRecipients(), ...input.recipients])];
      return { recipients, sealed: await keyring.exportTo(recipients) };
    },
    async backupKey({ start }) {
      return { key: await backupKeyOf(start, await (await keyringOf()).openers()) };
    },
    async openValues({ object, sealed }) {
      const openers = await (await keyringOf()).openers();
      const data = new Map<string, string>();
      for (const [key, value] of Object.entries(sealed)) data.set(key, await openValue(key, value, object, openers));
      return { data: Object.fromEntries(data) };
    },
    async resealValue({ sealed }) {
      const keyring = await keyringOf();
      const newest = newestOf(keyring, rosterOf());
      if (newest.length === 0)
        throw new Fault(
          'NoToken',
          'the pool has no key to seal to yet; it needs a majority, and a token that can do ECDH',
        );
      const [all, current, past] = await Promise.all([
        keyring.openers(),
        keyring.openersOf(newest, true),
        keyring.openersOf(newest, false),
      ]);
      return { sealed: await resealValue(sealed, newest, { all, current, past }) };
    },
    async adoptIdentities({ sealed, identities }) {
      const keyring = await keyringOf();
      await keyring.adopt([...identities, ...(sealed ? await openIdentities(sealed, await keyring.openers()) : [])]);
      return {};
    },
  };
}
