import type { Handlers } from '../../api/wire/agent.ts';
import { backupKeyOf } from '../../platform/backup.ts';
import { idOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import { type Keyring, openIdentities } from '../envelope/keyring.ts';
import { openValue } from '../envelope/sealed-value.ts';

/** The tokens that may hold the pool's identities: its members, and those that it has enrolled. */
export const trusteesOf = ({ members, joining }: PoolView): Replica[] => [
  ...members,
  ...joining.filter(({ membership }) => membership.roster),
];

/** Gives a token its own key, and every identity that another of the pool's tokens holds. */
export async function completeKeyring(view: PoolView, id: string, keyring: Keyring): Promise<void> {
  const trustees = trusteesOf(view);
  if (!trustees.some((replica) => idOf(replica) === id)) return;
  await keyring.ensureKey();
  if (!keyring.recipient) return;
  for (const peer of trustees) {
    if (!peer.state.identities?.some((identity) => !keyring.identities.includes(identity))) continue;
    await keyring.accept((await peer.calls.shareIdentities({ token: idOf(peer), withToken: id })).identities);
  }
  const first = view.members.find(({ state }) => state.recipient);
  const none = keyring.identities.length === 0 && trustees.every(({ state }) => !state.identities?.length);
  // A token with an identity but no roster would pass for a blank one in another cluster.
  if (none && view.quorate && first?.membership.roster && idOf(first) === id) await keyring.createIdentity();
}

/** The calls behind backup and restore. Identities leave a token only sealed. */
export function envelopeCalls(
  keyringOf: () => Promise<Keyring>,
  tokenRecipients: () => string[],
): Handlers<'exportIdentities' | 'backupKey' | 'adoptIdentities' | 'openValues'> {
  return {
    async exportIdentities(input) {
      const keyring = await keyringOf();
      const recipients = [...new Set([...keyring.identities, ...tokenRecipients(), ...input.recipients])];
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
    async adoptIdentities({ sealed, identities }) {
      const keyring = await keyringOf();
      await keyring.adopt([...identities, ...(sealed ? await openIdentities(sealed, await keyring.openers()) : [])]);
      return {};
    },
  };
}
